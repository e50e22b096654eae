"""From text to typed Reports, one a specimen, with everything that is wrong with them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from html import escape
from itertools import chain, count, pairwise
from string import ascii_uppercase
from weakref import WeakValueDictionary

from slidescribe.cases.parts import part_letter, part_numbers, split_part
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike
from slidescribe.reports.extraction.assembly import ExtractedSpecimen
from slidescribe.reports.extraction.concepts import Memo, Span
from slidescribe.reports.extraction.pipeline import Extraction, Stages, current_stages, extract
from slidescribe.reports.extraction.unparsed import UNCLEAR, Unparsed, closed, enclosed, quote
from slidescribe.reports.report import OTHER, Detail, Finding, Problem, ProblemKind, Report, Values
from slidescribe.reports.rules import completed, contradictions, severity_of
from slidescribe.reports.vocabulary import Severity, Stance, Vocabulary, load_vocabulary
from slidescribe.reports.words import one_line

MAX_CHARACTERS = 200_000

# Trailers: lines that end a report. What follows each is kept, and never read as a finding.
AS_WRITTEN = "As written)"
DETAIL = "Detail)"
UNCERTAIN = "Note) Uncertain draft"
WITHHELD = "No draft ("
NO_SUCH_PART = "Its report has no part"
_LEAD = r"(?:note[):]|comment:)\s+"
UNCERTAIN_IN_ANY_STYLE = re.compile(rf"\b{_LEAD}uncertain\s+draft", re.IGNORECASE)
WITHHELD_IN_ANY_STYLE = re.compile(rf"\b(?:{_LEAD})?no\s+draft\s+\(", re.IGNORECASE)
_TRAILERS = re.compile(
    r"\bas\s+written\)|\bdetail\)(?=\s+[\w -]{1,30}:)"
    rf"|{UNCERTAIN_IN_ANY_STYLE.pattern}|{WITHHELD_IN_ANY_STYLE.pattern}",
    re.IGNORECASE,
)
_SINGLES_OUT = re.compile(
    r"\b(?i:in|parts?|specimens?|blocks?) [B-L]\d?\b(?!-)|(?i:in part) [A\d]\b|\([A-L]\d?\)|(?i:respectively)"
)
_NOWHERE = Span(0, 0)
_WORDS_OF_A_TRAILER = ("written)", "detail)", "draft")


@dataclass(frozen=True, slots=True)
class Specimen:
    part: str | None
    """Its letter or number as the report gives it: "A", "2", "A-F"."""
    report: Report
    problems: tuple[Problem, ...]
    is_a_resection: bool = False
    is_node_or_margin: bool = False
    """It is a lymph node or a margin, as come with a cancer's resection."""
    is_standard: bool = False
    """It is in the form that rendering writes, so a person or a model chose each of its terms."""
    has_standard_header: bool = False
    """Its header ends in a semicolon, as REG's do."""
    is_fully_read: bool = False
    """Its fields hold all that it says, so that rendering them loses no word."""
    span: Span = _NOWHERE
    unread: tuple[Span, ...] = ()
    """Where its unrecognised words stand."""


@dataclass(frozen=True)
class Parsed:
    """What was read from one text. `organ`, `procedure` and `findings` are those of its gravest specimen."""

    specimens: tuple[Specimen, ...]
    """At least one."""
    gravest: Specimen
    doubt: str | None = None
    """What keeps the report from being a plain one: a draft's remark, or a hedged diagnosis."""
    text: str = ""
    """What was read, with normalised line ends. Every span is an offset into it."""
    non_diagnostic: tuple[Unparsed, ...] = ()
    part: str | None = None
    """The part on the slide, if the text names one. The specimens are then only those that it covers."""

    @property
    def report(self) -> Report:
        return self.gravest.report

    @property
    def organ(self) -> str | None:
        return self.report.organ

    @property
    def procedure(self) -> str | None:
        return self.report.procedure

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings

    @property
    def own_text(self) -> str:
        """The stretch of the text that its specimens were read from."""
        return "\n".join(self.text[slice(*enclosed(self.text, one.span))] for one in self.specimens)

    @property
    def says_more_than_a_label(self) -> bool:
        return bool(len(self.specimens) > 1 or self.part or self.non_diagnostic or self.report.details)

    @property
    def part_names(self) -> list[str]:
        """Each specimen's letter or number. One that has none gets the next that is free."""
        taken = {specimen.part for specimen in self.specimens}
        letters = "" if any(part and part[0].isdecimal() for part in taken) else ascii_uppercase
        spare = (name for name in chain(letters, map(str, count(1))) if name not in taken)
        return [specimen.part or next(spare) for specimen in self.specimens]

    def __repr__(self) -> str:
        reports = (f"{one.part}: {one.report!r}" if one.part else repr(one.report) for one in self.specimens)
        kinds = list(dict.fromkeys(problem.kind.value for problem in self.problems))
        return f"Parsed({', '.join(reports)}, problems={kinds})"

    def _repr_html_(self) -> str:
        """Show each specimen's fields and problems in Jupyter."""
        return "".join(
            (f"<p><b>Part {escape(one.part)}</b></p>" if one.part else "")
            + one.report._repr_html_()
            + "".join(f"<p>{problem.kind}: {escape(problem.message)}</p>" for problem in one.problems)
            for one in self.specimens
        )

    @property
    def problems(self) -> tuple[Problem, ...]:
        if len(self.specimens) == 1:
            return self.gravest.problems
        return tuple(dict.fromkeys([problem for specimen in self.specimens for problem in specimen.problems]))

    @property
    def set_aside(self) -> list[Detail]:
        """The sections that gave no finding, such as the history and the signature."""
        return [
            Detail(kind, quote(self.text, span)) for kind, span in sorted(self.non_diagnostic, key=lambda one: one.span)
        ]


def parse(text: str, vocabulary: Vocabulary | PathLike | None = None, stages: Stages | None = None) -> Parsed:
    """Read a report's text into its specimens, each with its fields and problems.

    `vocabulary` is a TOML file of further terms, or a model's vocabulary. Derived values that the text leaves out are
    filled in; those that it gets wrong are kept.
    """
    if not isinstance(text, str):
        raise SlidescribeError(f"`parse` takes one report's text, not {type(text).__name__}. For a table, use `lint`.")
    part, text = split_part(text)
    if len(text) > MAX_CHARACTERS:
        raise SlidescribeError(
            f"A report of {len(text):,} characters is over the limit of {MAX_CHARACTERS:,}. Keep only its diagnosis."
        )
    vocabulary = load_vocabulary(vocabulary)
    key = text, vocabulary, stages or current_stages.get()
    parsed = in_use.get(key) or parse_cache[key]
    return narrowed(parsed, part, vocabulary) if part else parsed


def narrowed(parsed: Parsed, part: str, vocabulary: Vocabulary) -> Parsed:
    """Keep the specimens that a part covers. Where the report does not say what that part holds, that is a problem."""
    wanted = part_numbers(part)
    own = [one for one in parsed.specimens if wanted & part_numbers(one.part)]
    covered = frozenset().union(*[part_numbers(one.part) for one in own])
    if not wanted <= covered:
        problem = Problem(ProblemKind.UNCLEAR, f"{NO_SUCH_PART} {part}.")
        own = [Specimen(None, Report(None, None, ()), (problem,))]
    elif missed := _missed_letter(parsed, own, max(covered)):
        problem = Problem(ProblemKind.UNCLEAR, f"It is unclear where part {part} ends and part {missed} starts.")
        own = [replace(one, problems=(*one.problems, problem)) for one in own]
    elif covered != wanted and any(_may_differ_by_part(one, parsed.text, vocabulary) for one in own):
        problem = Problem(ProblemKind.UNCLEAR, f"It does not say which of a range's findings are in part {part}.")
        own = [replace(one, problems=(*one.problems, problem)) for one in own]
    gravest = own[0]
    if len(own) > 1:
        gravest = max(own, key=lambda one: (one is parsed.gravest, severity_of(one.report, vocabulary)))
    doubt = parsed.doubt if gravest is parsed.gravest else None
    return Parsed(tuple(own), gravest, doubt, parsed.text, parsed.non_diagnostic, part)


def _missed_letter(parsed: Parsed, own: Sequence[Specimen], last: int) -> str | None:
    """Give the next part's letter, if no specimen has it and it starts a line of these, so that they may hold it."""
    if last >= len(ascii_uppercase) or any(last + 1 in part_numbers(one.part) for one in parsed.specimens):
        return None
    letter = part_letter(last + 1)
    pattern = re.compile(rf"\n[ \t(\[]*(?:(?i:part|specimen) )?{letter}\d?(?:[ \t,]|[.):\]]\s(?![a-z]))")
    return letter if any(pattern.search(parsed.text, *one.span) for one in own) else None


def _may_differ_by_part(specimen: Specimen, text: str, vocabulary: Vocabulary) -> bool:
    """Whether a range has two growths, singles out a part, or counts a growth in only some of its cores."""
    report = specimen.report
    terms = (vocabulary.term(finding.term, report.organ) for finding in report.findings)
    stated = (term for term in terms if term.role == "diagnosis" and term.stance is not Stance.ABSENT)
    if sum(term.severity >= Severity.BENIGN for term in stated) > 1:
        return True
    counts = [re.findall(r"\d+", text)[:2] for kind, text in report.details if kind == "cores"]
    is_in_all = all(len(numbers) == 2 and numbers[0] == numbers[1] for numbers in counts)
    is_in_all = is_in_all and not _SINGLES_OUT.search(text, specimen.span.start, specimen.span.end + 1)
    return not is_in_all and severity_of(report, vocabulary) >= Severity.PREMALIGNANT


def parse_or_refusal(text: str, vocabulary: Vocabulary) -> Parsed:
    """Read a report of a batch. One that is too long has that for its problem, and stops no other."""
    try:
        return parse(text, vocabulary)
    except SlidescribeError as refusal:
        nothing = Specimen(None, Report(None, None, ()), (Problem(ProblemKind.TOO_LONG, str(refusal)),))
        return Parsed((nothing,), nothing)


def is_a_doubtful_draft(text: str) -> bool:
    """Whether a text has the remark of an uncertain or a withheld draft, in any style."""
    return "draft" in text.lower() and bool(UNCERTAIN_IN_ANY_STYLE.search(text) or WITHHELD_IN_ANY_STYLE.match(text))


def extraction_of(text: str, vocabulary: Vocabulary) -> Extraction:
    """Give all that the stages found, which is too much to keep for every report."""
    return extract(_split_trailers(text)[0], vocabulary, current_stages.get())


def _parse(arguments: tuple[str, Vocabulary, Stages]) -> Parsed:
    text, vocabulary, stages = arguments
    body, *endings = _split_trailers(text)
    found = extract(body, vocabulary, stages, reuse=True)
    specimens = [
        _specimen(reading, found.text, endings if reading is found.gravest else (), vocabulary)
        for reading in found.specimens
    ]
    gravest = next(one for one, reading in zip(specimens, found.specimens, strict=True) if reading is found.gravest)
    terms = (finding.term for finding in gravest.report.findings)
    hedged = next((term for term in terms if vocabulary.term(term).stance is Stance.HEDGED), None)
    non_diagnostic = (*found.set_aside, *[aside for reading in found.specimens for aside in reading.set_aside])
    return Parsed(tuple(specimens), gravest, gravest.report.doubt or hedged, found.text, non_diagnostic)


parse_cache = Memo(_parse, most=16_384)
in_use: WeakValueDictionary[tuple[str, Vocabulary, Stages], Parsed] = WeakValueDictionary()
"""What a batch has parsed and its caller still holds, so that a cohort larger than the cache is parsed only once."""


def _split_trailers(text: str) -> list[str]:
    lower = text.lower()
    starts = [one.start() for one in _TRAILERS.finditer(text)] if any(map(lower.count, _WORDS_OF_A_TRAILER)) else []
    return [text[start:end] for start, end in pairwise([0, *starts, len(text)])]


def _specimen(reading: ExtractedSpecimen, text: str, endings: Sequence[str], vocabulary: Vocabulary) -> Specimen:
    stated = _with_trailers(reading.report, endings) if endings else reading.report
    findings, conflicts = _checked(stated.organ, stated.findings, stated.notes, vocabulary)
    report = stated if findings == stated.findings else replace(stated, findings=findings)
    if reading.is_a_resection and reading.unparsed:
        # What one part of an organ lacks, another may have.
        conflicts = [problem for problem in conflicts if "cannot both hold" not in problem.message]
    problems = (*reading.problems, *conflicts, *_reading_problems(report, reading, text))
    concepts = reading.concepts
    return Specimen(
        reading.part.name,
        report,
        tuple(dict.fromkeys(problems)),
        reading.is_a_resection,
        reading.is_node_or_margin,
        reading.is_standard,
        any(header.concepts[-1].gap_after.semicolon for header in reading.part.headers[:1]),
        not (reading.unparsed or reading.problems),
        Span.over(concepts) if concepts else _NOWHERE,
        tuple([closed(text, span) for kind, span in reading.unparsed if kind in (UNCLEAR, OTHER)]),
    )


def _with_trailers(report: Report, endings: Sequence[str]) -> Report:
    unrecognised, details, remarks = list(report.unrecognised), list(report.details), []
    for ending in map(one_line, endings):
        if ending.lower().startswith(AS_WRITTEN.lower()):
            unrecognised.append(ending[len(AS_WRITTEN) :].strip())
        elif ending.lower().startswith(DETAIL.lower()):
            kind, _, wording = (part.strip() for part in ending[len(DETAIL) :].partition(":"))
            details.append(Detail(kind.lower(), wording))
            unrecognised += [wording] if kind.lower() == OTHER else []
        else:
            remarks.append(ending)
    unrecognised = list(filter(None, unrecognised))
    return replace(report, unrecognised=tuple(unrecognised), details=tuple(details), doubt=" ".join(remarks) or None)


# Texts that all differ still state the same few findings.
@lru_cache(maxsize=16_384)
def _checked(
    organ: str | None, stated: tuple[Finding, ...], notes: Values, vocabulary: Vocabulary
) -> tuple[tuple[Finding, ...], list[Problem]]:
    """Give the findings with their derived values, and their contradictions."""
    findings = tuple(completed(finding, vocabulary) for finding in stated)
    return findings, contradictions(Report(organ, None, findings, notes), vocabulary)


def _reading_problems(report: Report, reading: ExtractedSpecimen, text: str) -> Iterator[Problem]:
    for concept in [concept for concept in reading.concepts if concept.corrections]:
        for span, meant in concept.corrections:
            yield Problem(ProblemKind.TYPO, f'Read "{text[span.start : span.end]}" as "{meant}".')
    unclear = set(report.unclear)
    for wording in report.unrecognised:
        how = "it may change the diagnosis" if wording in unclear else "kept as written"
        yield Problem(ProblemKind.UNRECOGNISED, f'Not understood, and {how}: "{wording}"')
    for part, found in (("organ", report.organ), ("procedure", report.procedure), ("diagnosis", report.findings)):
        if not found and (report.findings or not report.doubt):
            yield Problem(ProblemKind.MISSING, f"No {part} was found.")
