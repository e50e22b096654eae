from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from typer import Argument, Exit, Option

from slidescribe.cli import options
from slidescribe.cli.leaderboard import print_ranking
from slidescribe.cli.output import note, print_by_cause, print_table, print_text
from slidescribe.cli.score import p_value, with_interval
from slidescribe.errors import SlidescribeError
from slidescribe.workflows.steps.arguments import TrainingOptions

if TYPE_CHECKING:
    from slidescribe.workflows.compare import Comparison


@options.with_shared
def command(
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT", help="Folders of slides or of feature files, the tests' among them.")
    ],
    reports: Annotated[Path, Argument(metavar="REPORTS", help="The reports to train on: JSON, CSV, TSV or xlsx.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="For the page, its tables and the models.")],
    recipes: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="From `list recipes`, or all. By default those that need no large model."),
    ] = None,
    encoders: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Encoders to compare: each a name, a hub id, or NAME=DIR for features made before."),
    ] = None,
    folds: Annotated[
        int | None, Option(metavar="K", help="Cross-validate: draft every case with a model that never saw it.")
    ] = None,
    fold_by: Annotated[
        str | None,
        Option(metavar="NAME", help="patient (the default), site, or a column. Without --folds, each value is a fold."),
    ] = None,
    members: Annotated[int, Option(metavar="N", help="The size of every recipe's ensemble, from 1 to 5.")] = 1,
    test: Annotated[
        list[Path] | None,
        Option(metavar="REPORTS", help="A phase to score; repeat it for more. By default a fifth of the patients."),
    ] = None,
    weight: Annotated[
        list[float] | None, Option(metavar="W", help="One for each --test, in the final score. By default equal.")
    ] = None,
    language_model: Annotated[
        list[str] | None,
        Option(metavar="RECIPE=NAME", help="A hub id, a folder or none, in place of a recipe's own language model."),
    ] = None,
    official: options.Official = False,
    entity_model: options.EntityModel = None,
    embedding_model: options.EmbeddingModel = None,
    **shared: Unpack[TrainingOptions],
) -> None:
    """Train recipes, the default and two baselines on the same patients, and rank them. Run it again to continue."""
    from slidescribe.scoring.challenge.output import PAGE
    from slidescribe.workflows.compare import compare

    comparison = compare(
        inputs,
        reports,
        output,
        recipes=",".join(recipes or ()),
        encoders=",".join(encoders or ()),
        folds=folds,
        fold_by=fold_by,
        members=members,
        test=test or (),
        weight=weight or (),
        language_model=_by_recipe(language_model or []),
        official=official,
        entity_model=entity_model,
        embedding_model=embedding_model,
        **shared,
    )
    if failed := comparison.failed_cases:
        print_by_cause(failed.items(), f"Failed: {len(failed):,}")
        print_text()
    print_ranking(comparison.board)
    _print_leads(comparison)
    headings = comparison.board.further_columns
    costs = ([one.name, *map(one.entrant.columns.get, headings)] for one in comparison.board.standings)
    print_text()
    print_table(["Recipe", *headings], costs)
    for recipe, cause in comparison.failed_recipes.items():
        note(f"{recipe} is not ranked: {cause}", "yellow")
    note(f"The page is {output / PAGE}. Each recipe's models and runs are in {output / 'RECIPE'}.")
    if failed or comparison.failed_recipes:
        raise Exit(1)


def _print_leads(comparison: "Comparison") -> None:
    best = comparison.board.standings[0].name
    rows = [
        (test.other, with_interval(test.lead.estimate), p_value(test.lead.p_value), p_value(test.corrected_p_value))
        for test in comparison.paired_tests
        if test.name == best
    ]
    if rows:
        print_text()
        print_table(["Recipe", "Behind by", "p", "p, corrected"], rows, f"Against {best}, paired by patient")


def _by_recipe(pairs: list[str]) -> dict[str, str]:
    models: dict[str, str] = {}
    for pair in pairs:
        recipe, _, name = (part.strip() for part in pair.partition("="))
        if not recipe or not name or recipe in models:
            raise SlidescribeError(
                f"--language-model {pair} is not RECIPE=NAME, once a recipe, such as mpath=google/flan-t5-small."
            )
        models[recipe] = name
    return models
