"""An index of training cases' embeddings, searched by cosine similarity."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from slidescribe.models.nn.heads import LabelEncoder, ReportClass, whole
from slidescribe.models.reg2025.base import NetworkRecipe
from slidescribe.reports.report import Report


class CosineIndex(nn.Module):
    points: Tensor
    labels: Tensor

    def __init__(self, entries: Sequence[ReportClass], width: int) -> None:
        super().__init__()
        self.entries, cases = entries, sum(entry.cases for entry in entries)
        self.register_buffer("points", torch.zeros(cases, width))
        self.register_buffer("labels", torch.zeros(cases, dtype=torch.long))

    @torch.no_grad()
    def add(self, points: Tensor, reports: Sequence[Report]) -> None:
        # In an order of their own, so that a case cannot be named from its place among sorted ids.
        order = points[:, 0].argsort(stable=True)
        self.points.copy_(functional.normalize(points)[order])
        self.labels.copy_(LabelEncoder(self.entries, whole).numbers(reports, points.device)[order])

    def nearest(self, point: Tensor, count: int) -> list[tuple[Report, float]]:
        """Reports and cosine similarities, nearest first."""
        similarities, rows = (self.points @ functional.normalize(point)[0]).topk(min(count, len(self.points)))
        reports = (self.entries[label].report for label in self.labels[rows].tolist())
        return list(zip(reports, similarities.tolist(), strict=True))


class RetrievalRecipe(NetworkRecipe):
    """A recipe that looks its training cases up, and so follows `KeepsCases`."""

    neighbours: CosineIndex

    def save_cases(self, folder: Path) -> None:
        self._save_weights(folder, of_cases=True)

    def load_cases(self, folder: Path) -> None:
        self._load_weights(folder, of_cases=True)
