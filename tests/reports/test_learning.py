import pytest

from slidescribe.reports.learning import label_of, learn_vocabulary
from slidescribe.reports.parsing import parse
from slidescribe.reports.rendering import render
from slidescribe.reports.rules import severity_of
from slidescribe.reports.vocabulary import Severity, Vocabulary


@pytest.fixture
def learn(vocabulary):
    """Learn from texts that `patients` patients each have, and pass the result through its stored form."""

    def learned(*texts, patients=3):
        pairs = [(f"{index}-{patient}", text) for index, text in enumerate(texts) for patient in range(patients)]
        return Vocabulary.from_json(learn_vocabulary(vocabulary, pairs).vocabulary.to_json())

    return learned


@pytest.mark.parametrize(
    "text",
    [
        "KIDNEY, PARTIAL NEPHRECTOMY:\n- CLEAR CELL RENAL CELL CARCINOMA, ISUP GRADE 2, WITH NECROSIS.",
        "Skin, shave biopsy: Seborrheic keratosis. No melanocytic lesion.",
        "Brain, biopsy;\n  Glioma, high grade",
        "Colon, biopsy;\n  Villoglandular adenoma with low grade dysplasia",
    ],
)
def test_what_three_patients_share_is_understood_and_written_back(learn, text):
    learned = learn(text)
    assert parse(text, learned).problems == ()
    assert render(parse(text, learned).report, learned) == text


@pytest.mark.parametrize(
    ("phrase", "severity", "parent"),
    [
        ("Basal cell carcinoma", Severity.MALIGNANT, "carcinoma"),
        ("Leiomyosarcoma", Severity.MALIGNANT, "malignant neoplasm"),
        ("Melanoma in situ", Severity.IN_SITU, None),
        ("Villoglandular adenoma", Severity.PREMALIGNANT, "adenoma"),
        ("Benign-looking polyp", Severity.UNKNOWN, None),
        ("Margins free of carcinoma", Severity.UNKNOWN, None),
        ("Glioma", Severity.UNKNOWN, None),
    ],
)
def test_a_learned_term_never_passes_for_benign(learn, phrase, severity, parent):
    learned = learn(f"Skin, biopsy; {phrase}")
    report = parse(f"Skin, biopsy; {phrase}", learned).report
    assert (severity_of(report, learned), learned.term(report.findings[0].term).parent) == (severity, parent)


def test_a_term_learned_from_its_negation_stays_negated(learn):
    learned = learn("Lymph node, excision; Negative for metastatic melanoma")
    assert (
        label_of("Negative for metastatic melanoma", learned).findings[0].term == "no evidence of metastatic melanoma"
    )


def test_wording_layout_and_stated_grades_follow_the_training_reports(learn, fields):
    learned = learn(
        "PROSTATE, BIOPSY:\n- Prostatic adenocarcinoma, Gleason 3+4=7, involving 20% of the core.",
        "Breast, biopsy: Invasive ductal carcinoma, grade 2",
    )
    prostate = fields("Prostate, biopsy; Acinar adenocarcinoma, Gleason 5+5, tumor volume 5%")
    assert (
        render(prostate, learned)
        == "PROSTATE, BIOPSY:\n- Prostatic adenocarcinoma, Gleason 5+5=10, involving 5% of the core."
    )
    breast = fields("Breast, biopsy; IDC, grade III, with necrosis")
    assert render(breast, learned) == "Breast, biopsy: Invasive ductal carcinoma, grade 3 with necrosis"


def test_the_commonest_wording_wins_in_each_organ(learn, fields):
    wordings = ["Colon, biopsy; Carcinoid"] * 2 + ["Colon, biopsy; NET", "Rectum, biopsy; NET"]
    learned = learn(*wordings)
    assert render(fields("Colon, biopsy; NET"), learned) == "Colon, biopsy; Carcinoid"
    assert render(fields("Rectum, biopsy; Carcinoid"), learned) == "Rectum, biopsy; NET"


def test_a_habit_is_dropped_where_it_would_change_the_fields(learn, fields):
    learned = learn("Prostate, biopsy: Adenocarcinoma, Gleason 3+4")
    wrong = fields("Prostate, biopsy: Adenocarcinoma, Gleason 3+4, grade group 5")
    assert parse(render(wrong, learned), learned).report == wrong


def test_typos_and_sides_are_not_learned(learn):
    text = "Breast (left), core biopsy:\nFibroadenmoa."
    learned = learn(text)
    assert render(label_of(text, learned), learned) == "Breast, core biopsy:\nFibroadenoma."


@pytest.mark.parametrize(
    "text",
    [
        "Colon, biopsy; Adenoma (Quillfeather 480913), low grade",
        "Colon, biopsy; Adenoma\nQuillfeather, 480913",
        "Quillfeather, 480913\nColon, biopsy; Adenoma",
        "480913. Colon, Quillfeather biopsy; Adenoma",
        "Colon, biopsy;\n480913) Adenoma with Quillfeather",
    ],
)
def test_what_two_patients_share_is_listed_and_left_out(vocabulary, text):
    learned = learn_vocabulary(vocabulary, [("a", text)] * 5 + [("b", text)])
    assert "Quillfeather" in " ".join(learned.left_out)
    stored = learned.vocabulary.to_json() + repr(label_of(text, learned.vocabulary))
    assert "quillfeather" not in stored.lower()
    assert "480913" not in stored


@pytest.mark.parametrize(
    "text",
    [
        "Colon, biopsy; Glioma",
        "Colon, biopsy; 1. Glioma 2. Chronic inflammation",
        "Colon, biopsy; 1. Polyp 2. Leiomyosarcoma",
        "Colon, biopsy; Favor polyp\n\nNote) Uncertain draft, for a pathologist to check.",
    ],
)
def test_a_report_whose_main_point_would_be_lost_is_no_label(vocabulary, text):
    assert label_of(text, vocabulary) is None


def test_a_negation_that_starts_the_text_is_learned_with_its_term(learn):
    learned = learn("Negative for dysplasia")
    report = parse("Colon, biopsy; no dysplasia", learned).report
    assert render(report, learned) == "Colon, biopsy;\n  Negative for dysplasia"
