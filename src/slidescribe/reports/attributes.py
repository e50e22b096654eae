"""Working out attribute values: which grading system is meant, what a value implies, and values given twice."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from slidescribe.reports.report import Finding, Value, Values
from slidescribe.reports.vocabulary import Attribute, Kind, Vocabulary


def is_implied_system(attribute: Attribute, finding: Finding, organ: str | None, vocabulary: Vocabulary) -> bool:
    """Whether the organ, the diagnosis or the finding's other grades show which system is meant."""
    term = vocabulary.term(finding.favored or finding.term, organ)
    if attribute.name not in term.attributes:
        return False
    if organ or any(vocabulary.is_a(term.about or term.name, typical) for typical in attribute.typical_of):
        return True
    others = (vocabulary.attribute(name) for name, _ in finding.attributes if name != attribute.name)
    return any(other.organs == attribute.organs for other in others)


def refinements_of(finding: Finding, organ: str | None, vocabulary: Vocabulary) -> dict[str, str]:
    """Each general attribute of a finding that stands for a special one, with the name of that."""
    stated = dict(finding.attributes)
    return {
        special.refines: special.name
        for special in vocabulary.refinements
        if special.refines in stated
        and (special.name in stated or is_implied_system(special, finding, organ, vocabulary))
    }


def refined(finding: Finding, organ: str | None, vocabulary: Vocabulary) -> Finding:
    """Rename each general attribute to the special one that it stands for. Where both are given, the special counts."""
    if not finding.attributes or not (names := refinements_of(finding, organ, vocabulary)):
        return finding
    values = dict(finding.attributes)
    for general, special in names.items():
        if vocabulary.attribute(special).admits(values[general]):
            values.setdefault(special, values.pop(general))
    return replace(finding, attributes=tuple(values.items()))


def inferred(findings: Iterable[Finding], vocabulary: Vocabulary) -> Iterator[Finding]:
    """Name each finding as its features make it: a urothelial carcinoma that reaches the muscle is an invasive one."""
    for finding in findings:
        for row in vocabulary.rows.inference:
            if row.term == finding.term and not finding.favored:
                has_feature = not set(row.features).isdisjoint(finding.accompanied_by)
                if has_feature or any(finding.get(name) is not None for name in row.attributes):
                    finding = replace(finding, term=row.becomes)
        yield finding


def deduced_inputs(values: Mapping[str, Value], vocabulary: Vocabulary) -> dict[str, int]:
    """Give the one part of a sum that is missing: with a Gleason score of 7 and a primary 3, the secondary is 4."""
    deduced = {}
    for name, total in values.items():
        row = vocabulary.attribute(name)
        given = [value for part in row.derived_from if isinstance(value := values.get(part), int)]
        if isinstance(total, int) and not row.table and given and len(given) == len(row.derived_from) - 1:
            missing = next(part for part in row.derived_from if part not in values)
            if vocabulary.attribute(missing).admits(total - sum(given)):
                deduced[missing] = total - sum(given)
    return deduced


def merged_values(
    known: Mapping[str, Value], more: Values, vocabulary: Vocabulary, *, later_wins: bool, worse_wins: bool
) -> dict[str, Value] | str:
    """Give all the values, or say why they cannot hold. With `worse_wins`, a lesion is graded by its worst part."""
    values = dict(known)
    for name, value in more:
        attribute, old = vocabulary.attribute(name), values.get(name, value)
        if not attribute.admits(value):
            return f"The {attribute.label} cannot be {value}: {_bounds(attribute)}."
        if isinstance(value, tuple) and isinstance(old, tuple):
            value = tuple({*old, *value})
        elif later_wins:
            outdated = {one for one in values if name in vocabulary.attribute(one).derived_from} - dict(more).keys()
            values = {one: kept for one, kept in values.items() if one not in outdated}
        elif old != value:
            is_a_plain_scale = attribute.kind is Kind.ORDINAL and not attribute.is_numeric
            if not is_a_plain_scale or not (worse_wins or attribute.extent):
                return f"The {attribute.label} is given as both {old} and {value}."
            value = max(old, value, key=attribute.values.index)
        values[name] = value
    return values


def _bounds(attribute: Attribute) -> str:
    low, high = (attribute.values[0], attribute.values[-1]) if attribute.values else attribute.range
    return f"it runs from {low} to {high}{attribute.unit}"
