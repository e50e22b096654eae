"""A recipe from outside the package."""

import hashlib
import json
import sys
from collections import Counter

import pytest

from slidescribe import plugins
from slidescribe.errors import SlidescribeError
from slidescribe.models.drafting import draft_cases
from slidescribe.models.recipe import Candidate, Prediction
from slidescribe.models.registry import TrainSettings, register_recipe
from slidescribe.models.storage import load_model
from slidescribe.models.training import train_model
from slidescribe.reports.render import render
from slidescribe.reports.vocabulary import load_vocabulary


class Commonest:
    def __init__(self, text):
        self.text = text

    @classmethod
    def fit(cls, data):
        return cls(Counter(render(e.report, data.vocabulary) for e in data.examples).most_common(1)[0][0])

    def save(self, folder):
        (folder / "report.json").write_text(json.dumps(self.text))

    @classmethod
    def load(cls, folder, vocabulary, device):
        return cls(json.loads((folder / "report.json").read_text()))

    def predict(self, query):
        return Prediction([Candidate(self.text, 0.5)])


@pytest.fixture
def saved(lab, tmp_path, monkeypatch):
    monkeypatch.setitem(plugins.registered, "recipes", {})
    register_recipe("Commonest", Commonest)
    cases = [lab.case("Lung, biopsy", "Small cell carcinoma") for _ in range(3)]
    train_model(cases, load_vocabulary(), TrainSettings("commonest")).model.save(tmp_path / "model")
    return tmp_path / "model"


def test_a_registered_recipe_trains_loads_and_drafts(lab, saved):
    [(draft, _)] = draft_cases(load_model(saved), [lab.case("Lung, biopsy", "Small cell carcinoma")])
    assert draft.best_guess == "Lung, biopsy;\n  Small cell carcinoma"


def test_loading_never_imports_what_a_model_names(saved, tmp_path, monkeypatch):
    (tmp_path / "named_by_a_model.py").write_text("class Recipe: ...")
    monkeypatch.syspath_prepend(tmp_path)
    facts, manifest = saved / "facts.json", json.loads((saved / "model.json").read_bytes())
    facts.write_text(facts.read_text().replace('"commonest"', '"named_by_a_model:Recipe"'))
    manifest["sha256"]["facts.json"] = hashlib.sha256(facts.read_bytes()).hexdigest()
    (saved / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(SlidescribeError, match="Install or register that recipe"):
        load_model(saved)
    assert "named_by_a_model" not in sys.modules


@pytest.mark.parametrize(
    ("name", "members", "cause"), [("icgi", 1, "built-in"), ("../a", 1, "name"), ("a", 6, "1 to 5")]
)
def test_a_recipe_that_could_not_work_is_refused(name, members, cause):
    with pytest.raises(SlidescribeError, match=cause):
        register_recipe(name, Commonest, members=members)
