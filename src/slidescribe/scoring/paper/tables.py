"""The results as tables, each of which is written as CSV and shown on the page."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from functools import partial
from pathlib import Path

from slidescribe.cases.spreadsheet import write_csv
from slidescribe.scoring.breakdowns import Detection, Subgroup
from slidescribe.scoring.confusion import ConfusionMatrix
from slidescribe.scoring.intervals import Estimate
from slidescribe.scoring.roc import Roc
from slidescribe.scoring.scores import METRIC_LABELS, RATE_LABELS, Scores

Cell = Estimate | float | str | None
Row = Mapping[str, Cell]

CANCER_LABELS = {"invasive": "Invasive cancer", "with_in_situ": "In situ or invasive cancer"}
HEADINGS = METRIC_LABELS | {
    "ppv": "PPV",
    "npv": "NPV",
    "auroc": "AUROC",
    "p_value": "p",
}
"""Of the columns whose names do not read well as they are."""
_NO_INTERVAL = (None, None, None)


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    about: str
    by_system: Mapping[str, Sequence[Row]]
    """Every row has the same columns."""

    @property
    def columns(self) -> list[str]:
        return next((list(rows[0]) for rows in self.by_system.values()), [])

    def write(self, path: Path) -> None:
        """An estimate takes three columns: `NAME`, `NAME_low` and `NAME_high`."""
        rows = [{"system": system, **row} for system, rows in self.by_system.items() for row in rows]
        estimated = {name for row in rows for name, cell in row.items() if isinstance(cell, Estimate)}

        def spread(name: str, cell: Cell) -> Sequence[object]:
            if isinstance(cell, Estimate):
                return cell.value, cell.low, cell.high
            return _NO_INTERVAL if name in estimated else [cell]

        headers = [f"{n}{end}" for n in rows[0] for end in (("", "_low", "_high") if n in estimated else [""])]
        write_csv(path, headers, ([one for item in row.items() for one in spread(*item)] for row in rows))


def result_tables(results: Sequence[Scores]) -> list[Table]:
    """Those that have any row."""
    tables = (
        Table(name, title, about, {scores.name: rows for scores in results if (rows := list(rows_of(scores)))})
        for name, (title, about, rows_of) in _TABLES.items()
    )
    return [table for table in tables if table.by_system]


def figure_tables(results: Sequence[Scores], matrices: Mapping[str, Sequence[ConfusionMatrix]]) -> list[Table]:
    """The numbers behind the figures that no other table has. `matrices` are by system."""
    confusions = {system: list(_confusions(own)) for system, own in matrices.items()}
    curves = {scores.name: list(_roc(roc)) for scores in results if (roc := Roc.of(scores.per_case))}
    return [Table(name, "", "", rows) for name, rows in {"confusions": confusions, "roc": curves}.items() if rows]


def _summary(scores: Scores) -> Iterator[Row]:
    for name, mean in scores.means.items():
        label, floor = METRIC_LABELS[name], scores.floor.means[name]
        yield {"measure": label, "cases": mean.cases, "value": mean, "one_report_for_all": floor}
    for name, label in RATE_LABELS.items():
        rate = scores.agreement.rates[name]
        yield {"measure": label, "cases": rate.cases, "value": rate, "one_report_for_all": None}


def _versus(scores: Scores) -> Iterator[Row]:
    if versus := scores.versus:
        for metric, one in versus.differences.items():
            label = METRIC_LABELS[metric]
            yield {"measure": label, "minus": versus.name, "difference": one.estimate, "p_value": one.p_value}


def _detection(detection: Detection) -> dict[str, Cell]:
    return {field.name: getattr(detection, field.name) for field in fields(detection)}


def _cancer(scores: Scores) -> Iterator[Row]:
    for name, detection in scores.breakdowns.cancer.items():
        auroc = scores.breakdowns.auroc if name == "with_in_situ" else None
        yield {"class": CANCER_LABELS[name], **_detection(detection), "auroc": auroc}


def _by_diagnosis(scores: Scores) -> Iterator[Row]:
    return ({"diagnosis": name, **_detection(one)} for name, one in scores.breakdowns.by_diagnosis.items())


def _by_group(heading: str, scores: Scores) -> Iterator[Row]:
    groups: Mapping[str, Subgroup] = getattr(scores.breakdowns, f"by_{heading}")
    for name, group in groups.items():
        yield {heading: name, "cases": group.cases, "withheld": group.withheld, **group.means}


def _by_field(scores: Scores) -> Iterator[Row]:
    for name, accuracy in scores.agreement.accuracy.items():
        kappa = scores.agreement.kappa.get(name)
        yield {
            "field": scores.label(name),
            "cases": accuracy.cases,
            "accuracy": accuracy,
            "kappa": kappa.estimate if kappa else None,
        }


def _quantities(scores: Scores) -> Iterator[Row]:
    for name, error in scores.agreement.error.items():
        bias = scores.agreement.bias[name]
        yield {"quantity": scores.label(name), "cases": error.cases, "mean_error": error, "bias": bias}


def _coverage(scores: Scores) -> Iterator[Row]:
    for label, kept in scores.calibration.selections.items() if scores.calibration else ():
        yield {"drafts": label, **vars(kept)}


def _reliability(scores: Scores) -> Iterator[Row]:
    for low, high, cases, confidence, exact in map(astuple, scores.calibration.bins) if scores.calibration else ():
        yield {"confidence": f"{low:g} to {high:g}", "cases": cases, "mean_confidence": confidence, "exact": exact}


def _confusions(matrices: Sequence[ConfusionMatrix]) -> Iterator[Row]:
    for matrix in matrices:
        for (true, said), cases in sorted(matrix.counts.items()):
            yield {"subject": matrix.subject, "reference": true, "prediction": said, "count": cases}


def _roc(roc: Roc) -> Iterator[Row]:
    for point in zip(*(column.tolist() for column in (roc.thresholds, *roc.curve())), strict=True):
        yield dict(zip(("threshold", "sensitivity", "specificity"), point, strict=True))


_NO_ANSWER = "A withheld or missing answer is right on neither side."
_BEST_GUESS = "A run counts by its best guesses, also where a draft was withheld."
_TABLES: dict[str, tuple[str, str, Callable[[Scores], Iterator[Row]]]] = {
    "summary": ("Scores", _BEST_GUESS, _summary),
    "paired_tests": ("Paired tests", "Permutation tests by patient, not corrected for their number.", _versus),
    "cancer": ("Cancer", f"{_NO_ANSWER} The AUROC is over the drafts that were not withheld.", _cancer),
    "by_diagnosis": ("By diagnosis", f"The gravest finding, against all others. {_NO_ANSWER}", _by_diagnosis),
    "by_organ": ("By organ", "The organ of the reference. A withheld diagnosis is wrong.", partial(_by_group, "organ")),
    "by_site": ("By site", "The hospital, from a column site or from the slide's name.", partial(_by_group, "site")),
    "by_field": ("By field", f"Where the reference states it, with quadratic kappa. {_BEST_GUESS}", _by_field),
    "quantities": (
        "Quantities",
        f"Where both sides state them. The bias is prediction minus reference. {_BEST_GUESS}",
        _quantities,
    ),
    "coverage": ("Accuracy against coverage", "How many drafts a rule keeps, and how right they are.", _coverage),
    "reliability": ("Reliability", "How often the drafts of each confidence are exact.", _reliability),
}
