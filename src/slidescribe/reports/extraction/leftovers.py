"""The text that went into no finding: details, harmless unknown words, and words that may change the diagnosis."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from slidescribe.reports.extraction.assertion import SET_ASIDE
from slidescribe.reports.extraction.concepts import Concept, Span
from slidescribe.reports.extraction.linking import Statement
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.report import OTHER
from slidescribe.reports.rows import Assertion
from slidescribe.reports.words import one_line

UNCLEAR = "unclear"
SUBSITE = "subsite"


class Leftover(NamedTuple):
    kind: str
    """That of a detail, OTHER or UNCLEAR. Empty for words that add nothing: "fragments of"."""
    span: Span


def leftovers_of(statement: Statement, unplaced: set[Mention], matters: Callable[[Mention], bool]) -> list[Leftover]:
    placed: set[Concept] = set()
    loose: dict[Concept, Mention] = {}
    for mention in statement.mentions:
        if mention in unplaced or (mention.is_partly_known and matters(mention)):
            loose |= dict.fromkeys([mention.concept, *(mention.parts if mention.severity is not None else ())], mention)
        else:
            placed.update((mention.concept, *mention.parts, *mention.described_by))
    clauses = statement.sentence.clauses
    if any(mention.assertion is Assertion.UNCLEAR and matters(mention) for mention in loose.values()):
        # Cut from its trigger, it would read as a finding.
        return [Leftover(UNCLEAR, Span(clauses[0].start, clauses[-1].end))]
    found: list[Leftover] = []
    was_whole = False
    for clause in clauses:
        if not was_whole and _is_filler(clause.concepts):
            continue
        if is_whole := placed.isdisjoint(clause.concepts):
            kind, start = _kind_of(clause.concepts, loose, matters), clause.start
            last = found[-1].kind if was_whole else None
            if last is not None and (
                last == kind or (UNCLEAR not in (last, kind) and not {last, kind}.isdisjoint(("", OTHER)))
            ):
                kind, start = max(last, kind, key=lambda one: (one not in ("", OTHER), one)), found.pop().span.start
            found.append(Leftover(kind, Span(start, clause.end)))
        else:
            for is_placed, group in groupby(clause.concepts, placed.__contains__):
                if not is_placed and not _is_filler(run := list(group)):
                    found.append(Leftover(_kind_of(run, loose, matters), Span(run[0].start, run[-1].end)))
        was_whole = is_whole
    return found


def leftovers_of_header(concepts: Sequence[Concept], taken: Sequence[Concept]) -> Iterator[Leftover]:
    def kind_of(concept: Concept) -> str | None:
        senses = concept.senses
        if concept in taken or _is_filler([concept]):
            return None
        return senses.detail or (
            SUBSITE if senses.is_known or (not concept.key.isalpha() and concept.gap.text) else OTHER
        )

    for kind, group in groupby(concepts, kind_of):
        if kind:
            run = list(group)
            yield Leftover(kind, Span(run[0].start, run[-1].end))


def closed(text: str, span: Span) -> Span:
    """Extend a span over the brackets that it leaves open."""
    start, end = span
    for _ in range(text.count("(", start, end) - text.count(")", start, end)):
        bracket = text.find(")", end, end + 8)
        if bracket < 0 or any(map(str.isalnum, text[end:bracket])):
            break
        end = bracket + 1
    return Span(start, end)


def quote(text: str, span: Span) -> str:
    words = text[span.start : span.end]
    return one_line(text[slice(*closed(text, span))] if "(" in words else words)


def _kind_of(run: Sequence[Concept], loose: dict[Concept, Mention], matters: Callable[[Mention], bool]) -> str:
    aside = topic = detail = ""
    is_odd = has_place = False
    for concept in run:
        senses = concept.senses
        if loose and (mention := loose.get(concept)):
            if mention.assertion in SET_ASIDE:
                aside = mention.assertion.value
            elif matters(mention):
                return UNCLEAR
            topic, is_odd = topic or mention.topic or "", is_odd or not senses.classes
        elif senses.detail:
            topic, detail = topic or senses.topic or "", detail or senses.detail
        elif not senses.classes and not senses.link:
            has_place |= senses.names_a_place
            is_odd = is_odd or not (senses.names_a_place or senses.procedure)
        else:
            has_place |= senses.names_a_place and not senses.organ
    return aside or topic or detail or (OTHER if is_odd else SUBSITE if has_place else "")


def _is_filler(run: Sequence[Concept]) -> bool:
    return all("filler" in concept.senses.classes or concept.senses.link for concept in run)
