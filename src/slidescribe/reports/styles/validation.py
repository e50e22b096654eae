"""Checking each entry of a style against a vocabulary: its names must be known, and its words must read back."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from slidescribe.reports.parsing import UNCERTAIN_IN_ANY_STYLE, WITHHELD_IN_ANY_STYLE, parse
from slidescribe.reports.report import Finding, Report, Value
from slidescribe.reports.rules import allowed_range, completed
from slidescribe.reports.styles.layout import reads_back, write_fields
from slidescribe.reports.styles.schema import FORMAT_VERSION, SLOT, Style, filled
from slidescribe.reports.vocabulary import FAVOR, NO_EVIDENCE_OF, Attribute, Kind, Vocabulary
from slidescribe.reports.words import phrase_key, split_words

Place = tuple[str, ...]
"""The keys that lead to an entry: ("terms", "adenoma")."""

_POLYP, _CANCER = Finding("hyperplastic polyp"), Finding("adenocarcinoma")


class _EntryError(Exception):
    pass


def entry_errors(style: Style, vocabulary: Vocabulary) -> dict[Place, str]:
    """Try each entry alone, and say what is wrong with those that fail."""
    errors = {}
    for place, value in _entries(style.model_dump(exclude_unset=True, exclude={"version", "typical_words"})):
        try:
            _check(place, value, style, vocabulary)
        except _EntryError as error:
            errors[place] = str(error)
    return errors


def without_entries(style: Style, places: Collection[Place]) -> Style:
    tables = style.model_dump(exclude_unset=True)
    for *outer, key in places:
        table = tables
        for name in outer:
            table = table[name]
        del table[key]
    return Style.model_validate(tables)


def _entries(tables: Mapping[str, Any], outer: Place = ()) -> Iterator[tuple[Place, Any]]:
    for key, value in tables.items():
        yield from _entries(value, (*outer, key)) if isinstance(value, dict) else [((*outer, key), value)]


def _check(place: Place, value: Any, style: Style, vocabulary: Vocabulary) -> None:
    alone = value
    for key in reversed(place):
        alone = {key: alone}
    # A value's words belong in its attribute's wording.
    context: dict[str, Mapping[str, object]] = {"attributes": style.attributes, "values": style.values}
    needed = {"values": "attributes", "attributes": "values"}.get(place[0])
    if needed and place[1] in context[needed]:
        alone[needed] = {place[1]: context[needed][place[1]]}
    alone = Style.model_validate({"version": FORMAT_VERSION, **alone})
    _check_names(place, value, alone, vocabulary)
    for sample in _samples(place, value, vocabulary):
        report = Report(
            sample.organ, sample.procedure, tuple(completed(one, vocabulary) for one in sample.findings), sample.notes
        )
        is_doubtful = place[0] in ("hedges", "remarks")
        text = write_fields(report, vocabulary, alone, is_doubtful)
        if not reads_back(text, report, vocabulary, is_doubtful):
            raise _EntryError(
                f"it writes {text!r}, which does not read back as {report!r}. "
                "Word it otherwise, or teach the wording to the model with --vocabulary"
            )


def _check_names(place: Place, value: Any, alone: Style, vocabulary: Vocabulary) -> None:
    match place:
        case ("spellings", word):
            keys = {phrase_key(split_words(one, vocabulary.rows.spellings)) for one in (word, value)}
            if len(keys) > 1 or not word.islower():
                raise _EntryError(
                    f"{value!r} is not read as {word!r}. Add it to a vocabulary's [spellings], in lower case"
                )
        case ("remarks", "uncertain") if not UNCERTAIN_IN_ANY_STYLE.match(value):
            raise _EntryError(
                'start it with "Comment: Uncertain draft" or "Note: Uncertain draft", which marks a draft'
            )
        case ("remarks", "withheld") if not WITHHELD_IN_ANY_STYLE.match(value):
            raise _EntryError('start it with "No draft (" or "Comment: No draft (", which marks a draft')
        case ("layout", "part"):
            text = "\n\n".join(filled(value, "Colon, biopsy: Polyp.", part=name) for name in "AB")
            if [one.part for one in parse(text, vocabulary).specimens] != ["A", "B"]:
                raise _EntryError(f"it writes {text!r}, which does not read back as two parts. Word it otherwise")
        case ("organs" | "in_organ", organ, *_):
            _require(organ, vocabulary.organs, "organ")
        case ("procedures", procedure):
            _require(procedure, vocabulary.procedures, "procedure")
        case ("attributes" | "values", name, *values):
            _require(name, vocabulary.attributes, "attribute")
            for one in values:
                _require(one, [str(known) for known in vocabulary.attribute(name).values], f"value of {name}")
    if place[0] in ("terms", "in_organ"):
        _require(place[-1], vocabulary.terms, "term")
    wordings = value if place[0] in ("terms", "in_organ") else sum(alone.attributes.values(), ())
    for wording in wordings:
        owner = place[1] if alone.attributes else ""
        names = [name or owner for name in SLOT.findall(wording)]
        if {"{", "}"} & set(SLOT.sub("", wording)) or (owner and owner not in names):
            raise _EntryError(f"{wording!r} needs {'{} for its value, and ' * bool(owner)}only names in its braces")
        for name in names:
            _require(name, vocabulary.attributes, "attribute")


def _require(name: str, known: Collection[str], kind: str) -> None:
    if name not in known:
        nearest = difflib.get_close_matches(name, known, n=1)
        raise _EntryError(f"the vocabulary has no {kind} {name!r}" + "".join(f". Write {one!r}" for one in nearest))


def _samples(place: Place, value: Any, vocabulary: Vocabulary) -> Iterator[Report]:
    """Yield reports that an entry is used in."""
    match place:
        case ("layout", _):
            yield Report("Colon", "biopsy", (_POLYP,))
            yield Report(
                "Urinary bladder", "biopsy", (_CANCER, Finding("chronic cystitis")), (("muscle_proper", "present"),)
            )
        case ("hedges", _) | ("remarks", "pointer"):
            absent = vocabulary.qualified(NO_EVIDENCE_OF, "dysplasia")
            for term in (absent, f"{FAVOR} {absent}", f"{FAVOR} {_CANCER.term}"):
                yield Report("Colon", "biopsy", (Finding(term),))
            yield Report("Colon", "biopsy", (Finding("carcinoma", favored=_CANCER.term),))
        case ("organs", organ):
            yield Report(organ, "biopsy", (Finding("chronic inflammation"),))
        case ("procedures", procedure):
            yield Report(vocabulary.procedures[procedure].organ or "Colon", procedure, (_POLYP,))
        case ("terms" | "in_organ", *organs, term):
            organ = next(iter((*organs, *vocabulary.organs_of(term))), "Colon")
            for wording in value:
                values = tuple(
                    (name, _example(vocabulary.attribute(name), term, vocabulary)) for name in SLOT.findall(wording)
                )
                is_a_diagnosis = vocabulary.term(term).role == "diagnosis"
                finding = Finding(term, values) if is_a_diagnosis else Finding(_CANCER.term, (), (term,))
                yield Report(organ, "biopsy", (finding,))
        case ("attributes", name):
            for wording in value:
                rows = [vocabulary.attribute(slot or name) for slot in SLOT.findall(wording)]
                inputs = {part for row in rows for part in row.derived_from} & {row.name for row in rows}
                stated = [row for row in rows if not (row.derived_from and inputs.issuperset(row.derived_from))]
                yield _having(
                    vocabulary.attribute(name), {row.name: _example(row, "", vocabulary) for row in stated}, vocabulary
                )
        case ("values", name, written):
            row = vocabulary.attribute(name)
            chosen = (written,) if row.kind is Kind.SET else next(one for one in row.values if str(one) == written)
            yield _having(row, {name: chosen}, vocabulary)


def _example(row: Attribute, term: str, vocabulary: Vocabulary) -> Value:
    if row.is_numeric:
        return sum(allowed_range(Finding(term), row.name, vocabulary)) // 2
    return (str(row.values[0]),) if row.kind is Kind.SET else row.values[0]


def _having(row: Attribute, values: Mapping[str, Value], vocabulary: Vocabulary) -> Report:
    if row.is_note:
        return Report(next(iter(row.organs), "Urinary bladder"), "biopsy", (_CANCER,), tuple(values.items()))
    term = row.of[0]
    organ = next(iter((*row.organs, *vocabulary.organs_of(term))), "Colon")
    return Report(organ, "biopsy", (Finding(term, tuple(values.items())),))
