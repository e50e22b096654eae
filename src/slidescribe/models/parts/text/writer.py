"""A method that encodes the tiles and then writes the report, a token at a time."""

from abc import abstractmethod
from typing import Any, ClassVar

from torch import Tensor

from slidescribe.models.parts.method import Course, Method, Tiles
from slidescribe.models.parts.text.script import Script, Write
from slidescribe.models.parts.transformer import MOST_TILES
from slidescribe.models.recipe import Lesson, Prediction, Query


class Writer(Method):
    COURSE: ClassVar[Course]
    script: Script[Any]
    write: Write

    @abstractmethod
    def encode(self, tiles: Tiles) -> Tensor:
        """The context that `write` is given."""

    def learn(self, lesson: Lesson) -> None:
        self.study(
            lesson, self.COURSE, lambda tiles, reports: self.script.loss(self.write, self.encode(tiles), reports)
        )

    def predict(self, query: Query) -> Prediction:
        tiles = self.tiles_of(query, None if self.COURSE.pooled else self.COURSE.most_tiles or MOST_TILES)
        return Prediction(self.script.search(self.write, self.encode(tiles)))
