"""Turn scanner files and a table of reports into a de-identified cohort, split by patient."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from filelock import FileLock, Timeout

from slidescribe.cases.case import Source
from slidescribe.cases.ids import match_key, name_some, patient_of
from slidescribe.cases.sheet import Columns, read_case_table, read_ids, read_reports
from slidescribe.curation.cohort import sheets
from slidescribe.curation.cohort.intake import find_specimens, take_in
from slidescribe.curation.cohort.ledger import Ledger, Specimen, read_ledger
from slidescribe.curation.cohort.placing import Member, hold_out, place
from slidescribe.curation.cohort.publishing import publish
from slidescribe.curation.cohort.selection import Cause, Exclusion, Findings, Selection, select
from slidescribe.curation.cohort.work import look_over_work
from slidescribe.curation.folders import Folders
from slidescribe.curation.reports.questions import Question
from slidescribe.curation.reports.standardising import Standard, standardise
from slidescribe.curation.slides.records import Job
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, Paths, remove_partial_files, write_text
from slidescribe.progress import track
from slidescribe.reports.vocabulary import Vocabulary, load_vocabulary
from slidescribe.runs.labels import refuse_drafts_as_labels
from slidescribe.slides.finding import find_slides
from slidescribe.slides.scale import check_fallback_mpp
from slidescribe.workflows.map_slides import Machine, current_worker, map_slides

log = logging.getLogger(__name__)

_NOT_FOUND = "It changed while it was read, or its worker does not share this disk. Run this again."


@dataclass(frozen=True)
class Curation:
    folders: Folders
    members: Mapping[str, Member]
    """By their original ids, which makes this as private as the key."""
    exclusions: Sequence[Exclusion]
    questions: Sequence[Question]


def curate(
    slides: Paths,
    reports: PathLike,
    output: PathLike,
    *,
    private: PathLike | None = None,
    crops: PathLike | None = None,
    answers: PathLike | None = None,
    test_share: float | None = None,
    held_out_sites: Sequence[str] = (),
    seed: int = 0,
    cases: PathLike | None = None,
    exclude: PathLike | None = None,
    vocabulary: PathLike | None = None,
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
    check_fallback_mpp(mpp)
    if test_share is not None and not 0 <= test_share < 1:
        raise SlidescribeError(f"--test-share is {test_share:g}. Give a share from 0 to under 1, such as 0.1.")
    folders, columns = Folders.of(output, private), Columns(id_column, report_column)
    machine = Machine(workers=workers, scheduler=scheduler)
    for given in filter(None, [reports, cases, exclude, answers, crops]):
        if Path(given).resolve().is_relative_to(folders.cohort):
            raise SlidescribeError(f"{given} lies in {output}, which is for sharing. Move it out.")
    refuse_drafts_as_labels(Path(reports), columns)
    entries, table = read_reports(reports, columns), read_case_table(cases, columns) if cases else []
    sources = [source for source in find_slides(slides) if not folders.holds(source.path)]
    excluded = read_ids(exclude, columns) if exclude else set()

    with _ledger_of(folders) as ledger:
        ledger.test_share = ledger.test_share if test_share is None else test_share
        ledger.vocabulary = str(Path(vocabulary).absolute()) if vocabulary else ledger.vocabulary
        ledger.crops = str(Path(crops).absolute()) if crops else ledger.crops
        terms = load_vocabulary(ledger.vocabulary)
        crops_folder = Path(ledger.crops) if ledger.crops and (crops or Path(ledger.crops).exists()) else None
        found = find_specimens(sources, ledger, crops_folder, mpp, recrop=overwrite)
        intake = take_in(found, ledger.specimens, entries, table)
        ledger.specimens = intake.specimens
        _require_reports(ledger, intake.unmatched_reports, reports)
        hold_out([held_out_sites] if isinstance(held_out_sites, str) else held_out_sites, ledger)

        failures: dict[str, str] = {}
        # Slides can take hours, so the sheets are read again before they are written.
        while True:
            sheets.take_answers(ledger, folders, Path(answers) if answers else None)
            sheets.take_overrules(ledger, folders, excluded)
            work = look_over_work(ledger, folders, overwrite)
            ledger.save(folders.ledger)
            if not (pending := [job for job in work.pending if match_key(job.id) not in failures]):
                break
            results = map_slides(_ExportSlide(folders), pending, machine, "Exporting slides")
            failures |= {match_key(job.id): failure.reason if failure else _NOT_FOUND for job, failure in results}

        failures = {key: reason for key, reason in failures.items() if key not in work.exports}
        findings = Findings(work.exports, failures, _standards(ledger, terms))
        selection = select(ledger, findings)
        members = place(ledger, findings, selection, terms, seed)
        ledger.save(folders.ledger)
        exclusions = [*selection.excluded.values()]
        exclusions += (
            Exclusion(id, Cause.NO_SLIDE, "No slide has this report's id.") for id in intake.unmatched_reports
        )
        publish(folders, members, ledger.placements, [exclusion.cause for exclusion in exclusions])
        waiting = _waiting(ledger, findings, selection)
        sheets.write_key(folders.key, members, ledger.specimens)
        sheets.write_questions(folders.questions, waiting, ledger)
        sheets.write_exclusions(folders.exclusions, exclusions, ledger, folders)
        ledger.save(folders.ledger)
    if unknown := sorted(excluded - sheets.specimens_by_name(ledger).keys()):
        log.warning("These ids in %s name no slide yet, and exclude nothing now: %s.", exclude, name_some(unknown))
    _tell_of_patients([ledger.specimens[key] for key in members])
    return Curation(folders, {ledger.specimens[key].id: members[key] for key in members}, exclusions, [*waiting])


@dataclass(frozen=True)
class _ExportSlide:
    folders: Folders

    def __call__(self, job: Source) -> None:
        from slidescribe.curation.slides.exporting import export_slide

        assert isinstance(job, Job)
        key = match_key(job.id)
        export = export_slide(job, self.folders.held(key), current_worker().threads)
        write_text(self.folders.record(key), export.model_dump_json())


@contextmanager
def _ledger_of(folders: Folders) -> Iterator[Ledger]:
    folders.claim()
    try:
        lock = FileLock(folders.private / ".lock").acquire(blocking=False)
    except Timeout:
        raise SlidescribeError(f"Another run is curating {folders.cohort}. Wait for it to end.") from None
    with lock:
        remove_partial_files(folders.work)
        yield read_ledger(folders.ledger)


def _require_reports(ledger: Ledger, unmatched: Sequence[str], reports: PathLike) -> None:
    if not any(specimen.report for specimen in ledger.specimens.values()):
        slides = name_some(specimen.id for specimen in ledger.specimens.values())
        raise SlidescribeError(
            f"No slide has a report in {reports}. Make the ids agree: the slides are {slides or 'none'}, "
            f"and the reports are for {name_some(unmatched) or 'nothing else'}."
        )


def _standards(ledger: Ledger, vocabulary: Vocabulary) -> dict[str, Standard]:
    answers = {code: reply.answer for code, reply in ledger.answers.items() if reply.answer}
    once = cache(partial(standardise, answers=answers, vocabulary=vocabulary))
    specimens = track(ledger.specimens.items(), "Standardising reports", len(ledger.specimens))
    return {key: once(one.report, one.organ, one.procedure) for key, one in specimens if one.report}


def _waiting(ledger: Ledger, findings: Findings, selection: Selection) -> dict[Question, list[Specimen]]:
    """The open questions, those that hold back most slides first. Nobody is asked about an unfit slide."""
    asked: dict[str, Question] = {}
    waiting = defaultdict(list)
    for key in (key for key, exclusion in selection.excluded.items() if exclusion.cause is Cause.WAITING):
        for question in findings.standards[key].questions:
            waiting[asked.setdefault(question.code, question)].append(ledger.specimens[key])
    return dict(sorted(waiting.items(), key=lambda entry: -len(entry[1])))


def _tell_of_patients(included: Sequence[Specimen]) -> None:
    if unknown := [specimen.id for specimen in included if not (specimen.patient or patient_of(specimen.slide))]:
        log.warning(
            "Slides with no patient are each split as a patient of their own (%s): %s. "
            "If any share a patient, add a patient column.",
            f"{len(unknown):,}",
            name_some(unknown),
        )
