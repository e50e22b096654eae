"""A label is read, never guessed. Where there is none, the cause is named."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slidescribe.reports.labels import Cause, Label, read_label, read_labels
from slidescribe.reports.parsing import MAX_CHARACTERS
from slidescribe.reports.render import render, render_withheld
from slidescribe.reports.report import Finding, Report
from slidescribe.reports.templates import with_templates

LIPOMA = "Colon, biopsy: Lipoma."


@pytest.mark.parametrize(
    ("text", "cause", "reason"),
    [
        pytest.param(LIPOMA.ljust(MAX_CHARACTERS + 1), Cause.TOO_LONG, "limit of 200,000", id="too long"),
        ("Colon, biopsy:", Cause.NO_DIAGNOSIS, "no plain diagnosis"),
        ("Colon, biopsy: Tumor.", Cause.NO_DIAGNOSIS, "no plain diagnosis"),
        ("Colon, biopsy; Vorloma", Cause.UNKNOWN_WORDS, '"Vorloma" is not understood'),
        ("Colon, biopsy; 1. Vorloma 2. Chronic inflammation", Cause.UNKNOWN_WORDS, '"Vorloma"'),
        ("Colon, biopsy; 1. Polyp 2. Vorlosarcoma", Cause.UNKNOWN_WORDS, '"Vorlosarcoma"'),
        (f"{LIPOMA}\nComment: There is also a carcinoma.", Cause.UNCLEAR, "comment speaks of carcinoma"),
        ("Prostate, biopsy: Adenocarcinoma, Gleason 4+4=7", Cause.CONTRADICTION, "Gleason score is 8, not 7"),
        ("Colon, biopsy: Suspicious for lymphoma.", Cause.HEDGED, "suspicious for malignant lymphoma"),
        ("Colon, biopsy; Favor polyp\n\nNote) Uncertain draft, for a pathologist to check.", Cause.HEDGED, "draft"),
        (render_withheld("inadequate", "No tissue."), Cause.HEDGED, "draft"),
        (f"A. {LIPOMA} B. Stomach, biopsy: Xanthoma.", Cause.SEVERAL_SPECIMENS, "B (Stomach, xanthoma)"),
        ("Lipoma.", Cause.NO_ORGAN, "names no organ"),
    ],
)
def test_a_report_is_held_back_alone_with_its_cause(vocabulary, text, cause, reason):
    before, held, after = read_labels([LIPOMA, text, LIPOMA], vocabulary)
    assert (held.report, held.cause) == (None, cause)
    assert reason in held.reason
    assert before == after == Label(Report("Colon", "biopsy", (Finding("lipoma"),)))


@pytest.mark.parametrize("text", ["", " \r\n\t"])
def test_an_empty_report_is_held_back_as_empty(label, text):
    assert (label(text).report, label(text).cause) == (None, Cause.EMPTY)


def test_a_long_report_under_the_limit_is_read(taught):
    assert taught(f"{LIPOMA}\nGross description: " + "The cut surface is yellow and soft. " * 2_000) == ["lipoma"]


def test_a_reason_quotes_only_the_start_of_a_long_passage(label):
    held = label("Colon, biopsy: " + "vorlic " * 100 + "zembloma")
    assert held.cause is Cause.UNKNOWN_WORDS
    assert len(held.reason) < 200


def test_a_cohort_that_names_no_organs_needs_none(vocabulary):
    labels = read_labels(["Lipoma", "Leiomyoma", LIPOMA], vocabulary)
    assert [label.report.organ for label in labels] == [None, None, "Colon"]


@pytest.mark.parametrize(
    ("text", "findings"),
    [
        ("Colon, biopsy; 1. Polyp 2. Leiomyosarcoma", [Finding("polyp"), Finding("leiomyosarcoma")]),
        (
            "Colon, biopsy: Villous adenoma with a focus of high-grade dysplasia.",
            [Finding("villous adenoma", (("dysplasia_grade", "high"),))],
        ),
        (
            "Colon, biopsy: Villous adenoma with a small area of adenocarcinoma.",
            [Finding("adenocarcinoma"), Finding("villous adenoma")],
        ),
    ],
)
def test_the_decisive_clause_is_in_the_label(label, text, findings):
    assert label(text).report == Report("Colon", "biopsy", tuple(findings))


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Lipoma (Quillfeather)", "Quillfeather"),
        ("Lipoma, vorlish", "vorlish"),
        ("Lipoma. Zemble quand 480913", "Zemble quand 480913"),
    ],
)
def test_a_harmless_unknown_word_is_listed_and_leaves_the_label(fields, label, text, kept):
    report = fields(f"Colon, biopsy: {text}")
    assert (report.unrecognised, report.unclear) == ((kept,), ())
    assert label(f"Colon, biopsy: {text}") == label(LIPOMA)
    assert report == fields(LIPOMA)


@pytest.mark.parametrize(
    ("text", "unclear"),
    [
        ("Lipoma with vorlocarcinoma", "vorlocarcinoma"),
        ("Lipoma. Zembloma", "Zembloma"),
        ("Tubular adenoma and zebroid neoplasia", "zebroid neoplasia"),
        ("Lipoma, malignant", "malignant"),
        ("Atypical lipoma", "Atypical"),
        ("Adenocarcinoma, improbable", "improbable"),
        ("Tubular adenoma, invasive", "invasive"),
    ],
)
def test_a_word_that_may_change_the_diagnosis_holds_it_back(fields, label, text, unclear):
    held = label(f"Colon, biopsy: {text}")
    assert (held.report, held.cause) == (None, Cause.UNKNOWN_WORDS)
    assert unclear in held.reason
    assert [unclear in wording for wording in fields(f"Colon, biopsy: {text}").unclear] == [True]


REPORT = (
    "DIAGNOSIS: \n Prostate, left apex, biopsy: \n - Acinar adenocarcinoma, Gleason 3+4, in 2 of 3 cores. \n "
    "- Chronic inflammation. \n Comment: None."
)
WORDS = REPORT.split(" ")


@settings(max_examples=150)
@given(
    st.integers(0, len(WORDS)),
    st.sampled_from(["Quillfeather", "480913"]),
    st.sampled_from(["{}", "({})", "{},", "{}:", "{}.", "\n{}\n"]),
)
def test_no_name_or_number_reaches_a_label_or_a_habit_wherever_it_stands(vocabulary, label, place, secret, form):
    text = " ".join([*WORDS[:place], form.format(secret), *WORDS[place:]])
    report = label(text).report
    stored = [report, report and render(report, vocabulary), with_templates(vocabulary, [text]).rows.templates]
    assert secret.lower() not in repr(stored).lower()


def test_the_report_that_names_are_planted_in_is_one_to_learn_from(vocabulary, taught):
    assert taught(REPORT) == ["acinar adenocarcinoma", "chronic inflammation"]
    assert with_templates(vocabulary, [REPORT]).rows.templates


def test_like_cases_in_prose_get_their_cohorts_usual_negatives_and_procedure(vocabulary):
    barrett, core = "Esophagus, biopsy: Barrett's esophagus", "Prostate, {} biopsy: Benign prostatic tissue"
    texts = [barrett, *[f"{barrett}. Negative for dysplasia"] * 2, f"{barrett} with low-grade dysplasia"]
    texts += [*[core.format("needle")] * 2, core.format("needle core") + ". Negative for carcinoma"]
    texts += ["Stomach, biopsy: Chronic gastritis", *["Stomach, biopsy: Chronic gastritis. No Helicobacter"] * 2]
    labels = [label.report for label in read_labels(texts, vocabulary)]
    assert labels[0] == labels[1] == read_label(texts[1], vocabulary).report != labels[3]
    assert labels[6] == labels[4] == read_label(texts[4], vocabulary).report
    assert labels[7] != labels[8]  # Silence about an organism is no denial of it.
