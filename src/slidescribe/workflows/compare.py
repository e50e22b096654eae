"""Train several recipes on the same patients, and rank them on the same others."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Unpack

from slidescribe.cases.case import Case
from slidescribe.cases.ids import fold
from slidescribe.cases.memory_tables import Table, TableList
from slidescribe.cases.patients import with_copies_linked
from slidescribe.errors import SlidescribeError, naming_out_of_memory
from slidescribe.features.discovery import find_inputs
from slidescribe.features.encoders.devices import find_devices
from slidescribe.files import PathLike, Paths, alone, read_text
from slidescribe.models.folder import private_beside
from slidescribe.models.registry import (
    BASELINES,
    DEFAULT_RECIPE,
    NO_LANGUAGE_MODEL,
    RECIPES,
    TrainSettings,
    recipe_named,
)
from slidescribe.outputs import check_output
from slidescribe.progress import track
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.results import Row, Tabular
from slidescribe.runs.draft import Status
from slidescribe.runs.records import LabelCounts
from slidescribe.scoring.challenge.board import Challenge, Leaderboard, Phase, build_leaderboard
from slidescribe.scoring.challenge.output import leaderboard_files, write_leaderboard
from slidescribe.scoring.challenge.standings import Entrant
from slidescribe.scoring.official import OfficialModels
from slidescribe.scoring.pairs import Pair
from slidescribe.scoring.scorer import Scorer
from slidescribe.workflows.steps.arguments import TrainingOptions, checking_arguments, path_of, paths_of
from slidescribe.workflows.steps.cohorts import phase_weights, reported_cohorts, split_into_phases
from slidescribe.workflows.steps.gathering import features_beside, gather
from slidescribe.workflows.steps.labels import read_cohort_labels
from slidescribe.workflows.steps.private_folder import PrivateFolder
from slidescribe.workflows.steps.recipe_run import DraftingResult, RecipeRun, Split, TrainingResult
from slidescribe.workflows.steps.scoring import make_scorer
from slidescribe.workflows.steps.tables import Tables

ALL = "all"


@dataclass(frozen=True)
class Comparison(Tabular):
    board: Leaderboard
    models: Mapping[str, Path]
    """By recipe. `report` takes any of them."""
    failed_recipes: Mapping[str, str]
    failed_cases: Mapping[str, str]
    """Why, by id. A failed test case scores as the empty text."""
    labels: LabelCounts
    """Of the training cases and the phases together. A case with no label is neither trained on nor scored."""
    label_sheet: Path
    proposed_vocabulary: Path

    def rows(self) -> Iterator[Row]:
        return self.board.rows()


@checking_arguments
def compare(
    inputs: Paths,
    reports: Table,
    output: PathLike,
    *,
    recipes: str | Sequence[str] | None = None,
    test: TableList = (),
    weight: Sequence[float] = (),
    language_model: Mapping[str, str] | None = None,
    official: bool = False,
    entity_model: str | None = None,
    embedding_model: str | None = None,
    **options: Unpack[TrainingOptions],
) -> Comparison:
    """Rank `recipes`, the default and two baselines by their best guesses. Work that is in `output` is not done again.

    Each of `test` is a phase. With none, a fifth of the patients are held out. Without `recipes`, those are compared
    that need no language model, or have one in `language_model`, by recipe.
    """
    folder, chosen = Path(output), _choose(recipes, language_model or {})
    files = leaderboard_files(folder, options["overwrite"])
    tables = Tables.of(options, options["report_column"], load_vocabulary(options["vocabulary"]))
    private = PrivateFolder(
        private_beside(folder), [path_of(reports), *paths_of(test), tables.cases, tables.exclude, options["vocabulary"]]
    )
    for place in (folder, options["features"], private.path):
        check_output(place)
    terms, found = load_vocabulary(options["vocabulary"]), find_inputs(inputs, options["also"])
    weights = phase_weights(paths_of(test), weight)
    paths = [path_of(reports), *paths_of(test)]
    cohorts = reported_cohorts(found, paths, tables, private)
    settings = TrainSettings(seed=options["seed"], device=find_devices(options["device"])[0])
    models = OfficialModels.if_asked(official, entity_model, embedding_model, options["device"])

    with alone(folder / ".lock", f"Another comparison is writing {folder}. Wait, or choose another folder."):
        labels = read_cohort_labels([*chain(*cohorts)], terms, private)
        labelled = [labels.usable(cases, str(path)) for cases, path in zip(cohorts, paths, strict=True)]
        scorer = make_scorer(terms, models)
        distinct = list({case.sources: case for case in chain(*labelled)}.values())
        gathered = gather(distinct, found, options["features"] or features_beside(folder), options)
        training, phases = split_into_phases(
            with_copies_linked(cohorts, gathered.tissue_keys()), weights, options["seed"]
        )
        held_back, training = labels.held_back(training), labels.usable(training, "the training reports")
        phases = [replace(phase, cases=labels.usable(phase.cases, phase.name)) for phase in phases]
        usable = {bags.case.sources: bags for bags in gathered.usable}

        def split(name: str, among: Sequence[Case]) -> Split:
            if kept := [replace(usable[case.sources], case=case) for case in among if case.sources in usable]:
                return Split(name, kept)
            first = next(draft for draft in gathered.withheld if draft.id == among[0].id)
            raise SlidescribeError(f"No case of {name} can be used. {first.id}, for one: {first.reason}")

        training_split, tests = split("the training reports", training), [split(p.name, p.cases) for p in phases]
        own_terms = read_text(Path(options["vocabulary"])) if options["vocabulary"] else ""
        runs = [
            RecipeRun(
                folder / name,
                replace(settings, recipe=name, language_model=model),
                training_split,
                terms,
                own_terms,
                held_back,
            )
            for name, model in chosen.items()
        ]
        finished, failed_recipes = _run(runs, tests, options["overwrite"])
        metric = scorer.model_metrics[-1] if models else "clinical"
        training = [labels.as_reference(case, terms) for case in training]
        phases = [replace(p, cases=[labels.as_reference(case, terms) for case in p.cases]) for p in phases]
        entrants = [_entrant(name, *work, phases, scorer) for name, work in finished.items()]
        board = build_leaderboard(
            Challenge("Recipes compared", metric, phases, training, entrant="recipe"), entrants, scorer
        )
        board = replace(board, floor=None)  # It is among the entrants.
        write_leaderboard(board, files)

    failed = {draft.id: draft.reason or "" for draft in gathered.withheld if draft.status is Status.FAILED}
    failed |= {id: why for _, draftings in finished.values() for done in draftings for id, why in done.failed.items()}
    folders = {run.name: run.model_folder for run in runs if run.name in finished}
    return Comparison(board, folders, failed_recipes, failed, labels.counts, labels.sheet, labels.proposed_vocabulary)


def _choose(recipes: str | Sequence[str] | None, language_models: Mapping[str, str]) -> dict[str, str]:
    """The language model of each recipe that is to be compared."""
    given = {recipe_named(name).name: model for name, model in language_models.items()}
    typed = recipes.replace(",", " ").split() if isinstance(recipes, str) else recipes
    names = typed or [row.name for row in RECIPES.values() if not row.language_model or row.name in given]
    rows = [
        recipe_named(name) for name in (DEFAULT_RECIPE, *BASELINES, *(RECIPES if ALL in map(fold, names) else names))
    ]
    chosen = {row.name: row.language_model_for(given.get(row.name)) or NO_LANGUAGE_MODEL for row in rows}
    if unused := sorted(given.keys() - chosen.keys()):
        raise SlidescribeError(f"--language-model names {unused[0]}, which is not compared. Add it to --recipes.")
    return chosen


def _run(
    runs: Sequence[RecipeRun], phases: Sequence[Split], overwrite: bool
) -> tuple[dict[str, tuple[TrainingResult, list[DraftingResult]]], dict[str, str]]:
    """A recipe that fails, as for want of its language model, does not stop the others. The default's failure does."""
    for run in runs:
        run.check_output(overwrite)
    finished, failed = {}, {}
    for run in track(runs, "Comparing recipes", len(runs)):
        if overwrite:
            run.clear()
        try:
            with naming_out_of_memory(f"The recipe {run.name}", run.settings.device):
                finished[run.name] = run.train(), run.draft(phases)
        except SlidescribeError as error:
            if run.name == DEFAULT_RECIPE:
                raise
            failed[run.name] = str(error)
    return finished, failed


def _entrant(
    name: str, training: TrainingResult, draftings: Sequence[DraftingResult], phases: Iterable[Phase], scorer: Scorer
) -> Entrant:
    results = {
        phase.name: scorer.score(
            [Pair(c.report or "", done.best_guesses.get(c.id), c.patient, c.id, c.site) for c in phase.cases], name
        )
        for phase, done in zip(phases, draftings, strict=True)
    }
    drafted = sum(len(done.best_guesses) for done in draftings)

    def training_time(seconds: float) -> int | str:
        return f"over {math.floor(seconds)}" if training.resumed else math.ceil(seconds)

    columns: dict[str, float | str] = {
        "Training (s)": training_time(training.took.wall_s),
        "Training (CPU s)": training_time(training.took.cpu_s),
        "Drafting (ms a case)": math.ceil(1000 * sum(done.took.wall_s for done in draftings) / drafted),
        "Drafting (CPU ms)": math.ceil(1000 * sum(done.took.cpu_s for done in draftings) / drafted),
    }
    return Entrant(name, results, columns)
