"""Each stage of extraction can be replaced from Python, for the length of a block."""

import pytest

from slidescribe import using_stages
from slidescribe.reports.extraction.concepts import Span
from slidescribe.reports.extraction.pipeline import DEFAULT_STAGES, Stages
from slidescribe.reports.extraction.sections import Section
from slidescribe.reports.extraction.specimens import Part
from slidescribe.reports.parsing import parse
from slidescribe.reports.report import Finding

LIPOMA, LEIOMYOMA = Finding("lipoma"), Finding("leiomyoma")
BOTH = "Colon, biopsy: Lipoma. Leiomyoma."


def first_sentence_only(text, vocabulary):
    end = text.index(".") + 1
    return [Section("diagnosis", 0, Span(0, end)), Section("comment", end, Span(end, len(text)))]


def without_lipomas(text, span, vocabulary):
    concepts = DEFAULT_STAGES.concepts(text, span, vocabulary)
    return [concept for concept in concepts if text[concept.start : concept.end] != "Lipoma"]


def last_part_only(passages, vocabulary):
    *_, last = DEFAULT_STAGES.specimens(passages, vocabulary)
    return [Part("Z", last.headers, last.passages)]


def starred_is_possible(text, sentence, mentions, vocabulary):
    mentions = DEFAULT_STAGES.assertion(text, sentence, mentions, vocabulary)
    for mention in mentions:
        if text.startswith("*", mention.end):
            mention.qualifiers.append("possible")
    return mentions


def low_grade_by_default(text, statements, organ, vocabulary):
    linked = DEFAULT_STAGES.attributes(text, statements, organ, vocabulary)
    for entry in linked.entries:
        entry.values.setdefault("dysplasia_grade", "low")
    return linked


@pytest.mark.parametrize(
    ("stage", "function", "text", "usual", "replaced"),
    [
        ("sections", first_sentence_only, BOTH, (LIPOMA, LEIOMYOMA), (LIPOMA,)),
        ("concepts", without_lipomas, BOTH, (LIPOMA, LEIOMYOMA), (LEIOMYOMA,)),
        (
            "specimens",
            last_part_only,
            "A. Colon, biopsy: Adenoma.\nB. Colon, biopsy: Lipoma.",
            (Finding("adenoma"),),
            (LIPOMA,),
        ),
        ("assertion", starred_is_possible, "Colon, biopsy: Lipoma*", (LIPOMA,), (Finding("possible lipoma"),)),
        (
            "attributes",
            low_grade_by_default,
            "Colon, biopsy: Adenoma",
            (Finding("adenoma"),),
            (Finding("adenoma", (("dysplasia_grade", "low"),)),),
        ),
    ],
)
def test_a_stage_is_replaced_inside_the_block_alone(vocabulary, fields, stage, function, text, usual, replaced):
    assert fields(text).findings == usual
    with using_stages(**{stage: function}):
        assert fields(text).findings == replaced
    assert fields(text).findings == usual
    assert parse(text, vocabulary, Stages(**{stage: function})).report.findings == replaced


def test_blocks_nest_and_labels_follow_them(taught):
    text = "Colon, biopsy: Lipoma and xanthoma. Leiomyoma."
    with using_stages(sections=first_sentence_only):
        with using_stages(concepts=without_lipomas):
            assert taught(text) == ["xanthoma"]
        assert taught(text) == ["lipoma", "xanthoma"]


def test_a_stage_that_fails_leaves_ours_in_place(taught):
    with pytest.raises(ValueError, match="substring"), using_stages(sections=first_sentence_only):
        taught("Colon, biopsy: Lipoma")
    assert taught(BOTH) == ["lipoma", "leiomyoma"]


def test_a_misspelt_stage_is_refused():
    with pytest.raises(TypeError, match="section"), using_stages(section=first_sentence_only):
        pass
