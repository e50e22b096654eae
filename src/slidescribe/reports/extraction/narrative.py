"""A report in running prose: clinical details, then a description, then the conclusion, often with no heading."""

from collections.abc import Iterator, Sequence
from itertools import groupby, starmap

from slidescribe.reports.extraction.concepts import Concept
from slidescribe.reports.extraction.entries import Statement
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.extraction.precedence import diagnoses_in
from slidescribe.reports.extraction.sentences import Sentence
from slidescribe.reports.vocabulary import Assertion, Severity, Term, Vocabulary

_MOST_CLINICAL_SENTENCES = 6
_MOST_WORDS_OF_A_NAME = 2
_PROLIFERATION = "proliferation"


def count_clinical(statements: Sequence[Statement], header_start: int, vocabulary: Vocabulary) -> int:
    """Count the opening sentences that say why the tissue was taken: "Rectal bleeding, ?colitis."."""
    opening = statements[: min(_MOST_CLINICAL_SENTENCES, len(statements) - 1)]
    above_the_header = sum(one.sentence.clauses[-1].end <= header_start for one in opening)
    line = next((n for n, one in enumerate(opening, 1) if _ends_a_line(one)), 0)
    cued = next((n for n, one in enumerate(opening) if not has_a_clinical_cue([one], vocabulary)), len(opening))
    whole_line = line if has_a_clinical_cue(opening[:line], vocabulary) else 0
    counts = sorted({above_the_header, whole_line, cued} - {0}, reverse=True)
    return next((n for n in counts if _is_answered(statements[:n], statements[n:], vocabulary)), 0)


def has_a_clinical_cue(statements: Sequence[Statement], vocabulary: Vocabulary) -> bool:
    """Whether a symptom, an age or a question comes before any diagnosis."""
    first = next((mention.start for mention, _ in _found(statements, vocabulary)), None)
    concepts = (concept for one in statements for concept in one.sentence.concepts)
    return any(one.key in vocabulary.clinical and (first is None or one.start < first) for one in concepts)


def _ends_a_line(statement: Statement) -> bool:
    return statement.sentence.clauses[-1].concepts[-1].gap_after.line_ends > 0


def _is_answered(opening: Sequence[Statement], rest: Sequence[Statement], vocabulary: Vocabulary) -> bool:
    """Whether the rest has a diagnosis that can stand in place of all that the opening names or asks."""
    answers, is_concluded = list(diagnoses_in(rest, vocabulary)), conclusion_of(rest, vocabulary) is not None
    if not answers or (any(_found(opening, vocabulary)) and not is_concluded):
        return False
    limit = max([Severity.BENIGN, *(term.severity for one, term in answers if one.assertion is Assertion.PRESENT)])
    words = [concept for statement in opening for concept in statement.sentence.concepts]
    denied = [term.name for one, term in answers if one.assertion is Assertion.ABSENT]

    def is_settled(mention: Mention, term: Term) -> bool:
        if mention.assertion is Assertion.ABSENT or term.placeholder or term.severity <= limit:
            return True
        # With no symptom beside it, a question mark may be the pathologist's own.
        asking = [part for part in mention.parts if part.key in vocabulary.clinical]
        is_a_request = any(one.key in vocabulary.clinical and one not in asking for one in words) and is_concluded
        return bool(asking) and (is_a_request or any(vocabulary.is_a(term.name, name) for name in denied))

    cues = (one.cue for statement in opening for one in statement.mentions if one.cue)
    return all(starmap(is_settled, diagnoses_in(opening, vocabulary))) and all(cue.severity <= limit for cue in cues)


def conclusion_of(statements: Sequence[Statement], vocabulary: Vocabulary) -> Mention | None:
    """Find the diagnosis that a description leads to: after words such as "those of", or in a sentence of its own."""
    conclusion, is_described, is_alarming = None, False, False
    for statement in statements:
        for mention, term in _found([statement], vocabulary):
            stands_alone = is_described and _opens(statement, mention) and (term.severity or not is_alarming)
            is_drawn = mention.is_concluded or (stands_alone and not conclusion)
            if is_drawn and term.is_specific and not _is_incidental(statement, mention, vocabulary):
                conclusion = mention
        if _describes(statement.sentence, longest_name=1):
            is_described, is_alarming = True, is_alarming or _is_alarming(statement, vocabulary)
    return conclusion


def without_its_grounds(
    statements: Sequence[Statement], conclusion: Mention, vocabulary: Vocabulary
) -> list[Statement]:
    """Drop the mentions that only lead up to a conclusion: "Spindle cell tumor with Verocay bodies. Schwannoma."."""
    assert conclusion.term
    concluded = vocabulary.term(conclusion.term.name).severity

    def is_a_ground(mention: Mention) -> bool:
        if mention.end > conclusion.start or mention.assertion is not Assertion.PRESENT or mention.severity:
            return False
        if mention.cue:
            return not mention.cue.severity or mention.concept.key == _PROLIFERATION
        term = vocabulary.term(mention.term.name) if mention.term else None
        if not term or term.role != "diagnosis" or term.is_specific:
            return False
        # A benign growth explains a spindle cell tumor, and does not explain atypia.
        is_unexplained = term.name.startswith("atypical") and concluded < Severity.PREMALIGNANT
        return term.severity <= (Severity.UNKNOWN if concluded else concluded) and not is_unexplained

    return [one._replace(mentions=[m for m in one.mentions if not is_a_ground(m)]) for one in statements]


def leads_up_to(conclusion: Mention, statement: Statement) -> bool:
    """Whether a sentence is the conclusion's own, or a description before it. A bare name is neither."""
    concepts = statement.sentence.concepts
    is_before = concepts[0].start <= conclusion.start
    return is_before and (conclusion.concept in concepts or len(concepts) > _MOST_WORDS_OF_A_NAME + 1)


def is_a_harmless_description(statement: Statement, vocabulary: Vocabulary) -> bool:
    return _describes(statement.sentence) and not _is_alarming(statement, vocabulary)


def _describes(sentence: Sentence, longest_name: int = _MOST_WORDS_OF_A_NAME) -> bool:
    """Whether a sentence's unknown words are too many and too scattered for a name, or are what a verb says."""
    concepts, groups = sentence.concepts, (groupby(clause.concepts, _is_unknown) for clause in sentence.clauses)
    runs = [len([*run]) for group in groups for is_unknown, run in group if is_unknown]
    verb = next((at for at, one in enumerate(concepts) if "verb" in one.senses.classes), 0)
    has_a_predicate = any(map(_is_unknown, concepts[:verb])) and verb < len(concepts) - 1
    return has_a_predicate or (len(runs) > 1 and sum(runs) > longest_name)


def _is_unknown(concept: Concept) -> bool:
    return not concept.senses.is_known and concept.key.isalpha()


def _is_alarming(statement: Statement, vocabulary: Vocabulary) -> bool:
    return any(one.key.startswith(vocabulary.rows.words["alarming"]) for one in statement.sentence.concepts)


def _is_incidental(statement: Statement, mention: Mention, vocabulary: Vocabulary) -> bool:
    before = (one for one in statement.sentence.concepts if one.start < mention.start)
    return any(one.key in vocabulary.rows.words["incidental"] for one in before)


def _opens(statement: Statement, mention: Mention) -> bool:
    before = [one for one in statement.sentence.concepts if one.end <= mention.start]
    return len(before) <= _MOST_WORDS_OF_A_NAME and not any("preposition" in one.senses.classes for one in before)


def _found(statements: Sequence[Statement], vocabulary: Vocabulary) -> Iterator[tuple[Mention, Term]]:
    for mention, term in diagnoses_in(statements, vocabulary):
        is_stated = mention.assertion is Assertion.PRESENT and not mention.is_presupposed
        if is_stated and term.role == "diagnosis" and not term.placeholder:
            yield mention, term
