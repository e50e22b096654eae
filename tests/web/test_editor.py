import json

import pytest

from slidescribe.errors import SlidescribeError
from slidescribe.reports.parsing import parse
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.web.editor import Fields, form_of_fields, form_of_text

VOCABULARY = load_vocabulary()


def form(term="acinar adenocarcinoma", organ="Prostate", retyped=False, **attributes):
    finding = {"term": term, "attributes": attributes, "retyped": retyped}
    return form_of_fields(Fields(organ=organ, procedure="biopsy", findings=[finding]), VOCABULARY)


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
    graded = {"gleason_primary": 3, "gleason_secondary": 3, "retyped": True}
    assert form("No tumor present", **graded)["text"] == "Prostate, biopsy;\n  No tumor present"
    assert "Gleason's score 6" in form("Adenocarcinoma", **graded)["text"]


def test_a_plain_grade_becomes_the_grade_of_the_organ_that_is_added():
    [finding] = form("carcinoma", "Breast", retyped=True, histologic_grade=2)["findings"]
    assert {c["name"]: c["value"] for c in finding["attributes"] if c["value"]} == {"nottingham_grade": 2}


@pytest.mark.parametrize(
    ("typed", "term"),
    [
        (" dcis ", "ductal carcinoma in situ"),
        ("Suspicious for adenocarcinoma", "suspicious for adenocarcinoma"),
        ("Zebra body", "Zebra body"),
    ],
)
def test_a_term_may_be_a_synonym_a_hedge_or_unknown(typed, term):
    result = form(typed, organ="mammary gland")
    assert (result["organ"], result["findings"][0]["term"]) == ("Breast", term)
    assert [problem["kind"] for problem in result["problems"]][:1] == ["unrecognised"] * (term == "Zebra body")


@pytest.mark.parametrize("wrong", [{"tumor_volume": 140}, {"tumor_volume": "lots"}, {"gleason_primary": 9}, {"x": 1}])
def test_an_impossible_value_is_refused(wrong):
    with pytest.raises(SlidescribeError, match=r"cannot be|has no"):
        form(**wrong)


def through_the_fields(text, **changes):
    opened = form_of_text(text, VOCABULARY)
    findings = [one | {"attributes": values(one["attributes"], derived=False)} for one in opened["findings"]]
    fields = Fields(**opened | {"findings": findings, "notes": values(opened["notes"], derived=False)} | changes)
    return form_of_fields(fields, VOCABULARY)


def test_details_and_comments_outlast_a_change_of_a_field():
    kept = ["Left", "focal", "12 mm", "Margins clear", "Seen with Dr Rao", "Please correlate", "Signed by Dr Ito"]
    text = "{} breast, biopsy: {} DCIS, {}. {}. {}.\nComment: {}\n{}".format(*kept)
    changed = through_the_fields(text, procedure="excision")
    assert [changed["text"].count(words) for words in kept] == [1] * len(kept)
    assert (changed["problems"], changed["has_warnings"]) == ([], False)
    assert through_the_fields(changed["text"])["text"] == changed["text"]


@pytest.mark.parametrize("parts", [("A. ", "B. "), ("1. ", "2. "), ("", "")])
def test_other_specimens_stay_specimens_with_their_own_words(parts):
    text = "{}Colon, biopsy: Tubular adenoma, 4 mm. Frobnoma.\n{}Stomach, biopsy: Adenocarcinoma".format(*parts)
    changed = through_the_fields(text, organ="Duodenum")
    first, second = (specimen.report for specimen in parse(changed["text"], VOCABULARY).specimens)
    assert (first.organ, first.unclear, second.organ, second.unclear) == ("Colon", ("Frobnoma",), "Duodenum", ())
    assert f"size: ({parts[0][:1] or 'A'}) 4 mm" in changed["text"]
    assert "Its parts differ" in changed["label_warning"]
    assert through_the_fields(changed["text"])["text"] == changed["text"]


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
