import json

import slidescribe

CLEAN = "Breast, biopsy; invasive ductal carcinoma, grade 2"
WRONG = "Prostate, biopsy; Adenocarcinoma, Gleason 4+3, grade group 2"


def reports_file(folder, **texts):
    (folder / "reports.json").write_text(json.dumps([{"id": id, "report": text} for id, text in texts.items()]))
    return folder / "reports.json"


def test_json_gives_fields_text_and_problems(cli, tmp_path):
    path = reports_file(tmp_path, a=CLEAN, b=WRONG, c="", d="word " * 5000)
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
