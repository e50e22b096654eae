"""How grave wording that was not understood is, as far as its words tell."""

from functools import lru_cache

from slidescribe.reports.extraction.concepts import Span
from slidescribe.reports.extraction.matching import match_concepts
from slidescribe.reports.extraction.pipeline import DEFAULT_STAGES, statements_in
from slidescribe.reports.rows import Assertion
from slidescribe.reports.vocabulary import Severity, Vocabulary


@lru_cache(maxsize=4096)
def severity_in(wording: str, vocabulary: Vocabulary) -> Severity:
    """It is never below UNKNOWN. A word that is negated or doubted is no clue."""
    concepts = match_concepts(wording, Span(0, len(wording)), vocabulary)
    severities = [Severity.UNKNOWN]
    for statement in statements_in(wording, concepts, vocabulary, DEFAULT_STAGES):
        for mention in statement.mentions:
            if mention.assertion in (Assertion.PRESENT, Assertion.POSSIBLE):
                row = vocabulary.term(mention.term.name) if mention.term else mention.clue
                severities += [row.severity if mention.severity is None else mention.severity] if row else []
    return max(severities)
