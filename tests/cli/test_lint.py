import json

import slidescribe
from slidescribe.reports.extraction.sections import find_sections

CLEAN = "Breast, biopsy; invasive ductal carcinoma, grade 2"
WRONG = "Prostate, biopsy; Adenocarcinoma, Gleason 4+3, grade group 2"


def reports_file(folder, **texts):
    (folder / "reports.json").write_text(json.dumps([{"id": id, "report": text} for id, text in texts.items()]))
    return folder / "reports.json"


def test_json_gives_fields_text_and_problems(cli, tmp_path):
    path = reports_file(tmp_path, a=CLEAN, b=WRONG, c="", d="word " * 50_000)
    a, b, c, d = json.loads(cli("lint", path, "--json", code=1).stdout)
    assert (a["id"], a["organ"], a["procedure"], a["notes"], a["problems"]) == ("a", "Breast", "biopsy", {}, [])
    assert a["text"] == "Breast, biopsy;\n  Invasive carcinoma of no special type, grade II"
    assert (a["findings"][0]["attributes"], a["findings"][0]["morphology"]) == ({"nottingham_grade": 2}, "8500/3")
    assert [{problem["kind"] for problem in row["problems"]} for row in (b, c, d)] == [
        {"contradiction"},
        {"missing"},
        {"too_long"},
    ]


def test_the_table_names_each_problem_and_its_report(cli, tmp_path):
    shown = cli("lint", reports_file(tmp_path, a=CLEAN, second=WRONG), code=1).stdout
    assert any("grade group is 3, not 2" in line and "second" in line for line in shown.splitlines())
    assert "2 reports: contradiction in 1" in shown


def test_a_users_vocabulary_and_columns(cli, tmp_path):
    (tmp_path / "r.csv").write_text('Slide;Text\ns1;"Colon, biopsy; Lipoma"\n')
    (tmp_path / "v.toml").write_text('[[term]]\nname = "lipoma"\nseverity = "benign"')
    columns = ("--id-column", "slide", "--report-column", "text")
    assert "no problems" in cli("lint", tmp_path / "r.csv", *columns, "--vocabulary", tmp_path / "v.toml").stdout
    assert (
        "gone.toml" in cli("lint", tmp_path / "r.csv", *columns, "--vocabulary", tmp_path / "gone.toml", code=2).stderr
    )


def test_from_python(tmp_path):
    (record,) = slidescribe.lint(str(reports_file(tmp_path, a=WRONG)))
    assert record.report.findings[0].get("gleason_score") == 7
    assert [problem.kind for problem in record.problems] == ["contradiction"]


BIOPSIES = """CLINICAL HISTORY: Carcinoma of the lung.
DIAGNOSIS:
A. Colon, biopsy: Hyperplastic polyp.
B. Stomach, biopsy: Adenocarcinoma.
C. Duodenum, biopsy: Zebra disease.
Electronically signed by Dr Zwicknagl"""


def test_specimens_are_kept_apart_and_the_gravest_is_on_top(cli, tmp_path):
    shown = cli("lint", reports_file(tmp_path, set=BIOPSIES, bare="Adenocarcinoma"), "--json", code=1).stdout
    row, bare = json.loads(shown)
    a, b, c = row["specimens"]
    assert [(s["part"], s["organ"], [f["term"] for f in s["findings"]], s["usable"]) for s in (a, b, c)] == [
        ("A", "Colon", ["hyperplastic polyp"], True),
        ("B", "Stomach", ["adenocarcinoma"], True),
        ("C", "Duodenum", [], False),
    ]
    assert (a["held_back"], "Zebra disease" in c["held_back"]) == (None, True)
    assert all(row[key] == b[key] for key in b.keys() - {"part", "usable", "held_back", "problems"})
    assert (row["usable"], row["problems"], row["set_aside"]) == (False, c["problems"], ["history", "signature"])
    assert "Its parts differ" in row["held_back"]
    assert "Zwicknagl" not in shown
    assert "names no organ" in bare["specimens"][0]["held_back"]


def test_the_table_shows_each_specimen_and_sums_up(cli, tmp_path):
    shown = cli("lint", reports_file(tmp_path, set=BIOPSIES, one=CLEAN), code=1).stdout
    assert "set, part A  ·  Colon  ·  biopsy  ·  hyperplastic polyp" in shown
    assert "Labels: 1 usable, 1 held back.\n  1 held back, several specimens: set\n" in shown
    assert "Specimens: 3 usable, 1 held back." in shown


def test_a_replaced_stage_takes_effect_until_its_block_ends(tmp_path):
    def history_as_diagnosis(text, vocabulary):
        return [section._replace(kind="diagnosis") for section in find_sections(text, vocabulary)]

    path = reports_file(tmp_path, a="CLINICAL HISTORY: Breast, biopsy; Fibroadenoma")
    with slidescribe.using_stages(sections=history_as_diagnosis):
        [replaced] = slidescribe.lint(path)
    [usual] = slidescribe.lint(path)
    assert (replaced.label.report.findings[0].term, replaced.specimens[0].usable) == ("fibroadenoma", True)
    assert usual.label.report is None


def test_the_annotations_of_reg_2026_are_a_reports_table(tmp_path):
    organ = {"question": "What is the organ?", "answer": "Lung", "next_question": ""}
    final = {"question": "What is the final pathology report?", "answer": "Lung, biopsy;\\n  Adenocarcinoma"}
    chains = {"a.tiff": [organ, final], "b.tiff": [organ], "c.tiff": None}
    path = tmp_path / "annotations.json"
    path.write_text(json.dumps([{"id": id, "organ": "lung", "chain-of-thought": c} for id, c in chains.items()]))
    assert [record.written for record in slidescribe.lint(path)] == ["Lung, biopsy;\n  Adenocarcinoma", "", ""]
    [scores] = slidescribe.score(path, path)
    assert (scores.cases, scores.exact) == (1, 1)


def test_the_real_annotations_of_reg_2026_are_read_whole(shared_data):
    records = slidescribe.lint(shared_data / "reg" / "2026" / "annotations_sample.json")
    assert [(len(record.label.report.findings), record.problems) for record in records] == [(2, ()), (1, ())]
