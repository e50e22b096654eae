"""The words for one finding, put together from the vocabulary's rows."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import lru_cache, partial

from slidescribe.reports.attributes import is_implied_system
from slidescribe.reports.report import Finding, Value
from slidescribe.reports.rules import follows
from slidescribe.reports.styles.schema import NO_STYLE, Style, filled
from slidescribe.reports.vocabulary import FAVOR, NO_EVIDENCE_OF, Attribute, Stance, Vocabulary
from slidescribe.reports.vocabulary.lexicon import SLOT, WITH
from slidescribe.reports.words import capitalised, uncapitalised


def word_finding(finding: Finding, organ: str | None, vocabulary: Vocabulary, style: Style = NO_STYLE) -> str:
    """Write a finding as it would stand in the middle of a sentence."""
    values = {
        name: value
        for name, value in finding.attributes
        if name in style.attributes or not (vocabulary.attribute(name).implied and follows(finding, name, vocabulary))
    }
    favors_grades = finding.favored == finding.term
    text = word_term(finding.term, organ, vocabulary, {} if finding.favored else values, style)
    if finding.favored and not favors_grades:
        text += filled(style.hedges.narrower, word_term(finding.favored, organ, vocabulary, values, style))
    special = (row for row in vocabulary.refinements if row.name in values)
    unclear = [row.name for row in special if not _is_plain(row, finding, organ, vocabulary)]
    phrases = list(word_values(dict(values), vocabulary, style, labelled=unclear))
    if phrases and _makes_another_term(text, phrases[0], vocabulary):
        first = next(name for name in vocabulary.attributes if name in values)
        phrases = list(word_values(values, vocabulary, style, labelled=[*unclear, first]))
    if favors_grades and phrases:
        phrases = [f", {bare_phrase(phrase)}" if phrase.startswith("\n") else phrase for phrase in phrases]
        phrases[0] = filled(style.hedges.narrower, bare_phrase(phrases[0]))
    features = [phrase.removeprefix(WITH) for phrase in phrases if phrase.startswith(WITH)]
    inline = [phrase for phrase in phrases if not phrase.startswith((WITH, "\n"))]
    lines = [phrase for phrase in phrases if phrase.startswith("\n")]
    accompanying = _word_features(finding, features, organ, vocabulary, style)
    comma = "," if style is not NO_STYLE and inline and accompanying.startswith(" ") else ""
    return text + "".join(inline) + comma + accompanying + "".join(lines)


def _is_plain(grade: Attribute, finding: Finding, organ: str | None, vocabulary: Vocabulary) -> bool:
    """Whether a bare "grade 2" is unambiguous. Outside its home organ, a diagnosis's grade needs its name."""
    homes = vocabulary.organs_of(finding.term) if organ and not grade.organs else ()
    return (not homes or organ in homes) and is_implied_system(grade, finding, organ, vocabulary)


@lru_cache(maxsize=4096)
def _makes_another_term(term: str, phrase: str, vocabulary: Vocabulary) -> bool:
    """Whether a term and a phrase read as another term, as "serous carcinoma" and ", high grade" do."""
    words = term.split()
    return any(vocabulary.lexicon.look_up(" ".join(words[first:]) + phrase).term for first in range(len(words)))


def bare_phrase(phrase: str) -> str:
    """Take the lead off an attribute's phrase, so that it fits after "favor"."""
    bare = phrase.removeprefix(WITH).removeprefix(", from ").lstrip(", \n-")
    if bare.startswith("("):
        return bare.strip("()")
    return uncapitalised(bare) if phrase.startswith("\n") else bare


def word_term(
    name: str, organ: str | None, vocabulary: Vocabulary, values: dict[str, Value], style: Style = NO_STYLE
) -> str:
    """Write a term, and take out of `values` those that its wording holds."""
    term = vocabulary.term(name, organ)
    if (qualifier := vocabulary.qualifier_of(name)) and term.about:
        is_absent, hedges = vocabulary.term(term.about, organ).stance is Stance.ABSENT, style.hedges
        templates = {NO_EVIDENCE_OF: hedges.absent, FAVOR: hedges.favored_absent if is_absent else hedges.favored}
        about = word_term(term.about, organ, vocabulary, values, style)
        return filled(templates[qualifier.name], about) if qualifier.name in templates else f"{qualifier.name} {about}"
    wordings = (*style.in_organ.get(organ or "", {}).get(name, ()), *style.terms.get(name, ()), *term.write)
    return _first_filled(wordings, "", values, vocabulary, style) or name


def word_values(
    values: dict[str, Value], vocabulary: Vocabulary, style: Style = NO_STYLE, labelled: Container[str] = ()
) -> Iterator[str]:
    """Write attribute values, each phrase with the punctuation that leads it. This empties `values`."""
    for name, attribute in vocabulary.attributes.items():
        if name in values:
            usual = (*style.attributes.get(name, ()), *attribute.write)
            wordings = [attribute.labelled_wording] if name in labelled else usual
            if phrase := _first_filled(wordings, name, values, vocabulary, style):
                yield phrase


def word_note(note: tuple[str, Value], vocabulary: Vocabulary, style: Style = NO_STYLE) -> str:
    return capitalised("".join(word_values(dict([note]), vocabulary, style)).lstrip(", \n-"))


def word_value(attribute: Attribute, value: Value, style: Style = NO_STYLE) -> str:
    if not isinstance(value, tuple):
        return (attribute.written | style.values.get(attribute.name, {})).get(str(value), str(value))
    first, *others = [str(item) for item in attribute.values if item in value]
    return " and ".join([word_value(attribute, first, style), *others])


def _first_filled(
    wordings: Sequence[str], owner: str, values: dict[str, Value], vocabulary: Vocabulary, style: Style
) -> str | None:
    for wording in wordings:
        names = {slot["name"] or owner for slot in SLOT.finditer(wording)}
        if names <= values.keys():
            words = {name: word_value(vocabulary.attribute(name), values.pop(name), style) for name in names}
            return SLOT.sub(partial(_fill, owner, words), wording)
    return None


def _fill(owner: str, words: Mapping[str, str], slot: re.Match[str]) -> str:
    return words[slot["name"] or owner]


def _word_features(
    finding: Finding, present: list[str], organ: str | None, vocabulary: Vocabulary, style: Style
) -> str:
    order = _order_of_terms(vocabulary)
    others = ""
    for name in sorted(finding.accompanied_by, key=lambda name: order.get(name, len(order))):
        term = vocabulary.term(name, organ)
        if term.about and name == vocabulary.qualified(NO_EVIDENCE_OF, term.about):
            others += (
                f"{',' if present or others else ''} without {word_term(term.about, organ, vocabulary, {}, style)}"
            )
        elif term.about or term.role == "remark":
            others += f", {word_term(name, organ, vocabulary, {}, style)}"
        else:
            present.append(word_term(name, organ, vocabulary, {}, style))
    if not present:
        return others
    if style is not NO_STYLE:
        return WITH + " and ".join(filter(None, [", ".join(present[:-1]), present[-1]])) + others
    link = vocabulary.term(finding.term, organ).link
    if "\n" not in link or len(present) == 1:
        return link + " and ".join(present) + others
    indent = "\n" + " " * len(link.rpartition("\n")[2])
    return link + indent.join(f"{number}) {feature}" for number, feature in enumerate(present, 1)) + others


@lru_cache(maxsize=16)
def _order_of_terms(vocabulary: Vocabulary) -> dict[str, int]:
    return {name: index for index, name in enumerate(vocabulary.terms)}
