"""Train several recipes and encoders on the same patients, and rank them on the same others."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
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
from slidescribe.files import PathLike, Paths, alone, as_paths, read_text
from slidescribe.models.folder import private_beside
from slidescribe.models.registry import (
    BASELINES,
    DEFAULT_RECIPE,
    FOLDS,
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
from slidescribe.scoring.challenge.comparison_tables import COMPARISON_TABLES, write_comparison_tables
from slidescribe.scoring.challenge.output import leaderboard_files, write_leaderboard
from slidescribe.scoring.challenge.standings import Entrant, PairedTest, paired_tests
from slidescribe.scoring.official import OfficialModels
from slidescribe.scoring.pairs import Pair
from slidescribe.scoring.scorer import Scorer
from slidescribe.workflows.steps.arguments import TrainingOptions, checking_arguments, path_of, paths_of
from slidescribe.workflows.steps.cohorts import phase_weights, reported_cohorts, split_into_phases
from slidescribe.workflows.steps.contestants import Contestant, Outcome
from slidescribe.workflows.steps.encoders import Features, cases_of_all, choose_encoders, gather_each
from slidescribe.workflows.steps.folds import PATIENT, check_fold_count, fold_groups, split_into_folds
from slidescribe.workflows.steps.gathering import features_beside
from slidescribe.workflows.steps.labels import read_cohort_labels
from slidescribe.workflows.steps.private_folder import PrivateFolder
from slidescribe.workflows.steps.recipe_run import RecipeRun, Split
from slidescribe.workflows.steps.scoring import make_scorer
from slidescribe.workflows.steps.tables import Tables

log = logging.getLogger(__name__)

ALL = "all"
OUT_OF_FOLD, _TRAINING = "out-of-fold", "training"


@dataclass(frozen=True)
class Comparison(Tabular):
    board: Leaderboard
    models: Mapping[str, Path]
    """By recipe, as in `icgi`, `icgi+uni` or `icgi/fold-1`. `report` takes any of them."""
    failed_recipes: Mapping[str, str]
    failed_cases: Mapping[str, str]
    """Why, by id. A failed test case scores as the empty text."""
    labels: LabelCounts
    """Of the training cases and the phases together. A case with no label is neither trained on nor scored."""
    label_sheet: Path
    proposed_vocabulary: Path
    runs: Mapping[str, Mapping[str, Path]]
    """By recipe, then by phase. `score` and `review` take any of them."""
    paired_tests: Sequence[PairedTest]

    def rows(self) -> Iterator[Row]:
        return self.board.rows()


@dataclass(frozen=True)
class _Round:
    """One training set, and the cases of each phase that its models draft."""

    name: str
    """The fold's, or empty where there are none."""
    training: Sequence[Case]
    tests: Mapping[str, Sequence[Case]]


@checking_arguments
def compare(
    inputs: Paths,
    reports: Table,
    output: PathLike,
    *,
    recipes: str | Sequence[str] | None = None,
    encoders: str | Sequence[str] | None = None,
    folds: int | None = None,
    fold_by: str | None = None,
    members: int = 1,
    test: TableList = (),
    weight: Sequence[float] = (),
    language_model: Mapping[str, str] | None = None,
    official: bool = False,
    entity_model: str | None = None,
    embedding_model: str | None = None,
    **options: Unpack[TrainingOptions],
) -> Comparison:
    """Rank `recipes`, the default and two baselines by their best guesses. Work that is in `output` is not done again.

    Each of `test` is a phase. With `folds`, every case is drafted by a model that never saw its patient; `fold_by` is
    "patient", "site" or a column. With neither, a fifth of the patients are held out.
    Without `recipes`, those are compared that can do without a large language model, or have one in `language_model`.
    Each has `members` members, and is trained on each of `encoders`: a name for slides, or NAME=DIR for features.
    """
    typed = [name for name in map(str.strip, encoders.split(",")) if name] if isinstance(encoders, str) else encoders
    folder, chosen = Path(output), _choose(recipes or (DEFAULT_RECIPE if typed else None), language_model or {})
    has_folds, by = folds is not None or bool(fold_by), fold_by or PATIENT
    _check_design(has_folds, bool(test or weight), members)
    files = leaderboard_files(folder, options["overwrite"], COMPARISON_TABLES)
    tables = Tables.of(options, options["report_column"], load_vocabulary(options["vocabulary"]))
    private = PrivateFolder(
        private_beside(folder), [path_of(reports), *paths_of(test), tables.cases, tables.exclude, options["vocabulary"]]
    )
    for place in (folder, options["features"], private.path):
        check_output(place)
    terms, found = load_vocabulary(options["vocabulary"]), find_inputs(inputs, options["also"])
    compared = choose_encoders(typed or (), as_paths(inputs), found, options["encoder"])
    weights, paths = phase_weights(paths_of(test), weight), [path_of(reports), *paths_of(test)]
    cohorts = [cases_of_all(cases, compared) for cases in reported_cohorts(found, paths, tables, private)]
    settings = TrainSettings(seed=options["seed"], device=find_devices(options["device"])[0], members=members)
    models = OfficialModels.if_asked(official, entity_model, embedding_model, options["device"])

    with alone(folder / ".lock", f"Another comparison is writing {folder}. Wait, or choose another folder."):
        labels = read_cohort_labels([*chain(*cohorts)], terms, private)
        labelled = [labels.usable(cases, str(path)) for cases, path in zip(cohorts, paths, strict=True)]
        groups = fold_groups(labelled[0], by, paths[0], tables)
        fold_count = check_fold_count(folds, labelled[0], groups, by) if has_folds else None
        scorer = make_scorer(terms, models)
        distinct = list({case.sources: case for case in chain(*labelled)}.values())
        features = gather_each(compared, distinct, found, Path(options["features"] or features_beside(folder)), options)
        cohorts = with_copies_linked(cohorts, features.tissue_keys())
        if fold_count:
            held_back, cases = labels.held_back(cohorts[0]), labels.usable(cohorts[0], "the reports")
            in_folds = split_into_folds(cases, fold_count, groups, by, options["seed"], scorer.clinical)
            parts = {f"fold-{number}": part for number, part in enumerate(in_folds, start=1)}
            training, phases, rounds = list[Case](), [Phase(OUT_OF_FOLD, 1, cases)], _rounds_of(parts, features)
        else:
            training, phases = split_into_phases(cohorts, weights, options["seed"])
            held_back, training = labels.held_back(training), labels.usable(training, "the training reports")
            phases = [replace(phase, cases=labels.usable(phase.cases, phase.name)) for phase in phases]
            rounds = [_Round("", training, {phase.name: phase.cases for phase in phases})]
            parts = {_TRAINING: training} | {phase.name: list(phase.cases) for phase in phases}

        own_terms = read_text(Path(options["vocabulary"])) if options["vocabulary"] else ""
        prepare = partial(RecipeRun, vocabulary=terms, own_terms=own_terms, held_back=held_back)
        contestants = list(_contestants(folder, chosen, settings, features, rounds, prepare))
        if fold_count:
            log.info("%d folds by %s make %d trainings.", len(parts), by, len(rounds) * len(contestants))
        finished, failed_recipes = _compete(contestants, options["overwrite"])
        unusable = features.unusable(case for cases in parts.values() for case in cases)
        slides = {slide.id: slide.path for slide in found.slides}
        runs = {
            one.name: {phase.name: one.keep_run(phase, outcome, unusable, slides, options["mpp"]) for phase in phases}
            for one, outcome in finished
        }

        challenge = Challenge(
            f"Recipes compared in {len(parts)} folds by {by}" if fold_count else "Recipes compared",
            scorer.model_metrics[-1] if models else "clinical",
            [replace(phase, cases=[labels.as_reference(case, terms) for case in phase.cases]) for phase in phases],
            [labels.as_reference(case, terms) for case in training],
            entrant="recipe",
            unranked=failed_recipes,
        )
        entrants = [_entrant(one.name, outcome, challenge.phases, scorer) for one, outcome in finished]
        board = replace(build_leaderboard(challenge, entrants, scorer), floor=None)  # It is among the entrants.
        tests = paired_tests(board.standings, challenge.weights, challenge.metric)
        write_leaderboard(board, files)
        write_comparison_tables(board, tests, parts, files)

    drafts = chain(unusable.values(), *(outcome.drafts(p.name).values() for _, outcome in finished for p in phases))
    return Comparison(
        board,
        {run.title: run.model_folder for one, _ in finished for run, _ in one.work},
        failed_recipes,
        {draft.id: draft.reason or "" for draft in drafts if draft.status is Status.FAILED},
        labels.counts,
        labels.sheet,
        labels.proposed_vocabulary,
        runs,
        tests,
    )


def _check_design(has_folds: bool, has_tests: bool, members: int) -> None:
    if has_folds and has_tests:
        raise SlidescribeError("Folds and --test do not go together. Choose by the folds, then test in another call.")
    if not 1 <= members <= FOLDS:
        raise SlidescribeError(f"A model cannot have {members} members. Give --members 1 to {FOLDS}.")


def _choose(recipes: str | Sequence[str] | None, language_models: Mapping[str, str]) -> dict[str, str]:
    """The language model of each recipe that is to be compared."""
    given = {recipe_named(name).name: model for name, model in language_models.items()}
    typed = recipes.replace(",", " ").split() if isinstance(recipes, str) else recipes
    rows = [
        recipe_named(n)
        for n in (DEFAULT_RECIPE, *BASELINES, *(RECIPES if ALL in map(fold, typed or ()) else typed or ()))
    ]
    chosen = {row.name: row.language_model_for(given.get(row.name)) or NO_LANGUAGE_MODEL for row in rows}
    for row in () if typed else map(recipe_named, RECIPES):
        if row.name in given or not row.language_model or row.language_model_is_small:
            chosen[row.name] = row.language_model_for(given.get(row.name)) or NO_LANGUAGE_MODEL
        elif row.works_without_language_model:
            chosen[row.name] = NO_LANGUAGE_MODEL
    if unused := sorted(given.keys() - chosen.keys()):
        raise SlidescribeError(f"--language-model names {unused[0]}, which is not compared. Add it to --recipes.")
    return chosen


def _rounds_of(folds: Mapping[str, Sequence[Case]], features: Features) -> list[_Round]:
    """A fold with nothing to draft, such as a site whose only slide is damaged, needs no model."""
    drafted = {name: cases for name, cases in folds.items() if len(features.unusable(cases)) < len(cases)}
    return [
        _Round(name, [case for other in folds if other != name for case in folds[other]], {OUT_OF_FOLD: cases})
        for name, cases in (drafted or folds).items()
    ]


def _contestants(
    folder: Path,
    language_models: Mapping[str, str],
    settings: TrainSettings,
    features: Features,
    rounds: Sequence[_Round],
    prepare: Callable[[str, Path, TrainSettings, Split], RecipeRun],
) -> Iterator[Contestant]:
    for number, (encoder, gathered) in enumerate(features.by_encoder):
        splits = [
            (
                features.split(number, f"the training reports{one.name and f' of {one.name}'}", one.training),
                [features.split(number, phase, cases) for phase, cases in one.tests.items()],
            )
            for one in rounds
        ]
        for recipe, language_model in language_models.items():
            is_blind = recipe == BASELINES[0]
            if is_blind and number:
                continue
            name = f"{recipe}+{encoder.name}" if encoder.name and not is_blind else recipe
            own = replace(settings, recipe=recipe, language_model=language_model)
            titles = [f"{name}/{one.name}" if one.name else name for one in rounds]
            work = [
                (prepare(title, folder / title, own, training), tests)
                for title, (training, tests) in zip(titles, splits, strict=True)
            ]
            yield Contestant(folder / name, encoder, gathered, work)


def _compete(
    contestants: Sequence[Contestant], overwrite: bool
) -> tuple[list[tuple[Contestant, Outcome]], dict[str, str]]:
    """A recipe that fails, as for want of its language model, does not stop the others. Raises where all fail."""
    for run, _ in chain(*(one.work for one in contestants)):
        run.check_output(overwrite)
    finished, failed = [], {}
    for one in track(contestants, "Comparing recipes", len(contestants)):
        try:
            with naming_out_of_memory(f"The recipe {one.name}", one.work[0][0].settings.device):
                finished.append((one, one.compete(overwrite)))
        except SlidescribeError as error:
            failed[one.name] = str(error)
    if not finished:
        name, cause = next(iter(failed.items()))
        raise SlidescribeError(f"No recipe could be compared. {name}, for one: {cause}")
    return finished, failed


def _entrant(name: str, outcome: Outcome, phases: Iterable[Phase], scorer: Scorer) -> Entrant:
    results = {}
    for phase in phases:
        guesses = {id: draft.best_guess for id, draft in outcome.drafts(phase.name).items()}
        pairs = [
            Pair(case.report or "", guesses.get(case.id), case.patient, case.id, case.site) for case in phase.cases
        ]
        results[phase.name] = scorer.score(pairs, name)
    return Entrant(name, results, outcome.costs())
