"""Writing doubt into a report: backing off to the broader term, and naming the alternatives."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from slidescribe.reports.parsing import UNCERTAIN
from slidescribe.reports.report import Finding, Report, Values
from slidescribe.reports.rules import completed, severity_of
from slidescribe.reports.vocabulary import FAVOR, Kind, Severity, Stance, Vocabulary
from slidescribe.reports.wording import bare_phrase, word_finding, word_values
from slidescribe.reports.words import one_line, uncapitalised


def hedged(
    report: Report,
    alternatives: Sequence[Report],
    vocabulary: Vocabulary,
    *,
    is_diagnosis_sure: bool = False,
    approximate: Sequence[str] = (),
) -> Report:
    """Reword the findings so that they claim only what the alternatives share, and add a remark that names those.

    The first finding is only favored, even if all share it, unless `is_diagnosis_sure`. `approximate` names quantities.
    """
    findings = tuple(_backed_off(index, report, alternatives, vocabulary) for index in range(len(report.findings)))
    is_hedged = any(finding.favored or finding.term.startswith(FAVOR) for finding in findings)
    if findings and not (is_hedged or is_diagnosis_sure):
        findings = (_favoring(findings[0], vocabulary), *findings[1:])
    sentences = [
        *_other_diagnoses(report, alternatives, vocabulary),
        *_other_specimens(report, alternatives, vocabulary),
        *(f"The {vocabulary.attribute(name).label} is approximate." for name in dict.fromkeys(approximate)),
    ]
    return replace(report, findings=findings, doubt=" ".join([f"{UNCERTAIN}, for a pathologist to check.", *sentences]))


def _backed_off(index: int, report: Report, alternatives: Sequence[Report], vocabulary: Vocabulary) -> Finding:
    finding = report.findings[index]
    term = vocabulary.term(finding.term, report.organ)
    counterparts = [next((f for f in other.findings if f.term == finding.term), None) for other in alternatives]
    if all(counterparts):
        grades_differ = any(
            other and _grades(other, vocabulary) != _grades(finding, vocabulary) for other in counterparts
        )
        favors_grades = grades_differ and not finding.favored and _grades(finding, vocabulary)
        return replace(finding, favored=finding.term) if favors_grades else finding
    if all(_holds(finding.term, other, vocabulary) for other in alternatives):
        return finding
    if term.stance is Stance.PRESENT and not term.about:
        for broader in vocabulary.ancestors(finding.term, report.organ):
            if all(_holds(broader, other, vocabulary) for other in alternatives) and _can_back_off_to(
                broader, report, vocabulary
            ):
                return replace(finding, term=broader, favored=finding.favored or finding.term)
    return _favoring(finding, vocabulary)


def _holds(broader: str, report: Report, vocabulary: Vocabulary) -> bool:
    plain = (finding.term for finding in report.findings if not vocabulary.term(finding.term).about)
    return any(vocabulary.is_a(name, broader, report.organ) for name in plain)


def _can_back_off_to(broader: str, report: Report, vocabulary: Vocabulary) -> bool:
    """Whether a finding can back off to this term: not a negative one, nor one that the report already has."""
    negative = vocabulary.term(broader, report.organ).stance is Stance.ABSENT
    return not negative and all(finding.term != broader for finding in report.findings)


def _favoring(finding: Finding, vocabulary: Vocabulary) -> Finding:
    if vocabulary.term(finding.term).stance is Stance.HEDGED:
        return finding
    return replace(finding, term=vocabulary.qualified(FAVOR, finding.favored or finding.term), favored=None)


def _grades(finding: Finding, vocabulary: Vocabulary) -> Values:
    pairs = completed(finding, vocabulary).attributes
    return tuple(pair for pair in pairs if vocabulary.attribute(pair[0]).kind is not Kind.QUANTITY)


def _other_diagnoses(report: Report, alternatives: Sequence[Report], vocabulary: Vocabulary) -> Iterator[str]:
    threshold = max(severity_of(report, vocabulary), Severity.BENIGN)
    graver = [other for other in alternatives if severity_of(other, vocabulary) > threshold]
    others = [other for other in alternatives if other not in graver]
    for lead, group in (("Cannot exclude", graver), ("The differential includes", others)):
        if listed := _either((_difference(report, other, vocabulary) for other in group), "; or "):
            yield f"{lead} {listed}."


def _difference(report: Report, other: Report, vocabulary: Vocabulary) -> str:
    """Say what an alternative has that the best guess lacks, or else what is left of the best guess in it."""
    own, theirs = ([_briefly(finding, r.organ, vocabulary) for finding in r.findings] for r in (report, other))
    if [_briefly(finding, report.organ, vocabulary) for finding in other.findings] == own:
        return ""
    new = [text for text in theirs if text not in own]
    return " and ".join(new) if new or set(own) == set(theirs) else " and ".join(theirs) + " alone"


def _briefly(finding: Finding, organ: str | None, vocabulary: Vocabulary) -> str:
    text = word_finding(replace(finding, attributes=_grades(finding, vocabulary)), organ, vocabulary)
    return one_line(text.replace("\n  - ", ", ")).removesuffix(".")


def _other_specimens(report: Report, alternatives: Sequence[Report], vocabulary: Vocabulary) -> Iterator[str]:
    if organs := _either(other.organ.lower() for other in alternatives if other.organ and other.organ != report.organ):
        yield f"The site may be {organs}."
    same_organ = [other for other in alternatives if other.organ == report.organ]
    if procedures := _either(other.procedure or "" for other in same_organ if other.procedure != report.procedure):
        yield f"The procedure may be {procedures}."
    for note in dict.fromkeys(note for other in same_organ for note in other.notes if note not in report.notes):
        statement = bare_phrase("".join(word_values(dict([note]), vocabulary))).removesuffix(".")
        yield f"Possibly {uncapitalised(statement)}."


def _either(phrases: Iterable[str], joint: str = " or ") -> str:
    return joint.join(dict.fromkeys(filter(None, phrases)))
