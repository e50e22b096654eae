"""Score predictions against reference reports."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from slidescribe.cases.entries import Columns
from slidescribe.cases.ids import match_key, name_some
from slidescribe.cases.join import Cohort
from slidescribe.cases.memory_tables import Table, TableList
from slidescribe.cases.slide_names import Naming
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike
from slidescribe.outputs import OutputFiles
from slidescribe.reports.parsing import MAX_CHARACTERS, is_a_doubtful_draft
from slidescribe.reports.vocabulary import Vocabulary, load_vocabulary
from slidescribe.results import Results
from slidescribe.scoring.clinical import ClinicalScorer
from slidescribe.scoring.official import OfficialModels
from slidescribe.scoring.pairs import Pair, Predictions, overlong, pair_up, read_predictions
from slidescribe.scoring.paper.output import results_files, write_results
from slidescribe.scoring.scorer import tested_against
from slidescribe.scoring.scores import Scores, write_case_table
from slidescribe.workflows.steps.archive import NameMatcher
from slidescribe.workflows.steps.arguments import checking_arguments, path_of, paths_of
from slidescribe.workflows.steps.scoring import (
    make_scorer,
    read_references,
    tell_of_references,
    unread_references,
    warn_of_unread_predictions,
)
from slidescribe.workflows.steps.tables import Tables

log = logging.getLogger(__name__)


@checking_arguments
def score(
    reference: Table,
    predictions: TableList,
    output: PathLike | None = None,
    *,
    official: bool = False,
    entity_model: str | None = None,
    embedding_model: str | None = None,
    device: str | None = None,
    per_case: PathLike | None = None,
    overwrite: bool = False,
    cases: Table | None = None,
    exclude: Table | None = None,
    vocabulary: PathLike | None = None,
    naming: str | None = None,
    id_column: str = "id",
    report_column: str = "report",
) -> Results[Scores]:
    """Score each of `predictions`: a table by its text, a run by its best guesses. Each is tested against the first.

    In the folder `output` go one page, its tables as CSV and its figures as SVG.
    `official` adds KEY, EMB and the REG ranking score, and so does naming either of their models.
    `per_case` is a CSV file to write every case's scores to. Without `overwrite` it replaces only an earlier one.
    """
    reference, cases, exclude = path_of(reference), path_of(cases), path_of(exclude)
    tables, paths = Tables(cases, exclude, Columns(id_column, report_column)), paths_of(predictions)
    if reference.is_dir():
        raise SlidescribeError(f"{reference} is a folder. Give the file of true reports first, then the runs to score.")
    inputs = [reference, *paths, cases, exclude, vocabulary]
    folder = None if output is None else results_files(Path(output), overwrite, inputs)
    if per_case:
        table = Path(per_case)
        if table.suffix.lower() != ".csv":
            raise SlidescribeError(f"The scores of each case are written as CSV. Give {table} the suffix .csv.")
        files = OutputFiles(table.parent, ["score"], overwrite, inputs)
        files.check(table.name)
    systems = [read_predictions(path, tables.columns) for path in paths]
    of_a_run = next((system.vocabulary for system in systems if system.vocabulary), None)
    match = NameMatcher(Naming(naming), load_vocabulary(vocabulary or of_a_run))
    cohort = read_references(reference, replace(tables, match=match), systems)
    log.info("Patients, for the intervals: %s.", cohort.patient_rule)
    paired = [_pair_and_tell(cohort, system) for system in systems]

    terms = load_vocabulary(vocabulary) if vocabulary else _fitting_vocabulary(cohort, systems)
    scorer = make_scorer(terms, OfficialModels.if_asked(official, entity_model, embedding_model, device))
    tell_of_references(cohort, scorer)
    first, *others = (
        replace(scorer.score(pairs, str(path)), extra_ids=extra)
        for path, (pairs, extra) in zip(paths, paired, strict=True)
    )
    results = Results([first, *(tested_against(other, first) for other in others)])
    for scores in results:
        warn_of_unread_predictions(scores)
    if folder:
        write_results(results, scorer.clinical.main_attributes, folder)
    if per_case:
        with files.writing(table.name) as new:
            write_case_table(new, ["system"], (([scores.name], scores) for scores in results))
    return results


def _fitting_vocabulary(cohort: Cohort, systems: Sequence[Predictions]) -> Vocabulary:
    """The built-in one, unless a run's reads more of the references. One for all systems, or they would not compare."""
    of_runs = [(system.vocabulary, system.path) for system in systems if system.vocabulary]
    if not of_runs:
        return load_vocabulary()
    options = [(load_vocabulary(), None), *of_runs]
    vocabulary, run = min(options, key=lambda option: len(unread_references(cohort, ClinicalScorer(option[0]))))
    if run:
        log.info("Reports are read with the vocabulary of %s.", run)
    return vocabulary


def _pair_and_tell(cohort: Cohort, system: Predictions) -> tuple[list[Pair], list[str]]:
    pairs, extra = pair_up(cohort, system)
    if extra and all(pair.prediction is None for pair in pairs):
        raise SlidescribeError(
            f"No id in {system.path} ({name_some(extra)}) is among the references "
            f"({name_some(pair.id for pair in pairs)}). Check that the two belong together."
        )
    if too_long := overlong(system.by_id):
        log.warning(
            "%s has predictions that are too long, over %s characters: %s. Each counts as the empty text.",
            *(system.path, f"{MAX_CHARACTERS:,}", name_some(too_long)),
        )
    told = set(map(match_key, too_long))
    if missing := [pair.id for pair in pairs if not pair.predicted_text.strip() and match_key(pair.id) not in told]:
        log.warning("%s has no prediction for %s. Each counts as the empty text.", system.path, name_some(missing))
    if withheld := [pair.id for pair in pairs if pair.is_withheld and pair.predicted_text.strip()]:
        log.warning(
            "%s withheld %d of %d drafts: %s. They give no diagnosis, though their best guesses are scored as text.",
            *(system.path, len(withheld), len(pairs), name_some(withheld)),
        )
    if extra:
        log.warning("%s has predictions with no reference, which are not scored: %s.", system.path, name_some(extra))
    if any(isinstance(pair.prediction, str) and is_a_doubtful_draft(pair.prediction) for pair in pairs):
        log.warning("%s holds drafts, whose doubts count as errors. Give their run to score best guesses.", system.path)
    if seen := [pair.id for pair in pairs if pair.draft and pair.draft.trained_on]:
        log.warning("The model of %s trained on %s, so its scores are too high.", system.path, name_some(seen))
    return pairs, extra
