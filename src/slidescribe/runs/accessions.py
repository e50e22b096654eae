"""An accession whole: its parts in order, and the summary that a pathologist would put below them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from slidescribe.cases.parts import part_numbers
from slidescribe.reports.report import Finding
from slidescribe.reports.vocabulary import Severity, Stance, Term
from slidescribe.runs.records import Record

_PROSTATE = "Prostate"
_GREATEST = (("grade_group", "Highest grade group: {:g}"), ("tumor_volume", "Greatest involvement: {:g}%"))


@dataclass(frozen=True)
class Accession:
    name: str
    """The case's id, for one that has no accession."""
    records: tuple[Record, ...]

    @cached_property
    def absent_parts(self) -> list[str]:
        """Those that the run has and these records lack, as in an export of what was reviewed."""
        present = set(map(part_label, self.records))
        return [part for part in self.records[0].parts_in_the_run if part not in present]

    @cached_property
    def summary(self) -> str:
        """A sentence a line, or nothing for a lone part. It claims no more than the parts' own texts do."""
        if len(self.records) + len(self.absent_parts) < 2:
            return ""
        read = [record for record in self.records if record.report.findings]
        cores = [record for record in read if record.report.organ == _PROSTATE]
        lines = [*_of_prostate(cores, len(read) == len(self.records) + len(self.absent_parts)), *_of_gravest(read)]
        for heading, parts in (
            ("Uncertain", [part_label(record) for record in read if _is_uncertain(record)]),
            ("No diagnosis", [part_label(record) for record in self.records if not record.report.findings]),
            ("Not included here", self.absent_parts),
        ):
            lines += [f"{heading}: {_listed(parts)}."] if parts else []
        return "\n".join(lines)


def by_accession(records: Iterable[Record]) -> list[Accession]:
    """Group records in the order of their first parts. One with no accession stands alone."""
    groups: dict[tuple[str, bool], list[Record]] = {}
    for record in records:
        groups.setdefault((record.accession or record.id, bool(record.accession)), []).append(record)
    return [
        Accession(name, tuple(sorted(group, key=lambda one: part_order(one.part))))
        for (name, _), group in groups.items()
    ]


def part_order(part: str | None) -> float:
    return min(part_numbers(part), default=float("inf"))


def part_label(record: Record) -> str:
    return record.part or record.id


def _is_uncertain(record: Record) -> bool:
    """A text that is not understood, or that contradicts itself, is as uncertain as a hedged draft."""
    return bool(record.report.doubt or record.report.unclear or record.clashes)


def _is_a_prostates_carcinoma(record: Record, term: Term) -> bool:
    names = (name := term.about or term.name, *record.vocabulary.ancestors(name, _PROSTATE))
    return record.report.organ == _PROSTATE and term.severity is Severity.MALIGNANT and "carcinoma" in names


def _is_clear(core: Record) -> bool:
    """Whether "no carcinoma" is fair to say, as it is of high-grade PIN and is not of a core with no tissue."""
    severities = {term.severity for _, term in _stated(core)}
    return severities <= {Severity.NON_NEOPLASTIC, Severity.BENIGN, Severity.PREMALIGNANT} and not _is_uncertain(core)


def _of_prostate(cores: Sequence[Record], is_whole: bool) -> Iterator[str]:
    stated = ((one, found, term) for one in cores for found, term in _stated(one))
    cancers = [(one, found, term) for one, found, term in stated if _is_a_prostates_carcinoma(one, term)]
    positive = list(dict.fromkeys(part_label(one) for one, _, term in cancers if term.stance is Stance.PRESENT))
    possible = [part for part in dict.fromkeys(part_label(one) for one, _, _ in cancers) if part not in positive]
    if positive:
        counted = "parts" if is_whole else "parts with a diagnosis here"
        yield f"Prostate: carcinoma in {len(positive)} of {len(cores)} {counted} ({_listed(positive)})."
    elif not possible and not any(map(_is_uncertain, cores)) and (clear := [*filter(_is_clear, cores)]):
        yield f"Prostate: no carcinoma in {_listed([*map(part_label, clear)])}."
    if possible:
        yield f"Prostate: possibly carcinoma in {_listed(possible)}."
    for attribute, wording in _GREATEST:
        values = [(found.get(attribute), one, found) for one, found, _ in cancers]
        if numbers := [value for value, _, _ in values if isinstance(value, int | float)]:
            tops = [(one, found) for value, one, found in values if value == max(numbers)]
            patterns = _gleason([found for _, found in tops]) if attribute == "grade_group" else ""
            parts = _listed([part_label(one) for one, _ in tops])
            doubt = ", uncertain" if all(_is_uncertain(one) for one, _ in tops) else ""
            yield f"{wording.format(max(numbers))}{patterns}, in {parts}{doubt}."


def _gleason(findings: Sequence[Finding]) -> str:
    pairs = ((one.get("gleason_primary"), one.get("gleason_secondary")) for one in findings)
    written = dict.fromkeys(f"{first}+{second}" for first, second in pairs if first and second)
    return f" (Gleason {' and '.join(written)})" if written else ""


def _of_gravest(records: Sequence[Record]) -> Iterator[str]:
    """Name every growth of the greatest severity, and a graver one that is only suspected.

    A prostate's carcinoma has its own lines, and outranks only that prostate's lesser growths.
    """
    found = [(one, *pair) for one in records for pair in _stated(one) if pair[1].severity >= Severity.PREMALIGNANT]
    if any(_is_a_prostates_carcinoma(one, term) and term.stance is Stance.PRESENT for one, _, term in found):
        found = [row for row in found if row[0].report.organ != _PROSTATE or row[2].severity >= Severity.IN_SITU]
    found = [(one, finding, term) for one, finding, term in found if not _is_a_prostates_carcinoma(one, term)]
    certain = max((term.severity for *_, term in found if term.stance is Stance.PRESENT), default=Severity.UNKNOWN)
    parts: dict[str, list[str]] = {}
    for record, finding, term in sorted(found, key=lambda row: (-row[2].severity, not _is_high_grade(row[1]))):
        if term.severity >= certain:
            name = term.name if term.stance is Stance.PRESENT else f"possibly {term.about or term.name}"
            name += " with high-grade dysplasia" if _is_high_grade(finding) and "dysplasia" not in name else ""
            parts.setdefault(name, []).append(part_label(record))
    if parts:
        yield "Gravest: " + "; ".join(f"{name}, in {_listed(own)}" for name, own in parts.items()) + "."


def _is_high_grade(finding: Finding) -> bool:
    return finding.get("dysplasia_grade") == "high"


def _stated(record: Record) -> Iterator[tuple[Finding, Term]]:
    for finding in record.report.findings:
        term = record.vocabulary.term(finding.term, record.report.organ)
        if term.stance is not Stance.ABSENT:
            yield finding, term


def _listed(parts: Sequence[str]) -> str:
    *others, last = dict.fromkeys(parts)
    return f"{', '.join(others)} and {last}" if others else last
