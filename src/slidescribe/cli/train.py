from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from typer import Argument, Exit, Option

from slidescribe.cli import options
from slidescribe.cli.output import print_by_cause, print_text
from slidescribe.cli.score import print_scores
from slidescribe.models.registry import DEFAULT_RECIPE
from slidescribe.workflows.steps.arguments import TrainingOptions

if TYPE_CHECKING:
    from slidescribe.workflows.train import Training

_MOST_REASONS_SHOWN = 10


@options.with_shared
def command(
    inputs: Annotated[list[Path], Argument(metavar="INPUT", help="Folders of slides, or of feature files.")],
    reports: Annotated[Path, Argument(metavar="REPORTS", help="Their reports: JSON, CSV, TSV or xlsx.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The folder for the model.")],
    add_reports: Annotated[
        list[Path] | None,
        Option(metavar="REPORTS", help="Further reports, such as reviewed cases. Where an id repeats, these win."),
    ] = None,
    recipe: Annotated[str, Option(metavar="NAME", help="One of `list recipes`.")] = DEFAULT_RECIPE,
    language_model: options.LanguageModel = None,
    **shared: Unpack[TrainingOptions],
) -> None:
    """Train a model on slides or features and their reports, and show how it does on held-out patients."""
    from slidescribe.workflows.train import train

    training = train(
        inputs, reports, output, add_reports=add_reports or (), recipe=recipe, language_model=language_model, **shared
    )
    if training.withheld or training.left_out:
        _print_left_out(training)
    if training.held_out:
        print_scores([training.held_out])
        print_text()
    else:
        print_text("There are too few patients to hold any out, so the model is untested.", "yellow")
    if training.card.caveat:
        print_text(training.card.caveat, "yellow")
    print_text(f"Trained on {training.card.cases:,} cases. The model is in {output}, and its card is README.md there.")
    if training.failed:
        raise Exit(1)


def _print_left_out(training: "Training") -> None:
    """The sheet lists every report that was held back, so only other faults are given in full."""
    from slidescribe.cases.ids import name_some

    unlabelled = {id for ids in training.labels.ids_by_cause.values() for id in ids}
    faults = [(draft.id, f"{draft.status}: {draft.reason}") for draft in training.withheld]
    ids_by_reason = defaultdict(list)
    for id, reason in training.left_out:
        if id in unlabelled:
            ids_by_reason[reason].append(id)
        else:
            faults.append((id, reason))
    reasons = sorted(ids_by_reason.items(), key=lambda item: -len(item[1]))
    commonest = [(name_some(ids), reason) for reason, ids in reasons[:_MOST_REASONS_SHOWN]]
    print_by_cause([*faults, *commonest], f"Left out of training: {len(faults) + len(unlabelled):,}")
    if rest := sum(len(ids) for _, ids in reasons[_MOST_REASONS_SHOWN:]):
        print_text(f"  And {rest:,} more, for other reasons.")
    if unlabelled:
        print_text(f"Each report that was held back has its reason in {training.label_sheet}.")
    print_text()
