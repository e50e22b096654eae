"""Reports in running prose, with few headings or none. The texts and their values are model-written."""

import pytest

from slidescribe.reports.labels import Cause


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("PSA 7. The cores show chronic prostatitis.", ["chronic prostatitis"]),
        ("Itchy mole, left arm.\nIntradermal nevus.", ["intradermal nevus"]),
        ("Vorlak test raised.\nColon, biopsy: Hyperplastic polyp.", ["hyperplastic polyp"]),
        ("Diarrhea, r/o microscopic colitis.\nColon, biopsy: Normal.", ["normal"]),
        ("?BCC, nose.\nThe dermis holds a nodular BCC.", ["basal cell carcinoma"]),
        ("Painful nodule, ?SCC.\nThe appearances are those of a dermatofibroma.", ["dermatofibroma"]),
        ("?BCC.\nActinic keratosis. No BCC.", ["actinic keratosis", "no evidence of basal cell carcinoma"]),
        (
            "Cough and erythema nodosum.\n\nLung with granulomas. The findings are in keeping with sarcoidosis.",
            ["sarcoidosis", "granuloma"],
        ),
        ("Clinical details: Scaly patch.\n\nThe skin has an actinic keratosis.", ["actinic keratosis"]),
    ],
)
def test_clinical_details_are_no_finding(taught, text, terms):
    assert taught(text) == terms


def test_a_history_below_the_findings_runs_past_a_blank_line(fields):
    report = fields("Name: Quill\nTubular adenoma.\nClinical history: pain.\n\nColon carcinoma.")
    assert [finding.term for finding in report.findings] == ["tubular adenoma"]


def test_clinical_details_are_kept_as_a_detail(fields):
    assert ("historical", "PSA 7") in fields("PSA 7. The cores show chronic prostatitis.").details


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Rectal bleeding: hemorrhoids.\n\nChronic inflammation.", "hemorrhoids"),
        ("Mole on the neck: intradermal nevus.\nSolar lentigo.", "intradermal nevus"),
        ("Polyp in a 56 year old: tubular adenoma.\n\nNo high grade dysplasia.", "tubular adenoma"),
        ("Bleeding, adenocarcinoma.\nThe rest is consistent with melanosis coli.", "adenocarcinoma"),
        (
            "Abnormal smear, cervical biopsy shows CIN 3. The ectocervix is consistent with CIN 1.",
            "high-grade squamous intraepithelial lesion",
        ),
        ("Stomach: Spindle cell neoplasm. Mucosa consistent with fundic gland polyp.", "spindle cell neoplasm"),
        ("Lung, biopsy: Organizing pneumonia. CT picture of carcinoma.", "organizing pneumonia"),
    ],
)
def test_a_diagnosis_stays_first_beside_a_symptom_or_another_tissues_conclusion(taught, text, first):
    assert taught(text)[0] == first


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        (
            "Colon: The plate under the surface is thick. These are the features of collagenous colitis.",
            ["collagenous colitis"],
        ),
        ("Skin: Saw-tooth rete and a band of chronic inflammation, typical of lichen planus.", ["lichen planus"]),
        ("Soft tissue: Spindle cell tumor with Antoni areas and Verocay bodies. Schwannoma.", ["schwannoma"]),
        (
            "Breast, core: Ducts hold a solid proliferation of large cells with debris. DCIS.",
            ["ductal carcinoma in situ"],
        ),
        ("Skin: Lobules of fat with capillary thrombi - angiolipoma.", ["angiolipoma", "thrombus"]),
        ("Duodenum: The villi are of normal height. Between them lie many Giardia.", ["giardiasis"]),
        ("Breast, core: Fibroadenoma.\nCold ischemia time 5 min.", ["fibroadenoma"]),
        ("Lymph node: The immunophenotype corresponds to follicular lymphoma.", ["follicular lymphoma"]),
        ("Breast, core:\n- Sclerosing adenosis.\n- Outer layers are retained.", ["sclerosing adenosis"]),
    ],
)
def test_a_description_gives_way_to_its_conclusion(taught, text, terms):
    assert taught(text) == terms


@pytest.mark.parametrize(
    "text",
    [
        "Stomach, biopsy: Sheets of pleomorphic cells fill the stroma. Chronic gastritis.",
        "Stomach, biopsy: Sheets of pleomorphic cells fill the stroma. The rest is consistent with chronic gastritis.",
        "Stomach, biopsy: Zorbloid. Sections show chronic gastritis.",
        "Stomach, biopsy: A vorloma with pale cells, consistent with chronic gastritis.",
        "Bladder, biopsy: Chronic cystitis with vorloplakia.",
        "56 year old, colon biopsy: Zorbloid.\nChronic colitis.",
        "Small focus ?adenocarcinoma.\nThe cores are consistent with chronic prostatitis.",
        "Colon, biopsy: No dysplasia: carcinoma.",
        "Prostate, core: It is suspicious, but too small for a diagnosis of carcinoma.",
        "Lump, two years after wide excision for carcinoma. Breast cores show fat necrosis.",
        "Rectum: Polyp without dysplasia: hyperplastic polyp.",
        "Skin, shave:\n- Basaloid proliferation, transected\n- Changes consistent with actinic keratosis",
        "Stomach: Sheets of monotonous cells destroy the glands. Changes consistent with H. pylori gastritis.",
        "Skin: Seborrheic keratosis. A dermal nodule is composed of islands with palisading and retraction.",
        "Colon, biopsy: Suggestive of inflammatory bowel disease: Crohn disease.",
        "Prostate, biopsy: suspicious focus (Gleason 3+3), immunostains pending.",
    ],
)
def test_what_may_be_a_graver_diagnosis_is_not_taken_for_a_description(label, text):
    assert label(text).report is None


def test_a_benign_conclusion_does_not_explain_atypia(taught):
    assert "atypical cells" in taught("Stomach, biopsy: Atypical glands in a lesion typical of hyperplastic polyp.")


@pytest.mark.parametrize(
    "item", ["Heterotopic gastric oxyntic mucosa", "Mucosa of the bulb with pale glands (gastric heterotopia)"]
)
def test_an_item_that_names_a_place_is_no_header(label, item):
    report = label(f"Duodenum, biopsy:\n- {item}.\n- Negative for adenoma.").report
    assert (report.organ, report.findings[0].term) == ("Duodenum", "gastric heterotopia")


def test_an_unknown_item_that_names_a_place_keeps_its_specimens_organ(fields):
    assert fields("Duodenum, biopsy:\n- Vorlish gastric mucosa.\n- Negative for adenoma.").organ == "Duodenum"


@pytest.mark.parametrize(
    ("text", "organ"),
    [
        ("Clinical: Growth on the cervix.\nImpression: Squamous cell carcinoma.", "Uterine cervix"),
        ("Clinical: Small rectal polyp.\nMicroscopy: A hyperplastic polyp.", "Rectum"),
        ("Microscopy: Liver cores hold a carcinoma.\nConclusion: Metastatic adenocarcinoma.", "Liver"),
        ("Microscopy: Prostate cores with pale glands.\nDiagnosis: Adenosis.", "Prostate"),
        ("Impression: Benign adenomyomatous hyperplasia of prostate.", "Prostate"),
        ("L base - a focus of adenoca, Gleason 3+3.", "Prostate"),
        ("Sigmoid, 25 cm from anal margin: hyperplastic polyp.", "Colon"),
        ("Clinical: Breast cancer, new mass.\nImpression: Poorly differentiated adenocarcinoma, vorlish.", None),
        ("Clinical: Cervical lymphadenopathy.\nDiagnosis: Squamous cell carcinoma.", None),
        ("Clinical: Rectal bleeding. Mass at 60 cm.\nDiagnosis: Adenocarcinoma.", None),
        ("Fibroadenoma with overlying skin.", "Breast"),
        ("Biliary colic. The wall is thick.\nConclusion: Chronic cholecystitis.", "Gallbladder"),
        ("Pelvic pain; left ovarian cystectomy. An endometriotic cyst.", "Ovary"),
        ("Clinical: Colon mass.\nImpression: Metastatic adenocarcinoma.", None),
    ],
)
def test_the_organ_of_a_report_with_no_header(fields, text, organ):
    assert fields(text).organ == organ


@pytest.mark.parametrize(
    "text",
    [
        "Prostate, left apex, biopsy: Gleason 4+3=7, 40% of core",
        "Left apex: Gleason 4+3=7",
        "Radical prostatectomy: Malignant tumor, Gleason 4+3=7",
        "Prostate biopsy: Acinar prostate carcinoma, Gleason 4,3 (7)",
        "Radical prostatectomy:\nAdenocarcinoma\nMargins negative, Gleason score 4+3=7",
        "Radical prostatectomy: Adenocarcinoma.\nComment: The Gleason score is 4+3=7 with no tertiary pattern.",
        "Radical prostatectomy: Adenocarcinoma.\nGross description: A gland.\nOUR WORKSHEET\nGleason grade 4+3",
    ],
)
def test_a_gleason_score_is_an_adenocarcinomas(label, text):
    report = label(text).report
    finding = report.findings[0]
    assert (report.organ, finding.term, finding.get("grade_group")) == ("Prostate", "acinar adenocarcinoma", 3)


@pytest.mark.parametrize(
    ("diagnosis", "cause"),
    [
        ("Benign prostatic tissue", Cause.CONTRADICTION),
        ("No carcinoma", Cause.CONTRADICTION),
        ("Suspicious for malignancy", Cause.HEDGED),
    ],
)
def test_a_gleason_score_overrules_no_diagnosis(label, diagnosis, cause):
    assert label(f"Prostate, biopsy: {diagnosis}. Gleason 3+3=6").cause is cause


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Rectum: Polyp of hyperplastic type.", ["hyperplastic polyp"]),
        (
            "Prostate: Intraepithelial neoplasia of high degree (PIN).",
            ["high grade prostatic intraepithelial neoplasia"],
        ),
        ("Cervix: Squamous non-keratinizing cancer.", ["squamous cell carcinoma"]),
        ("Stomach: Chronic gastritis. Negative the search of H. pylori.", ["chronic gastritis"]),
        ("Rectum: Villous adenoma. It was not observed invasion.", ["villous adenoma", "no evidence of invasion"]),
        ("Ileum: Lymphoid hyperplasia. Granuloma is not exist.", ["reactive lymphoid hyperplasia"]),
        ("Skin: Junctional nevus, exempt of atypias.", ["junctional nevus", "no evidence of atypical cells"]),
        ("Rectum: Proctitis (previous radiotherapy for prostate carcinoma).", ["proctitis"]),
        ("Skin: Lentigo maligna (level 1 melanoma).", ["lentigo maligna"]),
        ("Anus: HSIL/AIN 2.", ["anal intraepithelial neoplasia", "high-grade squamous intraepithelial lesion"]),
    ],
)
def test_wordings_of_translated_reports(taught, text, terms):
    assert taught(text) == terms


@pytest.mark.parametrize(
    "text",
    [
        "Colon: Atypical cells, suspicious in relation to adenocarcinoma.",
        "Skin: An infiltrate that could fit an early mycosis fungoides.",
        "Breast, core: It is not possible to distinguish a fibroadenoma from a phyllodes tumor.",
        "Thyroid, core: It is difficult to distinguish adenoma from follicular carcinoma.",
        "Breast, core: Fibroepithelial tumor, phyllodes tumor is not excepted.",
        "Breast, core: It is not possible to differentiate between fibroadenoma and phyllodes tumor.",
        "Skin, shave: I cannot separate pseudoepitheliomatous hyperplasia from squamous cell carcinoma.",
        "Soft tissue: Doubt remains between lipoma and atypical lipomatous tumor.",
        "Stomach: The doubt persists between chronic gastritis and a MALT lymphoma.",
        "Cervix: LSIL/HSIL",
        "Cervix: Low grade dysplasia/HSIL",
    ],
)
def test_a_hedge_in_other_words_gives_no_label(label, text):
    assert label(text).cause is Cause.HEDGED


def test_a_dated_operation_is_not_the_specimens(fields):
    assert fields("Sigmoid colectomy in 2020.\nThe findings are those of metastatic adenocarcinoma.").procedure is None


def test_a_metastatic_cancer_and_no_metastasis_cannot_both_hold(label):
    text = "Lymph node, biopsy: Metastatic adenocarcinoma. Negative for metastasis"
    assert label(text).cause is Cause.CONTRADICTION
