import json

import numpy as np
import pytest

import slidescribe
from slidescribe.features.bag import Bag
from slidescribe.models.measuring import Measure, Proportion, TileLayout, TileShares, counted_tiles, measure_proportion
from slidescribe.models.uncertainty.intervals import IsotonicCalibrator
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.slides.phantoms import draw_core, write_slide

VOLUME = load_vocabulary().attribute("tumor_volume")


def laid_out(places, scores, slides=0):
    count = len(places)
    slide_index = np.zeros(count, np.int32) + slides
    bag = Bag(np.zeros((count, 1), "f4"), slide_index, 224.0 * np.array(places), np.full(count, 224.0))
    return TileShares(np.array(scores, "f4"), np.ones(count, "f4")), TileLayout(bag)


def proportion(share, miscounted=0.01):
    return Proportion(dict.fromkeys(Measure, share), miscounted)


def test_length_follows_a_bent_core_whatever_its_width():
    thin, thick = [(x, 1) for x in range(20)], [(x, y) for x in (20, 21, 22) for y in range(1, 21)]
    measured = measure_proportion(*laid_out(thin + thick, [1] * 20 + [0] * 60)).by_measure
    assert measured[Measure.AREA] == pytest.approx(0.25)
    assert [measured[Measure.LENGTH], measured[Measure.SCORED_LENGTH]] == pytest.approx([0.5, 0.5], abs=0.03)


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_core_is_cut_straight_across(seed):
    places = np.random.default_rng(seed).permutation([(x, y) for x in range(10) for y in range(3)])
    slices = laid_out(places, [0] * 30)[1].slices
    assert slices.tolist() in (places[:, 0].tolist(), (9 - places[:, 0]).tolist())


def test_the_lengths_of_slides_add_up_though_their_coordinates_coincide():
    places = [(x, 0) for x in range(10)] + [(x, 0) for x in range(30)]
    shares, bag = laid_out(places, [1] * 10 + [0] * 30, np.repeat([0, 1], [10, 30]))
    assert measure_proportion(shares, bag).by_measure[Measure.LENGTH] == 0.25


def test_doubtful_tiles_follow_their_neighbours_but_a_sure_small_focus_stays():
    scores = [0.99, 0.99, 0.3, 0.99, 0.99, 0.01, 0.01, 0.7, 0.01, 0.01, 0.99999, 0.01, 0.01]
    counted = counted_tiles(*laid_out([(x, 0) for x in range(len(scores))], scores))
    assert np.flatnonzero(counted).tolist() == [0, 1, 2, 3, 4, 10]


def test_a_focus_is_two_sure_tiles_that_touch_and_counts_for_more_on_a_slide_that_is_otherwise_clean():
    def focus(scores, slides=0):
        return measure_proportion(*laid_out([(x, 0) for x in range(len(scores))], scores, slides)).focus

    clean, murky, pair = [1e-5] * 5, [0.2] * 5, [0.99, 0.99]
    assert focus(clean + pair + clean) > focus(murky + pair + murky) > focus([*murky, 0.99] * 2)
    assert focus(murky + pair + murky + clean * 4, np.repeat([0, 1], [12, 20])) == focus(murky + pair + murky)


def test_the_scale_learns_a_curve_and_an_interval_that_holds():
    rng = np.random.default_rng(0)

    def proportions():
        shares = rng.uniform(0.3, 1, 400)
        stated = np.clip(np.rint(10 * shares**2 + rng.normal(0, 0.5, 400)), 1, 10).astype(int) * 10
        return list(zip(map(proportion, shares), stated.tolist(), strict=True))

    scale = IsotonicCalibrator.fit(VOLUME, proportions())
    assert [scale.written(scale.estimate(proportion(share)), (0, 100)) for share in (0.45, 0.71, 0.9)] == [20, 50, 80]
    errors = np.array([scale.written(scale.estimate(new), (0, 100)) - stated for new, stated in proportions()])
    assert np.mean(np.abs(errors) <= scale.margin) >= 0.9
    assert scale.margin <= 10
    assert np.mean(errors == 0) == pytest.approx(scale.exact_rate, abs=0.08)
    assert scale.written(80, (0, 50)) == 50


def test_tiles_more_doubtful_than_any_held_out_widen_the_interval():
    scale = IsotonicCalibrator.fit(
        VOLUME, [(proportion(percent / 100), percent) for percent in range(10, 100, 10)] * 11
    )
    usual, doubtful = proportion(0.5), proportion(0.5, miscounted=0.1)
    assert (scale.margin_of(usual), scale.chance_exact(usual)) == (5, pytest.approx(1, abs=0.01))
    assert scale.margin_of(doubtful) > 20
    assert scale.chance_exact(doubtful) < 0.2


def test_an_interval_allows_for_a_patient_whose_cores_are_all_misread():
    cores = [(proportion(percent / 100), percent) for percent in range(30, 80, 10)] * 11
    cores += [(proportion(percent / 100), percent + 20) for percent in range(30, 80, 10)]
    assert IsotonicCalibrator.fit(VOLUME, cores).margin == 0
    assert IsotonicCalibrator.fit(VOLUME, cores, [f"patient {n // 5}" for n in range(60)]).margin == 20


def test_a_value_that_no_report_uses_is_not_expected_to_be_exact():
    scale = IsotonicCalibrator.fit(
        VOLUME, [(proportion(percent / 100), percent) for percent in range(10, 100, 10)] * 11
    )
    assert scale.written(scale.estimate(proportion(0.99)), VOLUME.range) == 99
    assert scale.chance_exact(proportion(0.99)) < 0.05


def test_on_cores_of_uneven_width_the_model_learns_that_reports_state_length(tmp_path):
    thin, thick = 224, 3 * 224

    def draw(folder, number, percent):
        core = draw_core((4, 4), percent, 10 * thin, (thin, thick) if number % 2 else (thick, thin), seed=number)
        return {"id": write_slide(tmp_path / folder / f"{number}.tiff", core.pixels).name, "report": core.report}

    reports = [draw("slides", number, 10 * (number // 2 % 9)) for number in range(28)]
    (tmp_path / "reports.json").write_text(json.dumps(reports))
    # Half their length is a quarter and three quarters of their areas.
    new = [draw("slides", number, 50)["id"].replace(".tiff", ".h5") for number in range(100, 106)]
    slidescribe.embed(tmp_path / "slides", tmp_path / "features", encoder="dinov2-small")

    for seed in range(2):
        training = slidescribe.train(tmp_path / "features", tmp_path / "reports.json", tmp_path / f"{seed}", seed=seed)
        assert "share of the length" in training.card.markdown()
        drafts = slidescribe.report([tmp_path / "features" / name for name in new], training.model)
        assert [draft.fields.findings[0].get("tumor_volume") for draft in drafts] == pytest.approx([50] * 6, abs=10)
