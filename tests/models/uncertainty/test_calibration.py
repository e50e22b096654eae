"""Calibration and builderment, on opinions that are right as often as each test decides."""

import numpy as np
import pytest

from slidescribe.models.card import _caveat
from slidescribe.models.dataset import CohortSummary
from slidescribe.models.measuring import Measure, Proportion
from slidescribe.models.outline import outline_of
from slidescribe.models.recipe import Candidate, Prediction, Query
from slidescribe.models.uncertainty.calibration import Calibration, OutOfFold
from slidescribe.models.uncertainty.drafts import DraftBuilder, percent
from slidescribe.models.uncertainty.ensemble import RawPrediction, pool_members
from slidescribe.reports.parsing import parse
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.runs.draft import Status

VOCABULARY = load_vocabulary()
ADENO, SQUAMOUS, BENIGN, STOMACH = (
    parse(text, VOCABULARY).report
    for text in (
        "Lung, biopsy; Adenocarcinoma",
        "Lung, biopsy; Squamous cell carcinoma",
        "Lung, biopsy; No tumor present",
        "Stomach, endoscopic biopsy; Adenocarcinoma",
    )
)


def raw(probability, best=ADENO, second=SQUAMOUS, novelty=0.5):
    return RawPrediction({best: probability, second: 1 - probability}, novelty)


def out_of_fold(cases, probability, right, at_new_site=True, best=ADENO):
    return [
        OutOfFold(raw(probability, best), best if n < right * cases else SQUAMOUS, at_new_site) for n in range(cases)
    ]


def builder(held_out):
    return DraftBuilder(Calibration.fit(held_out, VOCABULARY), CohortSummary.of([ADENO, BENIGN], 0), VOCABULARY)


@pytest.fixture(scope="module")
def calibrated():
    return builder(
        [case for probability in (0.6, 0.8, 0.9, 0.99) for case in out_of_fold(200, probability, probability)]
    )


def test_an_overconfident_model_is_brought_down_to_what_it_achieves():
    draft = builder(out_of_fold(300, 0.99, right=0.75)).draft("a", raw(0.99))
    assert draft.confidence == pytest.approx(0.75, abs=0.02)
    assert draft.status is Status.UNCERTAIN


def test_a_few_cases_from_new_hospitals_outweigh_many_from_known_ones():
    known, new = out_of_fold(1000, 0.98, right=0.98, at_new_site=False), out_of_fold(100, 0.98, right=0.6)
    assert builder(known).draft("a", raw(0.98)).status is Status.CONFIDENT
    assert not builder(known).calibration.verified_organs
    draft = builder(known + new).draft("a", raw(0.98))
    assert (draft.status, draft.confidence) == (Status.UNCERTAIN, pytest.approx(0.6, abs=0.1))


def test_an_organ_that_travels_badly_does_not_borrow_the_confidence_of_others():
    mixed = builder(out_of_fold(400, 0.95, right=0.98) + out_of_fold(200, 0.95, right=0.6, best=STOMACH))
    assert mixed.draft("a", raw(0.95)).status is Status.CONFIDENT
    assert mixed.draft("a", raw(0.95, STOMACH)).confidence == pytest.approx(0.6, abs=0.08)


@pytest.mark.parametrize(("cases", "status"), [(39, Status.UNCERTAIN), (40, Status.CONFIDENT)])
def test_confidence_needs_forty_cases(cases, status):
    assert builder(out_of_fold(cases, 0.99, right=1)).draft("a", raw(0.99)).status is status


def test_an_uncertain_draft_backs_off_and_names_its_alternative(calibrated):
    draft = calibrated.draft("a", raw(0.6))
    assert "Non-small cell carcinoma, favor adenocarcinoma" in draft.report
    assert "squamous cell carcinoma" in draft.report
    assert f"is {int(100 * draft.confidence)}%." in draft.reason


@pytest.mark.parametrize(
    ("chance", "shown"), [(0.7981, "79%"), (0.29, "29%"), (0.99, "99%"), (0.9951, ">99%"), (0.004, "<1%")]
)
def test_a_chance_is_never_rounded_up(chance, shown):
    assert percent(chance) == shown


def test_the_card_says_when_enough_cases_still_make_nothing_confident():
    assert "no draft is confident" in _caveat(builder(out_of_fold(300, 0.99, right=0.75)).calibration, ["Lung"])


def test_the_same_probability_is_confident_of_a_cancer_but_not_against_one(calibrated):
    assert calibrated.draft("a", raw(0.93, ADENO, BENIGN)).status is Status.CONFIDENT
    draft = calibrated.draft("a", raw(0.93, BENIGN, ADENO))
    assert draft.status is Status.UNCERTAIN
    assert "Cannot exclude adenocarcinoma" in draft.report


def test_tissue_stranger_than_nearly_all_held_out_cases_is_out_of_scope():
    held_out = [OutOfFold(raw(0.99, novelty=novelty), ADENO, True) for novelty in np.linspace(0.2, 0.6, 100)]
    statuses = [builder(held_out).draft("a", raw(0.99, novelty=novelty)).status for novelty in (0.55, 0.61)]
    assert statuses == [Status.CONFIDENT, Status.OUT_OF_SCOPE]


class FixedMember:
    def __init__(self, *beliefs):
        self.candidates = [Candidate(*belief) for belief in beliefs]

    def predict(self, query):
        return Prediction(self.candidates)


def vote(*members):
    return pool_members(members, Query({}), VOCABULARY).outlines


def test_members_that_agree_keep_their_probabilities():
    assert vote(*[FixedMember((ADENO, 0.7), (SQUAMOUS, 0.2))] * 5) == pytest.approx({ADENO: 0.7, SQUAMOUS: 0.2})


def test_one_member_that_sees_a_cancer_is_heard():
    assert vote(*[FixedMember((BENIGN, 1))] * 4, FixedMember((ADENO, 1)))[ADENO] > 0.15
    assert vote(*[FixedMember((ADENO, 1))] * 4, FixedMember((BENIGN, 1)))[BENIGN] < 0.05


def test_a_candidate_that_breaks_a_rule_is_dropped():
    impossible = "Lung, biopsy;\n  1. Adenocarcinoma\n  2. No tumor present"
    assert vote(FixedMember((impossible, 0.9), (ADENO, 0.1))) == pytest.approx({ADENO: 0.1})
    assert vote(FixedMember((impossible, 1))) == {}


def test_an_interval_stays_within_the_grading_rules():
    text = "Prostate, biopsy; Acinar adenocarcinoma, Gleason's score 7 (4+3), grade group 3 (Gleason pattern 4: 70%)"
    report = parse(text, VOCABULARY).report
    [name] = (name for name, value in report.findings[0].attributes if value == 70)
    proportions = {name: Proportion(dict.fromkeys(Measure, 0.7), miscounted=0.1)}
    unproven = RawPrediction({outline_of(report, {name}): 1.0}, 0.5, proportions)
    [share] = builder([]).draft("a", unproven).measurements
    assert (share.low, share.value, share.high) == (50, 70, 99)
