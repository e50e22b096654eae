"""The references and the scorer: the common start of every command that ranks."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from slidescribe.cases.case import Case
from slidescribe.cases.entries import Entry, read_reports
from slidescribe.cases.ids import name_some
from slidescribe.cases.join import Cohort
from slidescribe.errors import SlidescribeError
from slidescribe.reports.labels import label_of_case
from slidescribe.reports.parsing import MAX_CHARACTERS, parse_or_refusal
from slidescribe.reports.render import render
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Vocabulary, load_vocabulary
from slidescribe.scoring.case_score import unread_predictions
from slidescribe.scoring.clinical import ClinicalScorer
from slidescribe.scoring.official import OfficialModels
from slidescribe.scoring.official_models import OfficialScorer
from slidescribe.scoring.pairs import Predictions, overlong
from slidescribe.scoring.scorer import Scorer
from slidescribe.scoring.scores import Scores
from slidescribe.workflows.steps.archive import tell_of_unmatched
from slidescribe.workflows.steps.tables import Tables

log = logging.getLogger(__name__)


def read_references(path: Path, tables: Tables, systems: Sequence[Predictions] = ()) -> Cohort:
    """An archive's export gives a reference for each part that one of `systems` has a prediction about."""
    cohort = tables.join_references(read_reports(path, tables.columns), path, _slides_of(systems))
    tell_of_unmatched(cohort.unmatched)
    cases = tuple(_with_own_report(case, load_vocabulary(tables.match.vocabulary)) for case in cohort.cases)
    cohort = replace(cohort, cases=cases)
    if not cohort.reported:
        raise SlidescribeError(f"{path} has no reports. Give the file that holds the references.")
    if blank := cohort.unreported:
        log.warning("%s has no report for %s. These are not scored.", path, name_some(blank))
    if too_long := dict.fromkeys(overlong({case.id: case.report for case in cohort.cases})):
        fault = f"{path} has reports that are too long, over {MAX_CHARACTERS:,} characters: {name_some(too_long)}."
        if len(too_long) == len(cohort.reported):
            raise SlidescribeError(f"{fault} Keep only their diagnoses.")
        log.warning("%s These are not scored.", fault)
    return replace(cohort, cases=tuple(replace(c, report=None) if c.id in too_long else c for c in cohort.cases))


def _slides_of(systems: Sequence[Predictions]) -> list[Entry]:
    """A run says which part each slide is of. A table's ids are read as names."""
    slides: dict[str, Entry] = {}
    drafts = {id: one for system in systems for id, one in system.by_id.items() if not isinstance(one, str)}
    for id, draft in drafts.items():
        slides |= {name: Entry(name, accession=draft.accession, part=draft.part) for name in draft.slides or [id]}
    ids = (id for system in systems for id in system.by_id if id not in drafts)
    return [*({id: Entry(id) for id in ids} | slides).values()]


def _with_own_report(case: Case, vocabulary: Vocabulary) -> Case:
    """A part's reference is its own label, without the other parts' words, a history or a signature."""
    if not case.part or not case.report:
        return case
    parsed = parse_or_refusal(case.report, vocabulary)
    report = label_of_case(parsed, vocabulary).report or parsed.report
    if parsed.part and (len(parsed.specimens) > 1 or not (report.findings or report.unclear)):
        return replace(case, report=None)
    return as_reference(case, report, vocabulary)


def as_reference(case: Case, label: Report | None, vocabulary: Vocabulary) -> Case:
    """Replace a report that says more than its label by that label. Others keep their words, for ROUGE and BLEU."""
    says_more = parse_or_refusal(case.report or "", vocabulary).says_more_than_a_label
    return replace(case, report=render(label, vocabulary)) if label and says_more else case


def make_scorer(vocabulary: Vocabulary, models: OfficialModels | None) -> Scorer:
    official = OfficialScorer(models) if models else None
    if official and official.stand_in:
        log.warning("These are not the challenge's models, so the result is a stand-in, not the REG score.")
    return Scorer(vocabulary, official)


def tell_of_references(cohort: Cohort, scorer: Scorer) -> None:
    _warn_of_unread(unread_references(cohort, scorer.clinical), len(cohort.reported), "references")
    read = scorer.clinical.read
    if several := [case.id for case in cohort.cases if case.report and read(case.report).is_gravest_of_several]:
        log.warning(
            "%d of %d references have several specimens that differ, and are scored by their gravest: %s.",
            *(len(several), len(cohort.reported), name_some(several)),
        )


def warn_of_unread_predictions(scores: Scores) -> None:
    _warn_of_unread(unread_predictions(scores.per_case), scores.cases, f"predictions of {scores.name}")


def _warn_of_unread(ids: Sequence[str], total: int, what: str) -> None:
    if ids:
        log.warning(
            "%d of %d %s hold text outside the vocabulary that may change the diagnosis, which is compared word "
            "for word: %s. "
            "`slidescribe lint` shows it, and a vocabulary file can add it.",
            *(len(ids), total, what, name_some(ids)),
        )


def unread_references(cohort: Cohort, reader: ClinicalScorer) -> list[str]:
    return [case.id for case in cohort.cases if case.report and reader.read(case.report).report.unclear]
