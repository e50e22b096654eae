import numpy as np
import pytest

from slidescribe.scoring.intervals import Sample, estimate_means, estimate_weighted_sum, holm, paired_p_value


def patients(count, cases_each=1):
    return [f"p{number}" for number in range(count) for _ in range(cases_each)]


def mean_of(values, who):
    [mean] = estimate_means(np.array(values, dtype=float)[:, None], who)
    return mean


def test_an_interval_is_as_wide_as_theory_says():
    mean = mean_of([True] * 300 + [False] * 100, patients(400))
    assert mean.value == 0.75
    assert mean.high - mean.low == pytest.approx(2 * 1.96 * (0.75 * 0.25 / 400) ** 0.5, rel=0.1)


def test_more_slides_of_the_same_patients_add_no_certainty():
    values = np.random.default_rng(1).random(40)
    once = mean_of(values, patients(40))
    ten_times = mean_of(np.repeat(values, 10), patients(40, cases_each=10))
    assert (ten_times.low, ten_times.high) == pytest.approx((once.low, once.high))


def test_the_order_of_cases_changes_nothing():
    values, who = list(np.random.default_rng(1).random(40)), patients(40)
    assert mean_of(values, who) == mean_of(values[::-1], who[::-1])


def test_a_mean_is_over_the_cases_that_it_applies_to():
    mean = mean_of([1, np.nan, 3, np.nan], patients(4))
    assert (mean.value, mean.low, mean.high, mean.cases) == (2, 1, 3, 2)


def test_a_few_hits_and_no_miss_are_not_certainty():
    hits, misses = estimate_means([[True, False]] * 5, patients(5), shares={0, 1})
    assert (hits.low, hits.high, misses.low, misses.high) == pytest.approx((0.478, 1, 0, 0.522), abs=0.001)


def test_one_patient_gives_no_interval():
    mean = mean_of([0.2, 0.8], patients(1, cases_each=2))
    assert (mean.value, mean.low, mean.high) == (0.5, None, None)


def test_a_weighted_sum_has_the_weighted_variance():
    halves = [0.0, 1.0] * 200
    total = estimate_weighted_sum([Sample(halves, patients(400), 0.2), Sample(halves, patients(400), 0.8)])
    assert total.value == pytest.approx(0.5)
    assert total.high - total.low == pytest.approx(2 * 1.96 * 0.025 * (0.2**2 + 0.8**2) ** 0.5, rel=0.1)


@pytest.mark.parametrize(
    ("differences", "who", "p_value"),
    [
        ([0] * 6, patients(6), 1),
        ([1] * 6, patients(6), 2 / 2**6),
        ([-1] * 6, patients(6), 2 / 2**6),
        ([1] * 6, patients(2, cases_each=3), 2 / 2**2),
        ([1] * 8 + [-1] * 2, patients(10), 2 * (1 + 10 + 45) / 2**10),
    ],
)
def test_the_paired_test_agrees_with_counting_every_swap(differences, who, p_value):
    assert paired_p_value([Sample(differences, who)]) == pytest.approx(p_value, abs=0.012)


def test_holms_correction_keeps_the_order_of_the_p_values():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
