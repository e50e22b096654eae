import csv
import json
from xml.etree import ElementTree

import pytest

import slidescribe
from slidescribe.errors import SlidescribeError
from slidescribe.runs.draft import Draft

CANCER = "Prostate, biopsy; Acinar adenocarcinoma, Gleason score {}, tumor volume: {}%".format
BENIGN = "Prostate, biopsy; No tumor present"
SITE = "=St <b>Mary</b>"
CASES = [
    (CANCER("3+4", 30), CANCER("3+4", 40), "confident", 0.95),
    (CANCER("4+4", 60), CANCER("4+3", 50), "uncertain", 0.8),
    (CANCER("4+4", 10), CANCER("4+4", 10), "out_of_scope", None),
    (BENIGN, BENIGN, "confident", 0.1),
    (BENIGN, BENIGN, "uncertain", 0.85),
]
REFERENCES = [{"id": f"s{n}", "report": case[0], "site": SITE} for n, case in enumerate(CASES)]
DRAFTS = [
    Draft(id=f"s{n}", status=status, report="Shown", best_guess=guess, confidence=n / 5, cancer_probability=cancer)
    for n, (_, guess, status, cancer) in enumerate(CASES)
]


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def texts(path):
    return [element.text for element in ElementTree.parse(path).iterfind(".//{*}text")]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    slidescribe.score(REFERENCES, DRAFTS, folder)
    return folder


def test_the_tables_have_intervals_and_show_what_was_withheld(results):
    cancer, _ = table(results / "tables" / "by_diagnosis.csv")
    assert (cancer["diagnosis"], cancer["cases"], cancer["withheld"]) == ("Prostate: acinar adenocarcinoma", "3", "1")
    assert float(cancer["sensitivity_low"]) < float(cancer["sensitivity"]) == 2 / 3 < float(cancer["sensitivity_high"])
    assert [row["auroc"] for row in table(results / "tables" / "cancer.csv")] == ["", "0.75"]
    assert [row["site"] for row in table(results / "tables" / "by_site.csv")] == [f"'{SITE}"]
    roc = [(row["sensitivity"], row["specificity"]) for row in table(results / "tables" / "roc.csv")]
    assert roc == [("0.5", "1.0"), ("0.5", "0.5"), ("1.0", "0.5"), ("1.0", "0.0")]


def test_the_figures_are_svg_with_their_numbers_as_text(results):
    figures = {path.stem: texts(path) for path in (results / "figures").iterdir()}
    assert figures.keys() == {
        *("roc", "reliability", "coverage"),
        *("confusion-diagnosis", "confusion-grade-group", "quantity-tumor-volume"),
    }
    assert any("AUROC 0.75" in text for text in figures["roc"])
    assert "1 of 5 withheld" in figures["coverage"]
    assert figures["confusion-diagnosis"][:3] == ["2", "1", "2"]
    assert "Withheld" in figures["confusion-grade-group"]
    assert "n = 2, mean error 10.0, bias +0.0" in figures["quantity-tumor-volume"]


def test_the_page_stands_alone_and_text_stays_text(results):
    page = (results / "results.html").read_text(encoding="utf-8")
    assert page.count('src="data:image/svg+xml') == page.count("src=") == 6
    assert "St &lt;b&gt;Mary" in page
    assert "withheld 1 of 5 drafts" in page


def test_the_command_compares_systems_whatever_their_names(cli, tmp_path):
    (tmp_path / "true.json").write_text(json.dumps(REFERENCES))
    (tmp_path / "$a_{$ & 病理.json").write_text(json.dumps([row | {"report": BENIGN} for row in REFERENCES]))
    shown = cli("score", "true.json", "true.json", "$a_{$ & 病理.json", "-o", "out", "--json", cwd=tmp_path)
    _, scores = json.loads(shown.stdout)
    assert scores["by_diagnosis"]["Prostate: no tumor present"]["ppv"]["value"] == 0.4
    assert (scores["by_site"][SITE]["cases"], list(scores["by_organ"]), scores["auroc"]) == (5, ["Prostate"], None)
    assert table(tmp_path / "out" / "tables" / "paired_tests.csv")[1]["difference"] == "-0.6"
    assert (tmp_path / "out" / "figures" / "confusion-diagnosis-2.svg").is_file()


def test_what_goes_into_print_names_no_folder_that_the_systems_share(tmp_path):
    paths = [tmp_path / "Dr Lee" / folder / "reports.json" for folder in ("ours", "theirs")]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(REFERENCES))
    slidescribe.score(REFERENCES, paths, tmp_path / "out")
    test = table(tmp_path / "out" / "tables" / "paired_tests.csv")[0]
    assert (test["system"], test["minus"]) == ("theirs/reports.json", "ours/reports.json")
    assert not [path for path in (tmp_path / "out").rglob("[!.]*.*") if b"Dr Lee" in path.read_bytes()]


def test_later_results_leave_no_stale_figure_and_replace_no_edited_one(tmp_path):
    slidescribe.score(REFERENCES, DRAFTS, tmp_path)
    (tmp_path / "figures" / "coverage.svg").write_text("Edited")
    slidescribe.score(REFERENCES[3:], REFERENCES[3:], tmp_path)
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == {"confusion-diagnosis", "coverage"}
    with pytest.raises(SlidescribeError, match=r"coverage\.svg was edited"):
        slidescribe.score(REFERENCES, DRAFTS, tmp_path)
    with pytest.raises(SlidescribeError, match="is a file"):
        slidescribe.score(REFERENCES, DRAFTS, tmp_path / "results.html")


def test_a_run_with_every_draft_withheld_has_a_page(tmp_path):
    withheld = [draft.model_copy(update={"status": draft.status.OUT_OF_SCOPE}) for draft in DRAFTS]
    [scores] = slidescribe.score(REFERENCES, withheld, tmp_path)
    assert scores.agreement.malignancy["sensitivity"].value == 0
    assert "5 of 5 withheld" in texts(tmp_path / "figures" / "coverage.svg")
