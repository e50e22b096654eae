"""From a hospital's report and a pathologist's answers to the label that `train` would learn, or to questions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from slidescribe.cases.parts import about_part, part_name, split_part
from slidescribe.curation.reports.phrases import answered_phrases, edited, unclear_phrases, wording_for
from slidescribe.curation.reports.proposals import for_a_phrase, for_a_report
from slidescribe.curation.reports.questions import (
    DROP,
    EXCLUDE,
    KEEP,
    Kind,
    Question,
    about_phrase,
    about_report,
    as_word,
)
from slidescribe.reports.extraction.ambiguity import SEVERAL_SPECIMENS
from slidescribe.reports.extraction.unparsed import quote
from slidescribe.reports.labels import Cause, Label, label_of_case, read_label
from slidescribe.reports.parsing import NO_SUCH_PART, Parsed, parse_or_refusal
from slidescribe.reports.render import render
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Stance, Vocabulary

_MOST_ROUNDS = 12
_NO_HELP = "The answer does not settle it."
_UNKNOWN_WORDS = "To keep a term that is not in the vocabulary, add it with --vocabulary."
_KINDS: dict[Cause | None, Kind] = {Cause.SEVERAL_SPECIMENS: "specimens", Cause.CONTRADICTION: "contradictory"}
# Format 1 of the ledger left these sections out of a question about a whole report, and so out of its code.
_UNQUOTED = ("identifiers", "signature", "history", "gross")


@dataclass(frozen=True)
class StandardReport:
    """A report, or else open questions. With neither, the pathologist has excluded the case."""

    report: Report | None = None
    text: str = ""
    """The report as it is published."""
    questions: tuple[Question, ...] = ()
    is_the_main_tumor: bool = False
    answered: frozenset[str] = field(default=frozenset(), compare=False)
    """The codes of the answers that bear on it."""


class _UnsettledError(Exception):
    def __init__(self, *questions: Question) -> None:
        self.questions = questions


def _still_open(question: Question, *reasons: str) -> Question:
    return replace(question, why=" ".join(filter(None, [question.why, _NO_HELP, *reasons])))


def organ_group(organ: str | None, vocabulary: Vocabulary) -> str:
    return (vocabulary.organs[organ].part_of or organ) if organ else ""


def standardise(
    text: str,
    organ: str | None,
    procedure: str | None,
    answers: Mapping[str, str],
    vocabulary: Vocabulary,
    case: str = "",
    doubt: str | None = None,
) -> StandardReport:
    """`organ` and `procedure` are the table's columns, and `answers` go by their questions' codes.

    With a `doubt`, even a report that gives a label waits until a pathologist has confirmed it.
    """
    standardiser = _Standardiser({"organ": organ, "procedure": procedure}, answers, vocabulary, case)
    try:
        standard = standardiser.settle(text, doubt)
    except _UnsettledError as unsettled:
        standard = StandardReport(questions=tuple({one.code: one for one in unsettled.questions}.values()))
    return replace(standard, answered=frozenset(standardiser.answered))


class _Standardiser:
    def __init__(
        self, columns: Mapping[str, str | None], answers: Mapping[str, str], vocabulary: Vocabulary, case: str
    ) -> None:
        self._columns, self._answers, self._vocabulary, self._case = columns, answers, vocabulary, case
        self._asked: set[str] = set()
        self.answered: set[str] = set()

    def settle(self, text: str, doubt: str | None) -> StandardReport:
        if question := self._answered_as_a_whole(text):
            return self._resolved(None, question, text)
        standard = self._resolved(*self._examine(text), text)
        if doubt and not self._asked:
            why = f"{doubt} It now reads as: {standard.text}"
            return self._resolved(standard, replace(self._about("unconfirmed", text, why), proposed=KEEP), text)
        return standard

    def _answered_as_a_whole(self, text: str) -> Question | None:
        """Find the question whose answer rewrote or excluded this report. That holds even if it can now be read."""
        if not self._answers:
            return None
        parsed = parse_or_refusal(text, self._vocabulary)
        shorter = edited(parsed.text, {span: " " for kind, span in parsed.non_diagnostic if kind in _UNQUOTED})
        quotes = dict.fromkeys([text, split_part(text)[1], shorter or text])
        kinds: tuple[Kind, ...] = ("specimens", "incomplete")
        for question in (self._about(kind, quoted, "") for kind in kinds for quoted in quotes):
            if as_word(self._answers.get(question.code, KEEP)) not in (KEEP, DROP):
                return question
        return None

    def _resolved(self, standard: StandardReport | None, question: Question | None, text: str) -> StandardReport:
        while question:
            if question.code in self._asked:
                raise _UnsettledError(_still_open(question))
            self._asked.add(question.code)
            if (answer := self._answer(question.code)) is None:
                raise _UnsettledError(question)
            if as_word(answer) == KEEP and standard:
                break
            if as_word(answer) in (KEEP, DROP):
                raise _UnsettledError(_still_open(question))
            try:
                standard, further = self._examine(about_part(part, text) if (part := part_name(answer)) else answer)
            except _UnsettledError as unsettled:
                if not unsettled.questions:
                    raise
                unknown = (f'"{phrase.text}" is not understood.' for phrase in unsettled.questions)
                raise _UnsettledError(_still_open(question, *unknown, _UNKNOWN_WORDS)) from None
            # As a question of its own, a bare "Adenocarcinoma" would get one answer for the reports of all organs.
            if further and further.kind in ("incomplete", "specimens"):
                raise _UnsettledError(_still_open(question, further.why))
            question = further
        assert standard
        return standard

    def _examine(self, text: str) -> tuple[StandardReport | None, Question | None]:
        """Give the report's fields, and the question that they raise as a whole."""
        vocabulary = self._vocabulary
        parsed, label = self._read(text)
        if not label.report:
            kind = "specimens" if _has_several_specimens(parsed, label) else _KINDS.get(label.cause, "incomplete")
            return None, replace(self._about(kind, text, label.reason), proposed=for_a_report(parsed, vocabulary))
        stated = label.report
        listed = None if self._asked else self._named_in(self._columns["organ"] or "", "organ")
        if listed and stated.organ and organ_group(listed, vocabulary) != organ_group(stated.organ, vocabulary):
            why = f"The organ column says {listed}, and the report {stated.organ}."
            return None, replace(self._about("contradictory", text, why), proposed=render(stated, vocabulary))
        organ, procedure = (
            stated.organ or self._from_column("organ"),
            stated.procedure or self._from_column("procedure"),
        )
        if not organ:
            return None, self._about("incomplete", text, "It names no organ.")
        # Read as `train` will read it. An organ from the column can make a term or a grade more exact.
        learned = read_label(render(replace(stated, organ=organ, procedure=procedure), vocabulary), vocabulary)
        if not (report := learned.report) or (stated.organ and report != replace(stated, procedure=procedure)):
            why = learned.reason if learned.cause is Cause.CONTRADICTION else "It does not fit the standard template."
            return None, self._about(_KINDS.get(learned.cause, "incomplete"), text, why)
        standard = StandardReport(report, render(report, vocabulary), is_the_main_tumor=label.is_the_main_tumor)
        if self._is_hedged(report):
            return standard, replace(
                about_report("equivocal", standard.text, "The diagnosis is hedged."), proposed=KEEP
            )
        return standard, None

    def _read(self, text: str) -> tuple[Parsed, Label]:
        """Put in the answers about phrases. Each can bring another unclear phrase to light."""
        parsed = parse_or_refusal(text, self._vocabulary)
        places = answered_phrases(parsed, self._answers)
        for round_number in range(_MOST_ROUNDS + 1):
            answers = {span: answer for span, code in places.items() if (answer := self._answer(code))}
            label, unclear = self._label(parsed), unclear_phrases(parsed)
            # What follows "As written)" or a draft's remark has no place in the text, and an edit would lose it.
            if parsed.report.doubt or set(parsed.report.unclear) - set(unclear.values()):
                return parsed, label
            wordings = {
                s: wording_for(quote(parsed.text, s), answer, self._vocabulary) for s, answer in answers.items()
            }
            edits = {span: wording for span, wording in wordings.items() if wording is not None}
            if not edits or round_number == _MOST_ROUNDS:
                break
            text = edited(parsed.text, edits)
            parsed = parse_or_refusal(about_part(parsed.part, text) if parsed.part else text, self._vocabulary)
            places = {span: about_phrase(phrase).code for span, phrase in unclear_phrases(parsed).items()}
        if label.cause is Cause.UNKNOWN_WORDS and not _has_several_specimens(parsed, label):
            proposals = {one: for_a_phrase(one, parsed.report, self._vocabulary) for one in unclear.values()}
            asked = (replace(about_phrase(one), proposed=proposal) for one, proposal in proposals.items())
            raise _UnsettledError(*(_still_open(q, _UNKNOWN_WORDS) if q.code in self._answers else q for q in asked))
        return parsed, label

    def _label(self, parsed: Parsed) -> Label:
        """Let a hedge through, as one in the standard form is. A pathologist is asked about it afterwards."""
        specimens = tuple(replace(specimen, is_standard=True) for specimen in parsed.specimens)
        gravest = next(new for new, old in zip(specimens, parsed.specimens, strict=True) if old is parsed.gravest)
        return label_of_case(replace(parsed, specimens=specimens, gravest=gravest), self._vocabulary)

    def _about(self, kind: Kind, text: str, why: str) -> Question:
        # The columns are a part of the question, since the same words may stand under another organ.
        columns = ", ".join(filter(None, self._columns.values()))
        return about_report(kind, f"[{columns}] {text}" if columns else text, why, self._case)

    def _from_column(self, part: str) -> str | None:
        if not (cell := self._columns[part]):
            return None
        question = about_phrase(cell, f"Not a known {part}, in the {part} column.")
        answer = self._answer(question.code)
        if name := self._named_in(answer or "", part) or self._named_in(cell, part):
            return name
        raise _UnsettledError(_still_open(question, _UNKNOWN_WORDS) if answer else question)

    def _named_in(self, cell: str, part: str) -> str | None:
        report = parse_or_refusal(f"{cell};", self._vocabulary).report
        return None if report.findings or report.unrecognised else report.organ if part == "organ" else report.procedure

    def _answer(self, code: str) -> str | None:
        if not (answer := self._answers.get(code)):
            return None
        self.answered.add(code)
        if as_word(answer) == EXCLUDE:
            raise _UnsettledError
        return answer

    def _is_hedged(self, report: Report) -> bool:
        names = (name for finding in report.findings for name in (finding.term, *finding.accompanied_by))
        has_a_hedge = any(self._vocabulary.term(name).stance is Stance.HEDGED for name in names)
        return has_a_hedge or any(finding.favored for finding in report.findings)


def _has_several_specimens(parsed: Parsed, label: Label) -> bool:
    """In a set of biopsies, whatever else is wrong, the question is which of them is on the slide."""
    is_a_set = len(parsed.specimens) > 1 and not parsed.gravest.is_a_resection
    return is_a_set or label.reason == SEVERAL_SPECIMENS or label.reason.startswith(NO_SUCH_PART)
