"""Sentences from outside a cancer's diagnosis that may say which kind it is, or give the grade that it lacks."""

from collections.abc import Iterable, Iterator

from slidescribe.reports.extraction.concepts import Concept, Span
from slidescribe.reports.extraction.linking import Statement
from slidescribe.reports.report import Finding
from slidescribe.reports.vocabulary import Term, Vocabulary


def lacks_its_organs_grade(finding: Finding, term: Term, vocabulary: Vocabulary) -> bool:
    """As a prostate cancer with no grade group does, given or derived."""
    values = dict(finding.attributes)
    grades = [row for row in map(vocabulary.attribute, term.attributes) if row.organs and row.table]
    return bool(grades) and not any(row.name in values or row.derived(values) for row in grades)


def plain_hints(statements: Iterable[Statement]) -> Iterator[Span]:
    """Yield the sentences that name a diagnosis or a grade, and neither deny, doubt nor recall anything."""
    for concepts in (statement.sentence.concepts for statement in statements):
        is_a_hint = any(one.senses.term or (one.senses.values and not one.senses.classes) for one in concepts)
        if is_a_hint and _is_plain(concepts):
            yield Span(concepts[0].start, concepts[-1].end)


def stray_grades(statements: Iterable[Statement], vocabulary: Vocabulary) -> Iterator[Span]:
    """Yield each grade that names its system, such as Gleason's. A resection's table may stand anywhere."""
    for concepts in (statement.sentence.concepts for statement in statements):
        for concept in [one for one in concepts if one.senses.values] if _is_plain(concepts) else ():
            rows = [vocabulary.attribute(meaning.name) for meaning in concept.senses.values]
            if all(row.organs and row.is_numeric and row.values for row in rows) and not vocabulary.vague.fullmatch(
                concept.key
            ):
                yield Span(concept.start, concept.end)


def _is_plain(concepts: Iterable[Concept]) -> bool:
    return not any(concept.senses.before or concept.senses.after for concept in concepts)
