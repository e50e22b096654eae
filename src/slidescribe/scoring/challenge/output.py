"""The folder that a leaderboard is written to: the organisers' page and tables, and a public view apart from them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, fields, replace
from functools import partial
from pathlib import Path

from slidescribe.cases.spreadsheet import write_csv
from slidescribe.files import write_text
from slidescribe.outputs import OutputFiles
from slidescribe.scoring.challenge.board import Leaderboard
from slidescribe.scoring.challenge.page import PublicRow, render_page, render_public_page
from slidescribe.scoring.scores import Scores, write_case_table

PAGE = "leaderboard.html"
PUBLIC_FOLDER = "public"
_PUBLIC_PAGE, _PUBLIC_RANKING = f"{PUBLIC_FOLDER}/{PAGE}", f"{PUBLIC_FOLDER}/ranking.csv"
_CASE_TABLE = "by_case.csv"
_OUR_MARK = b'<meta name="generator" content="Slidescribe">'

Rows = Iterator[Sequence[object]]


def leaderboard_files(folder: Path, overwrite: bool, further: Sequence[str] = ()) -> OutputFiles:
    """Check, before any work, that a leaderboard may be written to the folder."""
    files, page = OutputFiles(folder, ["leaderboard"], overwrite), folder / PAGE
    # Version 0.1 kept no checksums, and marked only its page.
    if not files.has_checksums and page.is_file() and _OUR_MARK in page.read_bytes():
        files = replace(files, overwrite=True)
    files.check(PAGE, _CASE_TABLE, *_TABLES, _PUBLIC_PAGE, _PUBLIC_RANKING, *further)
    return files


def write_leaderboard(board: Leaderboard, files: OutputFiles) -> None:
    """Always the same files, so that none is left over from an earlier state. Others in the folder stay."""
    with files.writing(PAGE) as path:
        write_text(path, render_page(board))
    for name, table in _TABLES.items():
        headers, *rows = table(board)
        with files.writing(name) as path:
            write_csv(path, [str(header) for header in headers], rows)
    with files.writing(_CASE_TABLE) as path:
        write_case_table(path, ["phase", "team"], (((phase, team), s) for phase, team, s in _results(board)))


def write_public_view(board: Leaderboard, files: OutputFiles) -> None:
    """The ranking score alone. Its page is given these rows and the rules, so it cannot show anything else."""
    rows = [PublicRow(s.rank, s.name, board.shown_by_phase(s), s.final.value) for s in board.standings]
    challenge = board.challenge
    with files.writing(_PUBLIC_PAGE) as path:
        write_text(path, render_public_page(challenge.title, challenge.metric, challenge.weights, rows))
    with files.writing(_PUBLIC_RANKING) as path:
        headers = ["rank", "team", *challenge.weights, "final"]
        write_csv(path, headers, ((row.rank, row.name, *row.by_phase, row.final) for row in rows))


def _results(board: Leaderboard) -> Iterator[tuple[str, str, Scores]]:
    for phase, analysis in board.analyses.items():
        yield from ((phase, team, scores) for team, scores in analysis.results.items())


def _ranking(board: Leaderboard) -> Rows:
    further = board.further_columns
    yield "rank", "team", *board.challenge.weights, "final", "low", "high", "p_next", *further, "metric", "signature"
    for standing in board.standings:
        yield (
            *(standing.rank, standing.name, *board.shown_by_phase(standing)),
            *(standing.final.value, standing.final.low, standing.final.high, standing.lead and standing.lead.p_value),
            *(standing.entrant.columns.get(heading) for heading in further),
            *(board.challenge.metric, board.signature),
        )


def _by_phase(board: Leaderboard) -> Rows:
    yield "phase", "team", "metric", "value", "low", "high", "cases"
    for phase, team, scores in _results(board):
        yield from ((phase, team, metric, *astuple(mean)) for metric, mean in scores.means.items())


def _by_field(board: Leaderboard) -> Rows:
    yield "phase", "team", "measure", "of", "value", "low", "high", "cases"
    for phase, team, scores in _results(board):
        for measure in fields(scores.agreement):
            for name, figure in getattr(scores.agreement, measure.name).items():
                interval = getattr(figure, "low", None), getattr(figure, "high", None)
                yield phase, team, measure.name, name, figure.value, *interval, figure.cases


def _by_group(breakdown: str, heading: str, board: Leaderboard) -> Rows:
    metrics = next((list(scores.means) for _, _, scores in _results(board)), [])
    yield "phase", heading, "cases", "team", *metrics
    for phase, analysis in board.analyses.items():
        for group in getattr(analysis, breakdown):
            yield from ((phase, group.label, group.cases, team, *means.values()) for team, means in group.means.items())


def _confusions(board: Leaderboard) -> Rows:
    of_the_mistake = "organ", "reference", "prediction", "missed_cancer"
    yield "phase", *of_the_mistake, "team", "cases", "cases_of_any_team", "other_organ"
    for phase, analysis in board.analyses.items():
        for c in analysis.confusions:
            mistake = c.organ, c.reference, c.prediction, int(c.missed_cancer)
            yield from (
                (phase, *mistake, team, cases, c.distinct_cases, c.other_organ) for team, cases in c.cases.items()
            )


def _submissions(board: Leaderboard) -> Rows:
    yield "team", "phase", "file", "outcome", "score", "outside_vocabulary", "reason"
    for r in board.receipts:
        yield r.team, r.phase, str(r.submission.path), r.outcome, r.score, r.outside_vocabulary, r.submission.rejection


def _faulty_ids(board: Leaderboard) -> Rows:
    yield "team", "phase", "file", "fault", "id"
    for r in board.rejected:
        for fault, ids in r.submission.faulty_ids.items():
            yield from ((r.team, r.phase, str(r.submission.path), fault, id) for id in ids)


_TABLES: dict[str, Callable[[Leaderboard], Rows]] = {
    "ranking.csv": _ranking,
    "by_phase.csv": _by_phase,
    "by_field.csv": _by_field,
    "by_organ.csv": partial(_by_group, "by_organ", "organ"),
    "by_organ_without_rare.csv": partial(_by_group, "by_organ_without_rare", "organ"),
    "by_rare_diagnosis.csv": partial(_by_group, "by_rare_diagnosis", "diagnosis"),
    "by_institution.csv": partial(_by_group, "by_institution", "institution"),
    "by_known_or_new_institution.csv": partial(_by_group, "by_familiarity", "institutions"),
    "confusions.csv": _confusions,
    "submissions.csv": _submissions,
    "faulty_ids.csv": _faulty_ids,
}
