"""The threshold's guarantee, by simulation."""

import numpy as np
import pytest
from scipy.special import expit, logit, ndtr

from slidescribe.models.uncertainty.threshold import RISK, TARGET_PRECISION, confidence_threshold

TRIALS = 200


def simulate(rng, patients, cases_each, overconfidence):
    """Confidences, and whether each draft is right. A patient's cases share most of their luck."""
    confidence = expit(rng.normal(2, 1, patients * cases_each))
    luck = 0.9 * rng.normal(size=patients).repeat(cases_each) + 0.436 * rng.normal(size=len(confidence))
    return confidence, ndtr(luck) < expit(logit(confidence) - overconfidence), np.arange(patients).repeat(cases_each)


def thresholds(*cohort):
    rng = np.random.default_rng(0)
    return [found for _ in range(TRIALS) if (found := confidence_threshold(*simulate(rng, *cohort)))]


@pytest.mark.parametrize("overconfidence", [0.4, 0.8, 1.5])
@pytest.mark.parametrize(("patients", "cases_each"), [(60, 1), (400, 1), (40, 10), (12, 20)])
def test_a_threshold_seldom_misses_the_target(patients, cases_each, overconfidence):
    confidence, right, _ = simulate(np.random.default_rng(1), 100_000, 1, overconfidence)
    found = thresholds(patients, cases_each, overconfidence)
    missing = {one for one in set(found) if right[confidence >= one].mean() < TARGET_PRECISION}
    assert sum(one in missing for one in found) <= RISK * TRIALS


def test_a_well_calibrated_model_nearly_always_gets_one():
    assert len(thresholds(1000, 1, 0.0)) >= 0.9 * TRIALS


def test_a_few_errors_among_the_very_surest_do_not_hide_that_the_many_are_right():
    confidence, right = np.repeat([0.94, 0.88], [30, 120]), np.ones(150, bool)
    right[[0, 1, 2, 40, 41, 42]] = False
    assert confidence_threshold(confidence, right, range(150)) == 0.88


def test_many_right_drafts_of_a_few_patients_show_nothing():
    confidence, right = np.full(60, 0.97), np.ones(60, bool)
    assert confidence_threshold(confidence, right, range(60)) == TARGET_PRECISION
    assert confidence_threshold(confidence, right, [n % 3 for n in range(60)]) is None
