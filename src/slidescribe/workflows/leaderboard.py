"""Rank a challenge's teams, and analyse their errors."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from slidescribe.cases.entries import Columns
from slidescribe.cases.ids import name_some
from slidescribe.cases.join import Cohort
from slidescribe.cases.patients import with_patients_in_common
from slidescribe.files import PathLike
from slidescribe.progress import track
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.scoring.case_score import unread_predictions
from slidescribe.scoring.challenge.board import Challenge, Leaderboard, Phase, SubmissionResult, build_leaderboard
from slidescribe.scoring.challenge.config import ChallengeConfig, read_config
from slidescribe.scoring.challenge.output import (
    leaderboard_files,
    write_leaderboard,
    write_public_view,
)
from slidescribe.scoring.challenge.standings import Entrant
from slidescribe.scoring.challenge.submissions import Submission, validate_submissions
from slidescribe.scoring.official import OfficialModels
from slidescribe.scoring.scorer import Scorer
from slidescribe.workflows.steps.arguments import checking_arguments
from slidescribe.workflows.steps.scoring import make_scorer, read_references, tell_of_references
from slidescribe.workflows.steps.tables import Tables

log = logging.getLogger(__name__)


@checking_arguments
def leaderboard(
    config: PathLike, output: PathLike | None = None, *, overwrite: bool = False, device: str | None = None
) -> Leaderboard:
    """Score the submissions that the TOML file `config` lists.

    In `output` go the organisers' page and tables, which quote the references, and the folder `public`, which does not.
    """
    files = None if output is None else leaderboard_files(Path(output), overwrite)
    settings = read_config(Path(config))
    columns = Columns(settings.id_column, settings.report_column, chosen_by=("id_column", "report_column"))
    tables = Tables(settings.cases, settings.exclude, columns)
    vocabulary = load_vocabulary(settings.vocabulary)
    cohorts = {name: read_references(phase.reference, tables) for name, phase in settings.phases.items()}
    training = [case for path in settings.training for case in read_references(path, tables).reported]
    submissions = _admit_all(settings, cohorts)

    official = settings.metric == "official"
    models = OfficialModels(settings.entity_model, settings.embedding_model, device) if official else None
    scorer = make_scorer(vocabulary, models)
    for cohort in cohorts.values():
        tell_of_references(cohort, scorer)
    phases = [Phase(name, phase.weight, cohorts[name].reported) for name, phase in settings.phases.items()]
    challenge = Challenge(settings.title, scorer.model_metrics[-1] if official else "clinical", phases, training)
    _warn_of_leaks(challenge)

    entrants, receipts = _keep_the_better(submissions, scorer, challenge.metric)
    board = build_leaderboard(challenge, entrants, scorer, receipts)
    if files:
        write_leaderboard(board, files)
        write_public_view(board, files)
    return board


def _admit_all(settings: ChallengeConfig, cohorts: Mapping[str, Cohort]) -> dict[str, dict[str, list[Submission]]]:
    """By team, then by phase."""
    return {
        team: {phase: validate_submissions(paths, cohorts[phase]) for phase, paths in phases.items()}
        for team, phases in track(settings.teams.items(), "Checking submissions", len(settings.teams))
    }


def _keep_the_better(
    submissions: Mapping[str, Mapping[str, Sequence[Submission]]], scorer: Scorer, metric: str
) -> tuple[list[Entrant], list[SubmissionResult]]:
    entrants, receipts = [], []
    for team, phases in track(submissions.items(), "Scoring teams", len(submissions)):
        results = {}
        for phase, tries in phases.items():
            scored = {s: scorer.score_cases(s.pairs) for s in tries if not s.rejection}
            means = {s: fmean(case.metrics[metric] for case in cases) for s, cases in scored.items()}
            unread = {s: len(unread_predictions(cases)) for s, cases in scored.items()}
            best = max(means, key=means.__getitem__, default=None)
            if best:
                results[phase] = scorer.score(best.pairs, team)
            receipts += [SubmissionResult(team, phase, s, means.get(s), unread.get(s), counts=s is best) for s in tries]
        entrants.append(Entrant(team, results))
    return entrants, receipts


def _warn_of_leaks(challenge: Challenge) -> None:
    training, *tests = with_patients_in_common([challenge.training, *(phase.cases for phase in challenge.phases)])
    trained_on = {case.patient for case in training}
    for phase, cases in zip(challenge.phases, tests, strict=True):
        if shared := sorted(trained_on & {case.patient for case in cases}):
            log.warning("%s shares patients with the training reports: %s.", phase.name, name_some(shared))
