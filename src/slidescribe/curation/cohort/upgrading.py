"""Bringing a ledger of format 1 up to date, from the files beside it."""

import re
from pathlib import Path, PureWindowsPath

from slidescribe.cases.ids import match_key
from slidescribe.cases.patients import patient_key
from slidescribe.cases.spreadsheet import unguarded
from slidescribe.cases.tables import read_table
from slidescribe.curation.cohort.intake import current_fingerprint
from slidescribe.curation.cohort.ledger import FORMAT_VERSION, Ledger, ReportOutcome, ScannedSpecimen, Sheet
from slidescribe.curation.cohort.members import case_name
from slidescribe.curation.cohort.publishing import read_published
from slidescribe.curation.cohort.selection import ExclusionCause
from slidescribe.curation.cohort.sheets import answer_cells, overrule_cells, saved_as
from slidescribe.curation.folders import SPLITS, Folders
from slidescribe.curation.slides.schema import read_export, sha256_of

_CODE = re.compile(r"\bq[0-9a-f]{12}\b")


def upgrade(ledger: Ledger, folders: Folders, answers: Path | None) -> None:
    """Bring an earlier release's ledger up to date. Call it before the ledger takes in this run's tables and sheets."""
    _cut_new_suffixes(ledger, folders)
    if ledger.specimens and not ledger.known_sheets:
        _note_fingerprints(ledger, folders)
        _note_sheets(ledger, folders, answers)
        numbers = ledger.numbers.get("patient", {})  # Format 1 knew fewer spellings of a number.
        numbers |= {patient_key(key): number for key, number in numbers.items() if patient_key(key) not in numbers}
    if ledger.version < FORMAT_VERSION:
        _note_outcomes(ledger, folders)
        ledger.version = FORMAT_VERSION


def _cut_new_suffixes(ledger: Ledger, folders: Folders) -> None:
    """A key lacks its slide's suffix, but keeps one that was unknown when it was stored, as .qptiff once was."""
    for old, specimen in [(key, one) for key, one in ledger.specimens.items() if one.key not in ledger.specimens]:
        new = specimen.key
        for place in (folders.record, folders.held):
            if place(old).exists():
                place(old).replace(place(new))
        ledger.specimens[new] = ledger.specimens.pop(old)
        if placement := ledger.placements.pop(old, None):
            ledger.placements[new] = placement.model_copy(update={"slide": match_key(placement.slide)})
        if old in ledger.overrules:
            ledger.overrules[new] = ledger.overrules.pop(old)
        for numbers in ledger.numbers.values():
            if old in numbers:
                numbers.setdefault(new, numbers[old])


def _note_fingerprints(ledger: Ledger, folders: Folders) -> None:
    exported = {one.slide: e.source for key, one in ledger.specimens.items() if (e := read_export(folders.record(key)))}
    for key, one in ledger.specimens.items():
        fingerprint = one.fingerprint or exported.get(one.slide) or current_fingerprint(Path(one.path))
        ledger.specimens[key] = one.model_copy(update={"fingerprint": fingerprint})


def _note_sheets(ledger: Ledger, folders: Folders, answers: Path | None) -> None:
    """A copy of a sheet counts as read if it has the name and size that were noted, since times get lost."""
    noted = {(PureWindowsPath(path).name, int(stamp.split()[0])) for path, stamp in ledger.sheets.items()}
    copies = [(path.name, path, answer_cells) for path in saved_as(folders.questions)]
    copies += [(path.name, path, overrule_cells) for path in saved_as(folders.exclusions)]
    copies += [(f"--answers {answers.name}", answers, answer_cells)] if answers and answers.is_file() else []
    for name, path, read in copies:
        if path not in (folders.questions, folders.exclusions) and (path.name, path.stat().st_size) in noted:
            ledger.known_sheets[name] = Sheet(sha256=sha256_of(path), cells=read(path))
    # The run's own sheets were written from the ledger, so whatever differs from it is an edit.
    ledger.known_sheets[folders.questions.name] = Sheet(cells=ledger.given_answers)
    ledger.known_sheets[folders.exclusions.name] = Sheet(cells=dict(ledger.overrules))
    ledger.sheets = {}


def _note_outcomes(ledger: Ledger, folders: Folders) -> None:
    """Note what became of each report. They were read differently then, so the answers alone would not repeat it."""
    published = {id: text for split in SPLITS for id, text in read_published(folders.reports(split)).items()}
    rows = read_table(folders.exclusions, ("id",), ("cause", "reason")) if folders.exclusions.exists() else []
    left_out = {match_key(unguarded(row["id"])): row for row in rows if row.get("cause")}
    has_questions = bool(
        ledger.answers or (folders.questions.exists() and read_table(folders.questions, ("question",)))
    )
    for key, specimen in ledger.specimens.items():
        row, source = left_out.get(key, {}), specimen.source_digest
        codes = _CODE.findall(row.get("reason", ""))
        if report := next(filter(None, map(published.get, _published_ids(specimen, ledger))), None):
            ledger.outcomes[key] = ReportOutcome(state="published", source=source, report=report)
        elif row.get("cause") == ExclusionCause.REJECTED:
            ledger.outcomes[key] = ReportOutcome(state="excluded", source=source)
        elif row.get("cause") == ExclusionCause.WAITING and codes:
            ledger.outcomes[key] = ReportOutcome(state="waiting", source=source, questions=tuple(codes))
        elif specimen.report and has_questions:
            ledger.outcomes[key] = ReportOutcome(state="unknown", source=source)
    ledger.answers_at_upgrade = ledger.given_answers


def _published_ids(specimen: ScannedSpecimen, ledger: Ledger) -> list[str]:
    cases = ledger.numbers.get("case", {})
    own = [ledger.placements[specimen.key].name] if specimen.key in ledger.placements else []
    return own + ([case_name(cases[specimen.case_key])] if specimen.case_key in cases else [])
