"""Reports as people type them. Each is read as they meant it, or is set aside as written: never a third thing."""

import pytest

from slidescribe.reports.report import Finding

LVI, PNI = "lymphovascular invasion", "perineural invasion"


@pytest.mark.parametrize(
    "form",
    [
        "LVI-, PNI+",
        "LVI -\nPNI +",
        "LVI- PNI",
        "LVI \uff08\u2212\uff09, PNI: +ve",
        "LVI no\nPNI yes",
        "LVI\tno\nPNI\tyes",
        "LVI - no\nPNI - yes",
        "LVI:\nabsent\nPNI:\npresent",
        "LVI ..... absent\nPNI: present",
        "without LVI and with PNI",
        "w/o LVI, but with PNI",
    ],
)
def test_each_answer_of_a_form_goes_to_its_own_question(fields, form):
    report = fields(f"Colon, biopsy;\nAdenocarcinoma\n{form}")
    assert report.findings == (Finding("adenocarcinoma", accompanied_by=(f"no evidence of {LVI}", PNI)),)
    assert report.unrecognised == ()


@pytest.mark.parametrize(
    "line",
    [
        "LVI:",
        "LVI:\nPNI:",
        "LVI:\nCannot be determined",
        "LVI (n/a)",
        "LVI (0)",
        "LVI - unknown",
        "LVI (+/-)",
        "LVI: yes/no",
        "LVI: present / absent",
        "LVI absent PNI present",
        "LVI- focal",
        "LVI -\nMargins clear",
        "[ ] LVI",
        "___ LVI",
        "Lymphoma:",
        "Lymphoma - n/a",
        "Lymphoma:\nnot assessed",
        "Lymphoma (0/12)",
        "Margins:\nNegative for carcinoma",
        "Not identified:\nLymphoma\nMelanoma",
        "Negative for:\nLymphoma\nMelanoma",
        "NO EVIDENCE OF RECURRENT\nLYMPHOMA",
        "Susp. lymphoma",
        "Differential diagnosis: lymphoma, melanoma",
        "No dysplasia and lymphoma is present",
        "Lymphoma, probably",
        "Lymphoma - less likely",
        "Lymphoma. Not confirmed.",
        "Lymphoma. Negative.",
        "Lymphoma and LVI is not identified",
    ],
)
def test_what_could_mean_either_is_no_finding(fields, line):
    report = fields(f"Colon, biopsy;\nAdenocarcinoma.\n{line}")
    assert report.findings == (Finding("adenocarcinoma"),)
    assert report.unrecognised


@pytest.mark.parametrize(
    "text",
    [
        "Prostate; Adenocarcinoma, Gleason score 6 - 7",
        "Prostate; Adenocarcinoma, Gleason grade 3",
        "Prostate; Adenocarcinoma, tumor volume: 5% - 10%",
        "Prostate; Adenocarcinoma, not Gleason 4+4",
        "Breast; IDC, grade 1 - 2",
        "Breast; IDC, grade 2a",
        "Colon; Adenocarcinoma, grade 2/3",
        "Breast; IDC, mitoses: 2 (per 10 HPF)",
        "Breast; IDC, mitotic count: 2",
        "Breast; IDC, ER positive (score 8)",
        "Breast; IDC\nER: positive\nScore 8",
        "Breast; IDC. Fibroadenoma, grade 2",
        "Breast; IDC, fibrosis grade 2",
        "Cervix; HSIL (CIN 2, 3)",
        "Cervix; HSIL (CIN 2+)",
        "Stomach; Chronic gastritis with mild atrophy",
        "Stomach; Chronic gastritis with atrophy (marked)",
        "Stomach; Chronic gastritis\nAtrophy: mild",
    ],
)
def test_a_range_or_another_things_grade_is_not_taken_for_the_grade(fields, problems, text):
    assert fields(text).findings
    assert [finding.attributes for finding in fields(text).findings if finding.attributes] == []
    assert fields(text).unrecognised
    assert problems(text, "contradiction") == []


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("A typical carcinoid", ["typical carcinoid"]),
        ("HSIL/CIN 3", ["high-grade squamous intraepithelial lesion"]),
        ("Adenoma? Carcinoma?", ["possible adenoma", "possible carcinoma"]),
        ("DDx:\n- adenoma\n- carcinoma", ["possible adenoma", "possible carcinoma"]),
        ("There is no dysplasia and there is carcinoma", ["no evidence of dysplasia", "carcinoma"]),
        ("Adenoma. Neg. for carcinoma", ["adenoma", "no evidence of carcinoma"]),
        ("Adenocarcinoma, no evidence of emboli", ["adenocarcinoma"]),
        ("Adenocarcinoma, no. 2", ["adenocarcinoma"]),
        ("Adenocarcinoma -\nLVI present", ["adenocarcinoma"]),
        ("Adenocarcinoma\nIn situ carcinoma: present", ["adenocarcinoma", "carcinoma in situ"]),
        ("Urothelial carcinoma\nInvasive: no", ["urothelial carcinoma"]),
        ("Chronic gastritis, active inflammation absent", ["chronic gastritis"]),
    ],
)
def test_words_go_with_the_term_that_they_are_about(fields, text, terms):
    assert [finding.term for finding in fields(f"Lung, biopsy;\n{text}").findings] == terms


@pytest.mark.parametrize("aside", [" (40%)", ", 3/12 cores", ", at left apex", " (previously 3+3)"])
def test_an_aside_leaves_the_grade_before_it(fields, aside):
    assert fields(f"Prostate; Adenocarcinoma, Gleason 3+4{aside}").findings[0].get("grade_group") == 2


def test_a_negation_at_the_end_does_not_deny_what_with_affirms(fields):
    report = fields("Stomach; Chronic gastritis with atrophy and H. pylori negative")
    assert report.findings == (Finding("chronic gastritis"),)


def test_the_organ_is_the_one_that_was_sampled(fields):
    assert fields("Liver, biopsy; Adenocarcinoma of the colon").organ is None


def test_a_header_names_what_was_taken_and_not_what_was_found(fields):
    assert fields("Colon cancer, biopsy: no tumor present").findings == (Finding("no tumor present"),)


@pytest.mark.parametrize(
    "text",
    [
        "Prostate, biopsy;\nA. Left apex: Adenocarcinoma\nB. Right apex: No tumor present",
        "1. Stomach, biopsy: No tumor present\n2. Colon, biopsy: Tubular adenoma",
        "Bladder, TURBT: Invasive urothelial carcinoma, muscularis propria is present and free of tumor",
    ],
)
def test_no_tumor_elsewhere_is_no_contradiction(problems, text):
    assert problems(text, "contradiction") == []


@pytest.mark.parametrize(
    "text",
    [
        "Either adenoma",
        "Fungal infarction",
        "Dysplastic",
        "Dysphagia",
        "Cancel",
        "Nomalignancy",
        "Nephrosis",
        "Fibrosing",
        "Gastrostomy",
        "Vasectomy",
        "Unclear grade 2",
    ],
)
def test_a_word_in_its_own_right_is_no_typo(fields, problems, text):
    assert problems(f"Breast; IDC\n{text}", "typo") == []
    assert fields(f"Breast; IDC\n{text}").unrecognised == (text,)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("adenocarcnioam", "adenocarcinoma"),
        ("negtive for carcionma", "negative for carcinoma"),
        ("smoll cell carcinoma", "small cell carcinoma"),
        ("adenoma, necrosis absnet", "adenoma, necrosis absent"),
    ],
)
def test_a_slip_is_still_mended(fields, typed, meant):
    assert fields(f"Lung; {typed}") == fields(f"Lung; {meant}")


@pytest.mark.parametrize(
    "text",
    [
        "Stomach, biopsy; Cannot exclude dysplasia, high grade dysplasia, and carcinoma",
        "Cervix, biopsy; Suspicious for dysplasia, CIN 3",
        "Cervix, biopsy; Suspicious for HSIL, CIN 2, CIN 3",
        "Cervix, biopsy; Suspicious for CIN 1, CIN 3",
        "Cervix, biopsy; Suspicious for SIL, CIN 1",
    ],
)
def test_a_grade_after_a_hedge_is_no_plain_diagnosis(fields, text):
    assert all(finding.term.startswith(("cannot exclude", "suspicious for")) for finding in fields(text).findings)
