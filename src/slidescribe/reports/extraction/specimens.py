"""The specimens stage: which stretches of a report are about which part of the case."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from slidescribe.reports.extraction.concepts import Concept, ListMarker
from slidescribe.reports.extraction.headers import Header, header_at, names_a_part
from slidescribe.reports.extraction.list_markers import marker_named
from slidescribe.reports.extraction.organs import organs_implied, organs_named
from slidescribe.reports.vocabulary import SectionKind, Vocabulary
from slidescribe.reports.words import NUMBER

MOST_HEADERS = 8
_LOOK_AHEAD = 12
_MOST_IN_A_FIELD = 40
_MOST_PARTS_COMPARED = 60
_FROZEN_PART = re.compile("[a-z]fs")
"""The frozen section of a part: "Left ureter (BFS)"."""
_SUMMING_UP = frozenset({"summary", "overall", "composite", "global"})


class Passage(NamedTuple):
    """Concepts in a row, from one section."""

    kind: SectionKind
    concepts: Sequence[Concept]
    has_a_heading: bool = False


@dataclass(eq=False)
class Part:
    name: str | None = None
    """Its letter or number, or a range or list of them: "A", "2", "A-F", "A,B"."""
    headers: list[Passage] = field(default_factory=list)
    """One from each section that names it."""
    passages: list[Passage] = field(default_factory=list)
    parent: "Part | None" = None
    """The header that it stands under: "Prostate, biopsies:" above "Left apex:"."""
    is_shared: bool = False
    """It holds text that follows several parts and names none, as a synoptic table does."""

    def has(self, kind: SectionKind) -> bool:
        return any(passage.kind == kind for passage in self.passages)


def split_specimens(passages: Sequence[Passage], vocabulary: Vocabulary) -> list[Part]:
    """Share out the passages among the parts. A part that several sections speak of comes once."""
    splitter = _SpecimenSplitter(passages, vocabulary)
    for passage in passages:
        splitter.add(passage)
    return [part for part in (*splitter.parts, splitter.shared) if part.passages or (part.headers and part.name)] or [
        part for part in splitter.parts if part.headers
    ]


class _SpecimenSplitter:
    def __init__(self, passages: Sequence[Passage], vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.parts, self.shared = [Part()], Part(is_shared=True)
        self._current, self._by_name = self.parts[0], dict[str, Part]()
        self._kind: SectionKind = "untitled"
        self._last_marker: ListMarker | None = None
        """That of the current part, in this section."""
        self._inner_marker: ListMarker | None = None
        """That of the last item of a list inside it."""
        self._site: Passage | None = None
        """A line such as "Specimen: colon" that came after the last diagnosis."""
        self._are_parts_headed = False
        """Each part has a diagnosis heading of its own, so the last such heading sums nothing up."""
        self._has_a_diagnosis = any(passage.kind == "diagnosis" for passage in passages)
        self._has_a_resection = any(map(self._names_a_resection, (passage.concepts for passage in passages)))
        self._has_a_resection |= any(c.senses.detail == "stage" for passage in passages for c in passage.concepts)

    def add(self, passage: Passage) -> None:
        kind, concepts, has_a_heading = passage
        if not concepts:
            return
        if kind == "specimen" and not concepts[0].marker and len(concepts) < _MOST_IN_A_FIELD:
            self._site = passage
            if not self._is_diagnosed(self._current):
                self._current.headers.append(passage)
                self._current.passages.append(passage)
            return
        if kind == "diagnosis" and has_a_heading and self._current.name and not self._are_parts_headed:
            if self._kind != "microscopy" and self._is_below_biopsies() and not any(one.marker for one in concepts):
                self.shared.passages.append(passage._replace(kind="synoptic"))
                return
            self._are_parts_headed = len(self._by_name) == 1 or not concepts[0].marker
        if kind != self._kind or (kind == "diagnosis" and self._site and has_a_heading):
            was_untitled = self._kind == "untitled"
            self._start_section(kind, has_a_heading)
            if was_untitled and concepts[0].marker and concepts[0].marker.name in ("1", "A"):
                self._last_marker = None  # What stood above was a list of the specimens.
        start = 0
        for index in [index for index, concept in enumerate(concepts) if concept.gap.breaks or concept.marker]:
            if index < start or (index and concepts[index - 1].marker):
                continue
            if self._sums_up(concepts, start, index):
                self._keep(passage._replace(concepts=concepts[start:index]))
                self.shared.passages.append(Passage("synoptic", concepts[index:]))
                return
            marker = concepts[index].marker
            first = index + bool(marker)
            header = header_at(concepts, first, self._vocabulary) or self._header_in_prose(concepts, first)
            if marker and marker.names_a_part and not header:
                header = _first_line(concepts, first)
            elif not marker:
                header = self._line_of_the_next_part(concepts, first) or header
                marker = header and _trailing_marker(concepts[header.end - 1], self._last_marker)
            inverted = marker and not header and self._header_after_its_diagnosis(concepts, first, marker)
            if inverted and self._opens_a_part(concepts, start, index, inverted[1], marker):
                colon, header = inverted
                self._keep(passage._replace(concepts=concepts[start:index]))
                self._open(marker, Passage(kind, concepts[colon : header.end]), header)
                self._keep(passage._replace(concepts=concepts[first:colon]))
                start = header.end
            elif (marker or header) and self._opens_a_part(concepts, start, index, header, marker):
                self._keep(passage._replace(concepts=concepts[start:index]))
                start = header.end if header else first
                self._open(marker, Passage(kind, concepts[first:start]), header)
            elif marker and marker.name == marker.first:
                self._inner_marker = marker
        self._keep(passage._replace(concepts=concepts[start:]))

    def _header_after_its_diagnosis(
        self, concepts: Sequence[Concept], first: int, marker: ListMarker
    ) -> tuple[int, Header] | None:
        """Find where a header starts that ends its marker's line: "2. Tubular adenoma: Colon, biopsy"."""
        line = range(first + 1, min(first + _MOST_IN_A_FIELD, len(concepts)))
        colon = next((at for at in line if concepts[at].gap.colon or concepts[at].gap.line_ends), None)
        if not colon or concepts[colon].gap.line_ends or not self._starts_with_a_diagnosis(concepts[first:colon], 0):
            return None
        header = header_at(concepts, colon, self._vocabulary)
        if not header or not (closing := concepts[header.end - 1].gap_after).line_ends or closing.colon:
            return None
        is_a_listed_organ = marker.name in self._by_name and header.end == colon + 1 and concepts[colon].senses.organ
        return (colon, header) if header.is_strong or is_a_listed_organ else None

    def _sums_up(self, concepts: Sequence[Concept], start: int, index: int) -> bool:
        """Whether a line below the last of several biopsies is about them all: "Summary:", or "Overall Gleason"."""
        word = concepts[index + (concepts[index].key == "in" and index + 1 < len(concepts))]
        gap = concepts[index].gap
        if word.key not in _SUMMING_UP or gap.bullet or gap.line_ends < (1 if word.key == "summary" else 2):
            return False
        is_the_first = all(one.key != word.key for one in concepts[:index])
        is_the_last = not any(one.marker for one in concepts[index:])
        return is_the_first and is_the_last and self._is_below_biopsies(concepts[start:index])

    def _is_below_biopsies(self, unkept: Sequence[Concept] = ()) -> bool:
        is_diagnosed = _names_a_term(unkept) or self._is_diagnosed(self._current)
        return len(self._by_name) > 1 and is_diagnosed and not self._has_a_resection

    def _header_in_prose(self, concepts: Sequence[Concept], first: int) -> Header | None:
        """Find a header that opens a sentence. After the first, it must name another organ: "Rectal biopsy"."""
        if first and (self._has_a_resection or concepts[first - 1].marker):
            return None
        header = _leading_header(concepts, first)
        return header if header and (not first or self._is_another_organ(concepts[first : header.end])) else None

    def _line_of_the_next_part(self, concepts: Sequence[Concept], first: int) -> Header | None:
        """Take a line that ends in the next part's letter as its header, whatever its words: "Old scar (D):"."""
        if not self._last_marker or not self._last_marker.names_a_part or not concepts[first].gap.line_ends:
            return None
        line = enumerate(concepts[first : first + _MOST_IN_A_FIELD], first)
        end, last = next(((at, one) for at, one in line if one.gap_after.line_ends or one.gap_after.colon), (0, None))
        marker = _trailing_marker(last, self._last_marker) if last and last.gap_after.colon else None
        return Header(end + 1, is_strong=False) if marker and marker.first == self._last_marker.successor else None

    def _keep(self, passage: Passage) -> None:
        if passage.concepts:
            self._current.passages.append(passage)

    def _start_section(self, kind: SectionKind, has_a_heading: bool) -> None:
        """Choose the part that text with no marker or header is about."""
        current, site = self._current, self._site
        others = [part for part in self.parts[-_MOST_PARTS_COMPARED:] if part is not current and part.passages]
        others = [part for part in others if part.name or part.headers]
        is_listed = self._kind == "specimen" and any(part.name and not part.passages for part in self.parts[:-1])
        takes_turns = any(part.has(kind) for part in others) and not current.has(kind) and not current.is_shared
        if kind == "diagnosis" and site and current.has(kind) and self._is_diagnosed(current):
            self._new(None).headers.append(site)
        elif kind == "diagnosis" and (is_listed or current.is_shared or (others and self._kind == "microscopy")):
            self._current = current if takes_turns else self._new(None)
        elif kind == "addendum" and self._kind == "untitled" and len(self.parts) == 1 and self._has_a_diagnosis:
            self._current = self.shared  # Many systems print it above the report that it adds to.
        elif (others or is_listed) and not takes_turns and kind not in ("diagnosis", "untitled"):
            is_its_own = kind == "synoptic" and self._kind in ("diagnosis", "untitled")
            is_its_own = (
                is_its_own and not (has_a_heading and current.has(self._kind)) and self._is_undiagnosed(current)
            )
            self._current = current if is_its_own else self.shared
        if kind != "diagnosis" or self._current is not current or self._kind == "specimen":
            self._last_marker = None
        self._kind, self._inner_marker, self._site = kind, None, None

    def _opens_a_part(
        self, concepts: Sequence[Concept], start: int, index: int, header: Header | None, marker: ListMarker | None
    ) -> bool:
        is_first = index == start
        if self._kind == "synoptic" and self._has_a_resection and self._current.is_shared:
            return False
        if not marker:
            assert header
            if self._only_restates_the_procedure(concepts[index : header.end]):
                return False
            if header.is_strong:
                return not concepts[index].gap.bullet or is_first or concepts[header.end - 1].gap_after.colon
            closing = concepts[header.end - 1].gap_after
            is_an_item = concepts[index].gap.bullet and closing.bullet and not closing.colon
            if is_an_item and not all(one.senses.is_known for one in concepts[index : header.end]):
                return False  # It is an item of the list, like the next: "- Heterotopic gastric glands."
            if not self._current.headers or (
                is_first and not self._current.has(self._kind) and (closing.colon or not index)
            ):
                is_diagnosed = self._is_diagnosed(self._current) or _names_a_term(concepts[start:index])
                if not is_diagnosed:
                    return True
            if any(concept.senses.topic for concept in concepts[index : header.end]):
                return False
            heads_a_diagnosis = (closing.colon or closing.dash) and self._starts_with_a_diagnosis(concepts, header.end)
            # In a resection, only a line such as "BLADDER:" below "PROSTATE:".
            is_a_line = header.end == index + 1 and bool(concepts[index].gap.line_ends and closing.line_ends)
            is_apart = not self._has_a_resection or (is_a_line and self._is_another_organ([concepts[index]]))
            return heads_a_diagnosis and is_apart and self._kind != "synoptic"
        if marker.names_a_part or (header and header.is_strong):
            return True
        last, inner = self._last_marker, self._inner_marker
        is_next = last is not None and last.style[0] == marker.style[0] and last.successor == marker.first
        goes_on_inside = inner is not None and inner.style == marker.style and inner.successor == marker.first
        if is_next or (last and "," in last.name and marker.name in self._by_name):  # "1 and 3. Normal. 2. Adenoma."
            return bool(header) or not goes_on_inside
        if last and last.style == marker.style and not goes_on_inside and self._may_skip(concepts, index, header):
            return last.first.zfill(2) < marker.first.zfill(2)  # A part was left out, or its letter was misread.
        if last or self._names_a_resection([c for one in self._current.headers for c in one.concepts]):
            return not last and not marker.is_number and marker.name in self._by_name
        if header or self._kind == "specimen" or marker.name in self._by_name:
            return not goes_on_inside or not self._has_a_resection
        if marker.is_number:
            return not marker.name.isdecimal()
        is_early = marker.first in "ABCDabcd"  # Not the initial of a name.
        return is_early and not self._has_a_resection and self._starts_with_a_diagnosis(concepts, index + 1)

    def _only_restates_the_procedure(self, words: Sequence[Concept]) -> bool:
        """Whether a header is a table's line for how the current part was resected: "Radical prostatectomy"."""
        if not (self._current.name and self._names_a_resection(words)) or any(organs_named(words)):
            return False
        own = [concept for header in self._current.headers for concept in header.concepts]
        is_a_biopsy = any(concept.senses.procedure for concept in own) and not self._names_a_resection(own)
        return not is_a_biopsy and {*organs_implied(words, self._vocabulary)} == {_first_organ(own)}

    def _may_skip(self, concepts: Sequence[Concept], index: int, header: Header | None) -> bool:
        """Whether a marker that is not the next one can open a part. "C. difficile colitis" cannot."""
        is_number = bool(self._last_marker and self._last_marker.is_number)
        if header and not is_number:
            return True
        if self._has_a_resection or not concepts[index].gap.line_ends:
            return False
        if is_number:
            return header is not None and concepts[header.end - 1].gap_after.colon
        is_known = any(one.senses.is_known for one in concepts[index + 1 : index + 2])
        return is_known and self._starts_with_a_diagnosis(concepts, index + 1)

    def _is_another_organ(self, words: Sequence[Concept]) -> bool:
        own = _first_organ([concept for header in self._current.headers for concept in header.concepts])
        return own is not None and _first_organ(words) not in (None, own)

    def _open(self, marker: ListMarker | None, words: Passage, header: Header | None) -> None:
        current = self._current
        is_bare = not current.passages or not (current.name or current.headers or self._is_diagnosed(current))
        is_bare = (is_bare or not self._is_diagnosed(current)) and not current.is_shared
        named = self._by_name.get(marker.name) if marker else None
        is_said_twice = named is not None and not self._has_a_resection and self._is_diagnosed(named)
        if named and not any(
            one.kind == words.kind
            and (is_said_twice or (_organs(one) != _organs(words) and _keys(one) != _keys(words)))
            for one in named.headers
            if words.concepts
        ):
            part = named
        elif not marker and (match := self._same_part(words)):
            part = match
        elif not marker and is_bare and not (current.has(self._kind) and current.headers) and not self._heads(current):
            part = current
        else:
            part = self._new(marker.name if marker else None)
            if not (header and header.is_strong):
                is_a_place = all(concept.senses.is_known or concept.key == "#" for concept in words.concepts)
                sibling = current if is_a_place and not self._has_a_resection else None
                above = current.parent
                if sibling and above and above.name and any(_first_organ(one.concepts) for one in sibling.headers):
                    above = sibling  # The nearest part that names an organ.
                part.parent = current if is_bare and current.headers and not current.name else above or sibling
        if words.concepts and len(part.headers) < MOST_HEADERS:
            part.headers.append(words)
        self._current, self._last_marker, self._inner_marker = part, marker or self._last_marker, None

    def _heads(self, part: Part) -> bool:
        """Whether a part is only a header in this section, under which others will stand."""
        return not part.name and any(header.kind == self._kind for header in part.headers)

    def _new(self, name: str | None) -> Part:
        self._current = Part(name)
        self.parts.append(self._current)
        if name:
            self._by_name[name] = self._current
        return self._current

    def _same_part(self, header: Passage) -> Part | None:
        """Find the part that another section has under the same words, or else under the same organs."""
        others = [part for part in self.parts[:_MOST_PARTS_COMPARED] if part.headers and not part.has(self._kind)]
        others = [part for part in others if all(one.kind != self._kind for one in part.headers)]
        for likeness in (_keys, _organs):
            alike = [part for part in others if likeness(header) in map(likeness, part.headers)]
            if len(alike) == 1 or (alike and likeness is _keys):
                return alike[0]
        if self._kind in ("diagnosis", "untitled"):
            return None
        return self._current if self._current.is_shared or self._has_a_resection else None

    def _is_diagnosed(self, part: Part) -> bool:
        return any(passage.kind != "specimen" and _names_a_term(passage.concepts) for passage in part.passages)

    def _is_undiagnosed(self, part: Part) -> bool:
        """Whether a part is so far only a header, so that a table right below it is its own."""
        senses = (one.senses for passage in part.passages if passage.kind != "specimen" for one in passage.concepts)
        return bool(part.headers) and not any(
            one.before or one.after or (one.term and not self._vocabulary.term(one.term.name).placeholder)
            for one in senses
        )

    def _names_a_resection(self, concepts: Sequence[Concept]) -> bool:
        procedures = self._vocabulary.procedures
        return any(procedures[name].resection for concept in concepts if (name := concept.senses.procedure))

    def _starts_with_a_diagnosis(self, concepts: Sequence[Concept], first: int) -> bool:
        for concept in concepts[first : first + _LOOK_AHEAD]:
            if concept is not concepts[first] and (concept.gap.full_stop or concept.gap.line_ends or concept.marker):
                break
            if term := concept.senses.term:
                return self._vocabulary.term(term.name).role == "diagnosis"
        return False


def _leading_header(concepts: Sequence[Concept], first: int) -> Header | None:
    """Find a header that nothing closes: "Colon, biopsy, tubular adenoma"."""
    for index, concept in enumerate(concepts[first : first + _LOOK_AHEAD], first):
        senses = concept.senses
        if senses.procedure:
            return Header(index + 1, index > first) if concept.gap_after.comma or concept.gap_after.is_plain else None
        if not senses.names_a_place and "filler" not in senses.classes and senses.detail != "side":
            break
    return None


def _first_line(concepts: Sequence[Concept], first: int) -> Header | None:
    """Take what follows "Part 3" on its line as a header, whatever its words, unless it names a finding."""
    for index, concept in enumerate(concepts[first : first + 30], first):
        if concept.senses.bears_on_findings or concept.senses.before or concept.marker:
            break
        if concept.gap_after.line_ends or concept.gap_after.colon:
            return Header(index + 1, is_strong=False)
    return None


def _trailing_marker(last: Concept, before: ListMarker | None) -> ListMarker | None:
    """Read a part's letter that ends its header: "Left distal ureter (B):", or "Left ureter, part B:"."""
    if names_a_part(last):
        return last.marker
    if _FROZEN_PART.fullmatch(last.key) and last.gap.opens and last.gap_after.closes:
        return marker_named(last.key[0].upper(), ")", names_a_part=True)
    # Matching takes I, V and X for Roman numbers.
    letter = before.successor if before and last.key == NUMBER and before.successor in ("I", "V", "X") else last.key
    is_a_letter = last.end - last.start == len(letter) == 1 and letter.isalpha() and letter.isascii()
    is_bracketed = last.gap.opens and last.gap_after.closes
    return marker_named(letter.upper(), ")", names_a_part=True) if is_a_letter and is_bracketed else None


def _first_organ(concepts: Sequence[Concept]) -> str | None:
    return next(organs_named(concepts), None)


def _names_a_term(concepts: Sequence[Concept]) -> bool:
    return any(concept.senses.term for concept in concepts)


def _keys(header: Passage) -> object:
    return [concept.key for concept in header.concepts]


def _organs(header: Passage) -> object:
    return {concept.senses.organ for concept in header.concepts} - {None} or object()
