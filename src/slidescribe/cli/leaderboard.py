from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from slidescribe.cli import options
from slidescribe.cli.output import note, print_table

if TYPE_CHECKING:
    from slidescribe.scoring.challenge.board import Leaderboard
    from slidescribe.scoring.intervals import Estimate

_DIGITS = 4


def command(
    config: Annotated[
        Path, Argument(metavar="CONFIG", help="A TOML file of phases, teams and the metric: see docs/leaderboard.md.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="For the page and its tables. Publish only DIR/public.")
    ],
    overwrite: options.Overwrite = False,
    device: options.Device = None,
) -> None:
    """Rank a challenge's teams, and write a page with the analysis of their errors."""
    from slidescribe.scoring.challenge.output import PAGE, PUBLIC_FOLDER
    from slidescribe.workflows.leaderboard import leaderboard

    board = leaderboard(config, output, overwrite=overwrite, device=device)
    print_ranking(board)
    for receipt in board.rejected:
        note(f"Rejected, from {receipt.team} for {receipt.phase}: {receipt.submission.rejection}", "yellow")
    note(f"For the organisers, with the references in it: {output / PAGE}")
    note(f"To publish, with the ranking score alone: {output / PUBLIC_FOLDER / PAGE}")
    if board.rejected:
        raise Exit(1)


def print_ranking(board: "Leaderboard") -> None:
    from slidescribe.scoring.scores import METRIC_LABELS

    challenge = board.challenge
    rows: list[tuple[object, ...]] = [
        (
            *(standing.rank, standing.name, *map(_score, board.shown_by_phase(standing))),
            *(_score(standing.final.value), _interval(standing.final)),
        )
        for standing in board.standings
    ]
    if floor := board.floor:
        scores = map(_score, (*floor.phase_scores.values(), floor.final))
        rows.append((None, "One report for all", *scores, None))
    # The widest column is wrapped first. With the interval in one of its own, that is the names'.
    headers = ["Rank", challenge.entrant.capitalize(), *challenge.weights, "Final", "95% interval"]
    print_table(headers, rows, f"{challenge.title}: {METRIC_LABELS[challenge.metric]}")


def _score(value: float | str | None) -> str | None:
    return value if isinstance(value, str | None) else f"{value:.{_DIGITS}f}"


def _interval(final: "Estimate") -> str | None:
    return None if final.low is None else f"{_score(final.low)} to {_score(final.high)}"
