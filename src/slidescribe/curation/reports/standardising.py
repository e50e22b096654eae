"""From a hospital's report to the standard one. That is rendered from recognised fields alone, and never quotes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from slidescribe.curation.reports.asides import is_aside, without_labelled_asides
from slidescribe.curation.reports.questions import (
    DROP,
    EXCLUDE,
    KEEP,
    Kind,
    Question,
    about_phrase,
    about_report,
    as_word,
    is_no_wording,
    with_own_numbers,
)
from slidescribe.reports.parsing import MAX_CHARACTERS, parse, reading_of
from slidescribe.reports.problems import ProblemKind
from slidescribe.reports.reading import Reading, Span
from slidescribe.reports.rendering import render
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Stance, Vocabulary

_MOST_ROUNDS = 12
_NOT_UNDERSTOOD = "Not in the vocabulary."
_NO_HELP = "The answer does not settle it."


@dataclass(frozen=True)
class Standard:
    """A report, or else open questions. With neither, the pathologist has excluded the case."""

    report: Report | None = None
    questions: tuple[Question, ...] = ()


class _UnsettledError(Exception):
    def __init__(self, *questions: Question) -> None:
        self.questions = questions


def organ_group(organ: str | None, vocabulary: Vocabulary) -> str:
    return (vocabulary.organs[organ].part_of or organ) if organ else ""


def standardise(
    text: str, organ: str | None, procedure: str | None, answers: Mapping[str, str], vocabulary: Vocabulary
) -> Standard:
    """`organ` and `procedure` are the table's columns, and `answers` go by their questions' codes."""
    editor = _Editor({"organ": organ, "procedure": procedure}, answers, vocabulary)
    try:
        return Standard(editor.settle("\n".join(text.splitlines())))
    except _UnsettledError as unsettled:
        return Standard(questions=tuple({question.code: question for question in unsettled.questions}.values()))


class _Editor:
    def __init__(self, columns: Mapping[str, str | None], answers: Mapping[str, str], vocabulary: Vocabulary) -> None:
        self._columns, self._answers, self._vocabulary = columns, answers, vocabulary
        self._answered: set[str] = set()

    def settle(self, text: str) -> Report:
        report, question = self._examine(text)
        while question:
            answer = self._answer(question, repeated=question.code in self._answered)
            self._answered.add(question.code)
            if answer is None:
                raise _UnsettledError(question)
            if as_word(answer) == KEEP and report and question.kind == "equivocal":
                break
            if as_word(answer) in (KEEP, DROP):
                raise _UnsettledError(replace(question, why=f"{question.why} {_NO_HELP}"))
            report, further = self._examine(answer)
            # As a question of its own, a bare "Adenocarcinoma" would get one answer for the reports of all organs.
            if further and further.kind == "incomplete":
                raise _UnsettledError(replace(question, why=f"{question.why} {_NO_HELP} {further.why}"))
            question = further
        assert report
        return report

    def _examine(self, written: str) -> tuple[Report | None, Question | None]:
        """The report's fields, and the question that they raise as a whole."""
        vocabulary = self._vocabulary
        text = written if len(written) > MAX_CHARACTERS else without_labelled_asides(written, vocabulary)
        # The columns are a part of the question, since the same words may stand under another organ.
        columns = ", ".join(filter(None, self._columns.values()))
        quoted = (f"[{columns}] " if columns else "") + (text or written)[:MAX_CHARACTERS]

        def ask(kind: Kind, why: str) -> tuple[None, Question]:
            return None, about_report(kind, quoted, why, vocabulary)

        if text is None:
            return ask("incomplete", "It is unclear where the clinical history ends and the findings begin.")
        if len(text) > MAX_CHARACTERS:
            return ask("incomplete", f"It is over {MAX_CHARACTERS:,} characters long.")
        parsed = parse(self._reworded(self._with_header(text)), vocabulary)
        report = Report(parsed.report.organ, parsed.report.procedure, parsed.report.findings, parsed.report.notes)
        if faults := [problem for problem in parsed.problems if problem.kind is not ProblemKind.TYPO]:
            is_contradictory = any(problem.kind is ProblemKind.CONTRADICTION for problem in faults)
            return ask("contradictory" if is_contradictory else "incomplete", " ".join(p.message for p in faults))
        listed = None if self._answered else self._named_in(self._columns["organ"] or "", "organ")
        if listed and organ_group(listed, vocabulary) != organ_group(report.organ, vocabulary):
            return ask("contradictory", f"The organ column says {listed}, and the report {report.organ}.")
        standard = render(report, vocabulary)
        if not report.findings or parse(standard, vocabulary).report != report:
            return ask("incomplete", "It does not fit the standard template.")
        if parsed.doubt or self._is_hedged(report):
            return report, about_report("equivocal", standard, "The diagnosis is hedged.", vocabulary)
        return report, None

    def _reworded(self, text: str) -> str:
        """Remove asides and put in answers. Each can bring to light a clause that was set aside along with it."""
        for round_number in range(_MOST_ROUNDS + 1):
            reading, edits, questions = reading_of(text, self._vocabulary), {}, []
            # The parser sets aside a value that cannot be, and no answer about a phrase mends that.
            if not reading.unread or reading.problems:
                break
            for span in (reading.closed(unread.span) for unread in reading.unread):
                phrase = reading.quote(span)
                question = about_phrase(phrase, _NOT_UNDERSTOOD, self._vocabulary)
                if is_aside(phrase, reading.organ, _is_in_header(span, reading), self._vocabulary):
                    edits[span] = ""
                elif (answer := self._answer(question, repeated=round_number == _MOST_ROUNDS)) is None:
                    questions.append(question)
                elif is_no_wording(answer) or len(text) + len(answer) * len(reading.unread) > MAX_CHARACTERS:
                    questions.append(replace(question, why=f"{_NO_HELP} To keep a term, add it to the vocabulary."))
                else:
                    edits[span] = "" if as_word(answer) == DROP else with_own_numbers(answer, phrase)
            if not edits:
                raise _UnsettledError(*questions)
            for span in sorted(edits, reverse=True):
                text = text[: span.start] + edits[span] + text[span.end :]
        return text

    def _with_header(self, text: str) -> str:
        found = reading_of(text, self._vocabulary).specimen
        organ, procedure = (None if part in found else self._from_column(part) for part in ("organ", "procedure"))
        if not found:
            return f"{', '.join(filter(None, [organ, procedure]))};\n{text}" if organ or procedure else text
        if organ:
            at = found["procedure"][1].start
            return f"{text[:at]}, {organ}, {text[at:]}".removeprefix(", ")
        if procedure:
            at = found["organ"][1].end
            return f"{text[:at]}, {procedure}{text[at:]}"
        return text

    def _from_column(self, part: str) -> str | None:
        if not (cell := self._columns[part]) or (name := self._named_in(cell, part)):
            return cell and name
        question = about_phrase(cell, f"Not a known {part}, in the {part} column.", self._vocabulary)
        answer = self._answer(question, repeated=False)
        if name := self._named_in(answer or "", part):
            return name
        raise _UnsettledError(replace(question, why=f"{question.why} {_NO_HELP}") if answer else question)

    def _named_in(self, cell: str, part: str) -> str | None:
        reading = reading_of(f"{cell[: MAX_CHARACTERS - 1]};", self._vocabulary)
        others = (reading.quote(unread.span) for unread in reading.unread)
        is_plain = all(is_aside(phrase, reading.organ, True, self._vocabulary) for phrase in others)
        return reading.specimen[part][0] if part in reading.specimen and is_plain and not reading.findings else None

    def _answer(self, question: Question, repeated: bool) -> str | None:
        if repeated:
            raise _UnsettledError(replace(question, why=f"{question.why} {_NO_HELP}"))
        answer = self._answers.get(question.code)
        if answer and as_word(answer) == EXCLUDE:
            raise _UnsettledError
        return answer and "\n".join(answer.splitlines())

    def _is_hedged(self, report: Report) -> bool:
        features = (name for finding in report.findings for name in finding.accompanied_by)
        hedged_feature = any(self._vocabulary.term(name).stance is Stance.HEDGED for name in features)
        return hedged_feature or any(finding.favored for finding in report.findings)


def _is_in_header(span: Span, reading: Reading) -> bool:
    return any(span.start < named.end for _, named in reading.specimen.values())
