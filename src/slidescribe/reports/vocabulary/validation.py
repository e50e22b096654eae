"""Validating a vocabulary across its rows. Each error would otherwise make a row do nothing, unnoticed."""

import re
from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import product

from slidescribe.reports.vocabulary.lexicon import ANY_NUMBER, CHOICE, SLOT
from slidescribe.reports.vocabulary.schema import Attribute, Kind, Term, VocabularyRows

_BRACKET = re.compile(r"[\[\]{}]")


def validation_errors(rows: VocabularyRows) -> Iterator[str]:
    """Yield the errors. Use only the first, since each check relies on those before it."""
    attributes = {attribute.name: attribute for attribute in rows.attribute}
    names = {"term": {t.name for t in rows.term}, "organ": {o.name for o in rows.organ}, "attribute": set(attributes)}
    names["modifier"] = {modifier.name for modifier in rows.modifier}
    names["procedure"] = {procedure.name for procedure in rows.procedure}
    for owner, kind, referred in _references(rows):
        for name in referred:
            if name and name not in names[kind]:
                yield f"{owner!r} refers to the {kind} {name!r}, which has no row"
    for attribute in rows.attribute:
        yield from _attribute_errors(attribute, [attributes[name] for name in attribute.derived_from])
    for owner, name, values in _values_named(rows, attributes):
        for value in values:
            if not attributes[name].admits(value):
                yield f"{owner!r} gives {name} the value {value!r}, which it does not have"
    for row in _worded(rows):
        for wording in _wordings(row):
            if _BRACKET.search("".join(CHOICE.findall(wording)) + SLOT.sub("", CHOICE.sub("", wording))):
                yield f"{row.name!r} has the wording {wording!r}: close each [ and {{, and put none inside another"
    try:
        TopologicalSorter({term.name: _parents(term) for term in rows.term}).prepare()
    except CycleError as error:
        yield f"{error.args[1][0]!r} is its own ancestor"


def _references(rows: VocabularyRows) -> Iterator[tuple[str, str, Iterable[str | None]]]:
    """Yield a row's name, a kind of row, and the names of that kind that it uses."""
    for organ in rows.organ:
        yield organ.name, "organ", [organ.part_of, *organ.contains]
    for procedure in rows.procedure:
        yield procedure.name, "organ", [procedure.organ]
        yield procedure.name, "procedure", [procedure.same_as]
    for term in rows.term:
        yield term.name, "term", (*_parents(term), term.negates, *term.rules_out)
        yield term.name, "term", (term.usual, term.scored_as, *(there.usual for there in term.in_organ.values()))
        yield term.name, "organ", (*term.in_organ, *term.organs)
        yield term.name, "attribute", _slot_names(_wordings(term), "{}")
    for attribute in rows.attribute:
        implied = filter(None, [attribute.implies])
        yield attribute.name, "term", (*attribute.of, *attribute.typical_of, *attribute.asserts.values(), *implied)
        yield attribute.name, "organ", attribute.organs
        yield attribute.name, "attribute", [attribute.refines]
        yield attribute.name, "attribute", (*attribute.derived_from, *_slot_names(_wordings(attribute), attribute.name))
    for rule in rows.rule:
        yield rule.name, "term", [rule.term]
        yield rule.name, "attribute", [rule.attribute, *rule.when]
    for inference in rows.inference:
        yield inference.name, "term", [inference.term, inference.becomes]
        yield inference.name, "attribute", inference.attributes
    for modifier in rows.modifier:
        yield modifier.name, "modifier", modifier.both or ()
    for cue in rows.cue:
        yield cue.name, "term", [cue.parent]


def _attribute_errors(attribute: Attribute, inputs: list[Attribute]) -> Iterator[str]:
    name = attribute.name
    if not any(_slot_names([wording], name) == [name] for wording in attribute.write):
        yield f"{name!r} needs a wording of its own under write, such as {attribute.labelled_wording!r}"
    if bool(attribute.values) == (attribute.kind is Kind.QUANTITY):
        yield f"{name!r} needs values, or a range alone if it is a quantity"
    if attribute.range[0] > attribute.range[1]:
        yield f"{name!r} needs a range from low to high"
    if any(row.derived_from or not row.values or not row.is_numeric for row in inputs):
        yield f"{name!r} can be derived only from numbered grades that are not derived themselves"
    for choice in product(*(row.values for row in inputs)) if inputs else ():
        value = attribute.derived(dict(zip(attribute.derived_from, choice, strict=True)))
        if value is not None and not attribute.admits(value):
            yield f"{name!r} is {value} for the inputs {'+'.join(map(str, choice))}, which is none of its values"


def _values_named(
    rows: VocabularyRows, attributes: Mapping[str, Attribute]
) -> Iterator[tuple[str, str, Iterable[int | str]]]:
    """Yield a row's name, an attribute, and the values of it that the row uses."""
    for attribute in rows.attribute:
        keys = (*attribute.written, *attribute.synonyms, *attribute.asserts, *filter(None, [attribute.negated]))
        yield attribute.name, attribute.name, _as_values(keys, attribute)
    for row in _worded(rows):
        for slot in (slot for wording in _wordings(row) for slot in SLOT.finditer(wording)):
            if named := slot["only"] or slot["unspoken"]:
                name = slot["name"] or row.name
                yield row.name, name, _as_values(named.split(","), attributes[name])
    for rule in rows.rule:
        yield rule.name, rule.attribute, rule.never
        yield from ((rule.name, name, [value]) for name, value in rule.when.items())


def _as_values(texts: Iterable[str], attribute: Attribute) -> list[int | str]:
    return [int(text) if text.isdecimal() and text not in attribute.values else text for text in texts]


def _worded(rows: VocabularyRows) -> list[Term | Attribute]:
    return [*rows.term, *rows.attribute]


def _wordings(row: Term | Attribute) -> tuple[str, ...]:
    if isinstance(row, Attribute):
        return row.read + row.write
    return sum((there.write for there in row.in_organ.values()), row.synonyms + row.write)


def _slot_names(wordings: Iterable[str], owner: str) -> list[str]:
    return [
        slot["name"] or owner for wording in wordings for slot in SLOT.finditer(wording) if slot["name"] != ANY_NUMBER
    ]


def _parents(term: Term) -> list[str]:
    return [parent for parent in (term.parent, *(there.parent for there in term.in_organ.values())) if parent]
