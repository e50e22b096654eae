"""Asks a model's members about one case, given what the user knows of it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from slidescribe.features.bag import Bag
from slidescribe.features.case_bags import MAIN
from slidescribe.models.doubt.memory import Memory
from slidescribe.models.doubt.opinion import Opinion, Vote, ranked, take_vote
from slidescribe.models.outline import marked
from slidescribe.models.quantities.measuring import Measure, take_reading
from slidescribe.models.recipe import Query, Recipe
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Vocabulary

_PLAINLY_NOT = 0.02
"""A given organ or procedure that the slide alone gives less than this is flagged."""
_COMMON_PROCEDURE = 0.1
"""A procedure rarer than this in its organ is unlikely on any slide, which is no disagreement."""


@dataclass(frozen=True)
class Panel:
    members: Sequence[Recipe]
    memory: Memory
    vocabulary: Vocabulary
    measures: Collection[Measure] = tuple(Measure)
    """The ways in which quantities are measured."""

    def consult(
        self, bags: Mapping[str, Bag], organ: str | None = None, procedure: str | None = None
    ) -> tuple[Opinion, Vote]:
        bag = bags[MAIN]
        recollection = self.memory.recall(bag)
        query = Query(bags, similar=recollection.similar)
        vote = take_vote(self.members, query, self.vocabulary)
        if vote.outlines:
            opinion = Opinion(vote.outlines, recollection)
        else:
            nearest, _ = recollection.similar[0]
            objection = "The model wrote no valid report, so this is the nearest training case's."
            opinion = _objecting(Opinion({nearest: 0.0}, recollection), objection)
        if organ:
            opinion = self._given_organ(opinion, replace(query, organ=self.vocabulary.organ_named(organ) or organ))
        if procedure:
            named = self.vocabulary.procedure_named(procedure) or procedure
            query = replace(query, organ=opinion.best.organ if organ else None, procedure=named)
            opinion = self._given_procedure(opinion, query)
        quantities = sorted({name for outline in opinion.outlines for name in marked(outline)})
        readings = {name: take_reading(vote.shares(name), bag, self.measures) for name in quantities}
        return replace(opinion, readings=readings, beyond_scope=self.memory.misfit(bag) or opinion.beyond_scope), vote

    def _given_organ(self, opinion: Opinion, query: Query) -> Opinion:
        if query.organ not in self._procedures:
            known = ", ".join(sorted(filter(None, self._procedures))) or "none by name"
            return replace(opinion, beyond_scope=f"The model was not trained on the organ given. It knows {known}.")
        if _share(opinion, query) < _PLAINLY_NOT:
            looks = f"but the slide looks like {opinion.best.organ}"
            opinion = _objecting(opinion, f"The organ was given as {query.organ}, {looks}.")
        return self._conditioned(opinion, query)

    def _given_procedure(self, opinion: Opinion, query: Query) -> Opinion:
        seen = self._procedures.get(opinion.best.organ, Counter())
        if query.procedure not in seen:
            objection = "The model was not trained on the procedure given, for the organ that this seems to be."
            opinion = _objecting(opinion, objection)
            if not self.vocabulary.procedure_named(str(query.procedure)):
                return opinion
            return replace(opinion, outlines=_headed(opinion.outlines, query))
        if seen[query.procedure] >= _COMMON_PROCEDURE * seen.total() and _share(opinion, query) < _PLAINLY_NOT:
            looks = f"but the slide looks like {opinion.best.procedure}"
            opinion = _objecting(opinion, f"The procedure was given as {query.procedure}, {looks}.")
        return self._conditioned(opinion, query)

    def _conditioned(self, opinion: Opinion, query: Query) -> Opinion:
        """Search again under what is given. A recipe that ignores it is filtered, and failing that overruled."""
        outlines = take_vote(self.members, query, self.vocabulary).outlines or opinion.outlines
        kept = {outline: probability for outline, probability in outlines.items() if query.allows(outline)}
        if not sum(kept.values()):
            opinion = _objecting(opinion, "No report that the model finds likely agrees with what was given.")
            return replace(opinion, outlines=_headed(outlines, query))
        remaining = 1 - sum(outlines.values()) + sum(kept.values())
        return replace(opinion, outlines={outline: kept[outline] / max(remaining, kept[outline]) for outline in kept})

    @cached_property
    def _procedures(self) -> dict[str | None, Counter[str | None]]:
        """Training cases by organ and procedure."""
        counts: dict[str | None, Counter[str | None]] = {}
        for number, cases in Counter(self.memory.label_numbers.tolist()).items():
            label = self.memory.labels[number]
            counts.setdefault(label.organ, Counter())[label.procedure] += cases
        return counts


def _share(opinion: Opinion, query: Query) -> float:
    total = sum(opinion.outlines.values())
    return sum(p for outline, p in opinion.outlines.items() if query.allows(outline)) / total if total else 1.0


def _headed(outlines: Mapping[Report, float], query: Query) -> dict[Report, float]:
    return ranked(
        (replace(outline, organ=query.organ or outline.organ, procedure=query.procedure or outline.procedure), p)
        for outline, p in outlines.items()
    )


def _objecting(opinion: Opinion, objection: str) -> Opinion:
    return replace(opinion, objections=(*opinion.objections, objection))
