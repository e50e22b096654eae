import pytest

from slidescribe.reports.labels import read_label
from slidescribe.reports.parsing import MAX_CHARACTERS, parse
from slidescribe.reports.render import render
from slidescribe.reports.templates import with_templates
from slidescribe.reports.vocabulary import Vocabulary


@pytest.fixture
def learn(vocabulary):
    """Learn from texts, and pass the result through its stored form."""
    return lambda *texts: Vocabulary.from_json(with_templates(vocabulary, texts).to_json())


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
    assert render(read_label(text, learned).report, learned) == "Breast, core biopsy:\nFibroadenoma."


@pytest.mark.parametrize(
    "text",
    [
        "Colon, biopsy; Adenoma (Quillfeather 480913), low grade",
        "Colon, biopsy; Adenoma\nQuillfeather, 480913",
        "Quillfeather, 480913\nColon, biopsy; Adenoma",
        "480913. Colon, Quillfeather biopsy; Adenoma",
        "Colon, biopsy;\n480913) Adenoma with Quillfeather",
        "Patient: Quillfeather\nMRN: 480913\nDIAGNOSIS:\nColon, biopsy: Adenoma.",
        "Colon, biopsy: Adenoma.\nElectronically signed by Dr. Quillfeather, 480913",
        "Colon, biopsy: Adenoma.\nComment: Telephoned to Quillfeather on 480913.",
        "Colon, biopsy: Adenoma.\nADDENDUM: Quillfeather agrees, see 480913.",
        "Colon (Quillfeather 480913), biopsy: Adenoma.",
        "Colon, biopsy 480913: Quillfeather adenoma.",
        "Colon, biopsy: Adenoma, 480913 mm, margins inked by Quillfeather.",
        "Colon, biopsy: Adenocarcinoma, Quillfeather, 480913, well differentiated.",
        "Prostate, biopsy: Adenocarcinoma, Gleason 3+4 (480913) per Quillfeather.",
        "Part 480913: Colon, biopsy: Adenoma, negative for Quillfeather.",
        "Colon, biopsy; Adenoma\nAs written) Quillfeather 480913",
        "Colon, biopsy; Adenoma\nDetail) Quillfeather: 480913",
    ],
)
def test_no_word_is_learned_however_many_reports_share_it(learn, text):
    learned = learn(*[text] * 50)
    stored = learned.to_json() + repr(read_label(text, learned).report)
    assert "quillfeather" not in stored.lower()
    assert "480913" not in stored


def test_an_unknown_diagnosis_is_never_learned(learn, vocabulary):
    text = "Colon, biopsy; Vorloma"
    learned = learn(*[text] * 50)
    assert learned.terms == vocabulary.terms
    assert learned.rows.templates == {}
    assert read_label(text, learned).report is None


@pytest.mark.parametrize(
    "text",
    [
        "A. COLON, BIOPSY: Adenoma.\nB. STOMACH, BIOPSY: Chronic gastritis.",
        "COLON, BIOPSY: Suspicious for adenocarcinoma.",
        "COLON, BIOPSY: Adenoma. " + "x" * MAX_CHARACTERS,
    ],
    ids=["several parts", "hedged", "too long"],
)
def test_a_report_that_gives_no_label_teaches_no_habit(learn, text):
    assert learn(text, "Colon, biopsy; Lipoma").rows.templates == learn("Colon, biopsy; Lipoma").rows.templates != {}


def test_a_negation_that_starts_the_text_is_learned_with_its_term(learn):
    learned = learn("Negative for dysplasia")
    report = parse("Colon, biopsy; no dysplasia", learned).report
    assert render(report, learned) == "Colon, biopsy;\n  Negative for dysplasia"
