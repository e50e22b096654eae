import pytest

from slidescribe.models.uncertainty.decision import decide
from slidescribe.reports.parsing import parse
from slidescribe.reports.vocabulary import load_vocabulary


def test_a_benign_report_is_no_likelier_than_no_cancer_where_the_cancers_add_up_to_one():
    cancer, benign = (parse(f"Prostate, biopsy; {text}").report for text in ("Adenocarcinoma", "No tumor present"))
    decided = decide({cancer: 1.0, benign: 1e-7}, 1.0, 0.9999, load_vocabulary())
    assert decided.outlines == pytest.approx({cancer: 0.9999, benign: 0.0001})
