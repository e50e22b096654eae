"""Choose the cases that are most worth labelling, to adapt a model with."""

import logging
import tempfile
from typing import Unpack

import numpy as np

from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.features.case_bags import MAIN
from slidescribe.features.discovery import find_inputs
from slidescribe.features.encoders.devices import find_devices
from slidescribe.files import PathLike, Paths
from slidescribe.models.adaptation.selection import most_worth_labelling
from slidescribe.models.drafting import Drafter
from slidescribe.models.folder import private_beside
from slidescribe.models.storage import load_model
from slidescribe.outputs import check_output
from slidescribe.progress import track
from slidescribe.results import Results
from slidescribe.runs.draft import Draft
from slidescribe.workflows.report import check_features, check_request
from slidescribe.workflows.steps.archive import tell_of_unmatched
from slidescribe.workflows.steps.arguments import InputOptions, checking_arguments
from slidescribe.workflows.steps.gathering import gather
from slidescribe.workflows.steps.tables import Tables

log = logging.getLogger(__name__)


@checking_arguments
def suggest(inputs: Paths, model: PathLike, *, count: int = 40, **options: Unpack[InputOptions]) -> Results[Draft]:
    """The drafts of the `count` cases that are most worth labelling for `adapt`, the best first."""
    if count < 1:
        raise SlidescribeError(f"Cannot suggest {count} cases. Ask for one or more.")
    check_output(options["features"])
    found, loaded = find_inputs(inputs, options["also"]), load_model(model, find_devices(options["device"])[0])
    check_request(loaded, None, None, found.further)
    cohort = Tables.for_drafting(options, private_beside(model)).join(found.sources)
    tell_of_unmatched(cohort.unmatched)
    drafter, drafts, points, patients = Drafter(loaded), [], [], []
    with tempfile.TemporaryDirectory(prefix="slidescribe-") as scratch:
        gathered = gather(cohort.cases, found, options["features"] or scratch, options, loaded.kinds[MAIN].provenance)
        check_features(loaded, gathered.usable)
        unread = [(draft.id, draft.reason) for draft in gathered.withheld]
        for bags in track(gathered.usable, "Drafting", len(gathered.usable)):
            try:
                predicted = drafter.predict(bags)
            except CaseError as error:
                unread.append((bags.case.id, str(error)))
                continue
            if predicted.raw.position and not (predicted.neighbourhood.trained_on or predicted.raw.out_of_scope):
                drafts.append(drafter.builder.draft(bags.case.id, predicted.raw))
                points.append(predicted.raw.position.mean)
                patients.append(bags.case.patient)
    for id, reason in unread:
        log.warning("%s was not read: %s", id, reason)
    if not drafts:
        raise SlidescribeError("None of these cases is both new to the model and fit for it. Give other cases.")
    doubts = np.array([1 - (draft.fields_confidence or 0.0) for draft in drafts])
    return Results(drafts[number] for number in most_worth_labelling(np.stack(points), doubts, patients, count))
