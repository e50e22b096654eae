"""The only way from text to a label: what a model learns from a report, and what a draft is scored against."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache

from slidescribe.reports.batches import parse_all
from slidescribe.reports.extraction.organs import BREAST, side_of
from slidescribe.reports.extraction.ranking import is_a_growth
from slidescribe.reports.harmonising import harmonised
from slidescribe.reports.parsing import Parsed, Specimen, parse_or_refusal
from slidescribe.reports.report import Finding, ProblemKind, Report, Values
from slidescribe.reports.rules import derive
from slidescribe.reports.vocabulary import Kind, Severity, Stance, Term, Vocabulary

_MOST_QUOTED = 80


class Cause(StrEnum):
    """Why a report gives no label."""

    TOO_LONG = "too long"
    EMPTY = "empty"
    NO_DIAGNOSIS = "no diagnosis"
    UNKNOWN_WORDS = "unknown words"
    UNCLEAR = "unclear"
    CONTRADICTION = "contradiction"
    HEDGED = "hedged"
    SEVERAL_SPECIMENS = "several specimens"
    NO_ORGAN = "no organ"


@dataclass(frozen=True)
class Label:
    """Fields in the vocabulary's terms and no other text, or else why there are none."""

    report: Report | None
    cause: Cause | None = None
    reason: str = ""
    is_the_main_tumor: bool = False
    """It was chosen among the parts of a cancer resection."""


EMPTY = Label(None, Cause.EMPTY, "Its report is empty.")


def read_labels(texts: Sequence[str], vocabulary: Vocabulary) -> list[Label]:
    """Give the labels of a cohort. Where most name their organ, one that names none is held back.

    Labels from prose are harmonised. One in the standard form is as a person chose it.
    """
    labels, prose = {}, set()
    for text, parsed in parse_all(texts, vocabulary).items():
        labels[text] = label_of_case(parsed, vocabulary)
        if not (parsed.gravest.is_standard or parsed.gravest.has_standard_header):
            prose.add(text)
    alike = harmonised(Counter(filter(None, (labels[text].report for text in texts if text in prose))), vocabulary)
    for text in prose:
        if (report := labels[text].report) and alike[report] != report:
            labels[text] = replace(labels[text], report=alike[report])
    return with_organs_alike([labels[text] for text in texts])


def with_organs_alike(labels: Sequence[Label]) -> list[Label]:
    organs = [label.report.organ for label in labels if label.report]
    if organs.count(None) >= len(organs) / 2:
        return list(labels)
    headless = Label(None, Cause.NO_ORGAN, "Its report names no organ, as the others do.")
    return [headless if label.report and not label.report.organ else label for label in labels]


def read_label(text: str, vocabulary: Vocabulary) -> Label:
    """Give the label of a slide that has this report and names no part of it."""
    return label_of_case(parse_or_refusal(text, vocabulary), vocabulary)


def label_of_case(parsed: Parsed, vocabulary: Vocabulary) -> Label:
    gravest, label = parsed.gravest, label_of_specimen(parsed.gravest, vocabulary)
    if label.cause is Cause.NO_DIAGNOSIS and not parsed.text.strip():
        return EMPTY
    others = [specimen for specimen in parsed.specimens if specimen is not gravest]
    if not others or not label.report:
        return label
    if _is_a_cancer(gravest, vocabulary) and _is_one_operation(gravest, others, vocabulary):
        main = _main_tumor(label.report, vocabulary)
        if second := next((one for one in others if _is_another_cancer(one, main, vocabulary)), None):
            found = " and ".join(_named(one) for one in (gravest, second))
            return Label(None, Cause.SEVERAL_SPECIMENS, f"Its parts have different cancers: {found}. {_WHICH}")
        if second := next((one for one in others if _differs_across(one, gravest, main, vocabulary)), None):
            found = " and ".join(_named(one) for one in (gravest, second))
            return Label(None, Cause.SEVERAL_SPECIMENS, f"Its two breasts have different tumors: {found}. {_WHICH}")
        return Label(main, is_the_main_tumor=True)
    for other in others:
        same = label_of_specimen(other, vocabulary).report
        if not same or replace(same, procedure=label.report.procedure) != label.report:
            found = " and ".join(_named(one) for one in (gravest, other))
            how = " in a grade or a lesser finding" if _in_brief(gravest) == _in_brief(other) else ""
            return Label(None, Cause.SEVERAL_SPECIMENS, f"Its parts differ{how}: {found}. {_WHICH}")
    return label


def label_of_specimen(specimen: Specimen, vocabulary: Vocabulary) -> Label:
    report = specimen.report
    if cause := next(_causes_to_hold_back(specimen, vocabulary), None):
        return Label(None, *cause)
    fields = _fields(report.organ, report.procedure, report.findings, report.notes, vocabulary)
    is_prose = bool(report.details or report.unrecognised)
    is_reduced = specimen.is_a_resection and is_prose and _is_a_cancer(specimen, vocabulary)
    return Label(_main_tumor(fields, vocabulary) if is_reduced else fields)


_WHICH = "It does not say which is on the slide."


def _causes_to_hold_back(specimen: Specimen, vocabulary: Vocabulary) -> Iterator[tuple[Cause, str]]:
    report = specimen.report
    causes = {
        ProblemKind.TOO_LONG: Cause.TOO_LONG,
        ProblemKind.CONTRADICTION: Cause.CONTRADICTION,
        ProblemKind.UNCLEAR: Cause.UNCLEAR,
    }
    for problem in specimen.problems:
        if cause := causes.get(problem.kind):
            yield cause, ("Its report contradicts itself: " if cause is Cause.CONTRADICTION else "") + problem.message
    if report.doubt:
        yield Cause.HEDGED, "It is a draft that is marked as uncertain or withheld."
    for wording in report.unclear:
        quoted = wording if len(wording) <= _MOST_QUOTED else f"{wording[:_MOST_QUOTED]}..."
        how = "may change the diagnosis" if report.findings else "no plain diagnosis is known"
        yield Cause.UNKNOWN_WORDS, f'"{quoted}" is not understood, and {how}.'
    terms = [vocabulary.term(name, report.organ) for one in report.findings for name in (one.term, *one.accompanied_by)]
    is_named = any(
        term.role == "diagnosis" and not term.placeholder and term.stance is not Stance.ABSENT for term in terms
    )
    if not is_named and (not terms or any(term.placeholder or term.severity > Severity.UNKNOWN for term in terms)):
        yield Cause.NO_DIAGNOSIS, "It gives no plain diagnosis that is known."
    diagnosed = max((term.severity for term in terms if term.role == "diagnosis"), default=Severity.NON_NEOPLASTIC)
    for term in terms if diagnosed < Severity.MALIGNANT and not specimen.is_standard else ():
        if term.stance is Stance.PRESENT and term.severity is Severity.MALIGNANT:
            yield Cause.UNCLEAR, f"It speaks of {term.name}, and names no cancer that is known."
    cancers = [term.name for term in terms if term.role == "diagnosis" and term.severity is Severity.MALIGNANT]
    is_of_an_organ = specimen.is_a_resection and not specimen.is_node_or_margin and not specimen.is_standard
    if is_of_an_organ and cancers and all(map(vocabulary.is_bare_metastasis, cancers)):
        yield Cause.UNCLEAR, "It speaks of a metastasis, and names no cancer that is known."
    certain = max((term.severity for term in terms if term.stance is Stance.PRESENT), default=-1)
    for term in terms:
        if term.stance is Stance.HEDGED and _is_open(term, certain) and not specimen.is_standard:
            yield Cause.HEDGED, f"Its diagnosis is hedged: {term.name}."


def _is_open(hedged: Term, certain: int) -> bool:
    """Whether a hedged term leaves the diagnosis open. One beside a certain cancer, or a mild one, does not."""
    is_a_rival = hedged.role == "diagnosis" and hedged.severity >= Severity.BENIGN and certain < Severity.MALIGNANT
    return hedged.severity > certain or is_a_rival


# Texts that all differ still state the same few findings.
@lru_cache(maxsize=16_384)
def _fields(
    organ: str | None, procedure: str | None, findings: tuple[Finding, ...], notes: Values, vocabulary: Vocabulary
) -> Report:
    usual = (
        replace(one, term=(not one.favored and vocabulary.term(one.term, organ).usual) or one.term) for one in findings
    )
    return derive(Report(organ, procedure, tuple(usual), notes), vocabulary)


def _main(report: Report, vocabulary: Vocabulary) -> tuple[Finding, Term]:
    pairs = [(finding, vocabulary.term(finding.term, report.organ)) for finding in report.findings]
    return max(
        pairs, key=lambda pair: (pair[1].stance is Stance.PRESENT, pair[1].role == "diagnosis", pair[1].severity)
    )


def _is_a_cancer(specimen: Specimen, vocabulary: Vocabulary) -> bool:
    term = _main(specimen.report, vocabulary)[1] if specimen.report.findings else None
    return term is not None and term.stance is Stance.PRESENT and term.severity >= Severity.IN_SITU


@lru_cache(maxsize=16_384)
def _main_tumor(report: Report, vocabulary: Vocabulary) -> Report:
    """Keep what any slide of a resected tumor shows: its type, and its grade in the first system that is given."""
    finding = _main(report, vocabulary)[0]
    rows = [row for row in vocabulary.attributes.values() if finding.get(row.name) is not None]
    grades = [row for row in rows if row.kind is Kind.ORDINAL and not row.extent]
    kept = {row.name for row in grades[:1]} | {name for row in grades[:1] for name in row.derived_from}
    values = tuple(pair for pair in finding.attributes if pair[0] in kept)
    return derive(
        Report(report.organ, report.procedure, (Finding(finding.term, values, favored=finding.favored),)), vocabulary
    )


def _is_one_operation(tumor: Specimen, others: Sequence[Specimen], vocabulary: Vocabulary) -> bool:
    """Whether the other parts came with a resection, and are no biopsies of other growths of the same organ."""
    if not tumor.is_a_resection:
        is_implied = any(one.is_a_resection for one in others) or all(one.is_node_or_margin for one in others)
        return is_implied and not tumor.report.procedure
    biopsies = (
        one.report for one in others if one.report.procedure and not (one.is_a_resection or one.is_node_or_margin)
    )
    terms = (_main(one, vocabulary)[1] for one in biopsies if one.findings and one.organ == tumor.report.organ)
    return not any(
        term.stance is Stance.PRESENT and term.severity is Severity.BENIGN and not term.unspecific for term in terms
    )


def _is_another_cancer(specimen: Specimen, main: Report, vocabulary: Vocabulary) -> bool:
    """Whether a part has a tumor of its own, and not the main one's spread."""
    if specimen.is_node_or_margin or not _is_a_cancer(specimen, vocabulary):
        return False
    term, first = _main(specimen.report, vocabulary)[1], vocabulary.term(main.findings[0].term, main.organ)
    if term.severity < first.severity or vocabulary.is_metastasis(term.name):
        return False
    lineages = [{one.name, *vocabulary.ancestors(one.name, main.organ)} for one in (term, first)]
    return term.name not in lineages[1] and all(vocabulary.term(name).generic for name in set.intersection(*lineages))


def _differs_across(specimen: Specimen, tumor: Specimen, main: Report, vocabulary: Vocabulary) -> bool:
    """Whether a part is from the other breast, and has a growth that would give another label."""
    report = specimen.report
    if not (report.organ == main.organ == BREAST and report.findings) or specimen.is_node_or_margin:
        return False
    is_across = {_side(report), _side(tumor.report)} == {"left", "right"}
    is_alike = _main_tumor(report, vocabulary).findings == main.findings
    return is_across and is_a_growth(_main(report, vocabulary)[1]) and not is_alike


def _side(report: Report) -> str | None:
    return next((side_of(text) for kind, text in report.details if kind == "side"), None)


def _named(specimen: Specimen) -> str:
    return f"{specimen.part or ''} ({_in_brief(specimen)})".lstrip()


def _in_brief(specimen: Specimen) -> str:
    report = specimen.report
    return ", ".join(filter(None, [report.organ, report.findings[0].term if report.findings else "no diagnosis"]))
