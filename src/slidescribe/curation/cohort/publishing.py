"""Write the shared folder. Files are written in the order of their pseudonyms, which hides the original order."""

import hashlib
import json
import logging
import os
import shutil
import time
from collections.abc import Mapping, Sequence, Set
from pathlib import Path

from slidescribe.cases.entries import read_case_table, read_reports
from slidescribe.cases.ids import match_key, name_some
from slidescribe.cases.spreadsheet import write_csv
from slidescribe.curation.cohort.data_card import data_card
from slidescribe.curation.cohort.ledger import Ledger, Placement
from slidescribe.curation.cohort.members import Member
from slidescribe.curation.cohort.selection import ExclusionCause
from slidescribe.curation.folders import CARD, CASES, CHECKSUMS, SPLITS, Folders
from slidescribe.curation.slides.schema import sha256_of
from slidescribe.errors import SlidescribeError
from slidescribe.files import remove_partial_files, rename, write_text, writing_file

log = logging.getLogger(__name__)

_HAND_OUT_AGAIN = "If it has been handed out, hand it out again."
_SCORE_AGAIN = "If that phase has been scored, score it again."


def pair_folders(folders: Folders, ledger: Ledger, given: Set[str]) -> None:
    """Stop unless the ledger is this cohort's, since all that it knows is published. `given` are the slides' keys."""
    is_one_drive = folders.cohort.drive == folders.private.drive
    route = os.path.relpath(folders.cohort, folders.private) if is_one_drive else str(folders.cohort)
    shared, published = (_slide_names(folder) for folder in (folders.cohort, folders.private))
    if shared:
        # The names are random, so they identify a cohort wherever it has been moved.
        is_pair = len(shared & {placed.name for placed in ledger.placements.values()}) > len(shared) / 2
    else:
        is_home = route == ledger.cohort or folders == Folders.of(folders.cohort)
        if ledger.cohort is None and not published:  # Format 1 noted no path.
            known = {match_key(specimen.slide) for specimen in ledger.specimens.values()}
            is_home |= bool(known & given) or (folders.cohort / CARD).exists()
        is_pair = is_home and {one.slide for one in ledger.placements.values() if one.name in published} <= given
    if ledger.specimens and not is_pair:
        raise SlidescribeError(
            f"{folders.private} belongs to a cohort that is not in {folders.cohort}. For a new cohort, give --private "
            f"a new folder. To continue that one, give -o its folder or, if that is lost, copy "
            f"{folders.private / CASES} into an empty one."
        )
    ledger.cohort = route


def _slide_names(folder: Path) -> set[str]:
    return {entry.id for entry in read_case_table(folder / CASES)} if (folder / CASES).exists() else set()


def publish(
    folders: Folders,
    members: Mapping[str, Member],
    placements: Mapping[str, Placement],
    causes: Sequence[ExclusionCause],
) -> None:
    for folder in (folders.cohort, *(folders.cohort / split for split in SPLITS)):
        remove_partial_files(folder)
    _move_slides(folders, members, placements)
    listed = list(members.values())
    tables = _write_tables(folders, listed)
    sums = {f"{member.split}/{member.name}": member.export.sha256 for member in listed}
    sums |= {path.name: sha256_of(path) for path in tables}
    listing = "".join(f"{digest}  {path}\n" for path, digest in sorted(sums.items()))
    write_text(folders.cohort / CHECKSUMS, listing)
    checksum = hashlib.sha256(listing.encode()).hexdigest()
    for folder in (folders.cohort, folders.private):
        write_text(folder / CARD, data_card(listed, causes, checksum, with_answers=folder == folders.private))

    present = (path.relative_to(folders.cohort).as_posix() for path in folders.cohort.rglob("*") if not path.is_dir())
    if strays := sorted(set(present) - {*sums, CHECKSUMS, CARD}):
        log.warning(
            "%s also holds other files. Move them out before you share it: %s.", folders.cohort, name_some(strays)
        )


def read_published(path: Path) -> dict[str, str]:
    """Give the reports of one split by id. A cohort whose slides all wait has an empty list of them."""
    if not path.exists() or path.read_bytes().strip() == b"[]":
        return {}
    return {entry.id: entry.report or "" for entry in read_reports(path)}


def _move_slides(folders: Folders, members: Mapping[str, Member], placements: Mapping[str, Placement]) -> None:
    # One time for all, since the order in which they were made says something of the originals.
    now = int(time.time())
    rewritten = []
    for key, placement in sorted(placements.items(), key=lambda entry: entry[1].name):
        held, shared = folders.held(key), placement.path_in(folders.cohort)
        if key in members and held.exists():
            rewritten += [placement.name] if shared.exists() else []
            _move(held, shared)
            os.utime(shared, (now, now))
        elif key not in members and held.exists():
            shared.unlink(missing_ok=True)
        elif key not in members and shared.exists():
            _move(shared, held)
    if rewritten:
        log.warning(
            "Slides of the cohort have been written again (%s): %s. %s",
            *(f"{len(rewritten):,}", name_some(rewritten), _HAND_OUT_AGAIN),
        )


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        rename(source, target)
    except OSError:  # The two folders are on different disks.
        with writing_file(target) as partial:
            shutil.copyfile(source, partial)
        source.unlink()


def _write_tables(folders: Folders, members: Sequence[Member]) -> list[Path]:
    """Write the reports and the case table, and return those that are shared."""
    for split in SPLITS:
        reports = dict(sorted((member.case, member.report) for member in members if member.split == split))
        _warn_of_changes(folders.reports(split), reports, _HAND_OUT_AGAIN if split == "train" else _SCORE_AGAIN)
        if reports or split == "train":
            rows = [{"id": id, "report": text} for id, text in reports.items()]
            write_text(folders.reports(split), json.dumps(rows, indent=1))
        else:
            folders.reports(split).unlink(missing_ok=True)
    # No organ: in a test phase that is a part of the answer.
    table = [(m.name, None if m.case == m.name else m.case, m.patient, m.site, m.split) for m in members]
    for folder in (folders.cohort, folders.private):  # `score` finds the second beside the references.
        write_csv(folder / CASES, ["id", "case", "patient", "site", "split"], table)
    return [folders.reports("train"), folders.cohort / CASES]


def _warn_of_changes(path: Path, references: Mapping[str, str], advice: str) -> None:
    if not path.exists():
        return
    before = read_published(path)
    changes = {
        "corrected": [id for id in references if id in before and before[id] != references[id]],
        "added": [id for id in references if id not in before],
        "removed": [id for id in before if id not in references],
    }
    if told := "; ".join(f"{change} {name_some(ids)}" for change, ids in changes.items() if ids):
        log.warning("%s has changed: %s. %s", path, told, advice)
