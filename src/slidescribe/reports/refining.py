"""When a plain "grade 2" is a grade of one organ's own system, such as the breast's Nottingham grade."""

from slidescribe.reports.report import Finding
from slidescribe.reports.vocabulary import Attribute, Vocabulary


def goes_without_saying(attribute: Attribute, finding: Finding, organ: str | None, vocabulary: Vocabulary) -> bool:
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
        and (special.name in stated or goes_without_saying(special, finding, organ, vocabulary))
    }
