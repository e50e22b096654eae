"""A contestant in a comparison: one recipe on one encoder's features, trained once for each fold."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from slidescribe.cases.case import Case
from slidescribe.files import read_text
from slidescribe.models.folder import VOCABULARY
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.draft import Draft
from slidescribe.runs.run import ModelRef, RunOutput, RunSetup
from slidescribe.scoring.challenge.board import Phase
from slidescribe.workflows.steps.drafting import about_case
from slidescribe.workflows.steps.encoders import ComparedEncoder
from slidescribe.workflows.steps.gathering import Gathered
from slidescribe.workflows.steps.recipe_run import DraftingResult, RecipeRun, Split, TrainingResult


@dataclass(frozen=True)
class Outcome:
    trainings: Sequence[TrainingResult]
    draftings: Mapping[str, Sequence[DraftingResult]]
    """By phase, one for each training."""

    def drafts(self, phase: str) -> dict[str, Draft]:
        return {draft.id: draft for done in self.draftings[phase] for draft in done.drafts}

    def costs(self) -> dict[str, float | str]:
        """By heading. Training is that of all folds together."""
        draftings = [done for own in self.draftings.values() for done in own]
        drafted = sum(len(done.drafts) for done in draftings)

        def training_time(seconds: Iterable[float]) -> int | str:
            is_partial = any(done.resumed for done in self.trainings)
            return f"over {math.floor(sum(seconds))}" if is_partial else math.ceil(sum(seconds))

        return {
            "Training (s)": training_time(done.took.wall_s for done in self.trainings),
            "Training (CPU s)": training_time(done.took.cpu_s for done in self.trainings),
            "Drafting (ms a case)": math.ceil(1000 * sum(done.took.wall_s for done in draftings) / drafted),
            "Drafting (CPU ms)": math.ceil(1000 * sum(done.took.cpu_s for done in draftings) / drafted),
        }


@dataclass(frozen=True)
class Contestant:
    folder: Path
    encoder: ComparedEncoder
    gathered: Gathered
    work: Sequence[tuple[RecipeRun, Sequence[Split]]]
    """Each training, and the cases of each phase that its model drafts."""

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def recipe(self) -> str:
        return self.work[0][0].name

    def compete(self, overwrite: bool) -> Outcome:
        for run, _ in self.work if overwrite else ():
            run.clear()
        trainings, draftings = [], dict[str, list[DraftingResult]]()
        for run, tests in self.work:
            trainings.append(run.train())
            for test, done in zip(tests, run.draft(tests), strict=True):
                draftings.setdefault(test.name, []).append(done)
        return Outcome(trainings, draftings)

    def keep_run(
        self,
        phase: Phase,
        outcome: Outcome,
        unusable: Mapping[str, Draft],
        slides: Mapping[str, Path],
        mpp: float | None,
    ) -> Path:
        """Write a phase's drafts, of all folds together, as one run. Reviews in its folder stay."""
        drafts, models = (
            {**unusable, **outcome.drafts(phase.name)},
            [one.model for one in outcome.draftings[phase.name]],
        )
        fingerprint = hashlib.sha256("".join(models).encode()).hexdigest() if models[1:] else models[0]
        reference = ModelRef(name=self.name, recipe=self.recipe, fingerprint=fingerprint)
        # A true report has no place in a run, which a reviewer is given.
        cases: dict[str, Case] = {case.id: replace(self.encoder.own(case), report=None) for case in phase.cases}
        own = {source.id for case in cases.values() for source in case.sources}
        setup = RunSetup(
            reference,
            Vocabulary.from_json(read_text(self.work[0][0].model_folder / VOCABULARY)),
            cases,
            {id: path for id, path in slides.items() if id in own},
            fallback_mpp=mpp,
            slide_identities={id: known for id, known in self.gathered.slide_identities().items() if id in own},
        )
        output = RunOutput.checked(
            self.folder / "runs" / phase.name.replace(" ", "-"), reference, cases, overwrite=True
        )
        return output.write(setup, ((about_case(drafts[id], c, self.gathered), None) for id, c in cases.items())).folder
