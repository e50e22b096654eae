"""The tables that a comparison adds to its leaderboard: who was tested when, each fold's scores, and every pair."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from slidescribe.cases.case import Case
from slidescribe.cases.spreadsheet import write_csv
from slidescribe.outputs import OutputFiles
from slidescribe.scoring.challenge.board import Leaderboard
from slidescribe.scoring.challenge.standings import PairedTest

COMPARISON_TABLES = _SPLIT, _BY_FOLD, _PAIRS = "split.csv", "by_fold.csv", "paired_tests.csv"


def write_comparison_tables(
    board: Leaderboard, tests: Sequence[PairedTest], parts: Mapping[str, Sequence[Case]], files: OutputFiles
) -> None:
    """`parts` are the cases of each fold, or of each phase and of the training set."""
    with files.writing(_SPLIT) as path:
        rows = ((case.id, case.patient, case.site, name) for name, cases in parts.items() for case in cases)
        write_csv(path, ["id", "patient", "site", "fold"], rows)
    with files.writing(_BY_FOLD) as path:
        write_csv(path, ["team", "fold", "cases", "metric", "value"], _by_fold(board, parts))
    with files.writing(_PAIRS) as path:
        headers = ["team", "minus", "difference", "low", "high", "p_value", "p_holm"]
        write_csv(path, headers, map(_pair, tests))


def _by_fold(board: Leaderboard, parts: Mapping[str, Sequence[Case]]) -> Iterator[Sequence[object]]:
    for standing in board.standings:
        by_id = {c.pair.id: c.metrics for scores in standing.entrant.results.values() for c in scores.per_case}
        for name, cases in parts.items():
            own = [by_id[case.id] for case in cases if case.id in by_id]
            for metric in own[0] if own else ():
                yield standing.name, name, len(own), metric, fmean(metrics[metric] for metrics in own)


def _pair(test: PairedTest) -> Sequence[object]:
    lead = test.lead.estimate
    return test.name, test.other, lead.value, lead.low, lead.high, test.lead.p_value, test.corrected_p_value
