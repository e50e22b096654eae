"""Find which exports of earlier runs are still valid, and which slides are yet to be exported."""

from dataclasses import dataclass, field, replace

from slidescribe.curation.cohort.ledger import Ledger
from slidescribe.curation.folders import Folders
from slidescribe.curation.slides.schema import EXPORT_VERSION, Export, ExportJob, read_export
from slidescribe.progress import track


@dataclass
class ExportPlan:
    exports: dict[str, Export] = field(default_factory=dict)
    pending: list[ExportJob] = field(default_factory=list)


def plan_exports(ledger: Ledger, folders: Folders) -> ExportPlan:
    """Sort the slides into those exported and those still to be. Withdrawn and unreported ones are never opened."""
    plan = ExportPlan()
    reported = [specimen for specimen in ledger.specimens.values() if specimen.report and not specimen.bad_outline]
    for specimen in track(reported, "Looking for finished work", len(reported)):
        key, export = specimen.key, read_export(folders.record(specimen.key))
        copy = folders.held(key)
        if key in ledger.placements and not copy.exists():
            copy = ledger.placements[key].path_in(folders.cohort)
        if ledger.overrules.get(key) == "exclude":
            plan.exports |= {key: export} if export else {}
        elif not (export and export.suits(specimen.job) and copy.exists() and copy.stat().st_size == export.size_bytes):
            plan.pending.append(specimen.job)
        elif export.version < EXPORT_VERSION:
            plan.pending.append(replace(specimen.job, outdated_copy=copy))
        else:
            plan.exports[key] = export
    # Slides of one size are worked on in this order, and file systems remember it.
    plan.pending.sort(key=lambda job: folders.held(job.id))
    return plan
