"""Adding attribute values to those that a finding has, where a report may give one twice."""

from collections.abc import Mapping
from enum import Enum, auto

from slidescribe.reports.report import Value, Values
from slidescribe.reports.rows import Attribute, Kind
from slidescribe.reports.vocabulary import Vocabulary


class Clash(Enum):
    """What becomes of two values of one attribute."""

    CONTRADICTS = auto()
    WORSE_WINS = auto()
    """A lesion is graded by its worst part: "low grade dysplasia with focal high grade dysplasia"."""
    LATER_WINS = auto()


def joined(known: Mapping[str, Value], more: Values, clash: Clash, vocabulary: Vocabulary) -> dict[str, Value] | str:
    """Give all the values, or say why they cannot hold."""
    values = dict(known)
    for name, value in more:
        attribute, old = vocabulary.attribute(name), values.get(name, value)
        if not attribute.admits(value):
            return f"The {attribute.label} cannot be {value}: {_bounds(attribute)}."
        if isinstance(value, tuple) and isinstance(old, tuple):
            value = tuple({*old, *value})
        elif clash is Clash.LATER_WINS:
            outdated = {one for one in values if name in vocabulary.attribute(one).derived_from} - dict(more).keys()
            values = {one: kept for one, kept in values.items() if one not in outdated}
        elif old != value:
            is_a_plain_scale = attribute.kind is Kind.ORDINAL and not attribute.is_numeric
            if not is_a_plain_scale or not (clash is Clash.WORSE_WINS or attribute.extent):
                return f"The {attribute.label} is given as both {old} and {value}."
            value = max(old, value, key=attribute.values.index)
        values[name] = value
    return values


def _bounds(attribute: Attribute) -> str:
    low, high = (attribute.values[0], attribute.values[-1]) if attribute.values else attribute.range
    return f"it runs from {low} to {high}{attribute.unit}"
