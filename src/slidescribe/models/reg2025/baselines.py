"""Two baselines, which any method must beat."""

from collections import Counter

from slidescribe.models.recipe import Candidate, Prediction, Query, TrainingData
from slidescribe.models.reg2025.base import NetworkRecipe, NetworkSetup, slide_embedding
from slidescribe.models.reg2025.retrieval import CosineIndex, RetrievalRecipe

_ALTERNATIVES = 5
_NEIGHBOURS = 15


class Constant(NetworkRecipe):
    def learn(self, data: TrainingData) -> None:
        """The setup has counted the reports already."""

    def predict(self, query: Query) -> Prediction:
        fitting = [entry for entry in self.setup.entries if query.organ in (None, entry.report.organ)]
        total = sum(entry.cases for entry in fitting)
        return Prediction([Candidate(entry.report, entry.cases / total) for entry in fitting[:_ALTERNATIVES]])


class NearestNeighbour(RetrievalRecipe):
    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        self.neighbours = CosineIndex(setup.entries, sum(setup.widths))

    def learn(self, data: TrainingData) -> None:
        points = slide_embedding(self.mean_tiles(data.examples))
        self.neighbours.add(points, [example.report for example in data.examples])

    def predict(self, query: Query) -> Prediction:
        nearest = self.neighbours.nearest(slide_embedding(self.tiles_of(query)), _NEIGHBOURS)
        votes = Counter(report for report, _ in nearest)
        return Prediction([Candidate(report, count / len(nearest)) for report, count in votes.most_common()])
