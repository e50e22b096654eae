"""What `train` makes of a hospital's reports before it trains, and what a person can do about it."""

import csv
import re
from dataclasses import replace

import pytest

import slidescribe
from slidescribe import SlidescribeError
from slidescribe.cases.spreadsheet import write_csv
from slidescribe.features.discovery import find_inputs
from slidescribe.reports.extraction.sections import find_sections
from slidescribe.workflows.steps.cohorts import reported_cohort
from slidescribe.workflows.steps.tables import Tables

PLAIN = "Lung, left upper lobe, biopsy: Small cell carcinoma, 4 mm.\nSigned by Dr Zwicknagl"
BIOPSIES = "A. Colon, biopsy: Hyperplastic polyp. B. Stomach, biopsy: Adenocarcinoma."
RESECTION = "A. Lung, lobectomy: Adenocarcinoma, 3 cm.\nB. Lymph node, excision: Negative for carcinoma."
UNKNOWN = "Lung, biopsy: Zebra cell carcinoma."
HOSPITAL = [PLAIN, RESECTION, BIOPSIES, UNKNOWN, "", "polyp " * 40_000]


@pytest.fixture
def table(draw_features, tmp_path):
    """Write the reports of s0, s1 and so on, with their features and any further columns."""

    def write(texts, **columns):
        ids = columns.pop("id", [f"s{number}" for number in range(len(texts))])
        for number, id in enumerate(ids):
            draw_features(tmp_path / "features" / f"{id}.h5", 0, number)
        write_csv(tmp_path / "reports.csv", ["id", "report", *columns], zip(ids, texts, *columns.values(), strict=True))
        return tmp_path / "reports.csv"

    return write


@pytest.fixture
def train(tmp_path):
    def run(reports, **options):
        return slidescribe.train(
            tmp_path / "features", reports, tmp_path / "model", recipe="constant", overwrite=True, **options
        )

    return run


def rows_of(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def correct(sheet, **labels):
    rows = [row | {"report": labels.get(id, row["report"])} for id, row in rows_of(sheet).items()]
    write_csv(sheet, list(rows[0]), (list(row.values()) for row in rows))


def test_each_unfit_report_is_left_out_alone_and_two_specimens_never_merge(table, train):
    training = train(table(HOSPITAL))
    assert training.card.diagnoses == {"Lung": {"small cell carcinoma": 1, "adenocarcinoma": 1}}
    assert ([id for id, _ in training.left_out], training.card.left_out) == (["s2", "s3", "s4", "s5"], 4)
    assert (training.labels.read, training.labels.main_tumors, training.failed) == (2, 1, [])
    causes = {"several specimens": ["s2"], "unknown words": ["s3"], "empty": ["s4"], "too long": ["s5"]}
    assert training.labels.ids_by_cause == causes

    rows = rows_of(training.label_sheet)
    assert (rows["s0"]["original"], rows["s0"]["report"]) == (PLAIN, "Lung, biopsy;\n  Small cell carcinoma")
    assert [row["status"] for row in rows.values()] == ["read", "main tumor", *["held back"] * 4]
    assert (rows["s3"]["report"], "Zebra cell carcinoma" in rows["s3"]["reason"]) == ("", True)
    assert 32_000 < len(rows["s5"]["original"]) <= 32_767


def test_the_command_tells_of_the_labels_first_and_stays_short(cli, table, tmp_path):
    unknown = [f"Lung, biopsy: Ze{first}{second}ra disease." for first in "bcdfghjk" for second in "aeiou"]
    reports = table([PLAIN, RESECTION, *unknown])
    result = cli("train", "features", reports, "-o", "model", "--recipe", "constant", cwd=tmp_path)
    assert "Labels: 2 read, 40 held back.\n  1 took the main tumor" in result.stderr
    assert "40 held back, unknown words: s10, s11, s12, s13, s14 and 35 more" in result.stderr
    assert "labels.csv" in result.stderr
    assert "are proposed in" not in result.stderr  # No two patients share an unknown term.
    assert "Left out of training: 40" in result.stdout
    assert "And 30 more" in result.stdout


def test_the_slide_of_a_held_back_case_is_never_opened(table, train, tmp_path):
    reports = table([PLAIN, BIOPSIES])
    (tmp_path / "features" / "s1.h5").write_bytes(b"damaged")
    training = train(reports)
    assert (training.withheld, training.failed) == ([], [])


def test_with_no_label_at_all_it_stops_before_embedding_and_leaves_the_sheet(phantoms, tmp_path):
    write_csv(tmp_path / "r.csv", ["id", "report"], [["PHANTOM_0001", UNKNOWN]])
    with pytest.raises(SlidescribeError, match=r"No case .* has a usable label.*Zebra.*labels\.csv"):
        slidescribe.train(phantoms.train, tmp_path / "r.csv", tmp_path / "model")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model-private", "r.csv"]
    assert rows_of(tmp_path / "model-private" / "labels.csv")["PHANTOM_0001.tiff"]["original"] == UNKNOWN


@pytest.mark.parametrize("is_added", [False, True])
def test_a_corrected_sheet_is_given_back(table, train, is_added):
    reports = table(HOSPITAL)
    sheet = train(reports).label_sheet
    correct(sheet, s0="Lung, biopsy; Squamous cell carcinoma", s2="Colon, biopsy; Hyperplastic polyp")
    corrected = sheet.read_bytes()
    training = train(reports, add_reports=sheet) if is_added else train(sheet)
    lung = {"squamous cell carcinoma": 1, "adenocarcinoma": 1}
    assert (training.card.diagnoses, training.card.left_out) == ({"Colon": {"hyperplastic polyp": 1}, "Lung": lung}, 3)
    assert (sheet.read_bytes(), training.label_sheet.name) == (corrected, "labels-2.csv")


def test_the_sheet_keeps_cases_patients_and_sites(table, train, tmp_path):
    ids, cases = ["a", "b", "c", "d", "-e", "f"], ["K", "K", "c", "c", "", "L"]
    facts = {"MRN": ["+1", "+1", "2", "2", "+1", ""], "Hospital": [*"NNSSNS"], "mpp": ["0.25", "0.5", *[""] * 4]}
    reports = table([PLAIN] * 6, id=ids, case=cases, **facts)
    sheet = train(reports).label_sheet
    correct(sheet, K="Lung, biopsy; Adenocarcinoma")
    found = find_inputs(tmp_path / "features")
    before = [replace(case, report="") for case in reported_cohort(found, reports, Tables()).cases]
    for cohort in (reported_cohort(found, sheet, Tables()), reported_cohort(found, reports, Tables(), sheet)):
        assert [replace(case, report="") for case in cohort.cases] == before
        assert [case.id for case in cohort.cases if "Adenocarcinoma" in case.report] == ["K"]


def test_an_untouched_sheet_is_refreshed_and_an_edited_one_survives(table, train, caplog):
    first = train(table([PLAIN]))
    assert train(table([PLAIN, UNKNOWN])).label_sheet == first.label_sheet
    assert len(rows_of(first.label_sheet)) == 2
    assert train(first.label_sheet).label_sheet.name == "labels-2.csv"

    correct(first.label_sheet, s1="Lung, biopsy; Adenocarcinoma")
    first.proposed_vocabulary.write_text("# Mine")
    edited = first.label_sheet.read_bytes()
    for _ in range(2):
        again = train(table([PLAIN, UNKNOWN]))
        assert (again.label_sheet.name, again.proposed_vocabulary.name) == (
            "labels-2.csv",
            "proposed-vocabulary-2.toml",
        )
    assert (first.label_sheet.read_bytes(), first.proposed_vocabulary.read_text()) == (edited, "# Mine")
    assert "labels.csv was edited, so it is kept" in caplog.text


def test_a_proposed_term_is_learned_only_once_a_person_takes_it(table, train, caplog):
    new_organ, one_patients = "Zorblax, zapectomy: Adenocarcinoma.", "Lung, biopsy: Quagga disease."
    texts = [*[PLAIN] * 3, UNKNOWN, UNKNOWN.upper(), UNKNOWN, new_organ, new_organ, one_patients, one_patients]
    reports = table(texts, patient=[*"abcdefghii"])
    caplog.set_level("INFO", "slidescribe")
    proposed = train(reports).proposed_vocabulary
    assert f"are proposed in {proposed}" in caplog.text
    text = proposed.read_text(encoding="utf-8")
    assert re.findall(r'^# name = "(.*)"', text, re.MULTILINE) == ["zebra cell carcinoma", "zapectomy", "Zorblax"]
    assert '## 3 patients\n# [[term]]\n# name = "zebra cell carcinoma"\n# parent = "carcinoma"' in text
    assert train(reports, vocabulary=proposed).card.diagnoses == {"Lung": {"small cell carcinoma": 3}}

    proposed.write_text(re.sub(r"(?m)^# ", "", text), encoding="utf-8")
    assert train(reports, vocabulary=proposed).card.diagnoses == {
        "Lung": {"small cell carcinoma": 3, "zebra cell carcinoma": 3},
        "Zorblax": {"adenocarcinoma": 2},
    }


def test_a_replaced_stage_gives_the_labels(table, train):
    def history_as_diagnosis(text, vocabulary):
        return [section._replace(kind="diagnosis") for section in find_sections(text, vocabulary)]

    reports = table(["CLINICAL HISTORY: Breast, biopsy; Fibroadenoma"])
    with slidescribe.using_stages(sections=history_as_diagnosis):
        assert train(reports).card.diagnoses == {"Breast": {"fibroadenoma": 1}}
    with pytest.raises(SlidescribeError, match="usable label"):
        train(reports)
