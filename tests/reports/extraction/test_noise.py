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
        "Lung, biopsy: Squamous call carc)noma, moder+ataly diffexantiated.",
        "Lung, biopsy: Squamou s cell carcinoma, moderately differen",
        "LUNG, BIOPSY:\nINVASIVE MO(ERATELY DIFFERENTIATED\nSQUAMOUS CELL CARCINOMA",
        "Clinical history: Cough.\nINPRESSION:\nLung, biopsy: Squamous cell carcinoma, moderately differentiated.",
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
    [
        "NEGATIVE FOR. CARCINOMA",
        "NO EVIDENCE. OF CARCINOMA",
        "N0 EVIDENCE OF CARCINOMA",
        "NEGAT1VE FOR CARCINOMA",
        "NBGATIVB FOR CARCINOMA",
    ],
)
def test_a_damaged_negation_still_denies(taught, denial):
    assert taught(f"LUNG, BIOPSY: EMPHYSEMA. {denial}.") == ["emphysema", "no evidence of carcinoma"]


@pytest.mark.parametrize("text", ["\x00\x01\x02", "%PDF-1.4 \ufffd\ufffd obj <<>>", "|| ~~ .. 1l1 0O0", "\u7d50\u8178"])
def test_an_unreadable_report_gives_no_label_and_says_why(label, text):
    assert label(text).report is None
    assert label(text).cause
    assert label(text).reason


@pytest.mark.parametrize("denial", ["NEGATIVE POR CARCINOMA", "FREE OP CARCINOMA", "HO EVIDENCE OF CARCINOMA"])
def test_a_negation_that_is_past_mending_states_no_cancer(fields, label, denial):
    text = f"LUNG, BIOPSY: EMPHYSEMA. {denial}."
    assert ([finding.term for finding in fields(text).findings], label(text).report) == (["emphysema"], None)


@pytest.mark.parametrize(
    ("heading", "term"), [("DIAGNOSTS", "lipoma"), ("II'RESSION", "lipoma"), ("Expression", None), ("Prognosis", None)]
)
def test_a_garbled_heading_ends_the_section_before_it_and_another_word_does_not(label, heading, term):
    report = label(f"Gross description: A tan piece.\n{heading}: Lipoma.").report
    assert (report and report.findings[0].term) == term


@pytest.mark.parametrize(("word", "is_a_term"), [("ILC", True), ("ilc", True), ("dVIN", True), ("ilC", False)])
def test_noise_that_spells_an_acronym_in_odd_capitals_is_no_diagnosis(fields, word, is_a_term):
    assert bool(fields(f"Biopsy: {word}").findings) == is_a_term


@pytest.mark.parametrize(
    "text",
    [
        "Colon, colectomy:\nTumor type: xq#vrn\nNumber with metastases: 1",
        "Colon, colectomy:\nTumor type: xq#vrn\nNurnbzr with metastases: 01",
        "Primary tumor\nDistant metastasis\nOrgan",
    ],
)
def test_the_printed_label_of_a_form_is_no_metastasis(label, text):
    assert label(text).report is None
