from contextlib import contextmanager

import numpy as np
import pytest

from slidescribe import progress
from slidescribe.errors import SlidescribeError
from slidescribe.models import folds, training
from slidescribe.models.dataset import prepare
from slidescribe.models.drafting import Drafter, draft_cases
from slidescribe.models.nn import loop
from slidescribe.models.recipe import Candidate, Prediction
from slidescribe.models.reg2025.baselines import Constant
from slidescribe.models.registry import RECIPES, RecipeRow, TrainSettings
from slidescribe.models.tile_store import TileStore
from slidescribe.models.training import train_model
from slidescribe.models.uncertainty.ensemble import Setting
from slidescribe.models.uncertainty.neighbours import NeighbourIndex
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.runs.draft import Status

VOCABULARY = load_vocabulary()


@pytest.fixture(scope="module")
def few(new_lab):
    return new_lab().cohort(10)


@pytest.fixture(scope="module")
def small(few):
    return train_model(few, VOCABULARY, TrainSettings())


@contextmanager
def counting_steps(stop_at=None):
    """Gives a list that grows with each step of learning. Steps that a checkpoint skips come in one report."""
    steps = []

    @contextmanager
    def listen(label, total):
        def advance(done, detail=""):
            if label.startswith("Learning") and done == 1:
                steps.append(label)
                if len(steps) == stop_at:
                    raise KeyboardInterrupt

        yield advance

    token = progress.listener.set(listen)
    try:
        yield steps
    finally:
        progress.listener.reset(token)


def saved_bytes(trained, folder):
    trained.model.save(folder)
    return (folder / "model.json").read_bytes()


def test_contradictory_labels_are_left_out_and_listed(trained):
    [(case_id, why)] = trained.left_out
    assert case_id.startswith("contradictory")
    assert "the grade group is 1, not 4" in why


def test_too_few_cases_to_calibrate_make_nothing_confident(small, few):
    assert "no draft is confident" in small.model.card.caveat
    assert Status.CONFIDENT not in {draft.status for draft, _ in draft_cases(small.model, few)}


def test_a_stopped_training_continues_to_the_very_same_model(few, small, tmp_path, monkeypatch):
    settings = TrainSettings(checkpoints=tmp_path / "unfinished")
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    with counting_steps(stop_at=90), pytest.raises(KeyboardInterrupt):
        train_model(few, VOCABULARY, settings)
    monkeypatch.undo()
    with counting_steps() as remaining:
        resumed = train_model(few[::-1], VOCABULARY, settings)
    assert saved_bytes(resumed, tmp_path / "resumed") == saved_bytes(small, tmp_path / "whole")

    with counting_steps() as afresh:
        other = train_model(few, VOCABULARY, TrainSettings(seed=1, checkpoints=settings.checkpoints))
    assert len(remaining) == pytest.approx(len(afresh) - 90, abs=10)
    assert saved_bytes(other, tmp_path / "other") != saved_bytes(small, tmp_path / "whole")


def test_a_large_cohort_calibrates_ensembles_at_known_sites_on_patients_that_they_never_saw(lab, monkeypatch):
    class Remembering(Constant):
        def learn(self, data):
            self.seen = {example.mean_tile["main"][0] for example in data.examples}

        def predict(self, query):
            has_seen.append(query.bags["main"].features.mean(axis=0)[0] in self.seen)
            report = next(iter(self.setup.entries)).report
            return Prediction([Candidate(report, 0.9)])

    has_seen = []
    monkeypatch.setitem(RECIPES._built_in, "constant", RecipeRow("constant", Remembering, members=5))
    monkeypatch.setattr(folds, "_FEWEST_RESERVED", 40)
    cases = [lab.case("Lung, biopsy", "No tumor present", site=f"Site {n % 10}") for n in range(200)]
    model = train_model(cases, VOCABULARY, TrainSettings("constant")).model
    assert (len(has_seen), any(has_seen)) == (200 + 3 * 50, False)
    assert (model.calibration.cases, model.by_setting[Setting.KNOWN_SITE].cases) == (200, 50)
    sites = ("SITE 3", "Elsewhere", None)
    settings = [Drafter(model).predict(lab.case("Lung, biopsy", "Other", site=site)).raw.setting for site in sites]
    assert settings == [Setting.KNOWN_SITE, Setting.ANY_SITE, Setting.ANY_SITE]


def test_a_site_that_gave_few_patients_is_not_known(lab):
    cases = [lab.case("Lung, biopsy", "No tumor present", site="Large") for _ in range(10)]
    cases += [lab.case("Lung, biopsy", "No tumor present", site="Small", patient=f"P{n % 2}") for n in range(10)]
    index = NeighbourIndex.of(prepare(cases, VOCABULARY).examples)
    assert (index.knows_site("Large"), index.knows_site("Small")) == (True, False)


def test_a_lone_fold_is_not_drafted_with_its_own_calibration(lab):
    cases = [lab.case("Lung, biopsy", "No tumor present") for _ in range(200)]
    model = train_model(cases, VOCABULARY, TrainSettings("constant", members=1)).model
    # Its 40 held-out cases are just enough for a threshold, and any part of them is too few.
    assert (model.calibration.threshold is not None, model.card.overall.cases, model.card.overall.confident) == (
        True,
        40,
        0,
    )


def test_one_case_with_one_tile_can_be_learned(lab):
    case = lab.stored(np.ones(8), "alone", report="Lung, biopsy;\n  Small cell carcinoma")
    trained = train_model([case], VOCABULARY, TrainSettings())
    [(draft, _)] = draft_cases(trained.model, [case])
    assert (draft.best_guess, draft.status, trained.held_out) == (case.case.report, Status.UNCERTAIN, [])


def test_a_large_cohort_drafts_only_some_held_out_cases(few, monkeypatch):
    monkeypatch.setattr(training, "_MOST_PREDICTED", 1)
    trained = train_model(few, VOCABULARY, TrainSettings(recipe="constant"))
    assert (trained.model.card.cases, len(trained.held_out)) == (10, len(trained.model.members))


def test_no_usable_report_is_said_with_an_example(lab):
    with pytest.raises(SlidescribeError, match=r"No case is fit.*gibberish.*no plain diagnosis"):
        train_model([lab.stored(np.ones(8), "gibberish", report="Qwerty uiop")], VOCABULARY, TrainSettings())


@pytest.mark.parametrize("count", [3, 64, 900])
def test_tiles_streamed_from_disk_are_those_from_the_cache_and_span_the_bag(lab, count):
    numbered = np.arange(500)[:, None] * np.ones(4)
    case = lab.stored(numbered, f"numbered-{count}", report="Lung, biopsy;\n  No tumor present")
    examples = prepare([case], VOCABULARY).examples
    streamed, cached = (TileStore(room).sample(examples, count, np.random.default_rng(0)) for room in (0, 2**20))
    np.testing.assert_array_equal(streamed.tiles, cached.tiles)
    assert streamed.tiles.shape == (1, count, 4)
    np.testing.assert_allclose(streamed.tiles[..., 0], streamed.rows, atol=0.5)
    assert count < 8 or set(streamed.rows[0] // 125) == {0, 1, 2, 3}


def test_small_differences_between_tiles_survive_a_large_mean(lab):
    tiles = 3000 + np.random.default_rng(0).normal(size=(50, 4))
    examples = prepare([lab.stored(tiles, "offset", report="Lung, biopsy;\n  No tumor present")], VOCABULARY).examples
    sample = TileStore().sample(examples, 20, np.random.default_rng(0))
    np.testing.assert_allclose(sample.tiles[0], tiles[sample.rows[0]], atol=0.02)


def test_a_case_on_another_scale_is_named_and_left_out(lab):
    cases = lab.cohort(6)
    huge = lab.stored(1e4 * cases[0].bag().features, "huge", report=cases[0].case.report)
    data = prepare([*cases, huge], VOCABULARY)
    assert (len(data.examples), data.unreadable) == (6, ["huge"])
    assert "normalisation" in dict(data.left_out)["huge"]
