"""Drafts as a run keeps them: with what was wrong with their slides, and which slides those were."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from slidescribe.cases.case import Case
from slidescribe.cases.identity import tissue_of
from slidescribe.cases.stains import is_another_stain
from slidescribe.features.case_bags import MAIN, CaseBags
from slidescribe.progress import track
from slidescribe.runs.draft import Draft, Evidence
from slidescribe.workflows.steps.gathering import Gathered, remark_on

if TYPE_CHECKING:
    from slidescribe.models.storage import Model


def about_case(draft: Draft, case: Case, gathered: Gathered) -> Draft:
    slides, tissue = tuple(source.id for source in case.sources), tissue_of(list(map(gathered.identity, case.sources)))
    return draft.model_copy(update={"accession": case.accession, "part": case.part, "slides": slides, "tissue": tissue})


def draft_gathered(model: "Model", gathered: Gathered, with_evidence: bool) -> Iterator[tuple[Draft, Evidence | None]]:
    from slidescribe.models.drafting import draft_cases  # A finished comparison is ranked again without PyTorch.

    yield from ((draft, None) for draft in gathered.withheld)
    drafted = track(draft_cases(model, gathered.usable, with_evidence=with_evidence), "Drafting", len(gathered.usable))
    for bags, (draft, evidence) in zip(gathered.usable, drafted, strict=True):
        yield _with_slide_quality(draft, bags, model), evidence


def _with_slide_quality(draft: Draft, bags: CaseBags, model: "Model") -> Draft:
    """Carry over what was wrong with the slides. A case that was read only in part is never confident."""
    case, files = bags.case, bags.files[MAIN]
    unread = [remark_on(case, file.id, file.reason) for file in files if file.reason]
    warnings = [remark_on(case, file.id, warning) for file in files for warning in file.warnings]
    if any(file.reason and not is_another_stain(file.reason) for file in files):
        draft = draft.made_uncertain("Not every slide of the case could be assessed.", model.vocabulary)
    return draft.model_copy(update={"warnings": (*draft.warnings, *unread, *warnings)})
