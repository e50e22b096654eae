"""A report in running prose: clinical details, then a description, then the conclusion, often with no heading."""

from collections.abc import Iterator, Sequence
from itertools import groupby, starmap
from typing import NamedTuple

from slidescribe.reports.extraction.concepts import Concept
from slidescribe.reports.extraction.entries import Statement
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.extraction.precedence import diagnoses_in
from slidescribe.reports.extraction.sentences import Sentence
from slidescribe.reports.vocabulary import Assertion, Severity, Term, Vocabulary

_MOST_CLINICAL_SENTENCES = 6
_MOST_UNKNOWN_WORDS_OF_A_NAME = 2
_MOST_WORDS_OF_A_BARE_NAME = 3
_MOST_WORDS_BEFORE_A_CONCLUSION = 2


class Conclusion(NamedTuple):
    mention: Mention
    start: int
    """Where the text that it sums up starts: at the top, or at its own sentence."""

    def sums_up(self, statement: Statement) -> bool:
        """Whether a sentence is its own, or a description that leads to it. A bare name is neither."""
        concepts = statement.sentence.concepts
        is_within = self.start <= concepts[0].start <= self.mention.start
        return is_within and (self.mention.concept in concepts or len(concepts) > _MOST_WORDS_OF_A_BARE_NAME)


class Narrative(NamedTuple):
    clinical: Sequence[Statement]
    findings: Sequence[Statement]
    """Without the mentions that only lead up to the conclusion."""
    conclusion: Conclusion | None = None


def read_narrative(statements: Sequence[Statement], clinical: int, vocabulary: Vocabulary) -> Narrative:
    """Part a specimen's sentences, of which the first `clinical` are its clinical details."""
    findings = statements[clinical:]
    if conclusion := _conclusion_of(findings, vocabulary):
        findings = [
            one._replace(mentions=[m for m in one.mentions if not _is_a_ground(m, conclusion, vocabulary)])
            for one in findings
        ]
    return Narrative(statements[:clinical], findings, conclusion)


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


def is_a_harmless_description(statement: Statement, vocabulary: Vocabulary) -> bool:
    return _describes(statement.sentence, _MOST_UNKNOWN_WORDS_OF_A_NAME) and not _is_alarming(statement, vocabulary)


def _ends_a_line(statement: Statement) -> bool:
    return statement.sentence.clauses[-1].concepts[-1].gap_after.line_ends > 0


def _is_answered(opening: Sequence[Statement], rest: Sequence[Statement], vocabulary: Vocabulary) -> bool:
    """Whether the rest has a diagnosis that can stand in place of all that the opening names or asks."""
    answers = list(diagnoses_in(rest, vocabulary))
    stated = [term for _, term in _found(opening, vocabulary)]
    if not answers or any(term.severity > Severity.NON_NEOPLASTIC and not term.unspecific for term in stated):
        return False
    conclusion = _conclusion_of(rest, vocabulary)
    is_summed_up = conclusion is not None and not conclusion.start
    if stated and not is_summed_up:
        return False
    limit = max([Severity.BENIGN, *(term.severity for one, term in answers if one.assertion is Assertion.PRESENT)])
    words = [concept for statement in opening for concept in statement.sentence.concepts]
    denied = [term.name for one, term in answers if one.assertion is Assertion.ABSENT]

    def is_settled(mention: Mention, term: Term) -> bool:
        if mention.assertion is Assertion.ABSENT or term.placeholder or term.severity <= limit:
            return True
        # With no symptom beside it, a question mark may be the pathologist's own.
        asking = [part for part in mention.parts if part.key in vocabulary.clinical]
        is_a_request = is_summed_up and any(one.key in vocabulary.clinical and one not in asking for one in words)
        return bool(asking) and (is_a_request or any(vocabulary.is_a(term.name, name) for name in denied))

    cues = (one.cue for statement in opening for one in statement.mentions if one.cue)
    return all(starmap(is_settled, diagnoses_in(opening, vocabulary))) and all(cue.severity <= limit for cue in cues)


def _conclusion_of(statements: Sequence[Statement], vocabulary: Vocabulary) -> Conclusion | None:
    """Find the diagnosis that a description leads to: after words such as "those of", or in a sentence of its own."""
    words, conclusion, is_described, is_alarming = vocabulary.rows.words, None, False, False
    for statement in statements:
        sentence = statement.sentence
        for mention, term in _found([statement], vocabulary):
            before = [one for one in sentence.concepts if one.end <= mention.start]
            if not term.is_specific or any(one.key in words["incidental"] for one in before):
                continue
            is_explained = not is_alarming or term.severity > Severity.NON_NEOPLASTIC
            if mention.is_concluded:
                is_of_all = not sentence.is_an_item and _is_drawn_from_all(before, words["summing"])
                conclusion = Conclusion(mention, 0 if is_of_all else sentence.concepts[0].start)
            elif is_described and is_explained and not (conclusion or sentence.is_an_item) and _is_a_lead(before):
                conclusion = Conclusion(mention, 0)
        if _describes(sentence, longest_name=1):
            is_described, is_alarming = True, is_alarming or _is_alarming(statement, vocabulary)
    return conclusion


def _is_drawn_from_all(before: Sequence[Concept], summing: Sequence[str]) -> bool:
    """Whether the words before a diagnosis are like "the appearances are those of", and not "the polyp fits"."""
    cue = max((at for at, one in enumerate(before) if "concluding" in one.senses.classes), default=len(before))
    for word in reversed(before[:cue]):
        if word.key in summing or word.senses.classes.isdisjoint(("filler", "verb", "adverb")):
            return word.key in summing
    return True


def _is_a_lead(before: Sequence[Concept]) -> bool:
    """Whether the words before a diagnosis leave it the whole of its sentence, as in "Simple lipoma."."""
    is_short = len(before) <= _MOST_WORDS_BEFORE_A_CONCLUSION
    return is_short and not any("preposition" in one.senses.classes for one in before)


def _is_a_ground(mention: Mention, conclusion: Conclusion, vocabulary: Vocabulary) -> bool:
    """Whether a mention only leads up to the conclusion: "Spindle cell tumor with Verocay bodies. Schwannoma."."""
    assert conclusion.mention.term
    is_within = conclusion.start <= mention.start and mention.end <= conclusion.mention.start
    if not is_within or mention.assertion is not Assertion.PRESENT or mention.severity is not None:
        return False
    if mention.cue:
        return mention.cue.severity is Severity.NON_NEOPLASTIC or mention.cue.descriptive
    term = vocabulary.term(mention.term.name) if mention.term else None
    if not term or term.role != "diagnosis" or term.is_specific or term.severity > Severity.UNKNOWN:
        return False
    return vocabulary.term(conclusion.mention.term.name).severity >= min(term.severity, Severity.BENIGN)


def _describes(sentence: Sentence, longest_name: int) -> bool:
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


def _found(statements: Sequence[Statement], vocabulary: Vocabulary) -> Iterator[tuple[Mention, Term]]:
    for mention, term in diagnoses_in(statements, vocabulary):
        if mention.is_stated and term.role == "diagnosis" and not term.placeholder:
            yield mention, term
