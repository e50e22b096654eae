"""Telling the standard form, which is taken as it stands, from prose, which has to be interpreted."""

from collections.abc import Iterable

from slidescribe.reports.extraction.concepts import Concept

_WRITTEN_BY_RENDERING = frozenset({"filler", "affirming"})


def is_tidy(concepts: Iterable[Concept]) -> bool:
    """Whether all concepts are of the kinds that rendering writes."""
    for concept in concepts:
        senses = concept.senses
        is_plain = senses.bears_on_findings or senses.before or senses.after or senses.link or concept.mark
        if not is_plain and senses.classes.isdisjoint(_WRITTEN_BY_RENDERING):
            return False
    return True
