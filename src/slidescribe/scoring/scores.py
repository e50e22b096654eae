"""A system's result: each case's scores, and what they add up to."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from slidescribe.cases.spreadsheet import write_csv
from slidescribe.reports.words import capitalised
from slidescribe.results import Row, Tabular, html_table
from slidescribe.scoring.agreement import Agreement
from slidescribe.scoring.breakdowns import Breakdowns, break_down
from slidescribe.scoring.calibration import CalibrationMetrics
from slidescribe.scoring.case_score import CaseScore
from slidescribe.scoring.intervals import Bootstrap, Difference, Estimate
from slidescribe.scoring.roc import Roc

DEFAULT_METRICS = ("clinical", "exact", "rouge", "bleu")
OFFICIAL_METRICS = ("key", "emb", "ranking_score")
STAND_IN_METRICS = ("stand_in_key", "stand_in_emb", "stand_in_score")
METRIC_LABELS = {
    "clinical": "Clinical score",
    "exact": "Exact",
    "rouge": "ROUGE",
    "bleu": "BLEU",
    "key": "KEY",
    "emb": "EMB",
    "ranking_score": "REG ranking score",
    "stand_in_key": "KEY (stand-in)",
    "stand_in_emb": "EMB (stand-in)",
    "stand_in_score": "Stand-in score",
}
RATE_LABELS = {"overcall": "Overcalled", "over_specification": "Over-specified", "contradiction": "Contradictory"}


@dataclass(frozen=True)
class ConstantBaseline:
    """What one report scores when it is given for every case."""

    report: str
    means: Mapping[str, float]


@dataclass(frozen=True)
class PairedTests:
    """Paired tests against another system, by metric. A positive difference means that the other is worse."""

    name: str
    differences: Mapping[str, Difference]


@dataclass(frozen=True)
class Scores(Tabular):
    name: str
    signature: str
    """What produced the numbers. Compare only results whose signatures are equal."""
    means: Mapping[str, Estimate]
    """By metric. Those that need models are here only if models were used, and named as stand-ins if they were."""
    agreement: Agreement
    floor: ConstantBaseline
    calibration: CalibrationMetrics | None
    """For drafts only."""
    per_case: Sequence[CaseScore]
    labels: Mapping[str, str]
    """What people call each attribute: "CIN grade" for cin_grade."""
    extra_ids: Sequence[str] = ()
    versus: PairedTests | None = None

    def __repr__(self) -> str:
        means = ", ".join(f"{metric}={mean.value:.3f}" for metric, mean in self.means.items())
        return f"Scores({self.name!r}, cases={self.cases}, missing={self.missing}, {means})"

    @property
    def cases(self) -> int:
        return len(self.per_case)

    @property
    def missing_ids(self) -> list[str]:
        return [case.pair.id for case in self.per_case if not case.pair.predicted_text.strip()]

    @property
    def missing(self) -> int:
        return len(self.missing_ids)

    @property
    def withheld_ids(self) -> list[str]:
        """Of the drafts that give no diagnosis: those out of scope, inadequate or failed."""
        return [case.pair.id for case in self.per_case if case.pair.is_withheld]

    @property
    def withheld(self) -> int:
        return len(self.withheld_ids)

    @cached_property
    def breakdowns(self) -> Breakdowns:
        return break_down(self.per_case)

    @cached_property
    def auroc(self) -> Estimate | None:
        """That of `breakdowns`, without the cost of the rest."""
        roc = Roc.of(self.per_case)
        return roc.area(Bootstrap([case.pair.patient for case in self.per_case])) if roc else None

    @property
    def clinical(self) -> float:
        return self.means["clinical"].value

    @property
    def exact(self) -> float:
        return self.means["exact"].value

    @property
    def rouge(self) -> float:
        return self.means["rouge"].value

    @property
    def bleu(self) -> float:
        return self.means["bleu"].value

    @property
    def ranking_score(self) -> float | None:
        """The REG score. None without the challenge's own models."""
        return self.means["ranking_score"].value if "ranking_score" in self.means else None

    def label(self, name: str) -> str:
        return capitalised(self.labels.get(name, name.replace("_", " ")))

    def rows(self) -> Iterator[Row]:
        return (case.as_row() for case in self.per_case)

    def as_row(self) -> Row:
        row: dict[str, Any] = {
            "name": self.name,
            "cases": self.cases,
            "missing": self.missing,
            "withheld": self.withheld,
        }
        for metric, mean in self.means.items():
            row |= {metric: mean.value, f"{metric}_low": mean.low, f"{metric}_high": mean.high}
        return row

    def _repr_html_(self) -> str:
        return html_table([{"metric": METRIC_LABELS[name], **asdict(mean)} for name, mean in self.means.items()])

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "cases": self.cases,
            "missing": self.missing,
            "withheld": self.withheld,
            **dict.fromkeys(DEFAULT_METRICS + OFFICIAL_METRICS),
            **{metric: mean.value for metric, mean in self.means.items()},
            "signature": self.signature,
            "intervals": {metric: [mean.low, mean.high] for metric, mean in self.means.items()},
            "floor": asdict(self.floor),
            "versus": self.versus and asdict(self.versus),
            **asdict(self.agreement),
            **asdict(self.breakdowns),
            "calibration": self.calibration and asdict(self.calibration),
            "missing_ids": self.missing_ids,
            "withheld_ids": self.withheld_ids,
            "extra_ids": list(self.extra_ids),
        }


def write_case_table(path: Path, labels: Sequence[str], results: Iterable[tuple[Sequence[str], Scores]]) -> None:
    """Write a row for each case of each result. `labels` head the first columns, which tell the results apart."""
    results = list(results)
    headers = results[0][1].per_case[0].as_row() if results else ["id"]
    write_csv(
        path, (*labels, *headers), ((*label, *row.values()) for label, scores in results for row in scores.rows())
    )
