"""The leaderboard as one HTML file with no script and no request. Templates escape everything they are given."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from rapidfuzz.distance import LCSseq

from slidescribe.reports.report import Value
from slidescribe.reports.words import capitalised
from slidescribe.scoring.challenge.analysis import NEW_INSTITUTIONS, NOT_STATED, RARE_BELOW_CASES
from slidescribe.scoring.challenge.board import Leaderboard
from slidescribe.scoring.intervals import RESAMPLES
from slidescribe.scoring.scores import METRIC_LABELS, STAND_IN_METRICS

COLOURED_TEAMS = 5
SHOWN_CONFUSIONS = 15
SHOWN_SPOKES = 10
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
    return _render(
        "organisers.html",
        title=challenge.title,
        metric=challenge.metric,
        weights=challenge.weights,
        board=board,
        entrant=challenge.entrant,
        colours={standing.name: number for number, standing in enumerate(board.standings[:COLOURED_TEAMS], start=1)},
    )


def render_public_page(title: str, metric: str, weights: Mapping[str, float], rows: Sequence[PublicRow]) -> str:
    return _render("public.html", title=title, metric=metric, weights=weights, rows=rows)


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


def _spoke(index: int, spokes: int, radius: float) -> tuple[float, float]:
    """A point of a radar chart, clockwise from the top."""
    angle = 2 * math.pi * index / spokes
    return round(radius * math.sin(angle), 1), round(-radius * math.cos(angle), 1)


def _number(value: float | str | None, digits: int = 3) -> str:
    if isinstance(value, str):
        return value
    return "\N{EN DASH}" if value is None else f"{value:,.{digits}f}"


def _field_value(value: Value | None) -> str:
    return "not stated" if value is None else ", ".join(value) if isinstance(value, tuple) else str(value)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("slidescribe.scoring.challenge"),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": _number, "field_value": _field_value, "sentence_case": capitalised}
    templates.globals |= {
        "marked_words": marked_words,
        "spoke": _spoke,
        "METRIC_LABELS": METRIC_LABELS,
        "NEW_INSTITUTIONS": NEW_INSTITUTIONS,
        "NOT_STATED": NOT_STATED,
        "RARE_BELOW_CASES": RARE_BELOW_CASES,
        "RESAMPLES": RESAMPLES,
        "SHOWN_CONFUSIONS": SHOWN_CONFUSIONS,
        "SHOWN_SPOKES": SHOWN_SPOKES,
        "STAND_IN_METRICS": STAND_IN_METRICS,
    }
    return templates


def _render(template: str, **context: object) -> str:
    # JSON can hold half of a surrogate pair, which no file can.
    return _templates().get_template(template).render(context).encode(errors="replace").decode()
