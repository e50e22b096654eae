import csv
import json
import os
from html.parser import HTMLParser

import pytest

import slidescribe
from slidescribe.cases.case import Case
from slidescribe.errors import SlidescribeError
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.runs.draft import Draft
from slidescribe.runs.run import ModelRef, RunOutput, RunSetup

CANCER, POLYP = "Colon, biopsy; Adenocarcinoma", "Colon, biopsy; Hyperplastic polyp"
LYMPHOMA, GASTRITIS = "Lung, biopsy; Malignant lymphoma", "Stomach, biopsy; Chronic gastritis"
ONE = {"PIT_01_00001_01.tiff": CANCER, "PIT_01_00002_01.tiff": POLYP}
TWO = {
    "PIT_01_00003_01.tiff": CANCER,
    "PIT_01_00004_01.tiff": POLYP,
    "PIT_06_00005_01.tiff": LYMPHOMA,
    "PIT_06_00006_01.tiff": GASTRITIS,
}
# With the phases, cancer has 10 cases and lymphoma 9.
TRAINING = [*[CANCER] * 8, *[POLYP] * 12, *[LYMPHOMA] * 8, *[GASTRITIS] * 10]
MARKUP = '=1+1 <b id="bold">p53</b> & <img src=x> {{ 7 * 7 }}'
PHASES = """
[phases.one]
weight = 0.2
reference = "one.json"
[phases.two]
weight = 0.8
reference = "two.json"
"""
CONFIG = f"""
title = "Polyps & <more>"
metric = "clinical"
training = "training.json"
{PHASES}
[teams]
Steady = {{ one = "one.json", two = ["polyps.json", "two.json"] }}
Late = {{ two = ["two.json", "polyps.json"] }}
Eager = {{ one = "one.json", two = ["one.json", "polyps.json", "markup.json", "two.json"] }}
"<i>Markup</i>" = {{ two = "markup.json" }}
"""


def entries(reports):
    return [{"id": id, "report": report} for id, report in reports.items()]


def save_challenge(folder, config):
    files = {
        "one": ONE,
        "two": TWO,
        "training": {f"PIT_01_1{number:04}_01.tiff": report for number, report in enumerate(TRAINING)},
        "polyps": dict.fromkeys(TWO, POLYP),
        "markup": dict.fromkeys(TWO, MARKUP),
    }
    for name, reports in files.items():
        (folder / f"{name}.json").write_text(json.dumps(entries(reports)))
    (folder / "challenge.toml").write_text(config)
    return folder / "challenge.toml"


def table(path, **wanted):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(attributes)

    def handle_data(self, text):
        self.text += text


@pytest.fixture(scope="module")
def finished(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("challenge")
    return folder / "board", cli("leaderboard", save_challenge(folder, CONFIG), "-o", folder / "board", code=1)


@pytest.fixture
def board(finished):
    return finished[0]


def test_the_better_submission_counts_and_a_skipped_phase_is_0(board):
    steady, late, eager, _ = table(board / "ranking.csv")
    assert (steady["team"], float(steady["final"])) == ("Steady", 1)
    assert (late["team"], late["one"], float(late["final"])) == ("Late", "", 0.8)
    assert float(eager["final"]) == pytest.approx(0.2 + 0.8 * float(eager["two"]))


def test_a_third_submission_is_rejected_and_a_rejected_one_uses_no_turn(finished):
    board, result = finished
    receipts = table(board / "submissions.csv", team="Eager", phase="two")
    assert [receipt["outcome"] for receipt in receipts] == ["rejected", "counts", "superseded", "rejected"]
    assert "over the limit of 2" in result.stderr
    assert "Steady" in result.stdout
    assert [row["id"] for row in table(board / "faulty_ids.csv")] == [*TWO, *ONE]


def test_the_papers_breakdowns(board):
    def groups(name, column):
        return {row[column]: (row["cases"], row["exact"]) for row in table(board / name, phase="two", team="Eager")}

    assert groups("by_institution.csv", "institution") == {"01": ("2", "0.5"), "06": ("2", "0.0")}
    assert groups("by_rare_diagnosis.csv", "diagnosis") == {"Lung: malignant lymphoma": ("1", "0.0")}
    assert groups("by_organ.csv", "organ") == {
        "Colorectum": ("2", "0.5"),
        "Lung": ("1", "0.0"),
        "Stomach": ("1", "0.0"),
    }
    assert list(groups("by_organ_without_rare.csv", "organ")) == ["Colorectum", "Stomach"]
    assert groups("by_known_or_new_institution.csv", "institutions")["New institutions"] == ("2", "0.0")
    [missed] = table(board / "confusions.csv", team="Eager", reference="adenocarcinoma")
    assert (missed["prediction"], missed["missed_cancer"], missed["cases"]) == ("hyperplastic polyp", "1", "1")


def test_the_page_shows_the_worst_cases_with_wrong_fields_marked(board):
    page = (board / "leaderboard.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("<mark>Adenocarcinoma</mark>", '<tr class="wrong">', "not in training"))


def test_the_page_stands_alone_and_text_stays_text(board):
    page = Page(board / "leaderboard.html")
    assert all(text in page.text for text in (MARKUP, "<i>Markup</i>", "Polyps & <more>"))
    assert not page.tags & {"script", "img", "link", "more"}
    assert {value for name, value in page.attributes if name in ("src", "href")} == {"#submissions"}
    assert {row["prediction"] for row in table(board / "by_case.csv", team="<i>Markup</i>")} == {f"'{MARKUP}"}


def test_the_public_view_holds_the_ranking_score_alone(board):
    assert sorted(path.name for path in (board / "public").iterdir()) == ["leaderboard.html", "ranking.csv"]
    assert list(table(board / "public" / "ranking.csv")[0]) == ["rank", "team", "one", "two", "final"]
    page = (board / "public" / "leaderboard.html").read_text(encoding="utf-8").lower()
    assert "0.8000" in page
    assert not [word for word in ("pit_", "colon", "lung", "carcinoma", "rouge", "bleu", ".json") if word in page]


@pytest.mark.parametrize(
    ("submission", "named"),
    [
        (entries(ONE)[:1], "missing ids: PIT_01_00002_01.tiff"),
        (entries(ONE | {"other.tiff": POLYP}), "extra ids: other.tiff"),
        (entries(ONE | {"PIT_01_00001_01": POLYP}), "duplicate ids: PIT_01_00001_01"),
        (entries(ONE)[:1] * 2, "missing ids: PIT_01_00002_01.tiff; duplicate ids: PIT_01_00001_01.tiff"),
        ([{"id": id, "text": report} for id, report in ONE.items()], "wrong keys ('id', 'text')"),
        ([entry | {"note": ""} for entry in entries(ONE)], "wrong keys ('id', 'report', 'note')"),
        ([entries(ONE)[0], {"id": "PIT_01_00002_01.tiff"}], "Entry 2 of"),
        (entries(dict.fromkeys(ONE)), "not text"),
        (entries(dict.fromkeys(ONE, "polyp " * 40_000)), "over 200,000 characters"),
        (list(ONE), "wrong keys (none)"),
        (ONE, "must hold a list of objects"),
    ],
)
def test_a_faulty_submission_is_rejected_with_its_fault(tmp_path, submission, named):
    (tmp_path / "entry.json").write_text(json.dumps(submission))
    config = save_challenge(tmp_path, f'metric = "clinical"\nteams.A.one = "entry.json"{PHASES}')
    board = slidescribe.leaderboard(config, tmp_path / "board")
    assert named in board.rejected[0].submission.rejection
    assert board.standings[0].final.value == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('metric = "clinical"', "", 'metric must be "official" or "clinical"'),
        ('"clinical"', '"official"\nentity_model = "absent"', "absent is neither"),
        ("weight = 0.2", "weight = 0.3", "add up to 1.1"),
        ("weight = 0.2", "wieght = 0.2", "phases.one.weight is missing, phases.one.wieght is not a setting"),
        ('"training.json"', '"absent.json"', "absent.json does not exist"),
        ("Late = { two", "Late = { three", "Late submits to 'three'"),
        ("[teams]", "[teams.St.Mary]\none = 'one.json'\n[teams]", r'needs quotes, as in \[teams\."St\.Mary"\]'),
        ("[phases.one]", "[phases.v1.5]", r'needs quotes, as in \[phases\."v1\.5"\]'),
        ("title =", "format_version = 2\ntitle =", "newer Slidescribe"),
        ("Late =", "Late comers =", "not valid TOML"),
        ("title =", 'report_column = "text"\ntitle =', r"no column 'text'.*your own with report_column\.$"),
    ],
)
def test_a_wrong_config_stops_everything(tmp_path, old, new, message):
    with pytest.raises(SlidescribeError, match=message):
        slidescribe.leaderboard(save_challenge(tmp_path, CONFIG.replace(old, new)), tmp_path / "board")
    assert not (tmp_path / "board").exists()


def test_a_config_pasted_with_no_break_spaces_is_read(tmp_path):
    config = save_challenge(tmp_path, "")
    config.write_text(CONFIG.replace(" = ", "\N{NO-BREAK SPACE}= "), encoding="utf-8")
    assert slidescribe.leaderboard(config).standings[0].name == "Steady"


def test_teams_whose_tables_lack_a_column_are_told_of_no_option(tmp_path):
    (tmp_path / "entry.csv").write_text("id,text\na,b\n")
    teams = 'teams.A.one = "entry.csv"\nteams.B.two = "entry.csv"'
    board = slidescribe.leaderboard(save_challenge(tmp_path, f'metric = "clinical"\n{teams}{PHASES}'), tmp_path / "out")
    assert board.rejected[0].submission.rejection.endswith("only 'id', 'text'. Head a column with that name.")


def test_it_replaces_an_earlier_leaderboard_but_nobodys_own_file(tmp_path):
    config = save_challenge(tmp_path, CONFIG)
    for _ in range(2):
        slidescribe.leaderboard(config, tmp_path / "board")
    (tmp_path / "submissions.csv").write_text("team,received")
    with pytest.raises(SlidescribeError, match=r"submissions\.csv was edited or is not Slidescribe's"):
        slidescribe.leaderboard(config, tmp_path)
    assert (tmp_path / "submissions.csv").read_text() == "team,received"


def test_a_table_and_a_run_can_be_submitted(tmp_path):
    rows = "".join(f'{id},"{report}"\n' for id, report in ONE.items())
    (tmp_path / "entry.csv").write_text(f"id,report\n{rows}")
    drafts = [Draft(id=id, status="uncertain", report="Not for use", best_guess=text) for id, text in TWO.items()]
    model, cases = ModelRef(name="m", recipe="default", fingerprint="0"), {id: Case(id, (), id) for id in TWO}
    RunOutput(tmp_path / "run").write(
        RunSetup(model, load_vocabulary(), cases, {}), [(draft, None) for draft in drafts]
    )
    config = save_challenge(tmp_path, f'metric = "clinical"\nteams.A = {{ one = "entry.csv", two = "run" }}{PHASES}')
    assert slidescribe.leaderboard(config).standings[0].final.value == 1


def test_each_submission_has_a_count_of_the_reports_that_cannot_be_read(board):
    receipts = table(board / "submissions.csv", team="Eager", phase="two")
    assert [receipt["outside_vocabulary"] for receipt in receipts] == ["", "0", "4", ""]


def test_a_rejected_phase_is_told_from_a_skipped_one(tmp_path):
    config = save_challenge(tmp_path, f'metric = "clinical"\nteams.A.one = "two.json"{PHASES}')
    board = slidescribe.leaderboard(config, tmp_path / "board")
    for name in ("public/ranking.csv", "ranking.csv"):
        [row] = table(tmp_path / "board" / name)
        assert (row["one"], row["two"]) == ("rejected", "")
    assert "rejected\N{EN DASH}" in Page(tmp_path / "board" / "public" / "leaderboard.html").text
    assert repr(board) == "<Leaderboard 'Leaderboard' by clinical, 1 rejected:\n  1. A: 0.0000>"


def test_a_long_name_wraps_and_the_intervals_do_not(cli, tmp_path):
    team = 'teams."The Institute of Pathology of the North" = { "Phase 1" = "one.json", "Phase 2" = "two.json" }'
    phases = PHASES.replace(".one]", '."Phase 1"]').replace(".two]", '."Phase 2"]')
    config = save_challenge(tmp_path, f'metric = "clinical"\n{team}{phases}')
    terminal = os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "80"}
    shown = cli("leaderboard", config, "-o", tmp_path / "board", env=terminal).stdout
    assert "1.0000 to 1.0000" in shown
    assert "Institute of Pathology of the North" not in shown
