import json

import pytest

from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.scoring.scorer import Scorer


@pytest.fixture(scope="session")
def scorer():
    return Scorer(load_vocabulary())


@pytest.fixture(scope="session")
def official_components(shared_data):
    return json.loads((shared_data / "reg" / "official_components.json").read_bytes())
