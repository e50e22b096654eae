"""A report as a form: a series of questions, each depending on the answers so far.

The questions come from the vocabulary's rows and from what training reports state. No diagnosis is named here.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from enum import Enum
from typing import Any, NamedTuple

from slidescribe.reports.report import Finding, Report, Value
from slidescribe.reports.vocabulary import Kind, Vocabulary

Answer = int | float | str | None
"""None ends a list, or leaves a field out."""


class Topic(Enum):
    ORGAN = "organ"
    PROCEDURE = "procedure"
    FINDING = "finding"
    ATTRIBUTE = "attribute"
    FAVORED = "favored"
    ACCOMPANIMENT = "accompaniment"
    NOTE = "note"


class Question(NamedTuple):
    topic: Topic
    contexts: tuple[Hashable, ...] = ((),)
    """What is known, from the broadest view to the narrowest. Answers seen in the broadest are the options."""
    organ: str | None = None
    term: str | None = None
    attribute: str = ""
    position: int = 0
    """Which of the report's findings it is about."""
    listed: tuple[Answer, ...] = ()
    """The answers so far, where a list is asked for item by item."""


Ask = Callable[[Question], Any]


class Unanswered(Exception):  # noqa: N818
    """Raised by an `Ask` to stop the filling at a question."""

    def __init__(self, question: Question) -> None:
        self.question = question


class Form:
    def __init__(self, outlines: Iterable[Report], vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._most_findings = 0
        self._stated: dict[Hashable, set[str]] = defaultdict(set)
        for report in outlines:
            self._most_findings = max(self._most_findings, len(report.findings))
            self._stated[report.organ].update(dict(report.notes))
            for finding in report.findings:
                self._stated[report.organ, finding.term].update(dict(finding.attributes))
                self._stated[Topic.FINDING, finding.term].update(dict(finding.attributes))

    def fill(self, ask: Ask) -> Report:
        organ = ask(Question(Topic.ORGAN))
        procedure = ask(Question(Topic.PROCEDURE, (organ,), organ))
        findings: list[Finding] = []
        while len(findings) < self._most_findings:
            term = ask(finding_question(organ, procedure, tuple(finding.term for finding in findings)))
            if term is None:
                break
            findings.append(self._finding(Question(Topic.ATTRIBUTE, (), organ, term, position=len(findings)), ask))
        notes: list[tuple[str, Value]] = []
        for name in self._in_order(self._stated.get(organ, ())):
            contexts = ((), organ, (organ, procedure), (organ, procedure, tuple(findings[:1]), tuple(notes)))
            notes += self._attribute(Question(Topic.NOTE, contexts, organ, attribute=name), ask)
        return Report(organ, procedure, tuple(findings), tuple(notes))

    def answers(self, outline: Report) -> list[tuple[Question, Answer]]:
        """The questions and answers that lead to one of the outlines that the form was made from."""
        steps: list[tuple[Question, Answer]] = []

        def ask(question: Question) -> Answer:
            steps.append((question, _answer_in(outline, question)))
            return steps[-1][1]

        self.fill(ask)
        return steps

    def _finding(self, about: Question, ask: Ask) -> Finding:
        organ, term, role = about.organ, str(about.term), (about.organ, about.term, about.position > 0)
        stated = self._stated.get((organ, term), self._stated[Topic.FINDING, term])
        attributes: list[tuple[str, Value]] = []
        for name in self._in_order(stated):
            contexts = ((), term, role, (role, tuple(attributes)))
            attributes += self._attribute(about._replace(contexts=contexts, attribute=name), ask)
        about = about._replace(contexts=(term, role, (role, tuple(attributes))))
        favored = ask(about._replace(topic=Topic.FAVORED))
        return Finding(term, tuple(attributes), _items(about._replace(topic=Topic.ACCOMPANIMENT), ask), favored)

    def _attribute(self, question: Question, ask: Ask) -> list[tuple[str, Value]]:
        is_set = self.vocabulary.attribute(question.attribute).kind is Kind.SET
        value = (_items(question, ask) or None) if is_set else ask(question)
        return [] if value is None else [(question.attribute, value)]

    def _in_order(self, names: Iterable[str]) -> list[str]:
        """As the vocabulary lists them, but quantities last: whether one is stated depends on the grades."""
        rows = [row for row in self.vocabulary.attributes.values() if row.name in names]
        return [row.name for row in sorted(rows, key=lambda row: row.kind is Kind.QUANTITY)]


def finding_question(organ: str | None, procedure: str | None, earlier: tuple[str, ...]) -> Question:
    contexts = (organ, (organ, bool(earlier)), (organ, earlier[-1:]), (organ, earlier, procedure))
    return Question(Topic.FINDING, contexts, organ, position=len(earlier), listed=earlier)


def _items(question: Question, ask: Ask) -> tuple[str, ...]:
    broadest, *narrower = question.contexts
    items: tuple[str, ...] = ()
    while True:
        contexts = (broadest, *((context, items) for context in narrower))
        item = ask(question._replace(contexts=contexts, listed=items))
        if item is None:
            return items
        items += (item,)


def _answer_in(report: Report, question: Question) -> Answer:
    value: Value | None
    match question.topic:
        case Topic.ORGAN:
            value = report.organ
        case Topic.PROCEDURE:
            value = report.procedure
        case Topic.FINDING:
            value = tuple(finding.term for finding in report.findings)
        case Topic.NOTE:
            value = dict(report.notes).get(question.attribute)
        case Topic.ATTRIBUTE:
            value = report.findings[question.position].get(question.attribute)
        case Topic.FAVORED:
            value = report.findings[question.position].favored
        case Topic.ACCOMPANIMENT:
            value = report.findings[question.position].accompanied_by
    return next(iter(value[len(question.listed) :]), None) if isinstance(value, tuple) else value
