import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slidescribe.runs.draft import Draft
from slidescribe.scoring.agreement import Kappa, moments_of, quadratic_kappa
from slidescribe.scoring.pairs import Pair

BENIGN = "Prostate, biopsy; No tumor present"
IN_SITU = "Breast, biopsy; Ductal carcinoma in situ"


def cancer(gleason="3+4", volume=30):
    return f"Prostate, biopsy; Acinar adenocarcinoma, Gleason score {gleason}, tumor volume: {volume}%"


def pairs(*texts):
    return [Pair(*both, patient=f"p{number}", id=f"s{number}") for number, both in enumerate(texts)]


def values(estimates):
    return {name: (estimate.value, estimate.cases) for name, estimate in estimates.items()}


def test_fields_are_counted_where_the_reference_states_them(scorer):
    agreement = scorer.score(
        pairs(
            (cancer("3+4", 30), cancer("3+4", 50)),
            (cancer("4+4", 60), cancer("4+3", 50)),
            (cancer("5+5", 90), BENIGN),
            (BENIGN, cancer("4+4=8, grade group 1")),
        )
    ).agreement
    accuracy = values(agreement.accuracy)
    assert (accuracy["organ"], accuracy["diagnosis"], accuracy["grade_group"]) == ((1, 4), (0.5, 4), (1 / 3, 3))
    assert values(agreement.error) == {"tumor_volume": (15, 2)}
    assert values(agreement.bias) == {"tumor_volume": (5, 2)}
    assert values(agreement.rates) == {"contradiction": (0.25, 4), "over_specification": (0, 4), "overcall": (0.25, 4)}
    assert (agreement.kappa["grade_group"].value, agreement.kappa["grade_group"].cases) == (pytest.approx(2 / 3), 2)


def test_giving_no_diagnosis_is_neither_sensitive_nor_specific(scorer):
    cases = pairs((cancer(), cancer()), (cancer(), None), (BENIGN, BENIGN), (BENIGN, ""), (IN_SITU, BENIGN))
    scores = scorer.score(cases)
    assert scores.missing_ids == ["s1", "s3"]
    assert values(scores.agreement.malignancy) == {
        "sensitivity": (1 / 2, 2),
        "specificity": (2 / 3, 3),
        "sensitivity_with_in_situ": (1 / 3, 3),
        "specificity_with_in_situ": (1 / 2, 2),
    }


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_kappa_equals_its_textbook_form(ranks):
    observed = sum((ours - theirs) ** 2 for ours, theirs in ranks)
    by_chance = sum((ours - theirs) ** 2 for ours, _ in ranks for _, theirs in ranks) / len(ranks)
    kappa = quadratic_kappa(np.mean([moments_of(*pair) for pair in ranks], axis=0))
    assert kappa == pytest.approx(1 - observed / by_chance if by_chance else np.nan, nan_ok=True)


def test_kappas_interval_counts_patients_and_claims_no_certainty(scorer):
    def kappa(cases):
        return scorer.score(cases).agreement.kappa["grade_group"]

    right, wrong = [(cancer(g), cancer(g)) for g in ("3+3", "3+4", "4+4")], [(cancer("3+4"), cancer("4+4"))]
    few = pairs(*(right + wrong) * 5)
    alone, repeated, many = kappa(few), kappa(few * 10), kappa(pairs(*(right + wrong) * 50))
    assert alone.low < many.low < many.value < many.high < alone.high
    assert (repeated.low, repeated.high, repeated.cases) == pytest.approx((alone.low, alone.high, 200))
    assert kappa(pairs(*right * 3)) == Kappa(1, None, None, 9)


def test_the_floor_gives_the_commonest_reference_for_every_case(scorer):
    floor = scorer.score(pairs((cancer(), cancer()), (BENIGN, BENIGN), (BENIGN, BENIGN), (IN_SITU, IN_SITU))).floor
    assert (floor.report, floor.means["exact"], floor.means["clinical"]) == (BENIGN, 0.5, 0.5)


def test_drafts_are_scored_by_their_best_guess_and_checked_for_calibration(scorer):
    def draft(status, best_guess, confidence):
        return Draft(id="", status=status, report="As shown", best_guess=best_guess, confidence=confidence)

    scores = scorer.score(
        pairs(
            (BENIGN, draft("confident", BENIGN, 1.0)),
            (cancer(), draft("confident", BENIGN, 0.9)),
            (cancer(), draft("uncertain", cancer(), 0.4)),
            (BENIGN, draft("failed", None, None)),
        )
    )
    calibration = scores.calibration
    assert (scores.exact, scores.missing) == (0.5, 1)
    assert calibration.expected_error == pytest.approx((2 * 0.45 + 0.6) / 3)
    assert calibration.brier == pytest.approx((0.9**2 + 0.6**2) / 3)
    assert [(kept.coverage, kept.exact) for kept in map(calibration.by_threshold.get, (0, 0.9, 0.95))] == [
        (0.75, pytest.approx(2 / 3)),
        (0.5, 0.5),
        (0.25, 1),
    ]
    assert calibration.by_status["confident"].missed_cancers == 1


def test_text_has_no_calibration(scorer):
    assert scorer.score(pairs((BENIGN, BENIGN))).calibration is None
