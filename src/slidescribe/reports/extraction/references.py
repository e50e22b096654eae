"""Which part an addendum is about, where it says so only in prose: "Deeper levels of part B show ..."."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from slidescribe.reports.extraction.concepts import Span
from slidescribe.reports.extraction.organs import organs_named
from slidescribe.reports.extraction.specimens import Part, Passage

_NAME = r"(?:[A-Z]|\d\d?)"
_BY_NAME = re.compile(
    rf"\b(?i:part|specimen|sample|jar|container|pot|biopsy) #?(?P<part>{_NAME})\d?\b(?![.,]\d)"
    r"|\b(?i:block|slide|cassette)s? (?:(?P<lettered>[A-Z])\d|(?P<numbered>\d\d?)(?=[A-Z]\b))"
    r"|\((?P<bracketed>[A-Z])\d?\)"
)
_MORE_NAMES = re.compile(rf"\w{{0,2}}(?: ?[-,&/+] ?| (?i:and|or|to|through) ){_NAME}\w?\b")
_OF_OTHER_PARTS = frozenset(
    {"all", "both", "each", "other", "remaining", "also", "see", "similar", "similarto", "unlike"}
)
_SAMPLES = frozenset({"specimen", "sample", "polyp", "lesion"})


def part_spoken_of(text: str, passage: Passage, parts: Sequence[Part]) -> Part | None:
    """Give the one part that a passage names, by its letter, its block or its place. None if it may mean another."""
    if not _OF_OTHER_PARTS.isdisjoint(concept.key for concept in passage.concepts):
        return None
    choices = [*_by_name(text, Span.over(passage.concepts), parts), *_by_place(passage, parts)]
    is_one = bool(choices) and len(fitting := set.intersection(*choices)) == 1
    return fitting.pop() if is_one else None


def _by_name(text: str, span: Span, parts: Sequence[Part]) -> Iterator[set[Part]]:
    for match in _BY_NAME.finditer(text, span.start, span.end + 1):
        name = None if _MORE_NAMES.match(text, match.end()) else match[match.lastgroup or 0]
        yield {part for part in parts if name and part.name == name}


def _by_place(passage: Passage, parts: Sequence[Part]) -> Iterator[set[Part]]:
    """Yield the parts that each phrase such as "the sigmoid biopsy" fits."""
    for place, sample in pairwise(passage.concepts):
        if place.senses.names_a_place and sample.gap.is_plain and (sample.senses.procedure or sample.key in _SAMPLES):
            headers = {part: [one for header in part.headers for one in header.concepts] for part in parts}
            yield {
                part
                for part, header in headers.items()
                if (
                    place.senses.organ in organs_named(header)
                    if place.senses.organ
                    else place.key in [one.key for one in header]
                )
            }
