"""Whether a term is present, absent, possible, historical or a mimic, and how far each trigger reaches."""

import pytest

from slidescribe.reports.labels import Cause
from slidescribe.reports.rules import severity_of
from slidescribe.reports.vocabulary import Severity

GASTRITIS = "chronic gastritis"


@pytest.mark.parametrize(
    "wording",
    [
        "Consistent with {}",
        "The appearances are those of {}",
        "Features diagnostic of {}",
        "Positive for {}",
        "Sections show {}",
        "{} is identified",
        "Recurrent {}",
    ],
)
def test_present(taught, wording):
    assert taught(f"Stomach, biopsy: {wording.format('adenocarcinoma')}.") == ["adenocarcinoma"]


@pytest.mark.parametrize(
    "wording",
    [
        "There is no convincing evidence of {}",
        "Nothing to indicate {}",
        "Deeper levels fail to show {}",
        "The sections do not contain {}",
        "Free from {}",
        "{} has been ruled out",
        "{} is no longer seen",
        "{}: none",
    ],
)
def test_absent(taught, wording):
    text = f"Stomach, biopsy: Chronic gastritis. {wording.format('adenocarcinoma')}."
    assert taught(text) == [GASTRITIS, "no evidence of adenocarcinoma"]


@pytest.mark.parametrize(
    ("wording", "hedge"),
    [
        ("Worrisome for {}", "suspicious for"),
        ("The changes raise the possibility of {}", "suspicious for"),
        ("Suggestive of, but not diagnostic of, {}", "suspicious for"),
        ("{} is suspected", "suspicious for"),
        ("We cannot entirely rule out {}", "cannot exclude"),
        ("This may represent {}", "possible"),
        ("{} remains a possibility", "possible"),
        ("Most likely {}", "favor"),
    ],
)
def test_a_possible_cancer_is_hedged_and_gives_no_label(fields, label, wording, hedge):
    text = f"Stomach, biopsy: Chronic gastritis. {wording.format('adenocarcinoma')}."
    assert {finding.term for finding in fields(text).findings} == {GASTRITIS, f"{hedge} adenocarcinoma"}
    assert (label(text).report, label(text).cause) == (None, Cause.HEDGED)


@pytest.mark.parametrize(
    "rest",
    [
        ", in a patient with adenocarcinoma",
        ". History of adenocarcinoma",
        ", at the site of a previous adenocarcinoma",
        ", status post resection of adenocarcinoma",
        ". Her mother had adenocarcinoma",
        ", previously reported as adenocarcinoma",
        ", mimicking adenocarcinoma",
        ", which simulates lymphoma or adenocarcinoma",
        ", easily mistaken for adenocarcinoma",
        ". Surveillance for adenocarcinoma is advised",
        ", a risk factor for adenocarcinoma",
        ". If adenocarcinoma is a concern, sample again",
    ],
)
def test_a_cancer_of_the_past_a_mimic_or_advice_is_no_finding(vocabulary, fields, taught, rest):
    text = f"Stomach, biopsy: Chronic gastritis{rest}."
    assert taught(text) == [GASTRITIS]
    assert severity_of(fields(text), vocabulary) is Severity.NON_NEOPLASTIC


@pytest.mark.parametrize(
    "wording", ["Insufficient to diagnose {}", "This falls short of {}", "Unlikely to be {}", "Kein {}", "Pseudo {}"]
)
def test_a_trigger_that_settles_nothing_holds_the_report_back(fields, label, wording):
    text = f"Stomach, biopsy: Chronic gastritis. {wording.format('adenocarcinoma')}."
    assert [finding.term for finding in fields(text).findings] == [GASTRITIS]
    assert (label(text).report, label(text).cause) == (None, Cause.UNKNOWN_WORDS)


@pytest.mark.parametrize(
    "text",
    [
        "No dysplasia, lymphoma or adenocarcinoma",
        "No evidence of dysplasia, of lymphoma, or of adenocarcinoma",
        "Neither dysplasia nor lymphoma nor adenocarcinoma is seen",
        "Dysplasia and lymphoma and adenocarcinoma are absent",
        "Negative for dysplasia/lymphoma/adenocarcinoma",
        "Negative for:\n1. Dysplasia\n2. Lymphoma\n3. Adenocarcinoma",
    ],
)
def test_a_negation_covers_its_whole_list(taught, text):
    denied = [f"no evidence of {term}" for term in ("dysplasia", "malignant lymphoma", "adenocarcinoma")]
    assert taught(f"Stomach, biopsy: Chronic gastritis.\n{text}.") == [GASTRITIS, *denied]


@pytest.mark.parametrize(
    "text",
    [
        "No lymphoma, but adenocarcinoma",
        "No lymphoma; adenocarcinoma",
        "No lymphoma. Adenocarcinoma",
        "No lymphoma, however there is adenocarcinoma",
        "Negative for lymphoma and positive for adenocarcinoma",
        "No lymphoma is seen, although adenocarcinoma is present",
        "- No lymphoma\n- Adenocarcinoma",
        "Adenocarcinoma, not lymphoma",
        "Adenocarcinoma rather than lymphoma",
        "Adenocarcinoma is present and lymphoma is absent",
    ],
)
def test_a_negation_stops_at_its_terminator(taught, text):
    assert taught(f"Stomach, biopsy:\n{text}.") == ["adenocarcinoma", "no evidence of malignant lymphoma"]


@pytest.mark.parametrize(
    "text",
    [
        "History of lymphoma. Adenocarcinoma",
        "History of lymphoma, but the sections show adenocarcinoma",
        "Adenocarcinoma, in a patient with lymphoma",
        "Adenocarcinoma resembling lymphoma",
        "The site of the prior biopsy shows adenocarcinoma",
        "Status post chemotherapy, residual adenocarcinoma",
        "Adenocarcinoma, similar to the previous lymphoma",
    ],
)
def test_a_history_or_a_mimic_does_not_hide_the_diagnosis_beside_it(taught, text):
    assert taught(f"Stomach, biopsy: {text}.") == ["adenocarcinoma"]


@pytest.mark.parametrize(
    ("sentence", "cause"),
    [
        ("The adenocarcinoma removed in 2016 was reviewed", Cause.UNCLEAR),
        ("Dysplasia, lymphoma and adenocarcinoma are absent", Cause.UNKNOWN_WORDS),
    ],
)
def test_a_trigger_whose_reach_is_in_doubt_holds_the_report_back(label, sentence, cause):
    held = label(f"Stomach, biopsy: Chronic gastritis. {sentence}.")
    assert (held.report, held.cause) == (None, cause)
    assert sentence in held.reason


def test_a_hedged_feature_leaves_a_certain_cancer_its_label(taught):
    text = "Stomach, biopsy: Adenocarcinoma, suspicious for lymphovascular invasion."
    assert taught(text) == ["adenocarcinoma", "suspicious for lymphovascular invasion"]


@pytest.mark.parametrize(
    ("sentence", "term"),
    [
        ("The cores are negative for carcinoma", "no evidence of carcinoma"),
        ("The mucosa is negative\nfor carcinoma", "no evidence of carcinoma"),
        ("Negative of carcinoma", "no evidence of carcinoma"),
        ("The tissue is lacking carcinoma", "no evidence of carcinoma"),
        ("The focus is suspicious for carcinoma", "suspicious for carcinoma"),
        ("The focus is indeterminate for carcinoma", "possible carcinoma"),
        ("This is not inconsistent with carcinoma", "possible carcinoma"),
        ("This is most likely carcinoma", "favor carcinoma"),
    ],
)
def test_a_verb_before_a_trigger_does_not_turn_it_around(fields, sentence, term):
    assert [finding.term for finding in fields(f"Stomach, biopsy: {sentence}.").findings] == [term]
