"""Only the diagnosis and what completes it are read. An amendment replaces it."""

import pytest

from slidescribe.reports.labels import Cause
from slidescribe.reports.parsing import parse
from slidescribe.reports.report import Finding, Report

DIAGNOSIS = "FINAL DIAGNOSIS:\nStomach, biopsy: Fundic gland polyp."
POLYP = Report("Stomach", "biopsy", (Finding("fundic gland polyp"),))
NST = "invasive carcinoma of no special type"
ASIDES = [
    ("history", "CLINICAL HISTORY: Lobular carcinoma of the breast, now anaemic."),
    ("history", "Pre-operative diagnosis: Gastric lymphoma"),
    ("history", "Indication: ulcer, query adenocarcinoma"),
    ("gross", "GROSS DESCRIPTION: Two tan pieces from a tumor with necrosis, in one cassette."),
    ("gross", "Macroscopy\nA firm ulcer of 4 mm."),
    ("comment", "COMMENT: Such polyps may show dysplasia in familial polyposis."),
    ("frozen", "Frozen section diagnosis: Adenoma."),
    ("signature", "Electronically signed by Ada Quillfeather, MD, Lymphoma Service"),
    ("identifiers", "Patient name: Quillfeather, Ada"),
    ("identifiers", "MRN: 480913"),
    ("identifiers", "Date of birth: 03/04/1957"),
]


@pytest.mark.parametrize("layout", ["{aside}\n{diagnosis}", "{diagnosis}\n{aside}", "{diagnosis}\n\n{aside}\n"])
@pytest.mark.parametrize(("kind", "aside"), ASIDES)
def test_another_section_is_set_aside_word_for_word(vocabulary, label, layout, kind, aside):
    text = layout.format(aside=aside, diagnosis=DIAGNOSIS)
    assert label(text).report == POLYP
    assert parse(text, vocabulary).problems == ()
    [(found, wording)] = parse(text, vocabulary).set_aside
    assert (found, wording.rstrip(".").split()) == (kind, aside.rstrip(".").split())


@pytest.mark.parametrize("joint", ["\n", "\r\n", "\n\n", ". "])
def test_a_whole_report_gives_its_diagnosis_alone(label, joint):
    sections = [aside.rstrip(".") for _, aside in ASIDES]
    assert label(joint.join([*sections[:5], DIAGNOSIS.rstrip("."), *sections[5:]])).report == POLYP


def test_a_patients_name_is_no_organ(label):
    assert label("Patient name: Maria Colon\nDiagnosis: Lipoma").report == Report(None, None, (Finding("lipoma"),))


def test_a_specimens_header_ends_the_history(label):
    assert label("History: melanoma.\nStomach, biopsy: Fundic gland polyp.").report == POLYP


def test_a_headings_word_inside_a_sentence_starts_no_section(taught):
    text = "Stomach, biopsy: Fundic gland polyp (see comment) and chronic gastritis."
    assert taught(text) == ["fundic gland polyp", "chronic gastritis"]


@pytest.mark.parametrize(
    "text",
    [
        "Specimen: Stomach, biopsy\nDiagnosis: Fundic gland polyp.",
        "Site: stomach\nProcedure: biopsy\nConclusion: Fundic gland polyp.",
        "Gross description: Stomach biopsy, two pieces.\nDiagnosis: Fundic gland polyp.",
    ],
)
def test_a_diagnosis_with_no_header_takes_the_site_from_what_was_sent(label, text):
    assert label(text).report == POLYP


@pytest.mark.parametrize(
    "text",
    [
        "Stomach, biopsy: {old}.\nAMENDED DIAGNOSIS: {new}.",
        "Stomach, biopsy: {old}.\n\nCorrected report:\nStomach, biopsy: {new}.",
        "Stomach, biopsy: {old}.\nADDENDUM: The diagnosis is revised to {new}.",
        "Stomach, biopsy: {old}.\nADDENDUM\nDiagnosis modified:\nStomach, biopsy: {new}.",
        "REVISED DIAGNOSIS:\nStomach, biopsy: {new}.\nORIGINAL DIAGNOSIS:\nStomach, biopsy: {old}.",
        "Amended diagnosis:\nStomach, biopsy: {new}.\nPreviously reported as: {old}.",
    ],
)
@pytest.mark.parametrize(("old", "new"), [("adenocarcinoma", "xanthoma"), ("xanthoma", "adenocarcinoma")])
def test_an_amendment_wins(label, text, old, new):
    assert label(text.format(old=old, new=new)).report == Report("Stomach", "biopsy", (Finding(new),))


def test_two_amendments_that_differ_give_no_label_since_either_may_be_the_later(label):
    text = "Stomach, biopsy: Adenocarcinoma.\nAmended diagnosis: Lymphoma.\nAmended diagnosis: Xanthoma."
    assert "amendments give different diagnoses" in label(text).reason


def test_an_amendment_of_something_else_leaves_the_diagnosis(label):
    assert label(f"{DIAGNOSIS}\nAMENDMENT: The date of collection was mistyped.").report == POLYP


def test_an_amendment_changes_only_the_part_that_it_names(vocabulary):
    text = "A. Colon, biopsy: Lipoma.\nB. Stomach, biopsy: Adenocarcinoma.\n"
    text += "AMENDED DIAGNOSIS:\nB. Stomach, biopsy: Xanthoma."
    specimens = parse(text, vocabulary).specimens
    assert {one.part: one.report.findings for one in specimens} == {
        "A": (Finding("lipoma"),),
        "B": (Finding("xanthoma"),),
    }


def test_an_amendment_that_could_be_of_either_part_holds_both_back(vocabulary, label):
    text = "A. Colon, biopsy: Lipoma.\nB. Stomach, biopsy: Adenocarcinoma.\nAMENDED DIAGNOSIS: Leiomyoma."
    assert label(text).cause is Cause.UNCLEAR
    assert [[problem.kind for problem in one.problems] for one in parse(text, vocabulary).specimens] == [
        ["unclear"]
    ] * 2


@pytest.mark.parametrize(
    "addendum",
    [
        "MLH1 and PMS2 expression is lost in the tumor cells",
        "HER2 is negative by immunohistochemistry (score 1+)",
        "No KRAS mutation was detected in the carcinoma",
    ],
)
def test_the_stains_of_an_addendum_are_set_aside(vocabulary, label, addendum):
    text = f"Colon, biopsy: Adenocarcinoma.\nADDENDUM: {addendum}."
    assert label(text).report == Report("Colon", "biopsy", (Finding("adenocarcinoma"),))
    assert parse(text, vocabulary).set_aside == [("addendum", addendum)]


def test_a_cancer_that_an_addendum_finds_becomes_the_diagnosis(taught):
    text = "Colon, biopsy: Tubular adenoma.\nADDENDUM: Deeper levels show adenocarcinoma."
    assert taught(text) == ["adenocarcinoma"]


@pytest.mark.parametrize(
    "text",
    [
        f"{DIAGNOSIS}\nCOMMENT: One fragment contains adenocarcinoma.",
        "Stomach, biopsy.\nFrozen section diagnosis: Adenocarcinoma.",
        "Stomach, biopsy: See comment.\nComment: Adenocarcinoma.",
    ],
)
def test_a_cancer_that_only_an_aside_names_holds_the_report_back(label, text):
    assert (label(text).report, label(text).cause) == (None, Cause.UNCLEAR)


def test_an_addendum_above_its_report_adds_to_it(fields):
    text = "ADDENDUM: The carcinoma is poorly differentiated.\n\n\n\nFINAL DIAGNOSIS:\nColon, biopsy: Adenocarcinoma."
    assert fields(text).findings == (Finding("adenocarcinoma", (("differentiation", "poorly"),)),)


def test_a_word_that_a_wrap_leaves_alone_on_its_line_is_no_heading(taught):
    text = "DIAGNOSIS:\nSKIN, EXCISION: SCAR IN ADIPOSE\nTISSUE\n- BASAL CELL CARCINOMA"
    assert taught(text) == ["basal cell carcinoma", "scar"]


@pytest.mark.parametrize(
    "text",
    [
        "SPECIMENS: A. STOMACH DIAGNOSIS: A. STOMACH, BIOPSY: FUNDIC GLAND POLYP.",
        f"MRN: 4821 {'Ward 7 east wing ' * 12}Stomach, biopsy: Fundic gland polyp.",
        "DIAGNOSIS:\nSTOMACH, BIOPSY:\nFROZEN SECTION DIAGNOSIS CONFIRMED.\n- FUNDIC GLAND POLYP.",
    ],
)
def test_a_lost_line_end_or_a_heading_in_a_sentence_hides_no_diagnosis(fields, text):
    assert (fields(text).organ, fields(text).findings) == (POLYP.organ, POLYP.findings)


def test_a_cancer_above_a_diagnosis_that_has_only_its_feature_is_not_dropped(fields, label):
    text = "- Squamous cell carcinoma\nDIAGNOSIS:\nCervix, biopsy:\nLymphovascular invasion is present."
    assert (fields(text).findings[0].term, label(text).report) == ("squamous cell carcinoma", None)


def test_a_history_alone_is_no_diagnosis(label):
    assert label("Stomach, biopsy.\nClinical history: Adenocarcinoma.").cause is Cause.NO_DIAGNOSIS


@pytest.mark.parametrize(
    ("text", "organ", "term", "values"),
    [
        (
            "SYNOPTIC REPORT\nProcedure: Sigmoidectomy\nTumor site: Sigmoid colon\nHistologic type: Adenocarcinoma\n"
            "Histologic grade: Poorly differentiated\nTumor size: 3.1 cm\nMargins: Uninvolved by carcinoma",
            "Colon",
            "adenocarcinoma",
            {"differentiation": "poorly"},
        ),
        (
            "Diagnosis:\nProstate, prostatectomy: Acinar adenocarcinoma, see table.\nSynoptic report:\n"
            "Primary Gleason pattern: 4\nSecondary Gleason pattern: 3\nSeminal vesicle invasion: Not identified",
            "Prostate",
            "acinar adenocarcinoma",
            {"gleason_primary": 4, "gleason_secondary": 3, "gleason_score": 7, "grade_group": 3},
        ),
        (
            "Diagnosis:\nA. Sentinel lymph node, excision: No tumor.\nB. Breast, mastectomy: Invasive carcinoma.\n"
            "Cancer case summary:\nHistologic type: Invasive ductal carcinoma\nNottingham grade: 3\nER: positive",
            "Breast",
            NST,
            {"nottingham_grade": 3},
        ),
    ],
    ids=["alone", "under the diagnosis", "under several parts"],
)
def test_a_synoptic_table_is_read(label, text, organ, term, values):
    assert (label(text).report.organ, label(text).report.findings) == (organ, (Finding(term, tuple(values.items())),))


@pytest.mark.parametrize(
    "rest",
    [
        "\nB. Bladder neck, biopsy: Benign.\nStaging sheet\nGleason score: 3+4=7",
        "\nComment: The Gleason score is 3+4=7.",
        "\nGross description: A 40 g gland.\nPrimary pattern: 3\nSecondary pattern: 4",
        " Gleason pattern\nPrimary: 3\nSecondary: 4",
    ],
)
def test_a_resection_finds_its_grade_wherever_the_table_stands(label, rest):
    report = label(f"History: Gleason 4+5.\nDiagnosis:\nA. Prostate, prostatectomy: Adenocarcinoma.{rest}").report
    assert [report.findings[0].get(name) for name in ("gleason_primary", "gleason_secondary")] == [3, 4]
