"""The folds of a comparison: by patient, by site, or as a column of the user's has them. A patient is never split."""

import logging
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from slidescribe.cases.case import Case
from slidescribe.cases.entries import id_column_of, stated_cell
from slidescribe.cases.ids import fold, match_key, name_some
from slidescribe.cases.patients import patient_key
from slidescribe.cases.splits import stratified_folds
from slidescribe.cases.spreadsheet import unguarded
from slidescribe.cases.tables import read_table
from slidescribe.errors import SlidescribeError
from slidescribe.scoring.clinical import ClinicalScorer
from slidescribe.workflows.steps.tables import Tables

log = logging.getLogger(__name__)

PATIENT, SITE = "patient", "site"


def fold_groups(cases: Sequence[Case], by: str, reports: Path, tables: Tables) -> dict[str, str] | None:
    """Each case's site, or its value in the column `by`, by its id. None for folds by patient."""
    if fold(by) == PATIENT:
        return None
    if fold(by) == SITE:
        groups = {case.id: case.site for case in cases}
    else:
        column = _read_column(by, [Path(path) for path in (reports, tables.cases) if path], tables)
        groups = {case.id: next(filter(None, map(column.get, _keys(case))), None) for case in cases}
    if blank := [id for id, group in groups.items() if not group]:
        raise SlidescribeError(
            f"There is no {by} for {name_some(blank)}. Fill in that column of the reports or of --cases, or leave "
            "those cases out with --exclude."
        )
    return {id: group for id, group in groups.items() if group}


def _keys(case: Case) -> Iterable[str]:
    return map(match_key, (case.id, *(source.id for source in case.sources), case.accession or case.id))


def _read_column(name: str, paths: Sequence[Path], tables: Tables) -> dict[str, str]:
    """By the key of each row's id. Values that differ only in letter case, spacing, or as 1 and 1.0 are one."""
    values: dict[str, str] = {}
    is_found = False
    for path in paths:
        if not path.is_dir():
            id_column = id_column_of(path, tables.columns) or tables.columns.id
            for row in read_table(path, [id_column], [name]):
                is_found |= fold(name) in row
                if value := stated_cell(unguarded(row.get(fold(name), ""))):
                    values[match_key(unguarded(row[fold(id_column)]).strip())] = patient_key(value)
    if not is_found:
        raise SlidescribeError(
            f"There is no column {name!r} in {' or '.join(map(str, paths))}. Give --fold-by patient, site, or a "
            "column of the reports or of --cases."
        )
    return values


def check_fold_count(count: int | None, cases: Sequence[Case], groups: dict[str, str] | None, by: str) -> int:
    """Without a `count`, each group is a fold."""
    most = len({groups[case.id] if groups else case.patient for case in cases})
    if count is None and groups is None:
        raise SlidescribeError("Folds by patient need a number. Add --folds 5.")
    if most < 2:
        raise SlidescribeError(f"Every case has the same {by}, so none is left to train on. Fold by something else.")
    if count is not None and not 2 <= count <= most:
        raise SlidescribeError(f"By {by} these cases make 2 to {most:,} folds, and not {count}. Change --folds.")
    return count or most


def split_into_folds(
    cases: Sequence[Case], count: int, groups: dict[str, str] | None, by: str, seed: int, reader: ClinicalScorer
) -> list[list[Case]]:
    """Whole groups, or else whole patients, dealt out so that the folds have much the same organs and diagnoses."""
    cases = sorted(cases, key=lambda case: case.id)
    readings = [reader.read(case.report or "") for case in cases]
    strata: list[Sequence[Hashable]] = [((), (r.organ_group,), (r.organ_group, r.diagnosis)) for r in readings]
    if groups is None:
        return [[cases[n] for n in part] for part in stratified_folds(cases, strata, count, seed % 2**32)]
    firsts = {case.patient: groups[case.id] for case in reversed(cases)}
    if torn := sorted({case.patient for case in cases if groups[case.id] != firsts[case.patient]}):
        log.warning(
            "Patients with more than one %s stay whole, with that of their first case: %s.", by, name_some(torn)
        )
    grouped = [replace(case, site=firsts[case.patient]) for case in cases]
    parts = stratified_folds(grouped, strata, count, seed % 2**32, whole_sites=set(firsts.values()))
    # So that the folds 1 to 10 of a column keep their numbers.
    parts.sort(key=lambda part: min((len(group := grouped[n].site or ""), group) for n in part))
    if len(parts) < 2:
        raise SlidescribeError(f"With patients kept whole, all cases have one {by}. Fold by something else.")
    return [[cases[n] for n in part] for part in parts]
