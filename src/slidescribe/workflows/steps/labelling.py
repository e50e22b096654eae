"""The cases that have true reports, and which of them a comparison tests on."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from slidescribe.cases.case import Case
from slidescribe.cases.ids import fold, name_some
from slidescribe.cases.join import Cohort
from slidescribe.cases.patients import with_patients_in_common
from slidescribe.cases.sheet import USUAL_COLUMNS, Columns, Entry, read_reports
from slidescribe.cases.splits import held_out_patients
from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.features.discovery import open_features
from slidescribe.files import PathLike, Paths, as_paths
from slidescribe.runs.folder import is_run
from slidescribe.runs.labels import read_true_reports
from slidescribe.scoring.challenge.board import Phase
from slidescribe.workflows.steps.gathering import Inputs
from slidescribe.workflows.steps.tables import Tables

log = logging.getLogger(__name__)

_HELD_OUT, _HELD_OUT_ONE_IN = "held-out patients", 5


def reported_cohort(inputs: Inputs, reports: PathLike, tables: Tables, further: Paths = ()) -> Cohort:
    """Join inputs and their true reports, and say what has no partner."""
    path = Path(reports)
    # These come from `export`, so their columns have the usual names.
    rows = (entry for table in as_paths(further) for entry in _labels(table, USUAL_COLUMNS))
    added = [entry for entry in rows if entry.report or entry.case]
    cohort = tables.join(inputs.sources, _labels(path, tables.columns), near=path, added=added)
    if not cohort.listed:
        raise SlidescribeError(
            f"No input has a report in {path}: the inputs are {name_some(cohort.unreported)}, and the reports are "
            f"for {name_some(cohort.unmatched_reports) or 'nothing else'}. {_how_to_match(cohort, inputs)}"
        )
    for ids, kind in (
        ([case.id for case in cohort.cases if case.report is None], "Inputs with no report"),
        (cohort.unmatched_reports, "Reports with no input"),
    ):
        if ids:
            log.warning("%s are skipped (%s): %s.", kind, f"{len(ids):,}", name_some(ids))
    patients = {case.patient for case in cohort.listed}
    log.info("Cases: %s. Patients: %s, by %s.", f"{len(cohort.listed):,}", f"{len(patients):,}", cohort.patient_rule)
    return cohort


def _how_to_match(cohort: Cohort, inputs: Inputs) -> str:
    try:
        for source in inputs.feature_files[:1]:
            open_features(source)
    except CaseError as error:
        return str(error)
    if any(PureWindowsPath(id).name != id for id in cohort.unmatched_reports):
        return "Give each id as a file's name, without its folder."
    if {fold(case.patient) for case in cohort.cases} & set(map(fold, cohort.unmatched_reports)):
        return "For one report a patient, give --cases a column named case that holds the patient."
    return "Make the ids agree, or add the folder of those cases to the inputs."


def _labels(path: Path, columns: Columns) -> list[Entry]:
    if path.is_dir() and not is_run(path):
        raise SlidescribeError(f"{path} is a folder. Give the slides or features first, then the file of reports.")
    return read_true_reports(path, columns)


def split_into_phases(
    found: Inputs, reports: Path, tests: Sequence[Path], weights: Sequence[float], tables: Tables, seed: int
) -> tuple[list[Case], list[Phase]]:
    """The training cases, none of whose patients is in a phase, and the phases."""
    names = [path.stem for path in tests]
    if len(set(names)) < len(names):
        raise SlidescribeError("Two --test files have the same name, which is their phase's. Rename one.")
    shares = _shares(weights, len(tests) or 1)
    cases, *of_tests = with_patients_in_common([_reported(found, path, tables) for path in (reports, *tests)])
    groups = dict(zip(names, of_tests, strict=True)) or {_HELD_OUT: held_out_patients(cases, _HELD_OUT_ONE_IN, seed)}
    tested = {case.patient for group in groups.values() for case in group}
    training = [case for case in cases if case.patient not in tested]
    if not training:
        raise SlidescribeError("Every patient is in the test, so none is left to train on. Give other patients.")
    if tests and (shared := sorted(tested & {case.patient for case in cases})):
        log.warning("Patients who are also in a test are left out of training: %s.", name_some(shared))
    return training, [Phase(name, share, group) for (name, group), share in zip(groups.items(), shares, strict=True)]


def _shares(weights: Sequence[float], phases: int) -> list[float]:
    weights = weights or [1.0] * phases
    if len(weights) != phases or min(weights) < 0 or not 0 < sum(weights) < math.inf:
        raise SlidescribeError("Give one --weight for each --test, or none. They cannot be negative, or all 0.")
    return [weight / sum(weights) for weight in weights]


def _reported(found: Inputs, path: Path, tables: Tables) -> Sequence[Case]:
    """Inputs that another table has the reports for are no cause for a warning here."""
    if path.is_file():
        cohort = tables.join(found.sources, read_reports(path, tables.columns), near=path, quiet=True)
        unlisted = [case for case in cohort.cases if case.report is None] if cohort.listed else []
        others = {source.id for case in unlisted for source in case.sources}
        slides, files = ([s for s in sources if s.id not in others] for sources in (found.slides, found.feature_files))
        found = replace(found, slides=slides, feature_files=files)
    return reported_cohort(found, path, tables).listed
