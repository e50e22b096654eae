import json

import pytest

from slidescribe.reports.labels import read_label
from slidescribe.reports.parsing import parse
from slidescribe.reports.vocabulary import load_vocabulary


@pytest.fixture(scope="session")
def vocabulary():
    return load_vocabulary()


@pytest.fixture(scope="session")
def fields(vocabulary):
    return lambda text: parse(text, vocabulary).report


@pytest.fixture(scope="session")
def label(vocabulary):
    return lambda text: read_label(text, vocabulary)


@pytest.fixture(scope="session")
def taught(label):
    """The terms that a model would learn from a text, each diagnosis before its features. It must give a label."""

    def terms(text):
        assert label(text).report, label(text).reason
        return [term for finding in label(text).report.findings for term in (finding.term, *finding.accompanied_by)]

    return terms


@pytest.fixture(scope="session")
def problems(vocabulary):
    """The messages of one kind of problem."""
    return lambda text, kind: [problem.message for problem in parse(text, vocabulary).problems if problem.kind == kind]


@pytest.fixture(scope="session")
def reg(shared_data):
    return lambda name: {row["id"]: row["report"] for row in json.loads((shared_data / "reg" / name).read_bytes())}
