"""Train a model on slides or features and their reports."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from slidescribe.cases.case import Case
from slidescribe.cases.memory_tables import Table, TableList
from slidescribe.errors import SlidescribeError, naming_out_of_memory
from slidescribe.features.discovery import find_inputs
from slidescribe.features.encoders.devices import find_devices
from slidescribe.files import PathLike, Paths, alone
from slidescribe.models.folder import check_model_output, private_beside
from slidescribe.models.registry import DEFAULT_RECIPE, TrainSettings, recipe_named
from slidescribe.outputs import check_output
from slidescribe.reports.vocabulary import Vocabulary, load_vocabulary
from slidescribe.results import html_table
from slidescribe.runs.draft import Draft, Status
from slidescribe.runs.records import LabelCounts
from slidescribe.scoring.pairs import Pair
from slidescribe.scoring.scorer import Scorer
from slidescribe.scoring.scores import Scores
from slidescribe.workflows.steps.archive import list_unmatched, remember_naming
from slidescribe.workflows.steps.arguments import TrainingOptions, checking_arguments, path_of, paths_of
from slidescribe.workflows.steps.cohorts import reported_cohort
from slidescribe.workflows.steps.gathering import features_beside, gather
from slidescribe.workflows.steps.labels import read_cohort_labels
from slidescribe.workflows.steps.private_folder import PrivateFolder
from slidescribe.workflows.steps.tables import Tables

if TYPE_CHECKING:
    from slidescribe.models.card import Card


@dataclass(frozen=True)
class Training:
    model: Path
    card: "Card" = field(repr=False)
    held_out: Scores | None
    """On patients that the drafting member never saw. None for a handful of patients."""
    withheld: Sequence[Draft]
    """The cases whose slides failed or are inadequate."""
    left_out: Sequence[tuple[str, str]]
    """The ids of other cases that were unfit to learn from, and why."""
    failed: Sequence[str]
    """The ids, among both, of the cases whose features are at fault."""
    labels: LabelCounts
    label_sheet: Path
    """Every case's text beside its label. Corrected, it can be given as the reports."""
    proposed_vocabulary: Path

    def __fspath__(self) -> str:
        return str(self.model)

    def _repr_html_(self) -> str:
        counts = {"model": self.model, "cases": self.card.cases, "left out": len(self.left_out) + len(self.withheld)}
        return html_table([counts]) + (
            f"<p>On held-out patients:</p>{self.held_out._repr_html_()}" if self.held_out else ""
        )


@checking_arguments
def train(
    inputs: Paths,
    reports: Table,
    output: PathLike,
    *,
    add_reports: TableList = (),
    recipe: str = DEFAULT_RECIPE,
    language_model: str | None = None,
    **options: Unpack[TrainingOptions],
) -> Training:
    """Train a model and save it in `output`. A training that was stopped continues when it is called again.

    `add_reports` are further tables, such as an export of reviewed cases. Where an id repeats, the last report wins.
    The labels are read first, and written to a sheet in `<output>-private`.
    """
    row = recipe_named(recipe)
    row.language_model_for(language_model)
    folder, terms, found = Path(output), load_vocabulary(options["vocabulary"]), find_inputs(inputs, options["also"])
    tables = Tables.of(options, options["report_column"], terms)
    cohort = reported_cohort(found, path_of(reports), tables, paths_of(add_reports))
    private = PrivateFolder(
        private_beside(folder),
        [path_of(reports), *paths_of(add_reports), tables.cases, tables.exclude, options["vocabulary"]],
    )
    for place in (features_beside(folder), options["features"], private.path):
        check_output(place, new_model=folder)
    training_device = find_devices(options["device"])[0]

    with _checkpoints_beside(folder) as checkpoints:
        check_model_output(folder, "already holds a model", options["overwrite"])
        list_unmatched([cohort], private)
        labels = read_cohort_labels(cohort.listed, terms, private)
        labelled = labels.usable(cohort.listed, str(reports))
        gathered = gather(labelled, found, options["features"] or features_beside(folder), options)
        if not gathered.usable:
            first = gathered.withheld[0]
            raise SlidescribeError(f"No case can be trained on. {first.id}, for one: {first.reason}")

        usable = gathered.with_patients_linked(labelled)

        from slidescribe.models.training import train_model

        settings = TrainSettings(row.name, options["seed"], training_device, checkpoints, language_model)
        with naming_out_of_memory("Training", training_device):
            trained = train_model(usable, terms, settings).with_held_back(labels.held_back(cohort.listed))
        trained.model.save(folder)
        remember_naming(private.path, cohort.naming)

    references = [labels.as_reference(bags.case, terms) for bags in usable]
    held_out = _score_held_out(trained.held_out, references, trained.model.vocabulary)
    failed = [*(draft.id for draft in gathered.withheld if draft.status is Status.FAILED), *trained.unreadable]
    return Training(
        folder,
        trained.model.card,
        held_out,
        gathered.withheld,
        trained.left_out,
        failed,
        labels.counts,
        labels.sheet,
        labels.proposed_vocabulary,
    )


@contextmanager
def _checkpoints_beside(model: Path) -> Iterator[Path]:
    """A folder that one training has to itself, and that stays while it holds unfinished work."""
    folder = model.resolve().with_name(f".{model.resolve().name}-unfinished")
    spent = False
    try:
        with alone(folder / "lock", f"Another training is writing {model}. Wait for it, or choose another folder."):
            try:
                yield folder
                spent = True
            finally:
                spent = spent or not any(folder.glob("*/"))
    finally:
        # Windows cannot remove a lock that is held.
        if spent:
            shutil.rmtree(folder, ignore_errors=True)


def _score_held_out(drafts: Sequence[Draft], cases: Sequence[Case], vocabulary: Vocabulary) -> Scores | None:
    by_id = {draft.id: draft for draft in drafts}
    pairs = [Pair(c.report, by_id[c.id], c.patient, c.id, c.site) for c in cases if c.report and c.id in by_id]
    return Scorer(vocabulary).score(pairs, "Held-out patients") if pairs else None
