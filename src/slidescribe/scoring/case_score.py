"""One case's result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from slidescribe.reports.vocabulary import Severity
from slidescribe.results import Row
from slidescribe.scoring.comparison import ReportComparison
from slidescribe.scoring.pairs import Pair

NOT_STATED = "Not stated"


@dataclass(frozen=True)
class CaseScore:
    pair: Pair
    metrics: Mapping[str, float]
    comparison: ReportComparison

    @property
    def organ(self) -> str:
        """The reference's. Colon and rectum are one."""
        return self.comparison.reference.organ_group or NOT_STATED

    @property
    def site(self) -> str:
        return self.pair.site or NOT_STATED

    def calls(self, severity: Severity) -> bool | None:
        """Whether the prediction is at least this grave. None where it gives no diagnosis, as a withheld draft does."""
        return None if self.pair.is_withheld else self.comparison.prediction.reaches(severity)

    def as_row(self) -> Row:
        pair, comparison = self.pair, self.comparison
        reference, prediction = comparison.reference, comparison.prediction
        return {
            "id": pair.id,
            "patient": pair.patient,
            "site": pair.site,
            "organ": reference.report.organ,
            "diagnosis": reference.diagnosis,
            "predicted_diagnosis": prediction.diagnosis,
            **{metric: float(value) for metric, value in self.metrics.items()},
            "missed_cancer": int(comparison.missed_cancer),
            "over_specified": int(comparison.over_specified),
            "contradiction": int(prediction.contradicts_itself),
            "wrong_fields": "; ".join(dict.fromkeys(field.name for field in comparison.fields if not field.right)),
            "status": pair.draft and pair.draft.status.value,
            "confidence": pair.draft and pair.draft.confidence,
            "reference": pair.reference,
            "prediction": pair.predicted_text,
        }


def unread_predictions(cases: Sequence[CaseScore]) -> list[str]:
    """The ids of those with text outside the vocabulary that may be a diagnosis, or change one."""
    return [case.pair.id for case in cases if case.comparison.prediction.report.unclear]
