"""Which exports of earlier runs still stand, and which slides are yet to be done."""

from dataclasses import dataclass, field
from pathlib import Path

from slidescribe.cases.ids import name_some
from slidescribe.curation.cohort.ledger import Ledger, Specimen
from slidescribe.curation.folders import Folders
from slidescribe.curation.slides.records import Export, Job, read_export
from slidescribe.errors import SlidescribeError
from slidescribe.progress import track


@dataclass
class Work:
    exports: dict[str, Export] = field(default_factory=dict)
    pending: list[Job] = field(default_factory=list)


def look_over_work(ledger: Ledger, folders: Folders, overwrite: bool) -> Work:
    """A slide with no report is never opened, nor is one that is withdrawn."""
    work, replaced = Work(), []
    reported = [specimen for specimen in ledger.specimens.values() if specimen.report and not specimen.bad_outline]
    for specimen in track(reported, "Looking for finished work", len(reported)):
        key, export = specimen.key, read_export(folders.record(specimen.key))
        placement = ledger.placements.get(key)
        is_same_file = export and _is_same_file(export, specimen)
        if ledger.overrules.get(key) == "exclude":
            work.exports |= {key: export} if export else {}
        elif export and placement and not is_same_file and not overwrite:
            replaced.append(specimen.path)
        elif (
            export
            and is_same_file
            and export.suits(specimen.job)
            and _is_whole(export, folders.held(key), placement.path_in(folders.cohort) if placement else None)
        ):
            work.exports[key] = export
        else:
            work.pending.append(specimen.job)
    if replaced:
        raise SlidescribeError(
            f"The cohort already has another slide by the name of {name_some(dict.fromkeys(replaced))}. "
            "Rename the new file, or give --overwrite to put it in the old one's place."
        )
    # Slides of one size are worked on in this order, and file systems remember it.
    work.pending.sort(key=lambda job: folders.held(job.id))
    return work


def _is_same_file(export: Export, specimen: Specimen) -> bool:
    try:
        return export.source.matches(Path(specimen.path))
    except OSError:  # An earlier batch need not be at hand.
        return True


def _is_whole(export: Export, held: Path, shared: Path | None) -> bool:
    newest = held if held.exists() or shared is None else shared
    return newest.exists() and newest.stat().st_size == export.size_bytes
