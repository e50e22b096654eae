"""Adapt a shared model to another laboratory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

from slidescribe.cases.identity import tissue_of
from slidescribe.cases.join import Cohort
from slidescribe.cases.memory_tables import Table
from slidescribe.errors import SlidescribeError
from slidescribe.features.case_bags import MAIN
from slidescribe.features.discovery import Inputs, find_inputs
from slidescribe.features.encoders.devices import find_devices
from slidescribe.files import PathLike, Paths
from slidescribe.models.adaptation.fitting import adapt_model
from slidescribe.models.card import LocalResults
from slidescribe.models.folder import check_model_output, private_beside
from slidescribe.models.storage import load_model
from slidescribe.outputs import check_output
from slidescribe.runs.draft import Status
from slidescribe.runs.folder import is_run
from slidescribe.runs.run import read_run
from slidescribe.workflows.report import check_features, check_request
from slidescribe.workflows.steps.archive import list_unmatched, remember_naming
from slidescribe.workflows.steps.arguments import InputOptions, checking_arguments, path_of
from slidescribe.workflows.steps.cohorts import reported_cohort, reviewed_cohort
from slidescribe.workflows.steps.gathering import features_beside, gather
from slidescribe.workflows.steps.labels import read_cohort_labels
from slidescribe.workflows.steps.private_folder import PrivateFolder
from slidescribe.workflows.steps.tables import Tables

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Adaptation:
    model: Path
    results: LocalResults
    """Before and after, on held-out local patients."""
    left_out: Sequence[tuple[str, str]] = field(repr=False)
    """The ids of the cases that were unfit to learn from, and why."""
    failed: Sequence[str]
    """The ids of those whose slides or features are at fault."""

    def __fspath__(self) -> str:
        return str(self.model)


@checking_arguments
def adapt(
    inputs: Paths,
    reports: Table,
    model: PathLike,
    output: PathLike,
    *,
    report_column: str = "report",
    seed: int = 0,
    **options: Unpack[InputOptions],
) -> Adaptation:
    """Adjust and recalibrate `model` on local cases, and save that in `output`. `reports` may be a reviewed run."""
    folder, found = Path(output), find_inputs(inputs, options["also"])
    if folder.resolve() == Path(model).resolve():
        raise SlidescribeError(f"The adapted model would replace {model}. Give it a folder of its own.")
    shared = load_model(model, find_devices(options["device"])[0])
    check_request(shared, None, None, found.further)
    tables = Tables.of(options, report_column, shared.vocabulary)
    cohort, reviewed_tissue = _cohort(found, path_of(reports), tables)
    private = PrivateFolder(private_beside(folder), [path_of(reports), tables.cases, tables.exclude])
    for place in (features_beside(folder), options["features"], private.path):
        check_output(place, new_model=folder)
    check_model_output(folder, "already holds a model", options["overwrite"])
    if shared.local:
        log.warning("%s was adapted before. That is replaced, so give its cases again if they should count.", model)

    list_unmatched([cohort], private)
    labels = read_cohort_labels(cohort.listed, shared.vocabulary, private)
    labelled = labels.usable(cohort.listed, str(reports))
    features = options["features"] or features_beside(folder)
    gathered = gather(labelled, found, features, options, shared.kinds[MAIN].provenance)
    check_features(shared, gathered.usable)
    unseen = {
        case.id: "Its slides are not those that the reviewer saw."
        for case in labelled
        if reviewed_tissue.get(case.id) not in (None, tissue_of([*map(gathered.identity, case.sources)]))
    }
    adapted = adapt_model(shared, [b for b in gathered.with_patients_linked(labelled) if b.case.id not in unseen], seed)
    adapted.model.save(folder)
    remember_naming(private.path, cohort.naming)

    results = adapted.model.card.local
    assert results is not None
    if results.is_worse:
        log.warning("%s", results.verdict)
    unread = [(draft.id, f"{draft.status}: {draft.reason}") for draft in gathered.withheld]
    failed = [draft.id for draft in gathered.withheld if draft.status is Status.FAILED]
    left_out = sorted([*unread, *unseen.items(), *adapted.left_out, *labels.held_back(cohort.listed)])
    return Adaptation(folder, results, left_out, [*failed, *adapted.unreadable])


def _cohort(found: Inputs, reports: Path, tables: Tables) -> tuple[Cohort, dict[str, str | None]]:
    """A run gives its accepted and corrected cases, and by id the tissue that was seen."""
    if not is_run(reports):
        return reported_cohort(found, reports, tables), {}
    run = read_run(reports)
    return reviewed_cohort(found, run, tables), {draft.id: draft.tissue for draft in run.drafts}
