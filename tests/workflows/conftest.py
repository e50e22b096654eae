import json

import h5py
import numpy as np
import pytest

import slidescribe

REPORTS = [
    "Lung, biopsy;\n  Small cell carcinoma",
    "Lung, biopsy;\n  No tumor present",
    "Stomach, endoscopic biopsy;\n  Adenocarcinoma, well differentiated",
]
WIDTH = 12


def write_features(path, kind, seed=0, width=WIDTH, encoder=None):
    """Tiles that show one of the reports plainly."""
    tiles = np.random.default_rng([kind, seed]).normal(size=(10, width)).astype("f4")
    tiles[:, kind] += 6
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["features"] = tiles
        if encoder:
            file["features"].attrs["encoder"] = encoder
    return path


@pytest.fixture(scope="session")
def draw_features():
    return write_features


@pytest.fixture(scope="session")
def feature_cohort(tmp_path_factory):
    """Feature files of another tool: train/, train.json, test/ and test.json."""
    folder = tmp_path_factory.mktemp("cohort")
    for split, numbers in (("train", range(90)), ("test", range(90, 96))):
        for number in numbers:
            write_features(folder / split / f"s{number}.h5", number % 3, number, encoder="uni_v1")
        reports = [{"id": f"s{number}.svs", "report": REPORTS[number % 3]} for number in numbers]
        (folder / f"{split}.json").write_text(json.dumps(reports))
    return folder


@pytest.fixture(scope="session")
def feature_model(feature_cohort):
    return slidescribe.train(feature_cohort / "train", feature_cohort / "train.json", feature_cohort / "model").model
