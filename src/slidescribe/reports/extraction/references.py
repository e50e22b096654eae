"""Which part an addendum is about, where it says so only in prose: "Deeper levels of part B show ..."."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from slidescribe.reports.extraction.concepts import Concept, Span
from slidescribe.reports.extraction.organs import organs_named
from slidescribe.reports.extraction.specimens import Part, Passage

_NAME = r"(?:[A-Z]|\d\d?)"
_BY_NAME = re.compile(
    rf"\b(?i:part|specimen|sample|jar|container|pot|biopsy) #?(?P<part>{_NAME})\d?\b(?![.,]\d)"
    r"|\b(?i:block|slide|cassette)s? (?:(?P<lettered>[A-Z])\d|(?P<numbered>\d\d?)(?=[A-Z]\b))"
    r"|\((?P<bracketed>[A-Z])\d?\)"
)
_MORE_NAMES = re.compile(rf"\w{{0,2}}(?: ?[-,&/+] ?| (?i:and|or|to|through) ){_NAME}\w?\b")
_MOST_REFERENCES = 30
_OF_OTHER_PARTS = frozenset({"all", "both", "each", "other", "remaining", "also"})
_BEFORE_A_SOURCE = frozenset({"of", "on", "in", "from", "for"})
_SAMPLES = frozenset({"specimen", "sample", "polyp", "lesion"})

_Reference = tuple[int, set[Part]]
"""Where it starts, and the parts that it fits."""


def part_spoken_of(text: str, passage: Passage, parts: Sequence[Part]) -> Part | None:
    """Give the one part that a passage names, by its letter, its block or its place. None if it may mean another."""
    concepts = passage.concepts
    if not _OF_OTHER_PARTS.isdisjoint(concept.key for concept in concepts):
        return None
    references = [*_by_name(text, Span.over(concepts), parts), *_by_place(concepts, parts)]
    if not 0 < len(references) <= _MOST_REFERENCES or not all(
        _is_the_source(start, concepts) for start, _ in references
    ):
        return None
    fitting = set.intersection(*[fitting for _, fitting in references])
    return fitting.pop() if len(fitting) == 1 else None


def _is_the_source(start: int, concepts: Sequence[Concept]) -> bool:
    """Whether the part that is named here is what was examined, and not what that is compared with."""
    index = next(at for at, concept in enumerate(concepts) if concept.end > start)
    before = [concept for concept in concepts[:index] if concept.key != "the"]
    if not before or concepts[index].gap.opens or before[-1].gap_after.full_stop:
        return True
    is_diagnosed = any(one.senses.term and one.key not in _SAMPLES for one in before)
    return before[-1].key in _BEFORE_A_SOURCE and (
        not is_diagnosed or (before[-1].key == "in" and bool(before[-2].senses.term))
    )


def _by_name(text: str, span: Span, parts: Sequence[Part]) -> Iterator[_Reference]:
    for match in _BY_NAME.finditer(text, span.start, span.end + 1):
        name = None if _MORE_NAMES.match(text, match.end()) else match[match.lastgroup or 0]
        yield match.start(), {part for part in parts if name and part.name == name}


def _by_place(concepts: Sequence[Concept], parts: Sequence[Part]) -> Iterator[_Reference]:
    """Yield each phrase such as "the sigmoid biopsy"."""
    for place, sample in pairwise(concepts):
        if place.senses.names_a_place and sample.gap.is_plain and (sample.senses.procedure or sample.key in _SAMPLES):
            yield place.start, {part for part in parts if _is_from(part, place)}


def _is_from(part: Part, place: Concept) -> bool:
    header = [concept for one in part.headers for concept in one.concepts]
    if place.senses.organ:
        return place.senses.organ in organs_named(header)
    return any(concept.key == place.key for concept in header)
