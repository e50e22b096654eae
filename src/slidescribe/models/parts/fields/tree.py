"""The tree of the training reports: organ, then procedure and findings, then each finding's attributes."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from slidescribe.models.parts.fields.form import Answer, Form, Question, Topic, Unanswered
from slidescribe.models.parts.method import Entry
from slidescribe.reports.report import Report
from slidescribe.reports.rules import stated
from slidescribe.reports.vocabulary import Vocabulary


class Node(NamedTuple):
    """A question that training reports answer in more than one way."""

    number: int
    question: Question
    options: tuple[Answer, ...]


class ReportTree:
    """Sibling attributes are separate nodes, so a path can make a report that training never had."""

    def __init__(self, entries: Sequence[Entry], vocabulary: Vocabulary) -> None:
        outlines = {entry.report: stated(entry.report, vocabulary) for entry in entries}
        self._form = Form(outlines.values(), vocabulary)
        steps = {report: self._form.answers(outline) for report, outline in outlines.items()}
        seen: dict[Hashable, tuple[Question, dict[Answer, None]]] = {}
        for question, answer in (step for path in steps.values() for step in path):
            seen.setdefault(_place(question), (question, {}))[1][answer] = None
        self._settled = {place: next(iter(answers)) for place, (_, answers) in seen.items() if len(answers) == 1}
        self._nodes: dict[Hashable, Node] = {}
        for place, (question, answers) in seen.items():
            if len(answers) > 1:
                self._nodes[place] = Node(len(self._nodes), question, tuple(answers))
        self.nodes = list(self._nodes.values())
        self.paths = {
            report: [(node, node.options.index(a)) for q, a in path if (node := self._nodes.get(_place(q)))]
            for report, path in steps.items()
        }
        """Each training report's nodes, and the option taken at each."""

    def walk(self, choose: Callable[[Node], int | None]) -> Report | Node:
        """The report that the chosen options lead to, or the first node for which `choose` has none."""

        def ask(question: Question) -> Answer:
            if (node := self._nodes.get(_place(question))) is None:
                return self._settled.get(_place(question))
            if (option := choose(node)) is None:
                raise Unanswered(question)
            return node.options[option]

        try:
            return self._form.fill(ask)
        except Unanswered as stop:
            return self._nodes[_place(stop.question)]


def _place(question: Question) -> Hashable:
    is_further_finding = question.topic is not Topic.FINDING and question.position > 0
    return question.topic, question.organ, question.term, question.attribute, question.listed, is_further_finding
