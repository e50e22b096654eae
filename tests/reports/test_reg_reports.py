"""The challenge's own reports, and two teams' predictions."""

import re

import pytest

from slidescribe.reports.parsing import parse
from slidescribe.reports.render import render
from slidescribe.reports.templates import with_templates

# Typos, and wordings that are rendered as a synonym.
MAY_BE_REWORDED = {
    *("interstinal", "nterstinal", "lintermediate", "colmnar", "olonoscopic", "oherewise"),
    *("g", "aggregate", "lesion", "adenoma", "carcinoma", "probably", "malignant"),
    *("mucosa", "associated", "lymphoid", "tissue"),
}


def words(text):
    return set(re.findall(r"[a-z]+|\d+", re.sub(r"\s\d[.)] ", " ", text.lower())))


def test_nearly_all_are_wholly_understood(reg, fields):
    texts = list(reg("train.json").values())
    assert sum(not fields(text).unrecognised for text in texts) / len(texts) >= 0.995


def test_rendering_keeps_every_field_and_every_word(reg, fields, vocabulary):
    for text in set(reg("train.json").values()):
        rendered = render(fields(text), vocabulary)
        assert fields(rendered) == fields(text)
        assert words(text) - words(rendered) <= MAY_BE_REWORDED


def test_case_and_spacing_change_nothing(reg, fields):
    for text in set(reg("train.json").values()):
        assert fields(" ".join(text.lower().split())) == fields(text.upper().replace("\n", "\r\n")) == fields(text), (
            text
        )


def test_exactly_the_known_contradictions(reg, problems):
    def contradictory(name):
        return {id for id, text in reg(name).items() if problems(text, "contradiction")}

    slides = ["05996_01", "06136_01", "06189_01", "06292_02", "07048_01", "07322_01"]
    assert contradictory("train.json") == {f"PIT_01_{slide}.tiff" for slide in slides}
    assert len(contradictory("icl_phase2.json")) == 11
    assert "PIT_01_10004_01.tiff" in contradictory("icl_phase2.json")


@pytest.mark.parametrize("name", ["icl_phase2.json", "iucomppath_phase2.json"])
def test_predictions_survive_rendering(reg, fields, vocabulary, name):
    for text in set(reg(name).values()):
        assert fields(render(fields(text), vocabulary)) == fields(text)


def test_a_learned_vocabulary_writes_their_words(reg, vocabulary):
    reports = list(reg("train.json").items())
    learned = with_templates(vocabulary, [text for _, text in reports])
    same = [render(parse(text, learned).report, learned).split() == text.split() for _, text in reports]
    assert sum(same) / len(same) > 0.97
