"""Finding a style: a shipped one, a user's file, a model's or run's own, or the nearest to some reports."""

import json
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

from pydantic import ValidationError

from slidescribe.cases.parts import split_part
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike
from slidescribe.reports.parsing import parse_or_refusal
from slidescribe.reports.styles.schema import FORMAT_VERSION, NO_STYLE, STANDARD, Style
from slidescribe.reports.styles.validation import entry_errors, without_entries
from slidescribe.reports.templates import with_templates
from slidescribe.reports.toml_files import Tables, read_toml
from slidescribe.reports.vocabulary import Vocabulary, load_vocabulary

SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
_CURE = "docs/styles.md describes the fields."
_IN_TOML_TERMS = {
    "extra_forbidden": "there is no such field",
    "missing": f"start the file with the line `version = {FORMAT_VERSION}`",
    "string_type": 'this must be text, in "quotes"',
    "tuple_type": 'this must be text in "quotes", or a list of such in [brackets]',
    "dict_type": "this must be a table, with its name in [brackets] on a line of its own",
    "model_type": "this must be a table, with its name in [brackets] on a line of its own",
}
_MOST_REPORTS_COMPARED = 500
_VOTES_FOR_A_SPELLING = 3


def load_style(style: Style | PathLike | None, vocabulary: Vocabulary) -> Style:
    """Load a style by its name or its file. A Style is given back."""
    if style is None or isinstance(style, Style):
        return style or NO_STYLE
    return _style(json.dumps(_stored_form(style), default=str), str(style), vocabulary)


@lru_cache(maxsize=16)
def style_of(vocabulary: Vocabulary) -> Style:
    """Give the style that a model's or a run's vocabulary carries."""
    stored = vocabulary.rows.style
    return _style(json.dumps(stored), "The stored style", vocabulary) if stored else NO_STYLE


def with_style(vocabulary: Vocabulary, style: PathLike | None) -> Vocabulary:
    """Give a vocabulary that carries this style in place of its own. None changes nothing."""
    if style is None:
        return vocabulary
    load_style(style, vocabulary)
    return vocabulary.changed(style=_stored_form(style))


def with_usage_of(vocabulary: Vocabulary, texts: Iterable[str]) -> Vocabulary:
    """Give a vocabulary that writes as these reports do: REG's form in their wording, or else the nearest style."""
    texts = [split_part(text)[1] for text in texts if text.strip()]
    sample = texts[:: 1 + len(texts) // _MOST_REPORTS_COMPARED]
    specimens = [parse_or_refusal(text, vocabulary).gravest for text in sample]
    is_standard = [one.is_standard or one.has_standard_header for one in specimens if one.report.findings]
    if 2 * sum(is_standard) >= len(is_standard):
        return with_templates(vocabulary, texts).changed(style=None)
    return vocabulary.changed(style=max(SHIPPED, key=lambda name: _votes(name, sample)), templates={})


@cache
def shipped_style(name: str) -> Style:
    return _validated(read_toml(SHIPPED[name], _CURE), name)


def _votes(name: str, texts: Iterable[str]) -> int:
    """Count a style's typical words and spellings in each text. A word that it does not respell is its own spelling."""
    style = shipped_style(name)
    respelled = {word for other in SHIPPED for word in shipped_style(other).spellings}
    weights = dict.fromkeys(style.typical_words, 1)
    weights |= {style.spellings.get(word, word): _VOTES_FOR_A_SPELLING for word in respelled}
    phrases = re.compile(rf"\b(?:{'|'.join(map(re.escape, weights))})\b")
    return sum(weights[phrase] for text in texts for phrase in set(phrases.findall(text.lower())))


def _stored_form(style: PathLike) -> str | Tables:
    if (name := str(style).lower()) in (*SHIPPED, STANDARD):
        return name
    if not Path(style).is_file():
        raise SlidescribeError(f"There is no style {style}. Give one of {', '.join([*SHIPPED, STANDARD])}, or a file.")
    return read_toml(Path(style), _CURE)


@lru_cache(maxsize=16)
def _style(stored_json: str, source: str, vocabulary: Vocabulary) -> Style:
    stored = json.loads(stored_json)
    if stored == STANDARD:
        return NO_STYLE
    if isinstance(stored, str) and stored not in SHIPPED:
        raise SlidescribeError(
            f"{source}, {stored}, is from a newer Slidescribe. Upgrade, or give another with --style."
        )
    style = shipped_style(stored) if isinstance(stored, str) else _validated(stored, source)
    errors = entry_errors(style, vocabulary)
    # An older model's vocabulary may lack a term or a wording of today's. It then does without that entry.
    for place in entry_errors(style, load_vocabulary()) if errors and not isinstance(stored, str) else ():
        if place in errors:
            raise SlidescribeError(f"{source}: {', '.join(place)}: {errors[place]}.")
    return without_entries(style, errors) if errors else style


def _validated(tables: Tables, source: str) -> Style:
    if isinstance(version := tables.get("version"), int) and version > FORMAT_VERSION:
        raise SlidescribeError(
            f"{source} has style format {version}, and this Slidescribe reads {FORMAT_VERSION}. Upgrade it."
        )
    try:
        return Style.model_validate(tables)
    except ValidationError as error:
        first = error.errors()[0]
        cause = _IN_TOML_TERMS.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise SlidescribeError(f"{source}: {', '.join(map(str, first['loc']))}: {cause}. {_CURE}") from error
