import re

import pytest

from slidescribe.cases.case import Case
from slidescribe.scoring.challenge.board import Challenge, Phase, build_leaderboard
from slidescribe.scoring.challenge.output import leaderboard_files, write_leaderboard
from slidescribe.scoring.challenge.page import marked_words
from slidescribe.scoring.challenge.standings import Entrant, final_score, rank_entrants
from slidescribe.scoring.pairs import Pair

WEIGHTS = {"one": 0.2, "two": 0.8}
REPORT = "Lung, biopsy; Adenocarcinoma"
# Phase 1, phase 2 and final score of the 24 teams in the REG 2025 paper.
# fmt: off
TABLE_3 = [
    (0.8098, 0.8472, 0.8397), (0.7352, 0.8415, 0.8202), (0.6258, 0.8494, 0.8047), (0.7704, 0.8040, 0.7973),
    (0.7906, 0.7899, 0.7900), (0.6565, 0.8127, 0.7815), (0.7777, 0.7763, 0.7766), (0.5326, 0.8093, 0.7539),
    (0.4611, 0.7960, 0.7290), (0.6046, 0.7584, 0.7276), (None, 0.8282, 0.6626), (0.6907, 0.6510, 0.6589),
    (0.7248, 0.5773, 0.6068), (0.5144, 0.6121, 0.5926), (0.5531, 0.5984, 0.5894), (0.5073, 0.5309, 0.5262),
    (0.4385, 0.4286, 0.4306), (None, 0.5277, 0.4221), (0.1691, 0.4590, 0.4010), (0.4402, 0.3849, 0.3960),
    (None, 0.3577, 0.2861), (None, 0.3110, 0.2488), (0.5245, None, 0.1049), (0.5027, None, 0.1005),
]
# fmt: on


@pytest.fixture
def result(scorer):
    """Scores on 20 patients, of whom the first `right` are answered."""
    return lambda right: scorer.score([Pair(REPORT, REPORT * (n < right), f"p{n}", f"s{n}") for n in range(20)])


def test_the_papers_final_scores_follow_from_its_phases():
    finals = [final_score({"one": one, "two": two}, WEIGHTS) for one, two, _ in TABLE_3]
    assert finals == pytest.approx([final for *_, final in TABLE_3], abs=0.0001)


def test_ties_share_a_rank_and_a_skipped_phase_counts_as_0(result):
    entrants = [
        Entrant("absent", {}),
        Entrant("late", {"two": result(10)}),
        Entrant("steady", {"one": result(8), "two": result(8)}),
        Entrant("best", {"one": result(20), "two": result(20)}),
    ]
    standings = rank_entrants(entrants, WEIGHTS, "clinical")
    assert [(s.rank, s.name) for s in standings] == [(1, "best"), (2, "late"), (2, "steady"), (4, "absent")]
    assert [s.final.value for s in standings] == pytest.approx([1, 0.4, 0.4, 0])
    assert [s.lead.estimate.value for s in standings[:3]] == pytest.approx([0.6, 0, 0.4])
    assert standings[0].lead.p_value < 0.01 < 0.99 < standings[1].lead.p_value


def test_results_in_memory_make_a_page_with_further_columns(result, scorer, tmp_path):
    cases = [Case(f"s{n}", (), f"p{n}", report=REPORT) for n in range(20)]
    challenge = Challenge("Recipes", "exact", [Phase("test", 1, cases)], entrant="recipe")
    entrants = [Entrant("default", {"test": result(15)}, {"Training (s)": 12.5}), Entrant("other", {"test": result(5)})]
    write_leaderboard(build_leaderboard(challenge, entrants, scorer), leaderboard_files(tmp_path, False))
    page = (tmp_path / "leaderboard.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("<th>Training (s)</th>", "<td>12.50</td>", "0.7500", ">Recipe</th>"))
    assert "Team" not in page


def test_the_page_shows_whole_grades_and_quantities(scorer, tmp_path):
    def report(pattern, volume):
        return f"Prostate, biopsy; Adenocarcinoma, Gleason {pattern}+{pattern}, tumor volume: {volume}%"

    pairs = [Pair(report(3, 50), report(3, 40), "a"), Pair(report(4, 10), report(4, 15), "b")]
    challenge = Challenge("Grades", "clinical", [Phase("test", 1, [])])
    write_leaderboard(
        build_leaderboard(challenge, [Entrant("one", {"test": scorer.score(pairs)})], scorer),
        leaderboard_files(tmp_path, False),
    )
    table = (tmp_path / "leaderboard.html").read_text(encoding="utf-8").partition("Grades and quantities")[2]
    cells = re.sub(r"<[^>]*>", " ", table[table.index("<table") : table.index("</table>")]).split()
    assert " ".join(cells) == "Team Grade group Tumor volume one 1.00 7.5 (-2.5)"


def test_only_words_that_differ_are_marked():
    runs = marked_words("Lung, biopsy;\n  Small cell carcinoma, 3+4", "LUNG, biopsy; carcinoma, 3+3")
    assert [words for words, marked in runs if marked] == ["Small cell", "4"]
    assert "".join(words for words, _ in runs) == "Lung, biopsy;\n  Small cell carcinoma, 3+4"
