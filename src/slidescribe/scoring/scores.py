"""A system's result: each case's scores, and what they add up to."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from slidescribe.reports.words import capitalised
from slidescribe.scoring.agreement import Agreement
from slidescribe.scoring.calibration import CalibrationMetrics
from slidescribe.scoring.comparison import ReportComparison
from slidescribe.scoring.intervals import Difference, Estimate
from slidescribe.scoring.pairs import Pair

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


@dataclass(frozen=True)
class CaseScore:
    pair: Pair
    metrics: Mapping[str, float]
    comparison: ReportComparison


def unread_predictions(cases: Sequence[CaseScore]) -> list[str]:
    """The ids of those with text outside the vocabulary that may be a diagnosis, or change one."""
    return [case.pair.id for case in cases if case.comparison.prediction.report.unclear]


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
class Scores:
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

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "cases": self.cases,
            "missing": self.missing,
            **dict.fromkeys(DEFAULT_METRICS + OFFICIAL_METRICS),
            **{metric: mean.value for metric, mean in self.means.items()},
            "signature": self.signature,
            "intervals": {metric: [mean.low, mean.high] for metric, mean in self.means.items()},
            "floor": asdict(self.floor),
            "versus": self.versus and asdict(self.versus),
            **asdict(self.agreement),
            "calibration": self.calibration and asdict(self.calibration),
            "missing_ids": self.missing_ids,
            "extra_ids": list(self.extra_ids),
        }
