import pytest

import slidescribe
from slidescribe import SlidescribeError
from slidescribe.cli.app import COMMANDS


def test_every_function_checks_its_paths():
    functions = {name for names in COMMANDS.values() for name in names} - {"list"}
    assert [name for name in functions if not hasattr(getattr(slidescribe, name), "__wrapped__")] == []


def test_a_tilde_is_the_home_folder_and_results_stand_for_their_paths(feature_cohort, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "data").symlink_to(feature_cohort)
    monkeypatch.chdir(tmp_path)
    training = slidescribe.train("~/data/train", "~/data/train.json", "~/model", recipe="constant")
    drafts = slidescribe.report(["~/data/test"], training, "~/run")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "model", "model-private", "run"]
    assert len(repr(drafts[0])) < 500


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [([], {}, "`inputs` is empty"), ("a.h5", {"exclude": 5}, "`exclude` takes a path.*int"), (3, {}, "int")],
)
def test_what_is_no_path_is_refused_by_name(inputs, options, cause):
    with pytest.raises(SlidescribeError, match=cause):
        slidescribe.report(inputs, "model", **options)
