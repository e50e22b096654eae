"""Reports as people type them. Each is read as they meant it, or is set aside as written: never a third thing."""

import pytest

from slidescribe.reports.report import Finding

LVI, PNI = "lymphovascular invasion", "perineural invasion"
LYMPHOMA, MELANOMA = "malignant lymphoma", "malignant melanoma"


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
        "[ ] LVI",
        "___ LVI",
        "Lymphoma:",
        "Lymphoma - n/a",
        "Lymphoma:\nnot assessed",
        "Lymphoma (0/12)",
        "Lymphoma, probably",
        "Lymphoma - less likely",
        "Lymphoma. Not confirmed.",
        "Lymphoma. Negative.",
    ],
)
def test_what_could_mean_either_is_no_finding(fields, line):
    report = fields(f"Colon, biopsy;\nAdenocarcinoma.\n{line}")
    assert report.findings == (Finding("adenocarcinoma"),)
    assert report.unrecognised


@pytest.mark.parametrize(
    ("line", "terms"),
    [
        ("LVI -\nMargins clear", [f"no evidence of {LVI}"]),
        ("Margins:\nNegative for carcinoma", []),
        ("Not identified:\nLymphoma\nMelanoma", [f"no evidence of {LYMPHOMA}", f"no evidence of {MELANOMA}"]),
        ("Negative for:\nLymphoma\nMelanoma", [f"no evidence of {LYMPHOMA}", f"no evidence of {MELANOMA}"]),
        ("NO EVIDENCE OF RECURRENT\nLYMPHOMA", [f"no evidence of {LYMPHOMA}"]),
        ("Susp. lymphoma", [f"suspicious for {LYMPHOMA}"]),
        ("Differential diagnosis: lymphoma, melanoma", [f"possible {LYMPHOMA}", f"possible {MELANOMA}"]),
    ],
)
def test_a_line_under_the_diagnosis_is_read_as_it_was_meant(fields, taught, line, terms):
    text = f"Colon, biopsy;\nAdenocarcinoma.\n{line}"
    assert taught(text) == ["adenocarcinoma", *terms]
    assert fields(text).unrecognised == ()


@pytest.mark.parametrize(
    ("line", "findings"),
    [
        ("No dysplasia and lymphoma is present", (Finding("adenocarcinoma"), Finding("no evidence of dysplasia"))),
        ("Lymphoma and LVI is not identified", (Finding("adenocarcinoma", (), (f"no evidence of {LVI}",)),)),
    ],
)
def test_a_negation_of_unclear_reach_denies_only_its_neighbour(fields, line, findings):
    report = fields(f"Colon, biopsy;\nAdenocarcinoma.\n{line}")
    assert (report.findings, report.unclear) == (findings, (line,))


@pytest.mark.parametrize(
    "text",
    [
        "Prostate; Adenocarcinoma, Gleason score 6 - 7",
        "Prostate; Adenocarcinoma, Gleason grade 3",
        "Prostate; Adenocarcinoma, tumor volume: 5% - 10%",
        "Prostate; Adenocarcinoma, not Gleason 4+4",
        "Prostate; Adenocarcinoma, Gleason score 3 t 4 = 7",
        "Liver; Hepatocellular carcinoma\nChronic hepatitis\nGrade 1",
        "Breast; IDC, grade 1 - 2",
        "Breast; IDC, grade 2a",
        "Colon; Adenocarcinoma, grade 2 to 3",
        "Breast; IDC, mitoses: 2 (per 10 HPF)",
        "Breast; IDC, mitotic count: 2",
        "Breast; IDC\nER: positive\nScore 8",
        "Breast; IDC. Fibroadenoma, grade 2",
        "Breast; IDC, fibrosis grade 2",
        "Cervix; HSIL (CIN 2+)",
        "Stomach; Chronic gastritis\nAtrophy: mild",
    ],
)
def test_a_range_or_another_things_grade_is_not_taken_for_the_grade(fields, problems, text):
    assert fields(text).findings
    assert [finding.attributes for finding in fields(text).findings if finding.attributes] == []
    assert fields(text).unrecognised
    assert problems(text, "contradiction") == []


@pytest.mark.parametrize(
    ("text", "finding"),
    [
        ("Colon; Adenocarcinoma, grade 2/3", Finding("adenocarcinoma", (("histologic_grade", 2),))),
        ("Breast; IDC, ER positive (score 8)", Finding("invasive carcinoma of no special type")),
        ("Cervix; HSIL (CIN 2, 3)", Finding("high-grade squamous intraepithelial lesion")),
        ("Cervix; HSIL (CIN 2/3)", Finding("high-grade squamous intraepithelial lesion")),
        ("Stomach; Chronic gastritis with mild atrophy", Finding("chronic gastritis", (), ("atrophy",))),
        ("Stomach; Chronic gastritis with atrophy (marked)", Finding("chronic gastritis", (), ("atrophy",))),
    ],
)
def test_a_usual_way_to_write_a_scale_is_understood(fields, problems, text, finding):
    assert (fields(text).findings, fields(text).unrecognised) == ((finding,), ())
    assert problems(text, "contradiction") == []


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("A typical carcinoid", ["typical carcinoid"]),
        ("HSIL/CIN 3", ["high-grade squamous intraepithelial lesion"]),
        ("Adenoma? Carcinoma?", ["possible carcinoma", "possible adenoma"]),
        ("DDx:\n- adenoma\n- carcinoma", ["possible carcinoma", "possible adenoma"]),
        ("There is no dysplasia and there is carcinoma", ["carcinoma", "no evidence of dysplasia"]),
        ("Adenoma. Neg. for carcinoma", ["adenoma", "no evidence of carcinoma"]),
        ("Adenocarcinoma, no evidence of emboli", ["adenocarcinoma"]),
        ("Adenocarcinoma, no. 2", ["adenocarcinoma"]),
        ("Adenocarcinoma -\nLVI present", ["adenocarcinoma"]),
        ("Adenocarcinoma\nIn situ carcinoma: present", ["adenocarcinoma", "carcinoma in situ"]),
        ("Urothelial carcinoma\nInvasive: no", ["urothelial carcinoma"]),
        ("Chronic gastritis, active inflammation absent", ["chronic gastritis", "no evidence of acute inflammation"]),
    ],
)
def test_words_go_with_the_term_that_they_are_about(fields, text, terms):
    assert [finding.term for finding in fields(f"Lung, biopsy;\n{text}").findings] == terms


@pytest.mark.parametrize("aside", [" (40%)", ", 3/12 cores", ", at left apex", " (previously 3+3)"])
def test_an_aside_leaves_the_grade_before_it(fields, aside):
    assert fields(f"Prostate; Adenocarcinoma, Gleason 3+4{aside}").findings[0].get("grade_group") == 2


def test_a_negation_at_the_end_does_not_deny_what_with_affirms(fields):
    report = fields("Stomach; Chronic gastritis with atrophy and H. pylori negative")
    assert report.findings == (Finding("chronic gastritis", accompanied_by=("no evidence of Helicobacter pylori",)),)
    assert report.unrecognised == ("with atrophy",)


def test_the_organ_is_the_one_that_was_sampled(fields):
    assert fields("Liver, biopsy; Adenocarcinoma of the colon").organ == "Liver"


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
        "Dysplastic",
        "Dysphagia",
        "Cancel",
        "Nomalignancy",
        "Nephrosis",
        "Fibrosing",
        "Gastrostomy",
        "Mastotomy",
        "Unclear grade 2",
    ],
)
def test_a_word_in_its_own_right_is_no_typo(fields, problems, text):
    assert problems(f"Breast; IDC\n{text}", "typo") == []
    assert fields(f"Breast; IDC\n{text}").unrecognised == (text,)


@pytest.mark.parametrize(
    ("text", "terms", "kept"),
    [
        ("Either adenoma", ["adenoma"], ("Either",)),
        ("Fungal infarction", ["infarct"], ("Fungal",)),
        ("Vasectomy", [], ()),
    ],
)
def test_a_word_that_is_close_to_a_known_one_is_read_as_itself(fields, problems, text, terms, kept):
    report = fields(f"Breast; IDC\n{text}")
    assert problems(f"Breast; IDC\n{text}", "typo") == []
    assert ([finding.term for finding in report.findings[1:]], report.unrecognised) == (terms, kept)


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


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Adenocarcinoma.\nAmendment: The diagnosis is changed from adenocarcinoma to xanthoma.", ["xanthoma"]),
        ('Adenocarcinoma.\nCorrection: "Adenocarcinoma" should read "xanthoma".', ["xanthoma"]),
        ("Adenocarcinoma.\nAmendment: Xanthoma replaces the diagnosis of adenocarcinoma.", ["xanthoma"]),
        ("Xanthoma. H. pylori immunostain is negative.", ["xanthoma"]),
        ("Xanthoma. H. pylori stain will follow.", ["xanthoma"]),
        ("Helicobacter negative chronic gastritis.", ["chronic gastritis", "no evidence of Helicobacter pylori"]),
        ("Xanthomas, none with dysplasia.", ["xanthoma", "no evidence of dysplasia"]),
        ("Xanthoma. 0/4 cores positive for carcinoma.", ["xanthoma", "no evidence of carcinoma"]),
        ("Xanthoma. Carcinoma is not seen histologically.", ["xanthoma", "no evidence of carcinoma"]),
        ("Xanthoma. The previous biopsy was reported as adenocarcinoma.", ["xanthoma"]),
        ("Adenocarcinoma in the center of the fragment.", ["adenocarcinoma"]),
        ("Xanthoma. CT showed lymphoma.", ["xanthoma"]),
        ("Xanthoma (submitted as carcinoma).", ["xanthoma"]),
    ],
)
def test_what_is_taken_back_denied_or_recalled_is_not_taught(taught, text, terms):
    assert taught(f"Stomach, biopsy: {text}") == terms


@pytest.mark.parametrize(
    "text",
    [
        "Adenocarcinoma.\nAmendment: The diagnosis of adenocarcinoma is withdrawn.",
        "Adenocarcinoma.\nAmendment: Issued for another person. Please disregard.",
        "Adenocarcinoma, grade 2.\nAmendment: The grade is corrected from 2 to 3.",
        "Adenocarcinoma, grade 2.\nAddendum: On review it is upgraded to grade 3.",
        "Adenocarcinoma.\nAmendment: The correct site is colon.",
        "Chronic gastritis.\nComment: There is a focus of high-grade dysplasia.",
        "Tubular adenoma.\nComment: There is focal high-grade dysplasia.",
        "Normal mucosa with a fragment of carcinoma, possibly a contaminant.",
        "Xanthoma. The impression of carcinoma is not confirmed.",
        "Chronic gastritis. The rectal biopsy shows adenocarcinoma.",
    ],
)
def test_a_change_that_cannot_be_applied_holds_the_case_back(label, text):
    assert label(f"Stomach, biopsy: {text}").report is None


@pytest.mark.parametrize(
    ("text", "organ", "term", "values"),
    [
        ("Prostate: Adenocarcinoma.", "Prostate", "acinar adenocarcinoma", {}),
        ("Excision of BCC, nose: Intradermal naevus.", "Skin", "intradermal nevus", {}),
        ("Cervical esophagus, biopsy: Leiomyoma.", "Esophagus", "leiomyoma", {}),
        ("CITY CANCER HOSPITAL\nColon, biopsy: Lipoma.", "Colon", "lipoma", {}),
        ("Breast, biopsy: Ductal hyperplasia with atypia.", "Breast", "atypical ductal hyperplasia", {}),
        ("Stomach: HER2 positive adenocarcinoma, grade 3.", "Stomach", "adenocarcinoma", {"histologic_grade": 3}),
        ("Colon: Tubular adenoma. The dysplasia is severe.", "Colon", "tubular adenoma", {"dysplasia_grade": "high"}),
    ],
)
def test_words_around_a_diagnosis_cost_it_neither_organ_nor_grade(label, text, organ, term, values):
    report = label(text).report
    assert (report.organ, [(one.term, dict(one.attributes)) for one in report.findings]) == (organ, [(term, values)])


def test_a_biopsy_beside_that_of_a_cancer_is_no_part_of_its_resection(label):
    node = "A. Breast, core biopsy: Invasive lobular carcinoma.\nB. Lymph node, core biopsy: Benign tissue."
    nevus = "A. Skin, nose, wide excision: Basal cell carcinoma.\nB. Skin, back, shave biopsy: Intradermal nevus."
    assert [label(text).report for text in (node, nevus)] == [None, None]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Fibroadenoma in the right breast and carcinoma in the left", "several specimens"),
        ("Biopsies: Tubular adenoma in the cecum, adenocarcinoma in the rectum.", "several specimens"),
        ("Colon, biopsy: Hyperplastic polyp (sigmoid) and tubular adenoma (cecum)", "several specimens"),
        ("See S19-1234 (urothelial carcinoma)", "no plain diagnosis"),
        ("Bladder, biopsy: Cystitis. Compare with biopsy XY19-12, which shows urothelial carcinoma.", "another case"),
        ("Skin, re-excision: Scar. Carcinoma appears to have been entirely removed.", "entirely removed"),
        ("Lymph node, biopsy: Reactive. N0 metastatic carcinoma is seen.", "N0 metastatic carcinoma"),
        ("Lung: carcinoma, chromophobe type", "does not arise in this organ"),
        ("Lung, lobectomy: carcinoma, chromophobe type", "does not arise in this organ"),
        ("Lung, biopsy: Carcinoma, zorbic type", "may change the diagnosis"),
    ],
)
def test_a_cancer_that_may_be_elsewhere_gone_or_of_another_kind_gives_no_label(label, text, reason):
    assert reason in label(text).reason


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Breast, left, biopsy: Carcinoma with DCIS in the left breast.", ["carcinoma", "ductal carcinoma in situ"]),
        ("Bladder, biopsy: Chronic cystitis. See S19-1234 (urothelial carcinoma).", ["chronic cystitis"]),
        ("Bladder, biopsy: Urothelial carcinoma, see S19-1234.", ["urothelial carcinoma"]),
        ("Colon, biopsy: Adenoma (see previous report) and adenocarcinoma.", ["adenocarcinoma", "adenoma"]),
        ("Skin, re-excision: Scar. The carcinoma was entirely removed by the previous biopsy.", ["scar"]),
        ("Skin, excision: Melanoma, which appears to have been entirely removed.", ["malignant melanoma"]),
        ("Colon, resection: pT3 N0 adenocarcinoma", ["adenocarcinoma"]),
        ("Node, biopsy: Metastatic carcinoma in 0 of 12 nodes.", ["no evidence of metastatic carcinoma"]),
        ("Kidney: carcinoma, chromophobe type", ["chromophobe renal cell carcinoma"]),
        ("Lung, wedge biopsy: Usual interstitial pneumonia.", ["usual interstitial pneumonia"]),
        ("Breast, excision No. 1: Invasive lobular carcinoma.", ["invasive lobular carcinoma"]),
        ("Lung, lobectomy: Non-mucigenous adenocarcinoma.", ["adenocarcinoma"]),
        ("Lung, lobectomy: Non-mucigenous adenocarcinoma. Adenocarcinoma is 2 cm.", ["adenocarcinoma"]),
        ("Lung, lobectomy: Carcinoma of 5 cm and extending to a pleura that is tumor-free", ["carcinoma"]),
        ("SKIN, SITE OF PRIOR BIOPSY: BASAL CELL CARCINOMA.", ["basal cell carcinoma"]),
        ("Colon, biopsy: Lipoma. A stain was done to confirm or exclude carcinoma.", ["lipoma"]),
        ("BLADDER, BIOPSY: UROTHELIAL .CARCINOMA", ["urothelial carcinoma"]),
        ("Clinical\nDiagnosis: Carcinoma\nFinal diagnosis: Colon, biopsy: Adenoma", ["adenoma"]),
        ("Uterus, hysterectomy: Carcinoma. Tumor features: Histologic type: serous", ["serous carcinoma"]),
    ],
)
def test_the_words_around_a_diagnosis_are_read_for_what_they_say(taught, text, terms):
    assert taught(text) == terms


@pytest.mark.parametrize(
    ("grade", "patterns"),
    [
        ("Gleason 3+4(+5)", (3, 4, 5)),
        ("Gleason score 4+3=7 (+5)", (4, 3, 5)),
        ("PRIMARY PATTERN. 3. SECONDARY PATTERN. 4.", (3, 4, None)),
        ("PRIMARY PATTERN.\n4.\nSECONDARY PATTERN.\n5.", (4, 5, None)),
        ("Pnmary paHem: 4/5\nSecondary patlem: 3/5", (4, 3, None)),
        ("Gleason score 4 (70%) + 5 (30%) = 9", (4, 5, None)),
        ("Gleason score 3 + 4 = 7110", (3, 4, None)),
        ("Gleason score 7 (4/3)", (4, 3, None)),
        ("The primary Gleason grade is 4 and the secondary Gleason grade is 3.", (4, 3, None)),
        ("Gleason score 3 +\n4. Margins are clear", (3, 4, None)),
        ("Secondary Gleason grade: 5\nTotal Gleason score: 9", (4, 5, None)),
        ("Previous biopsy: Gleason 3+3.\nGleason 4+4", (4, 4, None)),
        ("Gleason pattern 4 and 5 components comprise 20%", (None, None, None)),
        ("Gleason score I + 3", (None, None, None)),
        ("aPrimary pattern: 3/5\nb. Secondary pattern: 3/5", (3, 3, None)),
    ],
)
def test_gleason_patterns_in_odd_layouts(label, grade, patterns):
    [finding] = label(f"Prostate, biopsy: Adenocarcinoma.\n{grade}").report.findings
    assert tuple(finding.get(f"gleason_{name}") for name in ("primary", "secondary", "tertiary")) == patterns


def test_a_features_degree_is_kept_as_a_detail(fields):
    report = fields("Stomach, biopsy: Mild chronic gastritis with mild atrophy and severe intestinal metaplasia")
    assert report.findings[0].get("inflammation_degree") == "mild"
    assert report.details == (("degree", "mild atrophy"), ("degree", "severe intestinal metaplasia"))


def test_a_comment_grades_a_cancer_that_has_only_a_subtype(label):
    text = "Cervix, biopsy: Squamous cell carcinoma, keratinizing.\nComment: The carcinoma is poorly differentiated."
    assert label(text).report.findings[0].get("differentiation") == "poorly"


def test_a_line_that_ends_in_the_next_letter_opens_that_part(fields):
    text = "URETER (A):\n-BENIGN URETER\nOLD SCAR, BLADDER, VAGINA STRIP (B):\n-INVASIVE UROTHELIAL CARCINOMA"
    assert fields(text).organ == "Urinary bladder"
