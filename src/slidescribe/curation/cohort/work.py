"""Which exports of earlier runs still stand, and which slides are yet to be done."""

from dataclasses import dataclass, field, replace

from slidescribe.curation.cohort.ledger import Ledger
from slidescribe.curation.folders import Folders
from slidescribe.curation.slides.records import EXPORT_VERSION, Export, Job, read_export
from slidescribe.progress import track


@dataclass
class Work:
    exports: dict[str, Export] = field(default_factory=dict)
    pending: list[Job] = field(default_factory=list)


def look_over_work(ledger: Ledger, folders: Folders) -> Work:
    """A slide with no report is never opened, nor is one that is withdrawn."""
    work = Work()
    reported = [specimen for specimen in ledger.specimens.values() if specimen.report and not specimen.bad_outline]
    for specimen in track(reported, "Looking for finished work", len(reported)):
        key, export = specimen.key, read_export(folders.record(specimen.key))
        copy = folders.held(key)
        if key in ledger.placements and not copy.exists():
            copy = ledger.placements[key].path_in(folders.cohort)
        if ledger.overrules.get(key) == "exclude":
            work.exports |= {key: export} if export else {}
        elif not (export and export.suits(specimen.job) and copy.exists() and copy.stat().st_size == export.size_bytes):
            work.pending.append(specimen.job)
        elif export.version < EXPORT_VERSION:
            work.pending.append(replace(specimen.job, outdated_copy=copy))
        else:
            work.exports[key] = export
    # Slides of one size are worked on in this order, and file systems remember it.
    work.pending.sort(key=lambda job: folders.held(job.id))
    return work
