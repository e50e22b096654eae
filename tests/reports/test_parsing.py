import pytest

from slidescribe.errors import SlidescribeError
from slidescribe.reports.parsing import MAX_CHARACTERS, parse
from slidescribe.reports.report import Finding, Report
from slidescribe.reports.rules import severity_of
from slidescribe.reports.vocabulary import Severity, Stance

PROSTATE = "Prostate, biopsy;\n  Acinar adenocarcinoma, Gleason's score 7 (3+4), grade group 2, tumor volume: 35%"


def test_a_report_becomes_typed_fields(fields):
    grades = {"gleason_primary": 3, "gleason_secondary": 4, "gleason_score": 7, "grade_group": 2, "tumor_volume": 35}
    assert fields(PROSTATE) == Report("Prostate", "biopsy", (Finding("acinar adenocarcinoma", tuple(grades.items())),))


@pytest.mark.parametrize(
    "own",
    [
        "(Colon at 30 cm, biopsy) Polyp",
        "[Colon, biopsy] Tubular adenoma (low grade)",
        '"Colon polyp", biopsy: Adenoma, "tubular"',
        "Breast, biopsy: Invasive ductal carcinoma, ER (+)",
    ],
)
def test_a_specimens_own_text_keeps_the_brackets_at_its_ends(own):
    assert parse(f"Diagnosis:\n{own}.").own_text == own
    assert parse(f"(A) {own}\n(B) Stomach, biopsy: Gastritis").own_text == f"{own}\nStomach, biopsy: Gastritis"


def test_lists_features_and_notes(fields):
    report = fields(
        "Bladder, TUR;\n 1. Invasive urothelial carcinoma, with\n  1) necrosis\n  2) involvement of muscle proper\n"
        " 2. Chronic cystitis\n\nNote) The specimen includes muscle proper."
    )
    assert report == Report(
        "Urinary bladder",
        "transurethral resection",
        (
            Finding("invasive urothelial carcinoma", (("depth_of_invasion", "muscle proper"),), ("necrosis",)),
            Finding("chronic cystitis"),
        ),
        notes=(("muscle_proper", "present"),),
    )


@pytest.mark.parametrize(
    ("usual", "typed"),
    [
        (PROSTATE, PROSTATE.upper()),
        (PROSTATE, PROSTATE.replace("\n", "\r\n").replace("'", "\u2019").replace(" ", "\u00a0")),
        (PROSTATE, PROSTATE.replace(" ", "\n")),
        (PROSTATE, "prostate,biopsy;acinar adenocarcinoma,Gleason score 3+4=7,tumour volume:35 %"),
        (PROSTATE, "PROSTATE BIOPSY: Prostatic adenocarcinoma, Gleason 3 + 4 (ISUP 2), involving 35% of the core."),
        (PROSTATE, "Organ: prostate\nProcedure: biopsy\nDiagnosis: acinar adenocarcinoma\nGS 3+4\nTumor extent: 35%"),
        ("Breast, biopsy; Invasive carcinoma of no special type, grade II", "Breast, biopsy: IDC, Nottingham grade 2"),
        ("Breast, biopsy; Invasive carcinoma of no special type", "Breast, biopsy; Infiltrating ductal carcinoma"),
        (
            "Breast, biopsy; DCIS\n - Type: Cribriform and solid\n - Nuclear grade: High\n - Necrosis: Absent",
            "Breast, biopsy - high-grade ductal carcinoma in situ (DCIS), solid and cribriform types, without necrosis",
        ),
        ("Colon, biopsy; Adenocarcinoma, poorly differentiated", "Colon, biopsy: poorly-differentiated adenocarcinoma"),
        ("Cervix, biopsy; High-grade squamous intraepithelial lesion (HSIL; CIN 3)", "Uterine cervix, biopsy; CIN III"),
        (
            "Bladder, TUR; Non-invasive papillary urothelial carcinoma, low grade\n"
            "Note) The specimen includes muscle proper.",
            "Bladder, TURBT: Low grade papillary urothelial carcinoma, noninvasive. Muscularis propria is present.",
        ),
        (
            "Stomach, biopsy; Chronic gastritis with 1) erosion 2) atrophy",
            "Stomach, biopsy; Chronic gastritis with atrophy and erosions",
        ),
        ("Breast, biopsy; 1. Fibroadenoma 2. Duct ectasia", "Breast, biopsy:\n- fibroadenoma\n- duct ectasia"),
        ("Prostate, biopsy; No tumor present", "Prostate, biopsy; negative for tumour"),
    ],
)
def test_wording_does_not_change_the_fields(vocabulary, usual, typed):
    assert parse(typed, vocabulary).problems == ()
    assert parse(typed, vocabulary).report == parse(usual, vocabulary).report


@pytest.mark.parametrize(
    "text",
    [
        "No evidence of carcinoma",
        "No carcinoma seen",
        "Negative for dysplasia or carcinoma",
        "Negative for metaplasia, dysplasia and carcinoma",
        "Negative for dysplasia, carcinoma",
        "Negative for:\n - dysplasia\n - carcinoma",
        "No evidence of\ncarcinoma",
        "No residual carcinoma",
        "No atypical mitoses, dysplasia or carcinoma",
        "Carcinoma is not identified.",
        "Carcinoma: absent",
        "Carcinoma: -",
        "Carcinoma (-)",
        "Carcinoma;\nnot seen",
        "Dysplasia and carcinoma are not seen",
        "Carcinoma and viral inclusions are not seen",
        "Carcinoma, highly improbable",
        "Not diagnostic of carcinoma",
        "Not suspicious for carcinoma",
        "Margins free of carcinoma",
        "History of\ncarcinoma",
        "Clinical history:\nCarcinoma",
        "No tumor necrosis",
        "Ductal carcinoma in situ (DCIS) not identified",
        "Ductal carcinoma in situ (DCIS) is not identified in this sample",
        "Insufficient for a diagnosis of carcinoma",
    ],
)
def test_a_negation_is_never_a_positive_finding(vocabulary, fields, text):
    report = fields(f"Colon, biopsy;\n{text}")
    assert all(vocabulary.term(finding.term).stance is Stance.ABSENT for finding in report.findings)
    assert severity_of(report, vocabulary) <= Severity.UNKNOWN


def test_a_non_malignant_tumor_is_a_benign_one(fields):
    assert fields("Colon, biopsy;\nNon-malignant tumor").findings == (Finding("benign neoplasm"),)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Suspicious for adenocarcinoma", ["suspicious for adenocarcinoma"]),
        ("Adenocarcinoma cannot be ruled out", ["cannot exclude adenocarcinoma"]),
        ("Adenocarcinoma is not excluded", ["cannot exclude adenocarcinoma"]),
        ("Adenoma, cannot exclude adenocarcinoma", ["adenoma", "cannot exclude adenocarcinoma"]),
        ("?Adenocarcinoma", ["possible adenocarcinoma"]),
        ("Adenocarcinoma vs. lymphoma", ["possible adenocarcinoma", "possible malignant lymphoma"]),
        ("Indefinite for dysplasia", ["possible dysplasia"]),
    ],
)
def test_a_hedge_is_part_of_the_term(vocabulary, text, terms):
    parsed = parse(f"Colon, biopsy; {text}", vocabulary)
    assert [finding.term for finding in parsed.report.findings] == terms
    assert parsed.doubt


@pytest.mark.parametrize(
    "text",
    [
        "Adenocarcinoma, no lymphovascular invasion",
        "Adenocarcinoma without necrosis",
        "Adenocarcinoma, lymphovascular invasion and perineural invasion not identified",
        "Adenocarcinoma, tumor budding not seen",
        "Adenocarcinoma, margins not involved",
        "No dysplasia, adenocarcinoma present",
        "Adenocarcinoma, negative margins",
        "Adenocarcinoma, lymph nodes, negative",
        "Adenocarcinoma, mucinous carcinoma not identified",
        "No granuloma. Adenocarcinoma",
        "Necrosis: no\nAdenocarcinoma",
    ],
)
def test_a_negation_nearby_does_not_hide_a_cancer(fields, text):
    assert "adenocarcinoma" in [finding.term for finding in fields(f"Colon, biopsy; {text}").findings]


def test_a_share_is_never_read_without_its_sign_or_point(fields):
    def volume(text):
        return fields(f"Prostate; Adenocarcinoma, tumor volume: {text}").findings[0].get("tumor_volume")

    assert [volume(text) for text in ("2.5%", ".5%", "-5%", "<5%", "1,5%", "10-20%")] == [2.5, 0.5, *[None] * 4]


def test_with_and_without_differ(fields):
    def features(word):
        return fields(f"Lung, biopsy; Granulomatous inflammation {word} necrosis").findings[0].accompanied_by

    assert (features("with"), features("without")) == (("necrosis",), ("no evidence of necrosis",))


@pytest.mark.parametrize(
    ("text", "attribute", "value"),
    [
        ("Urothelial carcinoma, G3", "histologic_grade", 3),
        ("Adenocarcinoma, grade 4", "histologic_grade", 4),
        ("Adenocarcinoma, WHO grade 2", "histologic_grade", 2),
        ("Squamous cell carcinoma, overall grade 2 of 3", "histologic_grade", 2),
        ("Carcinoma, grade 2, favor invasive lobular carcinoma", "nottingham_grade", 2),
        ("Carcinoma, Nottingham grade 2", "nottingham_grade", 2),
        ("Infiltrating ductal carcinoma, grade II", "nottingham_grade", 2),
        ("Suspicious for pleomorphic invasive lobular carcinoma, G3", "nottingham_grade", 3),
        ("Invasive carcinoma, grade 1 (tubules 3, nuclei 3, mitoses 3)", "nottingham_grade", 1),
        ("Breast, biopsy; Invasive carcinoma, WHO grade 2", "nottingham_grade", 2),
    ],
)
def test_a_grade_is_nottinghams_only_where_something_says_breast(fields, text, attribute, value):
    [finding] = fields(text).findings
    grades = {name: finding.get(name) for name in ("histologic_grade", "nottingham_grade") if finding.get(name)}
    assert grades == {attribute: value}


@pytest.mark.parametrize(
    ("details", "types", "necrosis"),
    [
        ("\n - Type: Solid and comedo\n - Necrosis: Present (Focal)", ("comedo", "solid"), "focal"),
        ("\nType: solid, comedo\nNecrosis: absent", ("comedo", "solid"), "absent"),
        (", solid, comedo\nnecrosis", ("solid",), "comedo"),
    ],
)
def test_a_value_does_not_run_into_the_next_lines_label(fields, details, types, necrosis):
    assert fields(f"DCIS{details}").findings[0].attributes == (("dcis_type", types), ("necrosis", necrosis))


def test_a_grade_is_a_term_where_the_diagnosis_has_no_such_grade(fields):
    adenoma, gastritis = (fields(f"{term} with low grade dysplasia") for term in ("Adenoma", "Chronic gastritis"))
    assert adenoma.findings == (Finding("adenoma", (("dysplasia_grade", "low"),)),)
    assert gastritis.findings == (Finding("chronic gastritis", accompanied_by=("low grade dysplasia",)),)


def test_favor_names_the_narrower_term(vocabulary):
    parsed = parse("Lung, biopsy; NSCLC, favour squamous cell carcinoma", vocabulary)
    assert parsed.report.findings == (Finding("non-small cell carcinoma", favored="squamous cell carcinoma"),)
    assert parsed.doubt is None


def test_a_typo_with_one_reading_is_mended_and_listed(fields, problems):
    typed = "Colon, biospy; Tubular adenmoa"
    assert fields(typed) == fields("Colon, biopsy; Tubular adenoma")
    assert problems(typed, "typo") == ['Read "biospy" as "biopsy".', 'Read "adenmoa" as "adenoma".']


@pytest.mark.parametrize(
    "text",
    [
        "MSIL",
        "Ninvasive urothelial carcinoma",
        "Macroinvasive carcinoma",
        "Hypoplastic polyp",
        "Chronic active colpitis",
        "Type 3 pneumocyte hyperplasia",
    ],
)
def test_no_mend_crosses_a_difference_in_meaning(fields, problems, text):
    assert problems(f"Colon, biopsy; {text}", "typo") == []
    assert fields(f"Colon, biopsy; {text}").unrecognised == (text,)


@pytest.mark.parametrize(
    ("text", "term", "kept"),
    [
        ("Cervix, biopsy; Ectocervical polyp", "polyp", ()),
        ("Breast, biopsy; Typical ductal hyperplasia", "usual ductal hyperplasia", ()),
        ("Lung, biopsy; Chronic inflammation witho necrosis", "chronic inflammation", ("witho necrosis",)),
    ],
)
def test_a_term_is_not_mended_into_its_opposite(fields, problems, text, term, kept):
    assert problems(text, "typo") == []
    assert (fields(text).findings, fields(text).unrecognised) == ((Finding(term),), kept)


@pytest.mark.parametrize(
    ("text", "terms", "kept"),
    [
        ("Colon, biopsy; Adenoma (seen by Dr. Øst), low grade", ["adenoma"], ["seen by Dr. Øst"]),
        ("Colon, biopsy; Vorlic cell zembloma", [], ["Vorlic cell zembloma"]),
        ("Vorlic lung, biopsy; Adenocarcinoma", ["adenocarcinoma"], ["Vorlic"]),
        ("Zemble, biopsy; Adenocarcinoma", ["adenocarcinoma"], ["Zemble"]),
        ("Patient: A. Roe\nColon, biopsy;\n 70412. Adenoma", ["adenoma"], ["70412"]),
        ("Cervix, biopsy; HSIL (CIN 2+)", ["high-grade squamous intraepithelial lesion"], ["CIN 2+"]),
    ],
)
def test_unknown_text_is_kept_word_for_word_and_listed(fields, problems, text, terms, kept):
    assert [finding.term for finding in fields(text).findings] == terms
    assert list(fields(text).unrecognised) == kept
    assert len(problems(text, "unrecognised")) == len(kept)


def test_a_grade_under_an_unknown_diagnosis_is_not_given_to_a_known_one(fields):
    report = fields("Colon, biopsy;\n 1. Adenoma\n 2. Vorlosarcoma\n  - high grade")
    assert report.findings == (Finding("adenoma"),)


def test_the_same_unknown_wording_is_equal(fields):
    assert fields("Skin, biopsy;\n  Vorlic zembloma") == fields("SKIN, BIOPSY; VORLIC  ZEMBLOMA")
    assert fields("Skin, biopsy;\n  Vorlic zembloma") != fields("Skin, biopsy;\n  Quandic zembloma")


def test_missing_parts_are_named(problems):
    assert problems("Fibroadenoma", "missing") == ["No organ was found.", "No procedure was found."]
    assert problems("Breast, biopsy;", "missing") == ["No diagnosis was found."]


def test_endless_repeats_count_once(fields):
    assert fields("Colon; " + "Adenoma. " * 40) == Report("Colon", None, (Finding("adenoma"),))
    assert fields("Colon; Adenoma. " + "no ulcer, " * 200) == fields("Colon; Adenoma without ulcer")


def test_a_report_over_the_limit_is_refused(vocabulary):
    with pytest.raises(SlidescribeError, match="limit of 200,000"):
        parse("x" * (MAX_CHARACTERS + 1), vocabulary)


@pytest.mark.parametrize("indent", ["", " ", "  ", "\t"])
def test_a_list_may_start_the_text_at_any_indent(fields, indent):
    listed = fields(f"{indent}1. Chronic gastritis\n{indent}2. Lipoma")
    assert listed == Report(None, None, (Finding("chronic gastritis"), Finding("lipoma")))
    assert not fields(f"{indent}2) Breast, biopsy; fibroadenoma").unrecognised
