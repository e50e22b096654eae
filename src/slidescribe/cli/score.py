from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from slidescribe.cli import options
from slidescribe.cli.output import note, print_json, print_table, print_text

if TYPE_CHECKING:
    from slidescribe.scoring.calibration import CalibrationMetrics
    from slidescribe.scoring.intervals import Estimate
    from slidescribe.scoring.scores import Scores

_SMALLEST_P_SHOWN = 0.001
_MALIGNANCY_LABELS = {
    "sensitivity": "Sensitivity, invasive cancer",
    "specificity": "Specificity, invasive cancer",
    "sensitivity_with_in_situ": "Sensitivity, with in situ",
    "specificity_with_in_situ": "Specificity, with in situ",
}


def command(
    reference: Annotated[Path, Argument(metavar="REFERENCE", help="The true reports: JSON, CSV, TSV or xlsx.")],
    predictions: Annotated[
        list[Path], Argument(metavar="PREDICTIONS", help="Files of reports, or runs. Each is tested against the first.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="For a page, its tables as CSV and figures as SVG.")
    ] = None,
    json: options.Json = False,
    per_case: Annotated[Path | None, Option(metavar="CSV", help="Write every case's scores to this file.")] = None,
    overwrite: options.Overwrite = False,
    official: options.Official = False,
    entity_model: options.EntityModel = None,
    embedding_model: options.EmbeddingModel = None,
    device: options.Device = None,
    cases: options.Cases = None,
    exclude: options.Exclude = None,
    vocabulary: options.Vocabulary = None,
    naming: options.Naming = None,
    id_column: options.IdColumn = "id",
    report_column: options.ReportColumn = "report",
) -> None:
    """Score predictions against references, with intervals: a file by its text, a run by its best guesses."""
    from slidescribe.workflows.score import score

    results = score(
        reference,
        predictions,
        output,
        official=official,
        entity_model=entity_model,
        embedding_model=embedding_model,
        device=device,
        per_case=per_case,
        overwrite=overwrite,
        cases=cases,
        exclude=exclude,
        vocabulary=vocabulary,
        naming=naming,
        id_column=id_column,
        report_column=report_column,
    )
    if json:
        print_json([scores.as_json() for scores in results])
    else:
        print_scores(results)
        print_details(results)
    if output:
        from slidescribe.scoring.paper.output import PAGE

        note(f"The tables and figures are in {output}, and all on one page in {output / PAGE}.")


def print_scores(results: Sequence["Scores"]) -> None:
    """The means of systems that were scored on the same cases, beside the floor."""
    from slidescribe.scoring.scores import METRIC_LABELS

    first = results[0]
    rows: list[Sequence[object]] = [
        (METRIC_LABELS[metric], *(with_interval(scores.means[metric]) for scores in results), first.floor.means[metric])
        for metric in first.means
    ]
    if any(scores.missing for scores in results):
        rows.append(("Missing", *(f"{scores.missing:,}" for scores in results), None))
    if any(scores.withheld for scores in results):
        rows.append(("Withheld", *(f"{scores.withheld:,}" for scores in results), None))
    title = f"{first.cases:,} case{'s' * (first.cases != 1)}, with 95% intervals by patient"
    print_table(["", *(scores.name for scores in results), "One report for all"], rows, title)


def print_details(results: Sequence["Scores"]) -> None:
    _print_clinical_errors(results)
    for scores in results:
        _print_fields(scores)
        _print_versus(scores)
        if scores.calibration:
            _print_calibration(scores.name, scores.calibration)
    print_text()
    print_text(results[0].signature, "dim")


def with_interval(estimate: "Estimate", digits: int = 3) -> str:
    interval = "" if estimate.low is None else f" ({estimate.low:z.{digits}f} to {estimate.high:z.{digits}f})"
    return f"{estimate.value:z.{digits}f}{interval}"


def _print_clinical_errors(results: Sequence["Scores"]) -> None:
    from slidescribe.scoring.scores import RATE_LABELS

    columns = [{**scores.agreement.malignancy, **scores.agreement.rates} for scores in results]
    rows: list[Sequence[object]] = [
        (label, columns[0][name].cases, *(with_interval(column[name]) for column in columns))
        for name, label in (_MALIGNANCY_LABELS | RATE_LABELS).items()
        if name in columns[0]
    ]
    if any(areas := [scores.auroc for scores in results]):
        rows.append(("AUROC, with in situ", None, *(area and with_interval(area) for area in areas)))
    print_text()
    print_table(["", "Cases", *(scores.name for scores in results)], rows, "Clinical errors")
    if any(scores.withheld for scores in results):
        print_text("A withheld draft counts against both sensitivity and specificity, and is not in the AUROC.")


def _print_fields(scores: "Scores") -> None:
    agreement = scores.agreement
    kappas = {name: with_interval(one) for name, kappa in agreement.kappa.items() if (one := kappa.estimate)}
    rows = [
        (scores.label(name), accuracy.cases, with_interval(accuracy), kappas.get(name))
        for name, accuracy in agreement.accuracy.items()
    ]
    print_text()
    print_table(["Field", "Cases", "Accuracy", "Kappa"], rows, f"By field: {scores.name}")
    quantities = [
        (scores.label(name), error.cases, with_interval(error, 1), with_interval(agreement.bias[name], 1))
        for name, error in agreement.error.items()
    ]
    if quantities:
        print_text()
        print_table(["Quantity", "Cases", "Mean error", "Bias"], quantities)


def _print_versus(scores: "Scores") -> None:
    from slidescribe.scoring.scores import METRIC_LABELS

    if scores.versus:
        rows = [
            (METRIC_LABELS[metric], with_interval(difference.estimate), p_value(difference.p_value))
            for metric, difference in scores.versus.differences.items()
        ]
        print_text()
        print_table(["", "Difference", "p, paired by patient"], rows, f"{scores.name} minus {scores.versus.name}")


def p_value(p: float) -> str:
    return f"< {_SMALLEST_P_SHOWN}" if p < _SMALLEST_P_SHOWN else f"{p:.3f}"


def _print_calibration(name: str, calibration: "CalibrationMetrics") -> None:
    rows = [(label, *astuple(kept)) for label, kept in calibration.selections.items()]
    print_text()
    print_table(["Drafts", "Cases", "Coverage", "Exact", "Missed cancers"], rows, f"Accuracy against coverage: {name}")
    if calibration.bins:
        bins = [(f"{bin.low:g} to {bin.high:g}", bin.cases, bin.confidence, bin.exact) for bin in calibration.bins]
        print_text()
        print_table(["Confidence", "Cases", "Mean confidence", "Exact"], bins, f"Calibration: {name}")
        print_text(f"Expected calibration error {calibration.expected_error:.3f}, Brier score {calibration.brier:.3f}")
