import pytest

from slidescribe.scoring.official import TokenizedText, bleu, ranking_score, rouge


@pytest.mark.parametrize(
    ("reference", "prediction", "expected_rouge", "expected_bleu"),
    [
        ("a b c d e", "a  b\nc d\te", 1, 1),
        ("a b c d e", "", 0, 0),
        ("", "", 0, 0),
        ("a b c", "a b c", 1, 0),  # BLEU needs four words
        ("a b c d e", "A b c d e", 1, 1 / 2),  # only BLEU minds the case
        ("a b c d e f g h", "a b c d", 2 / 3, 1),  # no brevity penalty
        ("a b c d", "a x b y d c", 3 / 5, 0),
        ("a b c d, e", "a b c d e", 4 / 5, 0),  # punctuation is part of a word
        ("a a a a a a", "a a a a a a", 1, 3),  # repeats take BLEU over 1
        ("a b c d", "a b c d a b c d", 2 / 3, 2 / 5),
    ],
)
def test_the_definitions_and_their_quirks(reference, prediction, expected_rouge, expected_bleu):
    wordings = TokenizedText.of(reference), TokenizedText.of(prediction)
    assert (rouge(*wordings), bleu(*wordings)) == pytest.approx((expected_rouge, expected_bleu), abs=1e-15)


def test_the_organisers_figures_are_reproduced(official_components):
    assert len(official_components) == 81
    for pair in official_components:
        wordings = TokenizedText.of(pair["reference"]), TokenizedText.of(pair["prediction"])
        overlap = rouge(*wordings), bleu(*wordings)
        assert overlap == pytest.approx((pair["rouge"], pair["bleu"]), abs=1e-12, rel=0)
        assert ranking_score(*overlap, pair["key"], pair["embedding"]) == pytest.approx(pair["ranking_score"], abs=1e-7)
