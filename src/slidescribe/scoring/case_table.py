"""Every case's scores as a spreadsheet."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from slidescribe.cases.spreadsheet import write_csv
from slidescribe.scoring.scores import CaseScore, Scores

_FACTS = ("id", "patient", "site", "organ", "diagnosis", "predicted_diagnosis")
_DETAILS = ("missed_cancer", "over_specified", "contradiction", "wrong_fields", "status", "confidence")


def write_case_table(path: Path, labels: Sequence[str], results: Iterable[tuple[Sequence[str], Scores]]) -> None:
    """A row for each case of each result. `labels` head the first columns, which tell the results apart."""
    results = list(results)
    metrics = list(results[0][1].means) if results else []
    rows = ((*label, *_row(case)) for label, scores in results for case in scores.per_case)
    write_csv(path, (*labels, *_FACTS, *metrics, *_DETAILS, "reference", "prediction"), rows)


def _row(case: CaseScore) -> Sequence[object]:
    pair, comparison = case.pair, case.comparison
    reference, prediction = comparison.reference, comparison.prediction
    return (
        *(pair.id, pair.patient, pair.site, reference.report.organ, reference.diagnosis, prediction.diagnosis),
        *map(float, case.metrics.values()),
        *map(int, (comparison.missed_cancer, comparison.over_specified, prediction.contradicts_itself)),
        "; ".join(dict.fromkeys(field.name for field in comparison.fields if not field.right)),
        *((pair.draft.status, pair.draft.confidence) if pair.draft else (None, None)),
        *(pair.reference, pair.predicted_text),
    )
