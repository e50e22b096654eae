"""From text to a typed Report, with everything that is wrong with it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from slidescribe.errors import SlidescribeError
from slidescribe.reports.problems import Problem, ProblemKind
from slidescribe.reports.reader import read
from slidescribe.reports.reading import Reading
from slidescribe.reports.report import Report
from slidescribe.reports.rules import completed, contradictions
from slidescribe.reports.vocabulary import Stance, Vocabulary
from slidescribe.reports.words import one_line

MAX_CHARACTERS = 20_000

# These end a report. What follows each is kept, and never read as a finding.
AS_WRITTEN = "As written)"
UNCERTAIN = "Note) Uncertain draft"
WITHHELD = "No draft ("
_MARKERS = re.compile(r"\b(?=as\s+written\)|note\)\s+uncertain\s+draft|no\s+draft\s+\()", re.IGNORECASE)


@dataclass(frozen=True)
class Parsed:
    report: Report
    problems: tuple[Problem, ...]
    doubt: str | None
    """What keeps the report from being a plain one: a draft's remark, or a hedged diagnosis."""


@lru_cache(maxsize=16_384)
def parse(text: str, vocabulary: Vocabulary) -> Parsed:
    """Read a report. Derived values that it leaves out are filled in; those that it gets wrong are kept."""
    reading = reading_of(text, vocabulary)
    unrecognised = [reading.quote(unread.span) for unread in reading.unread]
    remarks = []
    for ending in map(one_line, _MARKERS.split(text)[1:]):
        if ending.lower().startswith(AS_WRITTEN.lower()):
            unrecognised.append(ending[len(AS_WRITTEN) :].strip())
        else:
            remarks.append(ending)
    report = Report(
        organ=reading.organ,
        procedure=reading.procedure,
        findings=tuple(completed(written.finding, vocabulary) for written in reading.findings),
        notes=tuple((name, value) for name, (value, _) in reading.notes.items()),
        unrecognised=tuple(filter(None, unrecognised)),
        doubt=" ".join(remarks) or None,
    )
    conflicts = contradictions(report, vocabulary, one_specimen=not reading.has_several_specimens)
    problems = (*reading.problems, *conflicts, *_lapses(report, reading))
    hedged = (finding.term for finding in report.findings if vocabulary.term(finding.term).stance is Stance.HEDGED)
    return Parsed(report, tuple(dict.fromkeys(problems)), report.doubt or next(hedged, None))


def reading_of(text: str, vocabulary: Vocabulary) -> Reading:
    if len(text) > MAX_CHARACTERS:
        raise SlidescribeError(
            f"A report of {len(text):,} characters is over the limit of {MAX_CHARACTERS:,}. Keep only its diagnosis."
        )
    return read("\n".join(_MARKERS.split(text, maxsplit=1)[0].splitlines()), vocabulary)


def _lapses(report: Report, reading: Reading) -> Iterator[Problem]:
    for word in reading.mends:
        yield Problem(ProblemKind.TYPO, f'Read "{reading.text[word.start : word.end]}" as "{word.key}".')
    for wording in report.unrecognised:
        yield Problem(ProblemKind.UNRECOGNISED, f'Not understood, and kept as written: "{wording}"')
    if report.findings or not report.doubt:
        parts = {"organ": report.organ, "procedure": report.procedure, "diagnosis": report.findings}
        yield from (Problem(ProblemKind.MISSING, f"No {part} was found.") for part, found in parts.items() if not found)
