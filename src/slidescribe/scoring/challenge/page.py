"""The organisers' page and the public one."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import LCSseq

from slidescribe.scoring.case_score import NOT_STATED
from slidescribe.scoring.challenge.analysis import NEW_INSTITUTIONS, RARE_BELOW_CASES, Confusion
from slidescribe.scoring.challenge.board import Leaderboard
from slidescribe.scoring.pages import render_template

COLOURED_TEAMS = 5
SHOWN_CONFUSIONS = 15
SHOWN_SPOKES = 10
MOST_TEAMS_ABREAST = 16
"""More columns would not fit on A4."""
MAX_SHOWN_CHARACTERS = 1500

_WORD_OR_GAP = re.compile(r"\w+|\s+|.", re.DOTALL)


@dataclass(frozen=True)
class PublicRow:
    rank: int
    name: str
    by_phase: Sequence[float | str | None]
    final: float


def render_page(board: Leaderboard) -> str:
    challenge = board.challenge
    return render_template(
        "organisers.html",
        title=challenge.title,
        metric=challenge.metric,
        weights=challenge.weights,
        board=board,
        entrant=challenge.entrant,
        colours={standing.name: number for number, standing in enumerate(board.standings[:COLOURED_TEAMS], start=1)},
        marked_words=marked_words,
        spoke=_spoke,
        shown_confusions=_shown_confusions,
        in_columns=_in_columns,
        NEW_INSTITUTIONS=NEW_INSTITUTIONS,
        NOT_STATED=NOT_STATED,
        RARE_BELOW_CASES=RARE_BELOW_CASES,
        SHOWN_SPOKES=SHOWN_SPOKES,
    )


def render_public_page(title: str, metric: str, weights: Mapping[str, float], rows: Sequence[PublicRow]) -> str:
    return render_template("public.html", title=title, metric=metric, weights=weights, rows=rows)


def marked_words(text: str, other: str) -> list[tuple[str, bool]]:
    """The text in runs, each with whether the other text lacks it. Letter case and spacing are not differences."""
    pieces, others = (_WORD_OR_GAP.findall(whole[:MAX_SHOWN_CHARACTERS]) for whole in (text, other))
    words = [index for index, piece in enumerate(pieces) if not piece.isspace()]
    edits = LCSseq.editops([pieces[index].lower() for index in words], [p.lower() for p in others if not p.isspace()])
    lacking = {words[edit.src_pos] for edit in edits if edit.tag == "delete"}
    runs: list[tuple[str, bool]] = []
    for index, piece in enumerate(pieces):
        marked = index in lacking or (piece == " " and {index - 1, index + 1} <= lacking)
        runs.append((runs.pop()[0] + piece if runs and runs[-1][1] == marked else piece, marked))
    return [*runs, ("…", False)] if len(text) > MAX_SHOWN_CHARACTERS else runs


def _shown_confusions(confusions: Sequence[Confusion]) -> list[Confusion]:
    """The commonest, the commonest that miss a cancer, and each team's own commonest."""
    teams = {team for confusion in confusions for team in confusion.cases}
    shown = confusions[:SHOWN_CONFUSIONS], [one for one in confusions if one.missed_cancer][:SHOWN_CONFUSIONS]
    own = [max(confusions, key=lambda confusion: confusion.cases.get(team, 0)) for team in teams]
    return [one for one in confusions if any(one in group for group in (*shown, own))]


def _in_columns(teams: Sequence[str]) -> list[Sequence[str]]:
    """The teams of each of the fewest tables that hold them all."""
    abreast = math.ceil(len(teams) / math.ceil(len(teams) / MOST_TEAMS_ABREAST))
    return [teams[start : start + abreast] for start in range(0, len(teams), abreast)]


def _spoke(index: int, spokes: int, radius: float) -> tuple[float, float]:
    """A point of a radar chart, clockwise from the top."""
    angle = 2 * math.pi * index / spokes
    return round(radius * math.sin(angle), 1), round(-radius * math.cos(angle), 1)
