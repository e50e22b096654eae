"""Classifiers over what the training reports state."""

from collections.abc import Callable, Hashable, Sequence

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional

from slidescribe.reports.report import Report

LabelOf = Callable[[Report], Hashable]


class ReportClass(BaseModel, frozen=True):
    """A distinct training report, and how many cases have it."""

    report: Report
    text: str
    """Rendered from the fields, never copied from a case, so that no word list made from it holds a name."""
    cases: int


def organ_of(report: Report) -> Hashable:
    return report.organ


def procedure_of(report: Report) -> Hashable:
    return report.procedure


def diagnosis_of(report: Report) -> Hashable:
    return report.organ, report.findings[0].term


def whole(report: Report) -> Hashable:
    return report


class LabelEncoder:
    """Numbers the values that one label, such as the organ, takes in training."""

    def __init__(self, entries: Sequence[ReportClass], label_of: LabelOf) -> None:
        self.values = list(dict.fromkeys(label_of(entry.report) for entry in entries))
        numbers = {value: number for number, value in enumerate(self.values)}
        self._numbers = {entry.report: numbers[label_of(entry.report)] for entry in entries}

    def __len__(self) -> int:
        return len(self.values)

    def numbers(self, reports: Sequence[Report], device: torch.device | str) -> Tensor:
        return torch.tensor([self._numbers[report] for report in reports], device=device)

    def loss(self, logits: Tensor, reports: Sequence[Report]) -> Tensor:
        return functional.cross_entropy(logits, self.numbers(reports, logits.device))


class AuxiliaryHeads(nn.Module):
    """Classifiers that serve only to shape an embedding in training."""

    def __init__(
        self, entries: Sequence[ReportClass], labels_of: Sequence[LabelOf], head: Callable[[int], nn.Module]
    ) -> None:
        super().__init__()
        self.classes = [LabelEncoder(entries, label_of) for label_of in labels_of]
        self.heads = nn.ModuleList(head(len(classes)) for classes in self.classes)

    def forward(self, embedding: Tensor, reports: Sequence[Report]) -> Tensor:
        """The loss."""
        pairs = zip(self.classes, self.heads, strict=True)
        return torch.stack([classes.loss(head(embedding), reports) for classes, head in pairs]).sum()
