"""Two floors, which any method must beat."""

from collections import Counter

from slidescribe.models.parts.method import Method, Setup, slide_embedding
from slidescribe.models.parts.neighbours import Neighbours
from slidescribe.models.recipe import Candidate, Lesson, Prediction, Query

_ALTERNATIVES = 5
_NEIGHBOURS = 15


class Constant(Method):
    def learn(self, lesson: Lesson) -> None:
        """The setup has counted the reports already."""

    def predict(self, query: Query) -> Prediction:
        fitting = [entry for entry in self.setup.entries if query.organ in (None, entry.report.organ)]
        total = sum(entry.cases for entry in fitting)
        return Prediction([Candidate(entry.report, entry.cases / total) for entry in fitting[:_ALTERNATIVES]])


class NearestNeighbour(Method):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.neighbours = Neighbours(setup.entries, sum(setup.widths))

    def learn(self, lesson: Lesson) -> None:
        points = slide_embedding(self.mean_tiles(lesson.examples))
        self.neighbours.remember(points, [example.report for example in lesson.examples])

    def predict(self, query: Query) -> Prediction:
        nearest = self.neighbours.nearest(slide_embedding(self.tiles_of(query)), _NEIGHBOURS)
        votes = Counter(report for report, _ in nearest)
        return Prediction([Candidate(report, count / len(nearest)) for report, count in votes.most_common()])
