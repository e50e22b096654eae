"""Biopsy reports as laboratories write them, and sentences that are easily misread. Both are model-labelled."""

import json

import pytest

from slidescribe.reports.labels import label_of_specimen
from slidescribe.reports.parsing import parse
from slidescribe.reports.rules import severity_of

# The labels draw the line between benign and non-neoplastic elsewhere, and have two severities that we lack.
SEVERITIES = {
    "benign": {"benign", "non-neoplastic"},
    "non-neoplastic": {"benign", "non-neoplastic"},
    "atypical": {"unknown", "premalignant"},
    "non-diagnostic": {"unknown"},
}
GRADES = {
    *("gleason_primary", "gleason_secondary", "grade_group", "nottingham_grade", "cin_grade"),
    *("differentiation", "dysplasia_grade"),
}


@pytest.fixture(scope="module")
def archive(shared_data):
    return lambda name: json.loads((shared_data / "archive" / name).read_bytes())


def faults(report, truth, vocabulary):
    if report.organ != vocabulary.organ_named(truth["organ"]):
        yield f"organ {report.organ}"
    severity = severity_of(report, vocabulary).label
    if severity not in SEVERITIES.get(truth["severity"], {truth["severity"]}):
        yield f"severity {severity}"
    for name in GRADES & truth["grades"].keys():
        if (value := report.findings[0].get(name)) != truth["grades"][name]:
            yield f"{name} {value}"
    # A label may word its diagnosis as no term does. Its severity is then all that can be checked.
    main = vocabulary.term(truth["diagnoses"][0], report.organ).name
    stated = [term for finding in report.findings for term in (finding.term, *finding.accompanied_by)]
    is_named = any(vocabulary.are_related(term, main, report.organ) for term in stated)
    if main in vocabulary.terms and not is_named:
        yield f"{stated} for {main}"


def test_nearly_every_part_is_usable_and_none_is_wrong(archive, vocabulary):
    total, usable, wrong = 0, 0, {}
    for accession in archive("biopsy_reports.json"):
        specimens = parse(accession["report"], vocabulary).specimens
        assert len(specimens) == len(accession["parts"]), accession["id"]
        for specimen, truth in zip(specimens, accession["parts"], strict=True):
            report = label_of_specimen(specimen, vocabulary).report
            total, usable = total + 1, usable + bool(report)
            if report and (found := list(faults(report, truth, vocabulary))):
                wrong[accession["id"], truth["part"]] = found
    assert wrong == {}
    assert total == 71
    assert usable / total >= 0.9


def test_every_hard_sentence_gives_a_label_of_the_right_severity(archive, vocabulary, fields, label):
    def is_right(sentence):
        reports = fields(sentence["report"]), label(sentence["report"]).report
        return all(one and severity_of(one, vocabulary).label in sentence["severity"].split(" or ") for one in reports)

    sentences = archive("hard_sentences.json")
    assert len(sentences) == 27
    assert [sentence["id"] for sentence in sentences if not is_right(sentence)] == []


@pytest.mark.parametrize(
    ("id", "term", "values"),
    [
        ("h00", "tubular adenoma", {"dysplasia_grade": "high"}),
        ("h01", "adenocarcinoma", {}),
        ("h09", "tubular adenoma", {"dysplasia_grade": None}),
        ("h10", "high-grade squamous intraepithelial lesion", {"cin_grade": 2}),
        ("h11", "high-grade squamous intraepithelial lesion", {"cin_grade": None}),
        ("h12", "high-grade squamous intraepithelial lesion", {"cin_grade": 3}),
        ("h13", "fat necrosis", {}),
        ("h14", "sclerosing adenosis", {}),
        ("h16", "invasive carcinoma of no special type", {"nottingham_grade": 2}),
        ("h17", "invasive carcinoma of no special type", {}),
        ("h20", "acinar adenocarcinoma", {"grade_group": 2, "pattern_4_share": 30}),
        ("h21", "invasive urothelial carcinoma", {"depth_of_invasion": "muscle proper"}),
        ("h22", "non-invasive papillary urothelial carcinoma", {}),
        ("h23", "metastatic adenocarcinoma", {}),
    ],
)
def test_a_hard_sentence_keeps_the_point_that_its_severity_does_not_show(archive, label, id, term, values):
    [text] = [sentence["report"] for sentence in archive("hard_sentences.json") if sentence["id"] == id]
    main = label(text).report.findings[0]
    assert (main.term, {name: main.get(name) for name in values}) == (term, values)
