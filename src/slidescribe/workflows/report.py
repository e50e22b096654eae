"""Draft reports with a trained model."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.features.case_bags import MAIN, CaseBags
from slidescribe.features.compatibility import require_compatible
from slidescribe.features.discovery import find_inputs
from slidescribe.features.encoders.devices import find_devices
from slidescribe.files import PathLike, Paths, readable
from slidescribe.models.folder import private_beside
from slidescribe.models.storage import Model, load_model
from slidescribe.models.uncertainty.batches import with_batch_warnings
from slidescribe.outputs import check_output
from slidescribe.reports.styles.loading import with_style
from slidescribe.results import Results
from slidescribe.runs.draft import Draft
from slidescribe.runs.records import warn_of_reopened
from slidescribe.runs.reviews import Reviews
from slidescribe.runs.run import ModelRef, RunOutput, RunSetup
from slidescribe.runs.styling import in_style
from slidescribe.workflows.steps.archive import list_unmatched, tell_of_unmatched
from slidescribe.workflows.steps.arguments import InputOptions, checking_arguments
from slidescribe.workflows.steps.drafting import about_case, draft_gathered
from slidescribe.workflows.steps.gathering import features_beside, gather
from slidescribe.workflows.steps.private_folder import PrivateFolder
from slidescribe.workflows.steps.tables import Tables

log = logging.getLogger(__name__)


@checking_arguments
def report(
    inputs: Paths,
    model: PathLike,
    output: PathLike | None = None,
    *,
    organ: str | None = None,
    procedure: str | None = None,
    style: PathLike | None = None,
    **options: Unpack[InputOptions],
) -> Results[Draft]:
    """Draft a report for each case, and with `output` keep them as a run. A bad slide fails alone.

    `organ` and `procedure` hold for the cases whose row in the table gives none. `style` words the drafts.
    """
    for place in (output, options["features"]):
        check_output(place)
    found = find_inputs(inputs, options["also"])
    tables = Tables.for_drafting(options, private_beside(model))
    cohort = tables.join(found.sources)
    tell_of_unmatched(cohort.unmatched)
    by_id = {c.id: replace(c, organ=c.organ or organ, procedure=c.procedure or procedure) for c in cohort.cases}
    loaded = load_model(model, find_devices(options["device"])[0])
    vocabulary = with_style(loaded.vocabulary, style)
    check_request(loaded, organ, procedure, found.further)
    reference = ModelRef(
        name=readable(Path(model).resolve().name), recipe=loaded.card.recipe, fingerprint=loaded.fingerprint
    )
    run_output = RunOutput.checked(Path(output), reference, by_id, options["overwrite"]) if output else None

    def revised(drafts: Sequence[Draft]) -> list[Draft]:
        warned = with_batch_warnings(drafts, by_id, loaded.calibration, loaded.vocabulary)
        return [in_style(draft, vocabulary) for draft in warned]

    with tempfile.TemporaryDirectory(prefix="slidescribe-") as scratch:
        folder = options["features"] or (features_beside(output) if output else scratch)
        gathered = gather([*by_id.values()], found, folder, options, loaded.kinds[MAIN].provenance)
        check_features(loaded, gathered.usable)
        drafted = (
            (about_case(draft, by_id[draft.id], gathered), evidence)
            for draft, evidence in draft_gathered(loaded, gathered, with_evidence=bool(output))
        )
        if run_output:
            slides = {slide.id: slide.path for slide in found.slides}
            known = gathered.slide_identities()
            setup = RunSetup(reference, vocabulary, by_id, slides, fallback_mpp=options["mpp"], slide_identities=known)
            run = run_output.write(setup, drafted, revised)
            list_unmatched([cohort], PrivateFolder(run.folder, [tables.cases, tables.exclude]))
            warn_of_reopened(run, Reviews(run.folder).latest())
            return Results(run.drafts)
        drafts = {draft.id: draft for draft, _ in drafted}
        return Results(revised([drafts[id] for id in by_id]))


def check_request(model: Model, organ: str | None, procedure: str | None, further: Mapping[str, object]) -> None:
    if missing := sorted(model.kinds.keys() - {MAIN, *further}):
        raise SlidescribeError(f"The model needs a further feature source. Add --also {missing[0]}=DIR.")
    if unused := sorted(further.keys() - model.kinds.keys()):
        raise SlidescribeError(f"The model was trained without a source named {unused[0]}. Leave out that --also.")
    if organ and not model.vocabulary.organ_named(organ):
        raise SlidescribeError(f"The organ {organ!r} is unknown. Give one of {', '.join(model.card.diagnoses)}.")
    if procedure and not model.vocabulary.procedure_named(procedure):
        raise SlidescribeError(f"The procedure {procedure!r} is unknown. Word it as the training reports do.")


def check_features(model: Model, cases: Sequence[CaseBags]) -> None:
    """One file of the wrong kind fails alone. If none fits, the call is wrong."""
    for name, kind in model.kinds.items():
        files = [file for bags in cases for file in bags.files[name] if file.tiles]
        misfits = []
        for file in files:
            try:
                require_compatible(kind.provenance, kind.width, file)
            except CaseError as error:
                misfits.append(str(error))
        if files and len(misfits) == len(files):
            raise SlidescribeError(f"These features do not fit the model. {misfits[0]}")
        if files and not (kind.provenance.encoder and all(file.provenance.encoder for file in files)):
            log.warning("These features or the model's name no encoder, so only their width was checked.")
