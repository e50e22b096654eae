"""Forms with tick boxes. The texts are model-written."""

import pytest


@pytest.mark.parametrize(
    "form",
    [
        "[ ] Adenocarcinoma\n[x] Tubular adenoma\n[ ] Hyperplastic polyp",
        "\u2610 Adenocarcinoma\n\u2612 Tubular adenoma",
        "Adenocarcinoma \u2610\nTubular adenoma \u2611",
        "\u25a0 Tubular adenoma\n\u25a1 Adenocarcinoma",
        "___ Adenocarcinoma\n_X_ Tubular adenoma",
    ],
)
def test_only_the_ticked_option_is_stated(taught, form):
    assert taught(f"Colon, biopsy:\n{form}") == ["tubular adenoma"]


def test_a_ticked_answer_goes_to_its_question(taught):
    form = "PNI:\n[ ] Present\n[x] Not identified\nLVI:\n[x] Present\n[ ] Not identified"
    assert taught(f"Colon, biopsy: Adenocarcinoma.\n{form}") == [
        "adenocarcinoma",
        "lymphovascular invasion",
        "no evidence of perineural invasion",
    ]


@pytest.mark.parametrize(
    "form",
    [
        "\u2610 Adenocarcinoma \u2612 Tubular adenoma",
        "\u2610 Adenocarcinoma\n\u2610 Tubular adenoma",
        "\u2612 Tubular adenoma\n\u2610 Adenoma with invasive\nadenocarcinoma",
    ],
)
def test_boxes_that_cannot_be_told_apart_give_no_label(label, form):
    assert label(f"Colon, biopsy:\n{form}").reason == "It is unclear which of its boxes are ticked."


def test_squares_of_one_colour_are_bullets(taught):
    assert taught("Colon, biopsy:\n\u25a1 Adenocarcinoma\n\u25a1 Tubular adenoma") == [
        "adenocarcinoma",
        "tubular adenoma",
    ]
