"""Build a leaderboard from the entrants' scores."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

from slidescribe.cases.case import Case
from slidescribe.cases.ids import match_key
from slidescribe.results import Row, Tabular
from slidescribe.scoring.challenge.analysis import DatasetFacts, PhaseAnalysis, analyse_phase, count_diagnoses
from slidescribe.scoring.challenge.standings import Entrant, Standing, final_score, rank_entrants
from slidescribe.scoring.challenge.submissions import Submission
from slidescribe.scoring.scorer import Scorer


@dataclass(frozen=True)
class Phase:
    name: str
    weight: float
    cases: Sequence[Case] = field(repr=False)


@dataclass(frozen=True)
class Challenge:
    title: str
    metric: str
    """The metric that ranks the entrants: a key of `Scores.means`."""
    phases: Sequence[Phase]
    training: Sequence[Case] = field(default=(), repr=False)
    entrant: str = "team"
    """What the page calls those who are ranked."""
    unranked: Mapping[str, str] = field(default_factory=dict)
    """Those who took part and gave nothing to rank, each with the cause."""

    @property
    def weights(self) -> dict[str, float]:
        return {phase.name: phase.weight for phase in self.phases}

    @property
    def training_sites(self) -> set[str]:
        return {case.site for case in self.training if case.site}


@dataclass(frozen=True)
class SubmissionResult:
    """A submission's score, and whether it counts."""

    team: str
    phase: str
    submission: Submission
    score: float | None
    outside_vocabulary: int | None
    """How many of its reports hold text that was not understood."""
    counts: bool

    @property
    def outcome(self) -> str:
        return "rejected" if self.submission.rejection else "counts" if self.counts else "superseded"


@dataclass(frozen=True)
class PhaseBaseline:
    """What the commonest training report scores when it is given for every case."""

    report: str
    phase_scores: Mapping[str, float]
    final: float


@dataclass(frozen=True)
class Leaderboard(Tabular):
    challenge: Challenge
    signature: str
    standings: Sequence[Standing]
    floor: PhaseBaseline | None
    analyses: Mapping[str, PhaseAnalysis]
    receipts: Sequence[SubmissionResult]
    parts_of_grades: Set[str]
    """Such as the Gleason patterns. The page leaves them to the tables."""

    def __repr__(self) -> str:
        ranks = "".join(f"\n  {one.rank}. {one.name}: {one.final.value:.4f}" for one in self.standings)
        return (
            f"<Leaderboard {self.challenge.title!r} by {self.challenge.metric}, {len(self.rejected)} rejected:{ranks}>"
        )

    def rows(self) -> Iterator[Row]:
        for one in self.standings:
            final = {"final": one.final.value, "low": one.final.low, "high": one.final.high}
            yield {"rank": one.rank, "name": one.name, **one.phase_scores, **final, **one.entrant.columns}

    def shown_by_phase(self, standing: Standing) -> list[float | str | None]:
        """Each phase's score. It is "rejected" where all that was submitted was, and None for a skipped phase."""
        refused = {receipt.phase: receipt.outcome for receipt in self.rejected if receipt.team == standing.name}
        return [refused.get(phase) if score is None else score for phase, score in standing.phase_scores.items()]

    @property
    def rejected(self) -> list[SubmissionResult]:
        return [receipt for receipt in self.receipts if receipt.submission.rejection]

    @property
    def further_columns(self) -> list[str]:
        return list(dict.fromkeys(heading for standing in self.standings for heading in standing.entrant.columns))


def build_leaderboard(
    challenge: Challenge, entrants: Sequence[Entrant], scorer: Scorer, receipts: Sequence[SubmissionResult] = ()
) -> Leaderboard:
    """`scorer` is the one that scored the entrants."""
    every_case = (*challenge.training, *(case for phase in challenge.phases for case in phase.cases))
    reports = {match_key(case.id): case.report for case in every_case if case.report}
    counts = count_diagnoses([scorer.clinical.read(report) for report in reports.values()])
    dataset, analyses = DatasetFacts(counts, challenge.training_sites), {}
    for phase in challenge.weights:
        results = {entrant.name: entrant.results[phase] for entrant in entrants if phase in entrant.results}
        analyses[phase] = analyse_phase(results, challenge.metric, dataset)
    standings = rank_entrants(entrants, challenge.weights, challenge.metric)
    floor, parts = _floor(challenge, scorer), scorer.clinical.parts_of_grades
    return Leaderboard(challenge, scorer.signature, standings, floor, analyses, receipts, parts)


def _floor(challenge: Challenge, scorer: Scorer) -> PhaseBaseline | None:
    if not (training := [case.report for case in challenge.training if case.report]):
        return None
    report = scorer.commonest_report(training)
    scores = {
        phase.name: scorer.floor([case.report or "" for case in phase.cases], report).means[challenge.metric]
        for phase in challenge.phases
    }
    return PhaseBaseline(report, scores, final_score(scores, challenge.weights))
