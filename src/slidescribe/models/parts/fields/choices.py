"""What each question of the form may be answered with, how often it was, and which evidence speaks for each option.

An option's score is its log prior plus the evidence for each of its *clues*. Clues are shared: every adenocarcinoma
has the clue "adenocarcinoma", whatever the organ, and grade 3 has the clues of all the grades that it exceeds.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slidescribe.models.parts.fields.form import Answer, Form, Question, Topic, finding_question
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Kind, Vocabulary

_SMALLEST_PRIOR = 1e-4
_KINDRED_SHARE = 0.8


@dataclass(frozen=True)
class Choice:
    options: tuple[Answer, ...]
    log_prior: NDArray[np.float32]
    clues: NDArray[np.intp]
    """The clues of all options, one option after another."""
    owners: NDArray[np.intp]
    """The option that each of `clues` belongs to."""

    def probabilities(self, evidence: NDArray[np.float32]) -> NDArray[np.float64]:
        scores = self.log_prior + np.bincount(self.owners, evidence[self.clues], len(self.options))
        odds = np.exp(scores - scores.max())
        probabilities: NDArray[np.float64] = odds / odds.sum()
        return probabilities


class Choices:
    def __init__(self, outlines: Mapping[Report, int], vocabulary: Vocabulary) -> None:
        """`outlines` counts the training reports. The same outlines in the same order give the same clue numbers."""
        self.form, self._vocabulary = Form(outlines, vocabulary), vocabulary
        self.clue_numbers: dict[Hashable, int] = {}
        self._counts: dict[Hashable, Counter[Answer]] = defaultdict(Counter)
        self._repeated: set[Answer] = set()
        self._choices: dict[Question, Choice] = {}
        steps: Counter[tuple[Question, Answer]] = Counter()
        for outline, count in outlines.items():
            for step in self.form.answers(outline):
                steps[step] += count
        for (question, answer), count in steps.items():
            for key in _keys(question):
                self._counts[key][answer] += count
            for clue in self._clues(question, answer):
                self.clue_numbers.setdefault(clue, len(self.clue_numbers))
            if answer in question.listed:
                self._repeated.add(answer)
        self._terms = _terms_by_organ(outlines)

    def choice(self, question: Question) -> Choice:
        if question not in self._choices:
            options = self._options(question)
            links = [
                (self.clue_numbers[clue], owner)
                for owner, option in enumerate(options)
                for clue in self._clues(question, option)
                if clue in self.clue_numbers
            ]
            clues, owners = np.array(links, np.intp).reshape(-1, 2).T
            self._choices[question] = Choice(options, self._log_prior(question, options), clues, owners)
        return self._choices[question]

    def log_prior_without(self, question: Question, answer: Answer) -> NDArray[np.float32]:
        """The prior had one training case not given `answer`: a case's own count must not excuse its evidence."""
        return self._log_prior(question, self.choice(question).options, Counter([answer]))

    def contrast(self, organ: str | None, term: str) -> NDArray[np.float32]:
        """A weight for each clue, such that the weighted evidence favours `term` over the organ's usual diagnoses."""
        weights = np.zeros(len(self.clue_numbers), np.float32)
        if term in self._terms.get(organ, ()):
            choice = self.choice(finding_question(organ, None, ()))
            usual = np.exp(choice.log_prior)
            by_option = np.array([option == term for option in choice.options]) - usual / usual.sum()
            np.add.at(weights, choice.clues, by_option[choice.owners])
        return weights

    def _options(self, question: Question) -> tuple[Answer, ...]:
        if question.topic is Topic.FINDING:
            terms = [
                term for term in self._terms[question.organ] if term not in question.listed or term in self._repeated
            ]
            return (*terms, None) if question.listed else tuple(terms)
        seen = tuple(self._counts[next(_keys(question))])
        # A set is listed in sorted order, so that each has one way to be reached.
        after = str(question.listed[-1]) if question.listed else ""
        return tuple(answer for answer in seen if answer is None or str(answer) > after)

    def _log_prior(
        self, question: Question, options: tuple[Answer, ...], without: Counter[Answer] | None = None
    ) -> NDArray[np.float32]:
        """Witten-Bell smoothing: each narrower context refines the last, as far as its counts can be trusted."""
        prior, last_total = np.full(len(options), 1 / len(options)), 0
        for key in _keys(question):
            seen = self._counts[key] - without if without else self._counts[key]
            counts = np.array([seen[option] for option in options])
            total, kinds = counts.sum(), np.count_nonzero(counts)
            if total not in (0, last_total):
                prior, last_total = (counts + kinds * prior) / (total + kinds), total
        log_prior: NDArray[np.float32] = np.log(prior + _SMALLEST_PRIOR, dtype=np.float32)
        return log_prior

    def _clues(self, question: Question, answer: Answer) -> Iterator[Hashable]:
        if question.topic in (Topic.ORGAN, Topic.PROCEDURE):
            yield question.topic, answer
        elif answer is None:
            yield question.topic, question.attribute, "ends" if question.listed else "lacks"
        elif question.attribute:
            yield question.attribute, answer
            yield question.attribute, answer, question.term
            row = self._vocabulary.attribute(question.attribute)
            if row.kind is Kind.ORDINAL and isinstance(answer, int | str):
                yield from ((row.name, "above", lower) for lower in row.values[: row.values.index(answer)])
        else:
            term = str(answer)
            yield "term", term
            if question.topic is Topic.FINDING and not question.position:
                yield "leads", question.organ, term
                yield "severity", self._vocabulary.term(term, question.organ).severity
                yield from (("term", broader) for broader in self._vocabulary.ancestors(term, question.organ))
            else:
                yield question.topic, term


def _keys(question: Question) -> Iterator[Hashable]:
    return ((question.topic, question.attribute, *level) for level in enumerate(question.contexts))


def _terms_by_organ(outlines: Mapping[Report, int]) -> dict[str | None, list[str]]:
    """An organ's own terms, and those of any organ that has nearly all its diagnoses, as the colon has the rectum's."""
    own: dict[str | None, Counter[str]] = defaultdict(Counter)
    for outline, count in outlines.items():
        own[outline.organ].update({finding.term: count for finding in outline.findings})

    def kindred(terms: Counter[str]) -> Iterator[Counter[str]]:
        needed = _KINDRED_SHARE * terms.total()
        return (others for others in own.values() if sum(terms[term] for term in others) >= needed)

    return {organ: sorted({term for others in kindred(terms) for term in others}) for organ, terms in own.items()}
