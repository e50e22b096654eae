"""The parts of an accession are read apart. A slide that names none takes a label only where there is no choice."""

import pytest

from slidescribe.cases.parts import about_part
from slidescribe.reports.labels import Cause, label_of_specimen, read_label
from slidescribe.reports.parsing import parse
from slidescribe.reports.report import Finding

COLECTOMY = "Sigmoid colon, colectomy: Adenocarcinoma, poorly differentiated, 4 cm. Lymphovascular invasion is present."


@pytest.fixture
def parts(vocabulary):
    def read(text):
        specimens = parse(text, vocabulary).specimens
        return [(one.part, one.report.organ, *(finding.term for finding in one.report.findings)) for one in specimens]

    return read


@pytest.mark.parametrize("joint", ["\n", "\n\n", " "])
@pytest.mark.parametrize(
    ("mark", "names"),
    [
        ("{}. ", "AB"),
        ("{}) ", "AB"),
        ("({}) ", "AB"),
        ("{}: ", "AB"),
        ("{}. ", "12"),
        ("Part {}: ", "34"),
        ("Specimen {} - ", "AB"),
    ],
)
def test_each_part_has_its_own_organ_and_diagnosis(parts, mark, names, joint):
    first, second = map(mark.format, names)
    text = f"{first}Duodenum, biopsy: Giardiasis.{joint}{second}Rectum, biopsy: Tubular adenoma."
    assert parts(text) == [(names[0], "Duodenum", "giardiasis"), (names[1], "Rectum", "tubular adenoma")]


@pytest.mark.parametrize("joint", ["\n", " "])
@pytest.mark.parametrize(
    ("marks", "names"),
    [
        (("A1.", "B1.", "C1-C3:"), "ABC"),
        (("1/", "2/", "3/"), "123"),
        (("I.", "II.", "III."), "123"),
        (("(I)", "(II)", "(III)"), "123"),
        (("Biopsy A:", "Biopsy B:", "Biopsy C:"), "ABC"),
        (("BIOPSY 1 -", "BIOPSY 2 -", "BIOPSY 3 -"), "123"),
    ],
)
def test_markers_that_only_their_sequence_gives_away(parts, marks, names, joint):
    found = [("Duodenum", "giardiasis"), ("Rectum", "lipoma"), ("Stomach", "xanthoma")]
    text = joint.join(f"{mark} {organ}: {term}." for mark, (organ, term) in zip(marks, found, strict=True))
    assert parts(text) == [(name, *one) for name, one in zip(names, found, strict=True)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Breast, core biopsy:\nB2. Fibroadenoma.", [(None, "Breast", "fibroadenoma")]),
        ("Colon, biopsy: Adenocarcinoma, grade\nII. No lipoma.", [(None, "Colon", "adenocarcinoma")]),
        ("Colon, biopsy:\nI. Lipoma.\nII. Melanosis coli.", [(None, "Colon", "lipoma")]),
        ("A. Colon:\nBiopsy 1: Lipoma.\nBiopsy 2: Lipoma.", [("A", "Colon", "lipoma")]),
        ("1. Colon, resection: Lipoma. See also parts 1 and 2. Other: None.", [("1", "Colon", "lipoma")]),
    ],
)
def test_what_only_looks_like_a_marker_names_no_part(parts, text, expected):
    assert [one[:3] for one in parts(text) if one[0] or not expected[0][0]] == expected


def test_a_header_may_follow_its_diagnosis(parts):
    text = "1. Xanthoma: Stomach, biopsy\n2. No pathological diagnosis: Duodenum, biopsy\n3. Lipoma: Colon, biopsy"
    assert parts(text) == [("1", "Stomach", "xanthoma"), ("2", "Duodenum", "normal"), ("3", "Colon", "lipoma")]


@pytest.mark.parametrize(
    ("mark", "name"), [("A-C.", "A-C"), ("A - C.", "A-C"), ("A, B.", "A,B"), ("Parts A-C:", "A-C")]
)
def test_several_letters_may_share_a_diagnosis(parts, mark, name):
    text = f"{mark} Colon, biopsies: Lipoma.\nD. Stomach, biopsy: Xanthoma."
    assert parts(text) == [(name, "Colon", "lipoma"), ("D", "Stomach", "xanthoma")]


def test_headers_part_specimens_that_have_no_letters(parts):
    text = "Duodenum, biopsy: Giardiasis.\nRectum, biopsy: Tubular adenoma."
    assert parts(text) == [(None, "Duodenum", "giardiasis"), (None, "Rectum", "tubular adenoma")]


def test_parts_take_the_organ_of_the_header_above_them(parts):
    text = "Prostate, needle biopsies:\nA. Right base: Acinar adenocarcinoma.\nB. Left mid: Chronic prostatitis."
    assert parts(text) == [("A", "Prostate", "acinar adenocarcinoma"), ("B", "Prostate", "chronic prostatitis")]


def test_a_letter_joins_a_diagnosis_to_its_line_in_the_list_of_specimens(parts):
    text = "Specimens:\nA. Duodenum, biopsy\nB. Rectum, biopsy\nDiagnosis:\nA. Giardiasis.\nB. Tubular adenoma."
    assert parts(text) == [("A", "Duodenum", "giardiasis"), ("B", "Rectum", "tubular adenoma")]


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("1. Chronic gastritis\n2. Xanthoma", ("chronic gastritis", "xanthoma")),
        ("Xanthoma (block A).\nChronic gastritis.", ("xanthoma", "chronic gastritis")),
        ("A xanthoma. A chronic gastritis.", ("xanthoma", "chronic gastritis")),
    ],
)
def test_a_list_of_findings_is_one_specimen(parts, text, terms):
    assert parts(f"Stomach, biopsy:\n{text}") == [(None, "Stomach", *terms)]


def test_no_grade_or_negation_crosses_into_another_part(vocabulary):
    text = (
        "A. Prostate, left, biopsy: Acinar adenocarcinoma, Gleason 3+3\n"
        "B. Prostate, mid, biopsy: Negative for carcinoma\n"
        "C. Prostate, right, biopsy: Acinar adenocarcinoma, Gleason 4+5"
    )
    labels = [label_of_specimen(one, vocabulary).report for one in parse(text, vocabulary).specimens]
    assert [[(finding.term, finding.get("grade_group")) for finding in label.findings] for label in labels] == [
        [("acinar adenocarcinoma", 1)],
        [("no evidence of carcinoma", None)],
        [("acinar adenocarcinoma", 5)],
    ]


def test_an_unknown_diagnosis_holds_back_its_own_part_alone(vocabulary):
    specimens = parse("A. Colon, biopsy: Vorloma.\nB. Colon, biopsy: Lipoma.", vocabulary).specimens
    assert [label_of_specimen(one, vocabulary).cause for one in specimens] == [Cause.UNKNOWN_WORDS, None]


@pytest.mark.parametrize(
    ("milder", "graver"),
    [
        ("Colon, biopsy: Collagenous colitis", "Colon, biopsy: Lipoma"),
        ("Colon, biopsy: Lipoma", "Colon, biopsy: Vorloma"),
        ("Colon, biopsy: Lipoma", "Colon, biopsy: Tubular adenoma"),
        ("Breast, biopsy: DCIS", "Breast, biopsy: Invasive lobular carcinoma"),
        ("Colon, biopsy: Negative for carcinoma", "Stomach, biopsy: Adenocarcinoma"),
        ("Lymph node, excision: Metastatic carcinoma", "Lung, lobectomy: Squamous cell carcinoma"),
        ("Prostate, biopsy: Adenocarcinoma, Gleason 3+3", "Prostate, biopsy: Adenocarcinoma, Gleason 4+5"),
    ],
)
def test_the_gravest_part_stands_for_the_report_wherever_it_is(vocabulary, milder, graver):
    assert parse(f"A. {milder}.\nB. {graver}.", vocabulary).gravest.part == "B"
    assert parse(f"A. {graver}.\nB. {milder}.", vocabulary).gravest.part == "A"


def test_the_main_diagnosis_comes_first_in_prose(taught):
    text = "Breast, biopsy: Fibrocystic change. DCIS. Invasive lobular carcinoma."
    assert taught(text) == ["invasive lobular carcinoma", "fibrocystic change", "ductal carcinoma in situ"]


@pytest.mark.parametrize(
    "other",
    [
        "Lymph nodes, dissection: Metastatic adenocarcinoma in 2 of 14 nodes.",
        "Lymph nodes, dissection: No tumor in 14 nodes.",
        "Distal margin, excision: Negative for carcinoma.",
        "Appendix, appendectomy: Fibrous obliteration.",
    ],
)
def test_a_resection_gives_its_main_tumor(label, other):
    for text in (f"A. {COLECTOMY}\nB. {other}", f"A. {other}\nB. {COLECTOMY}"):
        assert label(text).is_the_main_tumor
        assert label(text).report.organ == "Colon"
        assert label(text).report.findings == (Finding("adenocarcinoma", (("differentiation", "poorly"),)),)


def test_a_resection_of_two_cancers_is_held_back(label):
    held = label(f"A. {COLECTOMY}\nB. Kidney, nephrectomy: Clear cell renal cell carcinoma.")
    assert (held.report, held.cause) == (None, Cause.SEVERAL_SPECIMENS)
    assert "A (Colon, adenocarcinoma)" in held.reason
    assert "B (Kidney, clear cell renal cell carcinoma)" in held.reason


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Colon: Hyperplastic polyp", "Stomach: Adenocarcinoma"),
        ("Colon, biopsy: Lipoma", "Stomach, biopsy: Lipoma"),
        ("Colon, biopsy: Tubular adenoma", "Colon, biopsy: Hyperplastic polyp"),
        ("Colon, biopsy: Adenocarcinoma", "Colon, biopsy: Vorloma"),
        ("Prostate, biopsy: Adenocarcinoma, Gleason 3+3", "Prostate, biopsy: Adenocarcinoma, Gleason 4+4"),
        ("Prostate, biopsy: Adenocarcinoma, Gleason 3+3", "Prostate, biopsy: No tumor"),
    ],
)
def test_biopsies_that_differ_are_held_back(label, first, second):
    held = label(f"A. {first}. B. {second}.")
    assert (held.report, held.cause) == (None, Cause.SEVERAL_SPECIMENS)


def test_biopsies_that_agree_give_their_label(label):
    agreed = label("A. Ascending colon, biopsy: Tubular adenoma.\nB. Sigmoid colon, biopsy: Tubular adenoma, 4 mm.")
    assert agreed == label("Colon, biopsy: Tubular adenoma.")
    assert agreed.report.findings == (Finding("tubular adenoma"),)


@pytest.mark.parametrize("history", ["", "Clinical history: Rule out carcinoma.\n\n"])
@pytest.mark.parametrize(
    "layout",
    [
        "{letter}: {header}, {found}",
        "[{number}] {header}\n* {found}",
        "({letter}) {header}\n{found}",
        "{header} ({letter}): {found}.",
        "{header}, part {letter}: {found}.",
        "{letter}  {header}: {found}.",
    ],
)
def test_each_part_keeps_its_own_diagnosis_in_any_layout(vocabulary, layout, history):
    wordings = {"Polyp": "polyp", "Adenoma with high-grade dysplasia; no carcinoma": "adenoma", "Lipoma": "lipoma"}
    found = [*wordings] * 4
    parts = (
        layout.format(letter=letter, number=number, header="Colon, sigmoid, biopsy", found=wording)
        for number, (letter, wording) in enumerate(zip("ABCDEFGHIJKL", found, strict=True), 1)
    )
    text = history + "\n".join(parts)
    labels = [read_label(about_part(letter, text), vocabulary).report for letter in "ABCDEFGHIJKL"]
    assert [label and label.findings[0].term for label in labels] == [*map(wordings.get, found)]


def test_a_part_that_may_have_swallowed_the_next_gives_no_label(vocabulary):
    text = "A. Colon, biopsy: Polyp.\nB Colon adenocarcinoma.\nC. Colon, biopsy: Lipoma."
    assert [bool(read_label(about_part(part, text), vocabulary).report) for part in "ABC"] == [False, False, True]


def terms_by_part(text, parts, vocabulary):
    labels = (read_label(about_part(part, text), vocabulary).report for part in parts)
    return [label and "; ".join(finding.term for finding in label.findings) for label in labels]


CORES = (
    "A. Prostate, left, biopsy: Adenocarcinoma, Gleason 4+4=8.\n"
    "B. Prostate, right, biopsy: Adenocarcinoma, Gleason 3+3=6.\n"
    "C. Prostate, apex, biopsy: Benign prostatic tissue.\n"
)
POLYPS = "A. Colon, cecum, biopsy: Tubular adenoma.\nB. Colon, sigmoid, biopsy: Hyperplastic polyp.\n"
ADENOMA, POLYP = "tubular adenoma", "hyperplastic polyp"


@pytest.mark.parametrize("title", ["", "FINAL DIAGNOSIS:\n"])
@pytest.mark.parametrize(
    "summary",
    [
        "SUMMARY: Adenocarcinoma in 2 of 3 cores, highest Gleason score 4+4=8.",
        "In summary, there is adenocarcinoma in two cores.",
        "Overall Gleason score: 4+3=7 (Grade Group 3)",
        "CONCLUSION:\nProstate biopsies: Adenocarcinoma, Gleason 4+3=7, in 2 of 3 cores.",
    ],
)
def test_a_summary_below_the_last_part_changes_no_parts_label(vocabulary, title, summary):
    for part in "ABC":
        own = read_label(about_part(part, CORES), vocabulary).report
        assert own and read_label(about_part(part, f"{title}{CORES}\n{summary}"), vocabulary).report == own


def test_a_last_paragraph_that_may_be_a_summary_holds_its_part_back(vocabulary):
    text = f"{CORES}\nThere is adenocarcinoma in two cores."
    assert [*map(bool, terms_by_part(text, "ABC", vocabulary))] == [True, True, False]


@pytest.mark.parametrize("found", ["Adenocarcinoma", "Sessile serrated lesion"])
def test_a_summary_with_a_growth_that_no_part_has_holds_all_back(vocabulary, found):
    assert terms_by_part(f"{POLYPS}\nSUMMARY: {found}.", "AB", vocabulary) == [None, None]


@pytest.mark.parametrize("line_end", ["<br>", "<br />", "</p><p>", "\\.br\\", "\\X0D\\", "\\r\\n", "\\n"])
def test_an_exports_escaped_line_ends_part_the_parts(vocabulary, line_end):
    text = f"FINAL DIAGNOSIS:\n{POLYPS}".replace(".\n", "\n").replace("\n", line_end)
    assert terms_by_part(text, "AB", vocabulary) == [ADENOMA, POLYP]


def test_parts_in_the_microscopy_stand_under_a_conclusion_that_has_no_letters(vocabulary):
    text = (
        "MICROSCOPY\nA. Caecum: A tubular adenoma.\nB. Rectum: A hyperplastic polyp.\n\nCONCLUSION\nColon, biopsies: "
    )
    assert terms_by_part(f"{text}Tubular adenoma.", "AB", vocabulary) == [ADENOMA, POLYP]
    assert terms_by_part(f"{text}Adenocarcinoma.", "AB", vocabulary) == [None, None]


@pytest.mark.parametrize(
    ("ending", "terms"),
    [
        ("ORIGINAL DIAGNOSIS:\nA. Colon, biopsy: Lipoma.\nB. Colon, biopsy: Adenocarcinoma.", [ADENOMA, POLYP]),
        ("Case S23-1234:\nB. Colon, biopsy: Adenocarcinoma.", [ADENOMA, None]),
        ("AMENDMENT: The specimens A and B were transposed.", [None, None]),
        ("AMENDMENT: Part A was reported as tubular adenoma. The diagnosis is hyperplastic polyp.", [POLYP, POLYP]),
    ],
)
def test_an_earlier_diagnosis_never_joins_a_parts_own(vocabulary, ending, terms):
    assert terms_by_part(f"FINAL DIAGNOSIS:\n{POLYPS}\n{ending}", "AB", vocabulary) == terms


def test_a_revised_grade_leaves_no_core_with_its_old_one(vocabulary):
    text = f"{CORES}\nADDENDUM: After review the Gleason score in part B is revised to 3+4=7."
    assert terms_by_part(text, "B", vocabulary) == [None]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("Colon, biopsies:\nA. Tubular adenoma.\nC. Hyperplastic polyp.", "AC"),
        ("1. Cecum: Tubular adenoma.\n3. Sigmoid: Hyperplastic polyp.", "13"),
        ("Colon, biopsy (part A): Tubular adenoma.\nRectum, biopsy (part B): Hyperplastic polyp.", "AB"),
        ("Parts A thru C: Colon, biopsies: Tubular adenoma.\nD. Colon, biopsy: Hyperplastic polyp.", "BD"),
        ("A+C) Colon, biopsies: Tubular adenoma.\nB) Colon, biopsy: Hyperplastic polyp.", "CB"),
    ],
)
def test_parts_may_be_skipped_or_joined(vocabulary, text, parts):
    assert terms_by_part(text, parts, vocabulary) == [ADENOMA, POLYP]


@pytest.mark.parametrize(
    "found",
    [
        "Tubular adenoma (x1). Hyperplastic polyps (x2).",
        "Tubular adenoma and hyperplastic polyp, respectively.",
        "Adenocarcinoma, in part B only.",
    ],
)
def test_a_range_whose_parts_may_differ_labels_none_of_them(vocabulary, found):
    assert terms_by_part(f"A-C. Colon, biopsies: {found}", "AC", vocabulary) == [None, None]


def test_a_polyp_does_not_take_the_organ_of_the_biopsy_above_it(vocabulary):
    text = "A. Gastric biopsies - Chronic gastritis.\nB. {} Hyperplastic polyp."
    assert read_label(about_part("B", text.format("Caecal polyp -")), vocabulary).report.organ == "Colon"
    assert terms_by_part(text.format("Polyp at 30 cm:"), "B", vocabulary) == [None]


@pytest.mark.parametrize(
    ("above", "place", "organ"),
    [
        ("Thyroid, right lobe", "Left lobe", "Thyroid"),
        ("Prostate, right base", "Left apex", "Prostate"),
        ("Stomach, antrum", "Body", "Stomach"),
        ("Stomach", "Left lobe", None),
        ("Colon", "Left apex, biopsy", None),
        ("Duodenum", "Body", None),
    ],
)
def test_a_place_takes_the_organ_above_it_only_if_that_has_such_a_place(vocabulary, above, place, organ):
    _, second = parse(f"A. {above}, biopsy: Benign.\nB. {place}: Carcinoma.", vocabulary).specimens
    assert (second.report.organ, bool(label_of_specimen(second, vocabulary).report)) == (organ, bool(organ))


def test_a_place_takes_the_organ_of_the_nearest_part_that_names_one(parts):
    text = "A. Duodenum, biopsy: Normal.\nB. Antrum: Gastritis.\nC. Fundus: Xanthoma."
    assert [organ for _, organ, _ in parts(text)] == ["Duodenum", "Stomach", "Stomach"]


@pytest.mark.parametrize(
    "addendum",
    [
        "Deeper levels of part B show adenocarcinoma.",
        "Immunostains on block B1 confirm adenocarcinoma.",
        "Further sections of the sigmoid biopsy show adenocarcinoma.",
        "Levels of the polyp (B) show adenocarcinoma.",
        "Deeper levels show adenocarcinoma in part B.",
    ],
)
def test_an_addendum_goes_to_the_one_part_that_its_prose_names(vocabulary, addendum):
    assert terms_by_part(f"{POLYPS}ADDENDUM: {addendum}", "AB", vocabulary) == [ADENOMA, "adenocarcinoma"]


@pytest.mark.parametrize(
    "addendum",
    [
        "Deeper levels show adenocarcinoma.",
        "Deeper levels of the colon biopsy show adenocarcinoma.",
        "Deeper levels of blocks A1 and B1 show adenocarcinoma.",
        "Deeper levels of block B1 and A2 show adenocarcinoma.",
        "Deeper levels of part C show adenocarcinoma.",
        "Deeper levels show adenocarcinoma, as compared with the sigmoid biopsy.",
        "Review of the prior sigmoid biopsy shows adenocarcinoma.",
        "The polyp in part B is as reported, and the other shows adenocarcinoma on deeper levels.",
        "Levels of the cecum biopsy (B) show adenocarcinoma.",
    ],
)
def test_an_addendum_that_may_mean_another_part_gives_none_its_cancer(vocabulary, addendum):
    assert terms_by_part(f"{POLYPS}ADDENDUM: {addendum}", "AB", vocabulary) == [None, None]


def test_a_table_right_below_a_header_is_that_parts_own(parts):
    text = (
        "Diagnosis:\n1. Lymph node, biopsy: Metastatic carcinoma.\nNote: Seen on one level only.\n"
        "2.Thyroid, lobectomy:\nSynoptic report\nTumor type: Medullary carcinoma"
    )
    assert parts(text) == [("1", "Lymph node", "metastatic carcinoma"), ("2", "Thyroid", "medullary carcinoma")]


def test_a_line_for_the_procedure_does_not_part_a_cancer_from_its_grade(fields):
    text = "A. Fat, biopsy: No tumor.\nB. Prostate:\nAdenocarcinoma.\nRadical prostatectomy\nGleason 4+3."
    assert fields(text).findings[0].get("grade_group") == 3


@pytest.mark.parametrize(("site", "organ"), [("Transverse colon", "Colon"), ("Gastric body", "Stomach")])
def test_of_the_organs_in_one_resection_the_tumor_site_is_the_cancers(fields, site, organ):
    text = f"Diagnosis:\nStomach, colon and spleen, resection: Adenocarcinoma.\nTumor site: {site}"
    assert fields(text).organ == organ


def test_a_cancer_did_not_start_in_the_organ_that_it_invades(fields):
    assert fields("Carcinoma, pT4, which invades the ileum.").organ is None


def test_an_organ_that_was_resected_alone_holds_no_other(parts):
    text = "A. Omentum, omentectomy: Adenocarcinoma.\nB. Colon, biopsy: Normal.\nSpecimens: omentum, sigmoid colon"
    assert parts(text)[0] == ("A", "Omentum", "adenocarcinoma")
