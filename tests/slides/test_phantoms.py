import json

import numpy as np
import pytest

from slidescribe.reports.parsing import parse
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.slides.phantom_tissue import GLASS
from slidescribe.slides.phantoms import draw_core, write_phantom_cohort


def test_each_kind_is_an_adequate_slide_with_a_sound_report(survey_file, tmp_path):
    cohort = write_phantom_cohort(tmp_path, train=11, test=1)
    reports = json.loads(cohort.train_reports.read_text())
    assert len({entry["report"] for entry in reports}) == 11
    for entry in reports:
        survey = survey_file(cohort.train / entry["id"])
        assert (survey.status, survey.warnings, len(survey.tiles)) == ("ok", (), 12)
        assert not parse(entry["report"], load_vocabulary()).problems
    assert [path.name for path in cohort.test.iterdir()] == [json.loads(cohort.test_reports.read_text())[0]["id"]]


def test_tumour_volume_is_a_share_of_length():
    core = draw_core((5, 5), tumor_percent=30, length_px=2000, widths_px=(224, 672))
    tissue = (core.pixels != GLASS).any(axis=2)
    widths = tissue.sum(axis=int(np.argmin(tissue.shape)))
    assert core.report.endswith("tumor volume: 30%")
    assert (widths > 448).sum() / (widths > 0).sum() == pytest.approx(0.3, abs=0.01)
