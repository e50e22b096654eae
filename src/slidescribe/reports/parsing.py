"""From text to a typed Report, with everything that is wrong with it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from slidescribe.errors import SlidescribeError
from slidescribe.reports.problems import Problem, ProblemKind
from slidescribe.reports.reader import read
from slidescribe.reports.reading import Reading
from slidescribe.reports.report import Finding, Report, Values
from slidescribe.reports.rules import completed, contradictions
from slidescribe.reports.vocabulary import Stance, Vocabulary
from slidescribe.reports.words import one_line

MAX_CHARACTERS = 20_000

# These end a report. What follows each is kept, and never read as a finding.
AS_WRITTEN = "As written)"
UNCERTAIN = "Note) Uncertain draft"
WITHHELD = "No draft ("
_MARKERS = re.compile(r"(?=[an])\b(?=as\s+written\)|note\)\s+uncertain\s+draft|no\s+draft\s+\()", re.IGNORECASE)


@dataclass(frozen=True)
class Parsed:
    report: Report
    problems: tuple[Problem, ...]
    doubt: str | None
    """What keeps the report from being a plain one: a draft's remark, or a hedged diagnosis."""


@lru_cache(maxsize=16_384)
def parse(text: str, vocabulary: Vocabulary) -> Parsed:
    """Read a report. Derived values that it leaves out are filled in; those that it gets wrong are kept."""
    reading, endings = _read_up_to_endings(text, vocabulary)
    unrecognised = [reading.quote(unread.span) for unread in reading.unread]
    remarks = []
    for ending in map(one_line, endings):
        if ending.lower().startswith(AS_WRITTEN.lower()):
            unrecognised.append(ending[len(AS_WRITTEN) :].strip())
        else:
            remarks.append(ending)
    notes = tuple([(name, value) for name, (value, _) in reading.notes.items()])
    stated = tuple([written.finding for written in reading.findings])
    findings, conflicts, hedged = _checked(reading.organ, stated, notes, reading.has_several_specimens, vocabulary)
    doubt = " ".join(remarks) or None
    report = Report(reading.organ, reading.procedure, findings, notes, tuple(filter(None, unrecognised)), doubt)
    problems = (*reading.problems, *conflicts, *_lapses(report, reading))
    return Parsed(report, tuple(dict.fromkeys(problems)), doubt or hedged)


def reading_of(text: str, vocabulary: Vocabulary) -> Reading:
    return _read_up_to_endings(text, vocabulary)[0]


def _read_up_to_endings(text: str, vocabulary: Vocabulary) -> tuple[Reading, list[str]]:
    if len(text) > MAX_CHARACTERS:
        raise SlidescribeError(
            f"A report of {len(text):,} characters is over the limit of {MAX_CHARACTERS:,}. Keep only its diagnosis."
        )
    body, *endings = _MARKERS.split(text)
    return read("\n".join(body.splitlines()), vocabulary), endings


# Texts that all differ still state the same few findings.
@lru_cache(maxsize=16_384)
def _checked(
    organ: str | None, stated: tuple[Finding, ...], notes: Values, several_specimens: bool, vocabulary: Vocabulary
) -> tuple[tuple[Finding, ...], list[Problem], str | None]:
    """Give the findings with their derived values, their contradictions, and the first hedged term."""
    findings = tuple(completed(finding, vocabulary) for finding in stated)
    conflicts = contradictions(Report(organ, None, findings, notes), vocabulary, one_specimen=not several_specimens)
    hedged = (finding.term for finding in findings if vocabulary.term(finding.term).stance is Stance.HEDGED)
    return findings, conflicts, next(hedged, None)


def _lapses(report: Report, reading: Reading) -> Iterator[Problem]:
    for word in reading.mends:
        yield Problem(ProblemKind.TYPO, f'Read "{reading.text[word.start : word.end]}" as "{word.key}".')
    for wording in report.unrecognised:
        yield Problem(ProblemKind.UNRECOGNISED, f'Not understood, and kept as written: "{wording}"')
    for part, found in (("organ", report.organ), ("procedure", report.procedure), ("diagnosis", report.findings)):
        if not found and (report.findings or not report.doubt):
            yield Problem(ProblemKind.MISSING, f"No {part} was found.")
