"""Whether a number that follows a word such as "grade" is a finding's value."""

import re

from slidescribe.reports.extraction.concepts import Concept
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.extraction.sentences import Sentence
from slidescribe.reports.vocabulary import Attribute, Vocabulary
from slidescribe.reports.words import DASHES, NUMBER

# "Grade 2a", "CIN 2+", "grade 1 - 2", "5% to 10%" and "CIN 2, 3", but not "grade 2, 3 of 12 cores" or "grade 2 (40%)".
_ANOTHER_NUMBER = r"(?:\d+|I{1,3}|IV)\b"
_RANGE = re.compile(
    rf"a\b|\+(?! ?\w)|\s?(?:[{DASHES}/~]|to\b|or\b) ?{_ANOTHER_NUMBER}(?![.)] ?[^\W\d]|[.,]\d| ?[cm]m)"
    rf"|\s?[^\s\d(,.;] ?\d ?=|,\d+ ?%|, ?\d\b(?= ?(?:\)|\.?\s*\Z|\.\s))"
)


def is_a_range(text: str, concept: Concept, mention: Mention, sentence: Sentence, vocabulary: Vocabulary) -> bool:
    if not concept.key.endswith((NUMBER, "%")) or "+" in concept.key or concept.gap_after.text == ". ":
        return False
    clauses = sentence.clauses
    later = [other for clause in clauses[clauses.index(mention.clause) :][:2] for other in clause.concepts]
    following = [other.key for other in later if other.start > concept.start][:1]
    stretching = vocabulary.rows.words["stretching"]
    return bool(_RANGE.match(text, concept.end)) or any(key in stretching for key in following)


def is_vague(concept: Concept, vocabulary: Vocabulary) -> bool:
    """Whether a value does not say what it is of: "grade 2"."""
    return vocabulary.vague.fullmatch(concept.key) is not None


def implying_grade(concept: Concept, organ: str | None, vocabulary: Vocabulary) -> Attribute | None:
    """Give the attribute of a value that only one diagnosis has. With no organ, it must have its eponym: "Gleason"."""
    row, *others = (vocabulary.attribute(meaning.name) for meaning in concept.senses.values)
    if not row.implies or any(other.implies != row.implies for other in others):
        return None
    if not concept.key[0].isalpha() or is_vague(concept, vocabulary):
        return None
    has_its_eponym = any(word.istitle() and word.lower() in concept.key for word in row.label.split())
    return row if organ in row.organs or (not organ and has_its_eponym) else None


def is_of_the_word_before(mention: Mention, organ: str | None, vocabulary: Vocabulary) -> bool:
    """Whether a vague value follows something else that has grades: "fibrosis grade 2"."""
    concept, concepts = mention.concept, mention.clause.concepts
    if concept is concepts[0]:
        return False
    before = concepts[concepts.index(concept) - 1]
    if concept.gap.line_ends or before.senses.classes or before.senses.values or before.senses.modifier:
        return False
    if before.senses.term:
        return vocabulary.term(before.senses.term.name, organ).role != "diagnosis"
    return not before.senses.is_known and before.key.isalpha()
