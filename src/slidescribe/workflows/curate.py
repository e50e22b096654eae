"""Turn scanner files and a table of reports into a de-identified cohort, split by patient."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from slidescribe.cases.accessions import Mismatch
from slidescribe.cases.case import Source
from slidescribe.cases.entries import Columns, read_case_table, with_aliased_columns
from slidescribe.cases.exclusions import read_ids
from slidescribe.cases.ids import match_key, name_some
from slidescribe.cases.memory_tables import Table
from slidescribe.cases.slide_names import Naming
from slidescribe.curation.cohort import sheets
from slidescribe.curation.cohort.export_plan import plan_exports
from slidescribe.curation.cohort.intake import find_specimens, merge_tables
from slidescribe.curation.cohort.ledger import read_ledger
from slidescribe.curation.cohort.members import Member, assign_members
from slidescribe.curation.cohort.namesakes import check_namesakes
from slidescribe.curation.cohort.publishing import pair_folders, publish
from slidescribe.curation.cohort.selection import Assessment, Exclusion, ExclusionCause, open_questions, select
from slidescribe.curation.cohort.splits import hold_out_sites
from slidescribe.curation.cohort.standard_reports import standardise_reports, warn_of_unused_answers
from slidescribe.curation.cohort.upgrading import upgrade
from slidescribe.curation.folders import SPLITS, Folders, lies_in
from slidescribe.curation.reports.questions import Question
from slidescribe.curation.slides.schema import ExportJob, read_export
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, Paths, alone, remove_partial_files, wait_for, write_text
from slidescribe.outputs import check_output
from slidescribe.parallel.map_slides import Machine, current_worker, map_slides
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.results import Row, Tabular
from slidescribe.runs.ground_truth import read_true_reports
from slidescribe.slides.discovery import find_slides
from slidescribe.slides.scale import check_fallback_mpp
from slidescribe.workflows.steps.archive import NameMatcher, tell_of_unmatched
from slidescribe.workflows.steps.arguments import checking_arguments, path_of

log = logging.getLogger(__name__)

_NOT_FOUND = "It changed while it was read, or its worker does not share this disk. Run this again."
_LEFT_OUT = {
    Mismatch.NO_SLIDE: (ExclusionCause.NO_SLIDE, "No slide has this report's id."),
    Mismatch.PART_WITHOUT_SLIDE: (ExclusionCause.NO_SLIDE, "No slide is of this part."),
    Mismatch.OTHER_STAIN: (ExclusionCause.OTHER_STAIN, "By its name or its row, it is not H&E."),
}


@dataclass(frozen=True)
class Curation(Tabular):
    folders: Folders
    members: Mapping[str, Member]
    """By their original ids, which makes this as private as the key."""
    exclusions: Sequence[Exclusion]
    questions: Sequence[Question]

    @property
    def counts(self) -> dict[str, int]:
        """The slides in each split that has any."""
        splits = Counter(member.split for member in self.members.values())
        return {split: splits[split] for split in SPLITS if splits[split]}

    def rows(self) -> Iterator[Row]:
        """The published slides, under their new names alone."""
        return ({name: value for name, value in vars(one).items() if name != "export"} for one in self.members.values())

    def __repr__(self) -> str:
        """Counts alone, since a notebook keeps what it shows."""
        counts = self.counts | {"exclusions": len(self.exclusions), "questions": len(self.questions)}
        return f"Curation({str(self.folders.cohort)!r}, {', '.join(f'{name}={n}' for name, n in counts.items())})"


@checking_arguments
def curate(
    slides: Paths,
    reports: Table,
    output: PathLike,
    *,
    private: PathLike | None = None,
    crops: PathLike | None = None,
    answers: PathLike | None = None,
    test_share: float | None = None,
    hold_out: str | Sequence[str] = (),
    seed: int | None = None,
    cases: Table | None = None,
    exclude: Table | None = None,
    vocabulary: PathLike | None = None,
    naming: str | None = None,
    id_column: str = "id",
    report_column: str = "report",
    mpp: float | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Curation:
    """Write the cohort into `output`, and all that must not be shared into `private`, by default beside it.

    Call it again to continue, to take answers and overrules, or to add cases. What a later call leaves out stays.
    """
    reports, cases, exclude = path_of(reports), path_of(cases), path_of(exclude)
    check_fallback_mpp(mpp)
    if test_share is not None and not 0 <= test_share < 1:
        raise SlidescribeError(f"--test-share is {test_share:g}. Give a share from 0 to under 1, such as 0.1.")
    if crops and not Path(crops).is_dir():
        raise SlidescribeError(
            f"{crops} is not a folder. Give --crops one with a SLIDE.geojson for each slide to crop."
        )
    for place in (output, private):
        check_output(place)
    folders, columns = Folders.of(output, private), Columns(id_column, report_column)
    machine = Machine(workers=workers, scheduler=scheduler)
    for given in filter(None, [reports, cases, exclude, answers, crops]):
        if lies_in(given, folders.cohort):
            raise SlidescribeError(f"{given} lies in {output}, which is for sharing. Move it out.")
    entries, table = with_aliased_columns(
        read_true_reports(reports, columns), read_case_table(cases, columns) if cases else []
    )
    sources = [source for source in find_slides(slides) if not folders.holds(source.path)]
    excluded = read_ids(exclude, columns) if exclude else set()
    slide_keys, answer_sheet = {match_key(source.id) for source in sources}, Path(answers) if answers else None

    folders.claim()
    with alone(folders.private / ".lock", f"Another run is curating {folders.cohort}. Wait for it to end."):
        remove_partial_files(folders.work)
        ledger = read_ledger(folders.ledger)
        pair_folders(folders, ledger, slide_keys)
        upgrade(ledger, folders, answer_sheet)
        answers_before = ledger.given_answers
        ledger.update_settings(test_share, seed, vocabulary, crops)
        ledger.naming = naming or ledger.naming
        terms = load_vocabulary(ledger.vocabulary)
        sheets.read_overruled_stains(ledger, folders)
        found = find_specimens(sources, ledger, mpp, recrop=overwrite)
        match = NameMatcher(Naming(ledger.naming), terms)
        updates, unmatched = merge_tables(found, ledger, entries, table, match)
        tell_of_unmatched(unmatched)
        check_namesakes(updates, slide_keys, ledger, folders, overwrite)
        hold_out_sites([hold_out] if isinstance(hold_out, str) else hold_out, ledger)

        failures: dict[str, str] = {}
        # Slides can take hours, so the sheets are read again before they are written.
        while True:
            sheets.read_answers(ledger, folders, answer_sheet)
            sheets.read_overrules(ledger, folders, excluded)
            plan = plan_exports(ledger, folders)
            ledger.save(folders.ledger)
            if not (pending := [job for job in plan.pending if match_key(job.id) not in failures]):
                break
            for job, failure in map_slides(_ExportSlide(folders), pending, machine, "Exporting slides"):
                failures[key := match_key(job.id)] = failure.reason if failure else _NOT_FOUND
                if not failure:
                    wait_for(folders.record(key))
                if not failure and isinstance(job, ExportJob) and not job.outdated_copy:
                    wait_for(folders.held(key))

        failures = {key: reason for key, reason in failures.items() if key not in plan.exports}
        assessment = Assessment(plan.exports, failures, standardise_reports(ledger, terms))
        fresh = [code for code, answer in ledger.given_answers.items() if answer != answers_before.get(code)]
        warn_of_unused_answers(fresh, assessment.standards)
        selection = select(ledger, assessment)
        members = assign_members(ledger, assessment, selection, terms)
        ledger.save(folders.ledger)
        exclusions = [*selection.excluded.values()]
        exclusions += (Exclusion(one.id, *_LEFT_OUT[one.kind]) for one in unmatched if one.kind in _LEFT_OUT)
        publish(folders, members, ledger.placements, [exclusion.cause for exclusion in exclusions])
        waiting = open_questions(ledger, assessment, selection)
        sheets.write_key(folders.key, members, ledger.specimens)
        sheets.write_questions(folders.questions, waiting, ledger)
        sheets.write_exclusions(folders.exclusions, exclusions, ledger, folders)
        ledger.save(folders.ledger)
    if unknown := sorted(sheets.unknown_names(excluded, ledger)):
        log.warning(
            "These ids in %s name no slide or patient yet, and exclude nothing now: %s.", exclude, name_some(unknown)
        )
    if resections := {member.case for key, member in members.items() if assessment.standards[key].is_the_main_tumor}:
        log.info("Cancer resections of several parts that take their main tumor: %s.", f"{len(resections):,}")
    return Curation(folders, {ledger.specimens[key].id: members[key] for key in members}, exclusions, [*waiting])


@dataclass(frozen=True)
class _ExportSlide:
    folders: Folders

    def __call__(self, job: Source) -> None:
        from slidescribe.curation.slides.exporting import export_slide, upgrade_export

        assert isinstance(job, ExportJob)
        key = match_key(job.id)
        target, threads = self.folders.held(key), current_worker().threads
        if job.outdated_copy and (outdated := read_export(self.folders.record(key))):
            export = upgrade_export(outdated, job, target, threads)
        else:
            export = export_slide(job, target, threads)
        write_text(self.folders.record(key), export.model_dump_json(by_alias=True))
