import json
import re

import pytest

from slidescribe.errors import SlidescribeError
from slidescribe.reports.parsing import parse
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.web.editor import FormFields, form_of_fields, form_of_text, form_of_typed_text

VOCABULARY = load_vocabulary()
STANDARD = "Prostate, biopsy;\n  Acinar adenocarcinoma, Gleason's score 7 (3+4), grade group 2, tumor volume: 50%"
PROSE = (
    "Prostate, left apex, needle core biopsy:\nProstatic adenocarcinoma, Gleason score 3+4=7 (Grade Group 2), "
    "involving 2 of 3 cores, about 40% of the tissue. Perineural invasion is present. Seen with Dr Rao.\n"
    "Comment: PIN4 supports this."
)


def form(term="acinar adenocarcinoma", organ="Prostate", **attributes):
    finding = {"term": term, "attributes": attributes}
    return form_of_fields(FormFields(organ=organ, procedure="biopsy", findings=[finding]), VOCABULARY)


def values(controls, derived):
    return {c["name"]: c["value"] for c in controls if c["value"] is not None and c.get("derived", False) == derived}


def test_grades_follow_from_their_components_and_stand_after_them():
    result = form(gleason_primary=4, gleason_secondary=3, grade_group=1)
    controls = result["findings"][0]["attributes"]
    assert values(controls, derived=True) == {"gleason_score": 7, "grade_group": 3}
    assert [control["name"] for control in controls[:3]] == ["gleason_primary", "gleason_secondary", "gleason_score"]
    assert result["text"].endswith("Gleason's score 7 (4+3), grade group 3")
    assert result["problems"] == []


def test_contradictions_show_in_fields_and_in_text():
    by_field = form(gleason_primary=3, gleason_secondary=3, pattern_4_share=40)
    as_text = form_of_text("Prostate, biopsy; Adenocarcinoma, Gleason 4+4, grade group 2", VOCABULARY)
    assert [[problem["kind"] for problem in f["problems"]] for f in (by_field, as_text)] == [["contradiction"]] * 2


def test_a_new_term_keeps_only_the_values_that_it_can_have():
    graded = {"gleason_primary": 3, "gleason_secondary": 3}
    assert form("No tumor present", **graded)["text"] == "Prostate, biopsy;\n  No tumor present"
    assert "Gleason's score 6" in form("Adenocarcinoma", **graded)["text"]


def test_a_plain_grade_becomes_the_grade_of_the_organ_that_is_added():
    [finding] = form("carcinoma", "Breast", histologic_grade=2)["findings"]
    assert {c["name"]: c["value"] for c in finding["attributes"] if c["value"]} == {"nottingham_grade": 2}


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        (" dcis ", "Ductal carcinoma in situ"),
        ("Suspicious for adenocarcinoma", "Suspicious for adenocarcinoma"),
        ("Zebra body", "Zebra body"),
    ],
)
def test_a_term_may_be_a_synonym_a_hedge_or_unknown(typed, written):
    result = form(typed, organ="mammary gland")
    assert result["text"] == f"Breast, biopsy;\n  {written}"
    assert [problem["kind"] for problem in result["problems"]][:1] == ["unrecognised"] * (written == "Zebra body")


@pytest.mark.parametrize(("typed", "read"), [("2,5", 2.5), ("2.5", 2.5), (" 25 % ", 25), (".5", 0.5), ("10,0", 10)])
def test_a_quantity_takes_a_decimal_comma_and_its_unit(typed, read):
    assert form(tumor_volume=typed)["text"].endswith(f"tumor volume: {read}%")


@pytest.mark.parametrize("typed", ["<5", ">90", "5-10", "1,000", "1e1", "nan", "-5", "5 mm"])
def test_a_quantity_that_is_not_one_number_is_refused(typed):
    with pytest.raises(SlidescribeError, match="Give one number"):
        form(tumor_volume=typed)


@pytest.mark.parametrize("wrong", [{"tumor_volume": 140}, {"tumor_volume": "lots"}, {"gleason_primary": 9}, {"x": 1}])
def test_an_impossible_value_is_refused(wrong):
    with pytest.raises(SlidescribeError, match=r"cannot be|has no"):
        form(**wrong)


def through_the_fields(text, first=None, values_of_first=None, added=(), **changes):
    """Open a text in the editor and change its fields, as the page does. A value of None clears its field."""
    opened = form_of_text(text, VOCABULARY)
    findings = [one | {"attributes": values(one["attributes"], derived=False)} for one in opened["findings"]]
    for finding in findings[:1]:
        stated = finding["attributes"] | (values_of_first or {})
        finding |= {"attributes": {name: value for name, value in stated.items() if value is not None}} | (first or {})
    fields = opened | {"findings": [*findings, *added], "notes": values(opened["notes"], derived=False)} | changes
    return form_of_fields(FormFields(**fields), VOCABULARY)


@pytest.mark.parametrize("text", [STANDARD, PROSE], ids=["standard", "prose"])
@pytest.mark.parametrize(
    "wording", ["Acinar adenocarcinoma with cribriform pattern", "Foamy gland adenocarcinoma", "Ductal adenocarcinoma"]
)
def test_a_reworded_diagnosis_keeps_its_values(text, wording):
    changed = through_the_fields(text, {"term": wording})
    assert changed["text"] == re.sub("(Acinar|Prostatic) adenocarcinoma", wording, text)
    assert values(changed["findings"][0]["attributes"], derived=True) == {"gleason_score": 7, "grade_group": 2}


def test_a_grade_typed_with_the_diagnosis_replaces_the_old_one():
    changed = through_the_fields(STANDARD, {"term": "Adenocarcinoma, Gleason 4+4"})
    assert (changed["text"], changed["problems"]) == (
        "Prostate, biopsy;\n  Adenocarcinoma, Gleason 4+4, tumor volume: 50%",
        [],
    )


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        ({}, "", ""),
        (
            {"values_of_first": {"gleason_primary": 4, "gleason_secondary": 3}},
            "3+4=7 (Grade Group 2)",
            "4+3=7 (Grade Group 3)",
        ),
        ({"values_of_first": {"gleason_secondary": 3}}, "3+4=7 (Grade Group 2)", "3+3=6 (Grade Group 1)"),
        ({"values_of_first": {"tumor_volume": "2,5"}}, "40%", "2.5%"),
        ({"values_of_first": {"tumor_volume": None}}, ", about 40% of the tissue", ""),
        ({"values_of_first": {"pattern_4_share": 20}}, "3+4=7", "3+4=7 (Gleason pattern 4: 20%)"),
        ({"first": {"accompanied_by": []}}, " Perineural invasion is present.", ""),
        ({"procedure": "TURP"}, "needle core biopsy", "transurethral resection"),
    ],
)
def test_a_change_of_a_field_changes_only_its_own_words(change, old, new):
    assert through_the_fields(PROSE, **change)["text"] == PROSE.replace(old, new)


def test_a_change_that_would_reword_the_report_is_refused():
    with pytest.raises(SlidescribeError, match="Make it in the text"):
        through_the_fields(PROSE, {"accompanied_by": ["zebra bodies"]})


@pytest.mark.parametrize("parts", [("A. ", "B. "), ("1. ", "2. "), ("", "")])
def test_other_specimens_keep_their_own_words(parts):
    text = "{}Colon, biopsy: Tubular adenoma, 4 mm. Frobnoma.\n{}Stomach, biopsy: Adenocarcinoma".format(*parts)
    assert through_the_fields(text, organ="Duodenum")["text"] == text.replace("Stomach", "Duodenum")


@pytest.mark.parametrize(
    ("typed", "before"),
    [
        ("Chronic inflammation", "Prostate, biopsy;\n  "),
        ("Needle biopsy: atrophy", "Prostate, "),
        ("Colon: adenoma", ""),
        ("", ""),
    ],
)
def test_a_diagnosis_typed_over_the_report_keeps_the_organ(typed, before):
    assert form_of_typed_text(typed, "Prostate", "biopsy", VOCABULARY)["text"] == before + typed


@pytest.mark.parametrize(
    ("typed", "name", "is_offered"),
    [
        ("adnocarcnomma", "adenocarcinoma", True),
        ("Prostatic adenocarcinoma", "metastatic adenocarcinoma", False),
        ("Prostatik adenocarcinoma", "metastatic adenocarcinoma", False),
        ("invasive papillary urothelial carcinoma", "non-invasive papillary urothelial carcinoma", False),
        ("invasve papillary urothelial carcinoma", "non-invasive papillary urothelial carcinoma", False),
    ],
)
def test_a_spelling_hint_never_offers_another_diagnosis(typed, name, is_offered):
    problems = form_of_text(f"Prostate, biopsy; Chronic inflammation\nAs written) {typed}", VOCABULARY)["problems"]
    assert any(f'meant to be "{name}"' in problem["message"] for problem in problems) == is_offered


def test_a_finding_offers_few_controls_at_first():
    [colon], [prostate] = (form("adenocarcinoma", organ)["findings"] for organ in ("Colon", "Prostate"))
    assert [control["name"] for control in colon["attributes"] if control["usual"]] == []
    assert {control["name"] for control in prostate["attributes"] if control["usual"]} >= {"gleason_primary"}
    [dcis] = form("DCIS", "Breast")["findings"]
    assert "dcis_type" in [control["name"] for control in dcis["attributes"] if control["usual"]]


def test_severity_follows_the_reading():
    texts = ["Skin, biopsy: Nothing to suggest malignancy", "Skin, biopsy: Malignant melanoma, not ulcerated"]
    assert [form_of_text(text, VOCABULARY)["severity"] == "malignant" for text in texts] == [False, True]


def test_no_real_report_loses_anything_on_its_way_through_the_form(shared_data):
    for text in {entry["report"] for entry in json.loads((shared_data / "reg" / "train.json").read_text())}:
        if not form_of_text(text, VOCABULARY)["problems"]:
            assert parse(through_the_fields(text)["text"], VOCABULARY).report == parse(text, VOCABULARY).report
