import json

import pytest

from slidescribe.curation.reports.questions import about_phrase, with_own_numbers
from slidescribe.curation.reports.standardising import StandardReport, standardise
from slidescribe.reports.labels import read_label
from slidescribe.reports.parsing import MAX_CHARACTERS, parse
from slidescribe.reports.render import render
from slidescribe.reports.vocabulary import load_vocabulary

TERMS = load_vocabulary()
ADENOMA = "Colon, biopsy;\n  Tubular adenoma"


def standard(text, organ=None, procedure=None, answers=None):
    return standardise(text, organ, procedure, answers or {}, TERMS)


def written(text, *columns, **options):
    result = standard(text, *columns, **options)
    assert result.report, result.questions
    assert result.text == render(result.report, TERMS)
    assert read_label(result.text, TERMS).report == result.report
    return result.text


def question(text, *columns, **options):
    result = standard(text, *columns, **options)
    assert result.report is None
    [asked] = result.questions
    return asked


@pytest.mark.parametrize(
    "text",
    [
        "Sigmoid colon, 30 cm from anal verge, biopsy: tubular adenoma.",
        "COLON (LEFT), BIOPSY - TUBULAR ADENOMA",
        "Patient: Colin J. Smith, MRN 7710445\nColon, biopsy: tubular adenoma",
        "Name: Smith, Ann  DOB: 01/02/1960  Sex: F\r\nDiagnosis: Colon, biopsy; Tubular adenoma",
        "Colon, biopsy; Tubular adenoma (patient: Ann Smith, record no. 7710445)",
        "Colon, biopsy; Tubular adenoma. Signed by Dr. Smith",
        "Clinical history: Adenocarcinoma in 2019.\nLymphoma.\nColon, biopsy;\nTubular adenoma",
        "Clinical history: Bleeding. Adenocarcinoma. Colon, biopsy; tubular adenoma",
        "Colon, biopsy\nClinical diagnosis: carcinoma\nFinal diagnosis: tubular adenoma",
        "Colon, biopsy; Tubular adenoma.\nClinical history: carcinoma",
        "Colon, biopsy; Tubular adenoma. History of colon cancer.",
        "Colon, biopsy; Tubular adenoma, seen with Ann Smith",
    ],
)
def test_what_no_slide_shows_is_left_out(text):
    assert written(text) == ADENOMA


def test_old_terms_become_who_terms():
    text = written("Left breast, 2 o'clock, core biopsy: infiltrating ductal carcinoma")
    assert text == "Breast, core-needle biopsy;\n  Invasive carcinoma of no special type"


@pytest.mark.parametrize(
    "text",
    [
        "Colon, biopsy; Tubular adenoma. Patient: Ann Smith. Adenocarcinoma",
        "Colon, biopsy; Tubular adenoma. Patient: Ann Smith, adenocarcinoma",
        "Colon, biopsy;\n1. Tubular adenoma\nHistory: polyps\n2. Adenocarcinoma",
    ],
)
def test_a_finding_after_an_aside_is_kept(text):
    assert "denocarcinoma" in written(text)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Colon, biopsy; Tubular adenoma. History of polyps, now frobnoma", "phrase"),
        ("Colon, biopsy; No tumor present. Lesion at base", "phrase"),
        ("Colon, biopsy; Suspicious for adenocarcinoma", "equivocal"),
        ("Colon, biopsy: cannot exclude adenocarcinoma", "equivocal"),
        ("Colon, biopsy; Adenoma versus adenocarcinoma", "equivocal"),
        ("Lung, biopsy; Non-small cell carcinoma, favor adenocarcinoma", "equivocal"),
        ("Prostate, biopsy; Acinar adenocarcinoma, Gleason score 7 (3+4), grade group 5", "contradictory"),
        ("Prostate, biopsy; Acinar adenocarcinoma, tumor volume: 7710445%", "contradictory"),
        ("Tubular adenoma", "incomplete"),
        ("Colon, biopsy; No tumor present\nHistory: bleeding\nAdenocarcinoma", "incomplete"),
        ("Colon, biopsy; Tubular adenoma\nAs written) Ann Smith", "incomplete"),
        ("\x00\ufffd\ufffd", "incomplete"),
        pytest.param(ADENOMA + " " * MAX_CHARACTERS, "incomplete", id="too long"),
    ],
)
def test_what_is_not_plain_is_asked(text, kind):
    assert question(text).kind == kind


@pytest.mark.parametrize(
    "text",
    [
        "A. Colon, ascending, biopsy: Tubular adenoma\nB. Colon, sigmoid, biopsy: Adenocarcinoma",
        "Prostate, left, biopsy: Benign prostatic tissue. Prostate, right, biopsy: Adenocarcinoma, Gleason 3+3=6",
        "Prostate, biopsy: Left apex: Adenocarcinoma, Gleason 3+3=6. Right base: Adenocarcinoma, Gleason 4+4=8",
        "1. Colon, biopsy: Tubular adenoma\n2. Colon, biopsy: Adenocarcinoma",
        "Colon, biopsy:\nA. Tubular adenoma\nB. Adenocarcinoma",
        "Colon, biopsy;\na) Tubular adenoma\nb) Adenocarcinoma",
        "Colon, biopsy: B. Tubular adenoma. C. Adenocarcinoma",
        "Colon, biopsy: Specimen 1 - Tubular adenoma. Specimen 2 - Adenocarcinoma",
        "Colon, biopsy: Tubular adenoma\nAt 30 cm: Adenocarcinoma",
        "Colon, biopsy: Tubular adenoma (ascending). Adenocarcinoma (sigmoid)",
        "Colon, biopsy: Schleimhautpolyp\nSigma, Biopsie: Adenocarcinoma",
    ],
)
def test_several_specimens_are_never_one_label(text):
    asked = question(text)
    assert asked.kind == "specimens"
    assert written(text, answers={asked.code: ADENOMA}) == ADENOMA
    for unhelpful in ("drop", "keep", text):
        assert question(text, answers={asked.code: unhelpful}).code == asked.code


def test_lettered_details_are_of_one_specimen():
    assert len(parse("Breast, biopsy; DCIS\n a) Type: solid\n b) Necrosis: absent", TERMS).specimens) == 1


def test_a_resection_takes_its_main_tumor():
    result = standard("A. Colon, colectomy: Adenocarcinoma, 4 cm\nB. Lymph node, biopsy: No tumor present")
    assert (result.text, result.is_the_main_tumor) == ("Colon, colectomy;\n  Adenocarcinoma", True)


def test_an_answer_to_a_phrase_can_bring_a_second_specimen_to_light():
    text = "Colon, biopsy: Tubular adenoma\nSigma: Karzinom"
    assert question(text, answers={question(text).code: "Sigmoid: adenocarcinoma"}).kind == "specimens"


def test_columns_complete_the_header_and_never_lend_their_own_words():
    assert written("Tubular adenoma", "left colon", "BX") == ADENOMA
    assert written("Biopsy: tubular adenoma", "colon") == ADENOMA
    assert written("Colon: tubular adenoma", None, "biopsy") == ADENOMA
    assert written(ADENOMA, "see Ann Smith") == ADENOMA
    assert question(ADENOMA, "Lung").kind == "contradictory"
    asked = question("Tubular adenoma", "Dickdarm", "biopsy")
    assert written("Tubular adenoma", "dickdarm", "biopsy", answers={asked.code: "Colon"}) == ADENOMA
    assert question(ADENOMA, "Lung").code != question(ADENOMA, "Breast").code
    assert written("Tubular adenoma", "colon") == "Colon;\n  Tubular adenoma"
    assert written("Invasive ductal carcinoma, grade 2", "Breast", "biopsy").endswith("special type, grade II")


def test_like_phrases_are_one_question_and_keep_their_own_numbers():
    first, second = (
        "Prostate, biopsy; Azinuskarzinom Befall 40%",
        "Prostate, bx: AZINUSKARZINOM BEFALL 5 %.",
    )
    asked = question(first)
    assert (asked.text, asked.code) == ("Azinuskarzinom Befall #%", question(second).code)
    answers = {asked.code: "Acinar adenocarcinoma, tumor volume: #%"}
    assert written(first, answers=answers).endswith("tumor volume: 40%")
    assert written(second, answers=answers).endswith("tumor volume: 5%")
    assert written(first.replace("40", "12,5"), answers=answers).endswith("tumor volume: 12.5%")
    assert question("Colon, biopsy; Wien 3").code != question("Colon, biopsy; Wien 4").code


@pytest.mark.parametrize("amount", ["<5", "10-20", "> 90"])
def test_an_answer_keeps_a_bound_or_a_range(amount):
    asked = question(f"Prostate, biopsy; Azinuskarzinom Befall {amount}%")
    assert asked.text == "Azinuskarzinom Befall #%"
    assert with_own_numbers("tumor volume: #%", f"Befall {amount}%") == f"tumor volume: {amount}%"


def test_each_kind_of_answer():
    text = "Colon, biopsy; Tubular adenoma, frobnoma"
    code = question(text).code
    assert written(text, answers={code: "Drop"}) == ADENOMA
    assert written(text, answers={code: '"drop"'}) == ADENOMA
    assert standard(text, answers={code: "EXCLUDE."}) == StandardReport()
    for unhelpful in ("keep", "frobnoma", "No", "none", "yes", "-", "?", "delete", "OK", "by Ann Smith"):
        still = question(text, answers={code: unhelpful})
        assert (still.code, "does not settle" in still.why, "--vocabulary" in still.why) == (code, True, True)
    assert question("#N/A", "colon", "biopsy").text == "[colon, biopsy] #N/A"

    hedged = "Colon, biopsy; suspicious for adenocarcinoma"
    code = question(hedged).code
    assert written(hedged, answers={code: "keep"}).endswith("Suspicious for adenocarcinoma")
    assert written(hedged, answers={code: ADENOMA}) == ADENOMA
    assert "does not settle" in question(hedged, answers={code: hedged}).why
    # A question about the bare diagnosis would be shared with the reports of other organs.
    assert question(hedged, answers={code: "Adenocarcinoma"}).code == code
    assert question(hedged, answers={code: "ok"}).code == code

    wrong = "Prostate, biopsy; Acinar adenocarcinoma, Gleason score 7 (3+4), grade group 5"
    assert question(wrong, answers={question(wrong).code: "keep"}).kind == "contradictory"


def test_a_hedge_in_prose_can_be_kept():
    text = "Colon, biopsy: cannot exclude adenocarcinoma"
    assert written(text, answers={question(text).code: "keep"}).endswith("Cannot exclude adenocarcinoma")


def test_an_answer_holds_where_its_phrase_stands_alone_even_if_that_is_understood():
    answers = {about_phrase("Chronic inflammation").code: "exclude", about_phrase("Karzinom").code: "adenocarcinoma"}
    assert standard("Colon, biopsy; Tubular adenoma. Chronic inflammation.", answers=answers) == StandardReport()
    assert written(f"{ADENOMA}\nClinical history: chronic inflammation", answers=answers) == ADENOMA
    assert written("Colon, biopsy; Karzinom", answers=answers).endswith("Adenocarcinoma")
    assert question("Colon, biopsy; kein Karzinom", answers=answers).text == "kein Karzinom"


def test_reg_reports_keep_their_fields_or_are_asked_about(shared_data):
    texts = sorted({one["report"] for one in json.loads((shared_data / "reg" / "train.json").read_text())})[::3]
    accepted = {text: report for text in texts if (report := standard(text).report)}
    assert len(accepted) > 0.85 * len(texts)
    assert all(report == parse(text, TERMS).report for text, report in accepted.items())
