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
    about_specimens,
    as_word,
    is_no_wording,
    with_own_numbers,
)
from slidescribe.reports.parsing import MAX_CHARACTERS, parse, reading_of
from slidescribe.reports.problems import ProblemKind
from slidescribe.reports.reading import Reading, Span
from slidescribe.reports.rendering import render
from slidescribe.reports.report import Report
from slidescribe.reports.scanning import scan
from slidescribe.reports.specimens import has_several_specimens
from slidescribe.reports.vocabulary import Stance, Vocabulary

_MOST_ROUNDS = 12
_NOT_UNDERSTOOD = "Not in the vocabulary."
_NO_HELP = "The answer does not settle it."
_UNKNOWN_WORDS = "To keep a term that is not in the vocabulary, add it with --vocabulary."


@dataclass(frozen=True)
class Standard:
    """A report, or else open questions. With neither, the pathologist has excluded the case."""

    report: Report | None = None
    questions: tuple[Question, ...] = ()


class _UnsettledError(Exception):
    def __init__(self, *questions: Question) -> None:
        self.questions = questions


def _still_open(question: Question, *reasons: str) -> Question:
    return replace(question, why=" ".join([question.why, _NO_HELP, *reasons]))


def organ_group(organ: str | None, vocabulary: Vocabulary) -> str:
    return (vocabulary.organs[organ].part_of or organ) if organ else ""


def standardise(
    text: str,
    organ: str | None,
    procedure: str | None,
    answers: Mapping[str, str],
    vocabulary: Vocabulary,
    case: str = "",
) -> Standard:
    """`organ` and `procedure` are the table's columns, and `answers` go by their questions' codes."""
    editor = _Editor({"organ": organ, "procedure": procedure}, answers, vocabulary, case)
    try:
        return Standard(editor.settle("\n".join(text.splitlines())))
    except _UnsettledError as unsettled:
        return Standard(questions=tuple({question.code: question for question in unsettled.questions}.values()))


class _Editor:
    def __init__(
        self, columns: Mapping[str, str | None], answers: Mapping[str, str], vocabulary: Vocabulary, case: str
    ) -> None:
        self._columns, self._answers, self._vocabulary, self._case = columns, answers, vocabulary, case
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
                raise _UnsettledError(_still_open(question))
            try:
                report, further = self._examine(answer)
            except _UnsettledError as unsettled:
                if not unsettled.questions:
                    raise
                unknown = (f'"{phrase.text}" is not understood.' for phrase in unsettled.questions)
                raise _UnsettledError(_still_open(question, *unknown, _UNKNOWN_WORDS)) from None
            # As a question of its own, a bare "Adenocarcinoma" would get one answer for the reports of all organs.
            if further and further.kind in ("incomplete", "specimens"):
                raise _UnsettledError(_still_open(question, further.why))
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

        if len(text or written) > MAX_CHARACTERS:
            return ask("incomplete", f"It is over {MAX_CHARACTERS:,} characters long.")
        reworded = written if text is None else self._reworded(self._with_header(text))
        if has_several_specimens(reworded, vocabulary):
            return None, about_specimens(quoted, self._case, vocabulary)
        if text is None:
            return ask("incomplete", "It is unclear where the clinical history ends and the findings begin.")
        parsed = parse(reworded, vocabulary)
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
            # No answer about a phrase mends a value that cannot be, and none may remove a specimen's heading.
            if not reading.unread or reading.problems or has_several_specimens(text, self._vocabulary):
                break
            for span in (reading.closed(unread.span) for unread in reading.unread):
                phrase = reading.quote(span)
                question = about_phrase(phrase, _NOT_UNDERSTOOD, self._vocabulary)
                if is_aside(phrase, reading.organ, _is_in_header(span, reading), self._vocabulary):
                    edits[span] = ""
                elif (answer := self._answer(question, repeated=round_number == _MOST_ROUNDS)) is None:
                    questions.append(question)
                elif as_word(answer) == DROP:
                    edits[span] = ""
                elif self._is_wording(wording := with_own_numbers(answer, phrase), text, len(reading.unread)):
                    edits[span] = wording
                else:
                    questions.append(_still_open(question, _UNKNOWN_WORDS))
            if not edits:
                raise _UnsettledError(*questions)
            for span in sorted(edits, reverse=True):
                text = text[: span.start] + edits[span] + text[span.end :]
        return text

    def _is_wording(self, answer: str, text: str, places: int) -> bool:
        """An answer in unknown words, such as "ok", would only be asked about in its turn."""
        if is_no_wording(answer) or len(text) + len(answer) * places > MAX_CHARACTERS:
            return False
        return all(piece.meanings or not piece.words[0].key.isalpha() for piece in scan(answer, self._vocabulary))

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
        raise _UnsettledError(_still_open(question, _UNKNOWN_WORDS) if answer else question)

    def _named_in(self, cell: str, part: str) -> str | None:
        reading = reading_of(f"{cell[: MAX_CHARACTERS - 1]};", self._vocabulary)
        others = (reading.quote(unread.span) for unread in reading.unread)
        is_plain = all(is_aside(phrase, reading.organ, True, self._vocabulary) for phrase in others)
        return reading.specimen[part][0] if part in reading.specimen and is_plain and not reading.findings else None

    def _answer(self, question: Question, repeated: bool) -> str | None:
        if repeated:
            raise _UnsettledError(_still_open(question))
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
