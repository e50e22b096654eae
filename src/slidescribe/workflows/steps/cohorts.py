"""The cases that have true reports, and which of them a comparison tests on."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from slidescribe.cases.accessions import Mismatch, Unmatched
from slidescribe.cases.case import Case
from slidescribe.cases.entries import USUAL_COLUMNS, Columns, Entry
from slidescribe.cases.ids import fold, name_some
from slidescribe.cases.join import Cohort
from slidescribe.cases.patients import check_patients, with_patients_in_common
from slidescribe.cases.splits import held_out_patients
from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.features.discovery import Inputs, open_features
from slidescribe.files import Paths, as_paths
from slidescribe.runs.folder import is_run
from slidescribe.runs.ground_truth import read_true_reports
from slidescribe.runs.records import signed_records
from slidescribe.runs.run import Run
from slidescribe.scoring.challenge.board import Phase
from slidescribe.workflows.steps.archive import list_unmatched, tell_of_unmatched
from slidescribe.workflows.steps.private_folder import PrivateFolder
from slidescribe.workflows.steps.tables import Tables

log = logging.getLogger(__name__)

_HELD_OUT, _HELD_OUT_ONE_IN = "held-out patients", 5


def reported_cohort(inputs: Inputs, reports: Path, tables: Tables, further: Paths = ()) -> Cohort:
    """Join inputs and their true reports, and say what has no partner."""
    entries = _some_labels(reports, tables.columns)
    # These come from `export`, so their columns have the usual names.
    added = [
        entry for table in as_paths(further) for entry in _labels(table, USUAL_COLUMNS) if entry.report or entry.case
    ]
    return _checked(tables.join_reports(inputs.sources, {reports: entries}, added)[reports], inputs, reports)


def reviewed_cohort(inputs: Inputs, run: Run, tables: Tables) -> Cohort:
    """A run's accepted and corrected cases, with the slides, patients and sites that they were drafted with."""
    entries = []
    for record in signed_records(run):
        case = run.cases[record.id]
        row = Entry(case.id, case.id, case.stated_patient, case.site, accession=case.accession, part=case.part)
        entries.append(replace(row, report=record.written))
        entries += (Entry(source.id, case.id) for source in case.sources if source.id != case.id)
    return _checked(tables.join_reports(inputs.sources, {run.folder: entries})[run.folder], inputs, run.folder)


def reported_cohorts(inputs: Inputs, paths: Sequence[Path], tables: Tables, private: PrivateFolder) -> list[list[Case]]:
    """Each table's cases, with patients in common. Inputs that another table has are no cause for a warning."""
    joined = tables.join_reports(inputs.sources, {path: _some_labels(path, tables.columns) for path in paths})
    cohorts = [(path, joined[path]) for path in paths]
    taken = {source for _, cohort in cohorts for case in cohort.listed for source in case.sources}
    groups = []
    for path, cohort in cohorts:
        own = tuple(case for case in cohort.cases if case.report is not None or taken.isdisjoint(case.sources))
        groups.append(_checked(replace(cohort, cases=own) if cohort.listed else cohort, inputs, path))
    list_unmatched(groups, private)
    return with_patients_in_common([cohort.listed for cohort in groups])


def _checked(cohort: Cohort, inputs: Inputs, path: Path) -> Cohort:
    if not cohort.listed:
        raise SlidescribeError(
            f"No input has a report in {path}: the inputs are {name_some(cohort.unreported)}, and the reports are "
            f"for {name_some(cohort.unmatched_reports) or 'nothing else'}. {_how_to_match(cohort, inputs)}"
        )
    told = {one.id for one in cohort.unmatched}
    rowless = (source.id for case in cohort.cases if case.report is None for source in case.sources)
    unmatched = (
        *(Unmatched(Mismatch.NO_ROW, id) for id in rowless if id not in told),
        *(Unmatched(Mismatch.NO_SLIDE, id) for id in cohort.unmatched_reports),
        *cohort.unmatched,
    )
    tell_of_unmatched(unmatched)
    check_patients(cohort.listed)
    patients = {case.patient for case in cohort.listed}
    log.info("Cases: %s. Patients: %s, by %s.", f"{len(cohort.listed):,}", f"{len(patients):,}", cohort.patient_rule)
    return replace(cohort, unmatched=unmatched)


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
    return "Make the ids agree, say how slides are named with --naming, or add the folder of those cases."


def _some_labels(path: Path, columns: Columns) -> list[Entry]:
    if entries := _labels(path, columns):
        return entries
    raise SlidescribeError(f"{path} has no rows. Give a table with a report for each case.")


def _labels(path: Path, columns: Columns) -> list[Entry]:
    if path.is_dir() and not is_run(path):
        raise SlidescribeError(f"{path} is a folder. Give the slides or features first, then the file of reports.")
    return read_true_reports(path, columns)


def phase_weights(tests: Sequence[Path], weights: Sequence[float]) -> dict[str, float]:
    """Each phase's share of the final score, by its name."""
    names = [path.stem for path in tests] or [_HELD_OUT]
    if len(set(names)) < len(names):
        raise SlidescribeError("Two --test files have the same name, which is their phase's. Rename one.")
    weights = weights or [1.0] * len(names)
    if len(weights) != len(names) or min(weights) < 0 or not 0 < sum(weights) < math.inf:
        raise SlidescribeError("Give one --weight for each --test, or none. They cannot be negative, or all 0.")
    return {name: weight / sum(weights) for name, weight in zip(names, weights, strict=True)}


def split_into_phases(
    cohorts: Sequence[Sequence[Case]], weights: Mapping[str, float], seed: int
) -> tuple[list[Case], list[Phase]]:
    """The training cases, none of whose patients is in a phase, and the phases. The first cohort is for training."""
    cases, *tests = cohorts
    groups = dict(zip(weights, tests or [held_out_patients(cases, _HELD_OUT_ONE_IN, seed)], strict=True))
    tested = {case.patient for group in groups.values() for case in group}
    training = [case for case in cases if case.patient not in tested]
    if not training:
        raise SlidescribeError("Every patient is in the test, so none is left to train on. Give other patients.")
    if tests and (shared := sorted(tested & {case.patient for case in cases})):
        log.warning("Patients who are also in a test are left out of training: %s.", name_some(shared))
    return training, [Phase(name, weights[name], group) for name, group in groups.items()]
