"""Diagnoses as laboratories in several countries word them. The texts and their values are model-written."""

import pytest

from slidescribe.reports.labels import Cause

DUCTAL = "invasive carcinoma of no special type"
NON_INVASIVE = "non-invasive papillary urothelial carcinoma"


@pytest.mark.parametrize(
    "denial",
    [
        "Nil malignancy.",
        "No e/o malignancy.",
        "Unremarkable for malignancy.",
        "The findings speak against malignancy.",
        "The findings are inconsistent with malignancy.",
        "The biopsy doesn't show malignancy.",
        "I cannot see any malignancy.",
        "Malignancy isn't present.",
        "Malignancy was not revealed.",
        "Malignancy could not be found.",
        "Malignancy has not been identified.",
        "Malignancy is not represented in this biopsy.",
        "Malignancy is not a feature of this biopsy.",
    ],
)
def test_a_denial_is_no_cancer(taught, denial):
    assert taught(f"Stomach, biopsy: Chronic gastritis. {denial}") == ["chronic gastritis", "no evidence of malignancy"]


def test_both_forms_of_a_carcinoma_can_be_denied_at_once(taught):
    denied = taught("Breast, core: No in situ or invasive carcinoma.")
    assert denied == ["no evidence of carcinoma", "no evidence of carcinoma in situ"]


@pytest.mark.parametrize(
    "text",
    [
        "Data for carcinoma were not obtained.",
        "Carcinoma was not elicited.",
        "Carcinoma is not definitely identified.",
        "Basal cell markers exclude adenocarcinoma.",
        "Post-radiotherapy for carcinoma.",
        "Mucosa adjacent to carcinoma.",
        "Inconclusive for malignancy.",
        "Presumably adenocarcinoma.",
        "Atypical cells, s/o adenocarcinoma.",
        "In situ or invasive carcinoma.",
        "Lymphoma-like lesion.",
        "Non-clear cell cancer.",
        "Non-basal cell cancer.",
        "Chronic cervicitis. Nothing speaks against lymphoma.",
        "Chronic cervicitis. The findings do not argue against lymphoma.",
    ],
)
def test_a_cancer_that_is_not_plainly_stated_gives_no_label(label, text):
    assert label(f"Cervix, biopsy: {text}").report is None


@pytest.mark.parametrize(
    "text",
    [
        "Adenocarcinoma, submucosa not present.",
        "Adenocarcinoma, muscularis mucosae absent.",
        "Adenocarcinoma, primary cannot be identified.",
        "Adenocarcinoma, the primary site has not been identified.",
        "Adenocarcinoma, cannot be graded.",
        "Adenocarcinoma does not cross capsule.",
        "Features are typical for adenocarcinoma.",
    ],
)
def test_a_cancer_stands_beside_a_denial_of_something_else(taught, text):
    assert taught(f"Colon, biopsy: {text}") == ["adenocarcinoma"]


@pytest.mark.parametrize(
    ("text", "organ"),
    [
        ("Left scapula, punch: Compound nevus.", "Skin"),
        ("Right tibia, shave: Squamous cell carcinoma in situ.", "Skin"),
        ("Left temporal, excision: Actinic keratosis.", "Skin"),
        ("Right frontal scalp, biopsy: Squamous cell carcinoma.", "Skin"),
        ("Left breast, shave biopsy: Seborrheic keratosis.", "Skin"),
        ("Nasal bridge, punch: Basal cell carcinoma.", "Skin"),
        ("Excision, dorsum left hand: Squamous cell carcinoma.", "Skin"),
        ("Dorsum of tongue, biopsy: Squamous cell carcinoma.", "Tongue"),
        ("Breast, punch biopsy: Invasive ductal carcinoma.", "Breast"),
        ("Femur, punch biopsy: Osteosarcoma.", "Bone"),
        ("Right frontal, biopsy: Melanoma.", "Brain"),
        ("Left temporal lobe, excision: Epidermoid cyst.", "Brain"),
        ("Cerebellum, resection: Epidermoid cyst.", "Brain"),
        ("Skull, excision: Epidermoid cyst.", "Bone"),
        ("Inferior turbinate, punch biopsy: Squamous cell carcinoma.", "Nasal cavity"),
        ("Nasal septum, punch biopsy: Chronic inflammation.", "Nasal cavity"),
        ("Renal pelvic tumour biopsy: Urothelial carcinoma.", "Renal pelvis"),
    ],
)
def test_a_landmark_is_told_from_an_organ(label, text, organ):
    assert label(text).report.organ == organ


@pytest.mark.parametrize(
    ("text", "term", "values"),
    [
        ("Skin: Basal cell cancer.", "basal cell carcinoma", {}),
        ("Breast, core: Invasive breast cancer of no special type, G2.", DUCTAL, {"nottingham_grade": 2}),
        ("Prostatic chips: Adenomyomatous hyperplasia.", "benign prostatic hyperplasia", {}),
        ("Larynx, biopsy: Severe dysplasia/carcinoma in situ.", "carcinoma in situ", {}),
        ("Cervix: LSIL (CIN I / mild dysplasia).", "low-grade squamous intraepithelial lesion", {"cin_grade": 1}),
        ("Skin, shave: IEC.", "squamous cell carcinoma in situ", {}),
        ("Skin: Squamous cell carcinoma, Bowen type.", "squamous cell carcinoma in situ", {}),
        ("Cervix, biopsy: K/C/O carcinoma. Chronic cervicitis.", "chronic cervicitis", {}),
        ("Liver, biopsy: Metastasis of adenocarcinoma.", "metastatic adenocarcinoma", {}),
        ("Liver, biopsy: Metastatic deposits of adenocarcinoma.", "metastatic adenocarcinoma", {}),
        ("Prostate: Small deposits of adenocarcinoma, Gleason 3+3.", "acinar adenocarcinoma", {"grade_group": 1}),
        ("Skin, excision: Residual deposits of squamous cell carcinoma.", "squamous cell carcinoma", {}),
        ("Node, core: Metastatic p16-positive squamous cell carcinoma.", "metastatic squamous cell carcinoma", {}),
        ("Bladder, TUR: Urothelial carcinoma, high grade, pTa.", NON_INVASIVE, {"grade": "high"}),
        ("Bladder, TUR: Urothelial carcinoma, pTis.", "urothelial carcinoma in situ", {}),
        ("Colon, polypectomy: Intramucosal adenocarcinoma (pTis).", "intramucosal adenocarcinoma", {}),
        ("Breast, core: Invasive triple-negative ductal carcinoma, NHG 3.", DUCTAL, {"nottingham_grade": 3}),
        ("Breast, core: Invasive ductal (NST) carcinoma, grade two.", DUCTAL, {"nottingham_grade": 2}),
        ("Colon, biopsy: Low differentiated adenocarcinoma.", "adenocarcinoma", {"differentiation": "poorly"}),
        ("Colon: Adenoma with low- and focally high-grade dysplasia.", "adenoma", {"dysplasia_grade": "high"}),
        ("Colon: Adenoma, no more than low grade dysplasia.", "adenoma", {"dysplasia_grade": "low"}),
        ("Prostate: Adenocarcinoma, Gleason grade 4 + grade 3.", "acinar adenocarcinoma", {"grade_group": 3}),
    ],
)
def test_a_diagnosis_is_read_with_its_grade(label, text, term, values):
    [finding] = label(text).report.findings
    assert finding.term == term
    assert values.items() <= dict(finding.attributes).items()


LEFT = "B. Left breast, lumpectomy: Invasive ductal carcinoma, grade 3."


@pytest.mark.parametrize("right", ["Fibroadenoma", "Invasive ductal carcinoma, grade 1"])
def test_two_breasts_with_different_tumors_give_no_label(label, right):
    assert label(f"A. Right breast, lumpectomy: {right}.\n{LEFT}").cause is Cause.SEVERAL_SPECIMENS
    assert label("Breast, lumpectomy:\nRight: Fibroadenoma.\nLeft: Invasive ductal carcinoma.").report is None


@pytest.mark.parametrize("right", ["No tumor present", "Invasive ductal carcinoma, grade 3"])
def test_the_other_breast_may_have_no_tumor_or_the_same(taught, right):
    assert taught(f"A. Right breast, mastectomy: {right}.\n{LEFT}") == [DUCTAL]


@pytest.mark.parametrize(
    "text",
    [
        "Scar, consistent with the site of BCC",
        "Melanoma (excised 2019) scar",
        "Melanoma scar, no residual tumor",
        "BCC biopsy site changes",
        "Changes consistent with biopsy site of melanoma in situ",
    ],
)
def test_what_a_scar_is_from_is_not_taught(label, text):
    report = label(f"Skin, excision: {text}").report
    assert report is None or [finding.term for finding in report.findings] == ["scar"]


@pytest.mark.parametrize("text", ["BCC and scar", "BCC, scar", "BCC\nScar", "Scar with residual BCC"])
def test_a_cancer_beside_a_scar_is_taught(taught, text):
    assert taught(f"Skin, excision: {text}") == ["basal cell carcinoma", "scar"]


@pytest.mark.parametrize(
    ("text", "attribute", "value"),
    [
        ("Prostate, biopsy: Prostate cancer, Gleason 4+4", "grade_group", 4),
        ("Prostate cores: Gleason 3+3=6 prostate cancer in 2 of 6 cores", "grade_group", 1),
        ("Prostatectomy: Adenocarcinoma, combined Gleason grade 7 (4,3)", "grade_group", 3),
        ("Prostatectomy: Adenocarcinoma, Gleason's grade 3/4, score 7", "grade_group", 2),
        ("Colon, biopsy: Colon cancer, moderately differentiated", "differentiation", "moderately"),
        ("Stomach, biopsy: Adenocarcinoma, P/D", "differentiation", "poorly"),
    ],
)
def test_a_grade_is_kept_in_a_terse_wording(label, text, attribute, value):
    assert label(text).report.findings[0].get(attribute) == value


def test_a_grade_of_dysplasia_that_is_then_denied_is_a_contradiction(label):
    text = "Colon, biopsy: Tubular adenoma with {} grade dysplasia. Negative for high grade dysplasia."
    assert label(text.format("high")).cause is Cause.CONTRADICTION
    assert label(text.format("low")).report.findings[0].get("dysplasia_grade") == "low"


@pytest.mark.parametrize("text", ["The base of the carcinoma is not sampled.", "The base of this BCC is not seen."])
def test_a_missing_part_of_a_cancer_does_not_deny_it(label, text):
    assert label(f"Skin, shave: {text}").report is None
    stated = label(f"Skin, shave: Basal cell carcinoma. {text}").report
    assert [finding.term for finding in stated.findings] == ["basal cell carcinoma"]


@pytest.mark.parametrize("denial", ["Nil", "No", "Absent"])
@pytest.mark.parametrize("question", ["Dysplasia: Low grade", "Dysplasia: Present", "Intestinal metaplasia: Present"])
def test_an_answer_does_not_deny_the_next_question_on_its_line(label, denial, question):
    on_one_line, on_two = (
        label(f"Stomach, biopsy: Chronic gastritis.\nAtrophy: {denial}{gap}{question}").report for gap in " \n"
    )
    assert on_two is not None
    assert on_one_line == on_two
