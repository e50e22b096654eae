"""Hard wraps, capitals and the faults of scanned text do not change a label."""

import textwrap

import pytest

REPORTS = {
    "Breast, left, core biopsy: Invasive lobular carcinoma, Nottingham grade 2. There is no evidence of ductal "
    "carcinoma in situ or lymphovascular invasion.": {
        "invasive lobular carcinoma",
        "no evidence of ductal carcinoma in situ",
        "no evidence of lymphovascular invasion",
    },
    "Stomach, antrum, biopsy: Chronic active gastritis with intestinal metaplasia, negative for high grade dysplasia "
    "and adenocarcinoma.": {
        "chronic active gastritis",
        "intestinal metaplasia",
        "no evidence of high grade dysplasia",
        "no evidence of adenocarcinoma",
    },
    "Skin, forearm, punch biopsy: Seborrheic keratosis, in a patient with a history of squamous cell carcinoma and "
    "malignant melanoma.": {"seborrheic keratosis"},
}
CLEAN = "Lung, biopsy: Squamous cell carcinoma, moderately differentiated."


@pytest.mark.parametrize("case", [str, str.upper, str.lower])
@pytest.mark.parametrize("text", REPORTS, ids=lambda text: text.partition(",")[0])
def test_a_report_reads_the_same_at_any_width_and_in_any_case(label, taught, text, case):
    assert set(taught(text)) == REPORTS[text]
    wrapped = [textwrap.fill(case(text), width) for width in range(40, 101)]
    assert [one for one in wrapped if label(one) != label(text)] == []


@pytest.mark.parametrize(
    "scanned",
    [
        "Lung, biopsy: Squamous cell carci-\nnoma, moderately differen-\ntiated.",
        "Lung, biopsy: Squamous cell carcin oma, moderately differentiated.",
        "Lung, biopsy: Squamouscell carcinoma, moderatelydifferentiated.",
        "Lung, biopsy: Squamous cell carcinorna, moderately differentiated.",
        "Lung, biopsy: Squamous cell carcin0ma, moderate1y differentiated.",
        "Lung ,  biopsy :\tSquamous   cell carcinoma , moderately differentiated .",
        "LUNG, BIOPSY:. SQUAMOUS CELL. CARCINOMA, MODERATELY. DIFFERENTIATED.",
        f"\ufeff~~ |] ;; \x0c\n{CLEAN}\n___ \ufffd\ufffd ==",
        "Lung, biopsy: Squamous cell carcinoma,\nPage 1 of 2\nmoderately differentiated.",
    ],
)
def test_the_faults_of_a_scan_are_read_through(label, scanned):
    assert label(scanned).report == label(CLEAN).report
    assert label(scanned).report.findings[0].get("differentiation") == "moderately"


@pytest.mark.parametrize(
    "denial",
    ["NEGATIVE FOR. CARCINOMA", "NO EVIDENCE. OF CARCINOMA", "N0 EVIDENCE OF CARCINOMA", "NEGAT1VE FOR CARCINOMA"],
)
def test_a_damaged_negation_still_denies(taught, denial):
    assert taught(f"LUNG, BIOPSY: EMPHYSEMA. {denial}.") == ["emphysema", "no evidence of carcinoma"]


@pytest.mark.parametrize("text", ["\x00\x01\x02", "%PDF-1.4 \ufffd\ufffd obj <<>>", "|| ~~ .. 1l1 0O0", "\u7d50\u8178"])
def test_an_unreadable_report_gives_no_label_and_says_why(label, text):
    assert label(text).report is None
    assert label(text).cause
    assert label(text).reason
