"""The stages of extraction, in order: sections, concepts, specimens, assertion, attributes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, dropwhile, islice
from typing import Any, NamedTuple

from slidescribe.reports.extraction import repeats
from slidescribe.reports.extraction.ambiguity import graver_finding
from slidescribe.reports.extraction.assembly import (
    ExtractedSpecimen,
    LinkAttributes,
    SpecimenAssembler,
    gravest_of,
    named_severity,
    with_ambiguity,
)
from slidescribe.reports.extraction.assertion import assert_mentions
from slidescribe.reports.extraction.concepts import Concept, Span
from slidescribe.reports.extraction.enrichment import (
    affirmed_sentences,
    coded_kind,
    lacks_its_organs_grade,
    named_grades,
)
from slidescribe.reports.extraction.entries import Statement
from slidescribe.reports.extraction.forms import has_boxes, with_ticked_options
from slidescribe.reports.extraction.linking import link_attributes
from slidescribe.reports.extraction.matching import match_concepts
from slidescribe.reports.extraction.mentions import Mention, find_mentions
from slidescribe.reports.extraction.organs import may_arise_in, organ_sampled, organs_named
from slidescribe.reports.extraction.preambles import without_preambles
from slidescribe.reports.extraction.precedence import names_a_cancer
from slidescribe.reports.extraction.references import part_spoken_of
from slidescribe.reports.extraction.sections import READ, Section, find_sections, normalise_line_ends
from slidescribe.reports.extraction.sentences import Sentence, split_sentences
from slidescribe.reports.extraction.specimens import Part, Passage, split_specimens
from slidescribe.reports.extraction.tables import with_punctuated_tables
from slidescribe.reports.extraction.unparsed import Unparsed
from slidescribe.reports.vocabulary import Kind, SectionKind, Severity, Vocabulary

_LAST_RESORT: tuple[SectionKind, ...] = ("comment", "frozen", "stains", "gross", "signature", "superseded")
_ABOVE_A_TABLE: tuple[SectionKind, ...] = ("gross", "stains", "signature")
_OPENING_CHARACTERS = 400
_OF_THE_TUMOR = re.compile("tumou?r|primary", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Stages:
    """The five functions that read a report. A user can replace any of them."""

    sections: Callable[[str, Vocabulary], Sequence[Section]] = find_sections
    concepts: Callable[[str, Span, Vocabulary], Sequence[Concept]] = match_concepts
    specimens: Callable[[Sequence[Passage], Vocabulary], Sequence[Part]] = split_specimens
    assertion: Callable[[str, Sentence, list[Mention], Vocabulary], Sequence[Mention]] = assert_mentions
    attributes: LinkAttributes = link_attributes


DEFAULT_STAGES = Stages()
current_stages = ContextVar("stages", default=DEFAULT_STAGES)


@contextmanager
def using_stages(**stages: Any) -> Iterator[Stages]:
    """Read every report with these functions in place of ours, in all commands, until the block ends."""
    token = current_stages.set(replace(current_stages.get(), **stages))
    try:
        yield current_stages.get()
    finally:
        current_stages.reset(token)


class Extraction(NamedTuple):
    text: str
    """With normalised line ends. Every span is an offset into it."""
    specimens: list[ExtractedSpecimen]
    """At least one."""
    gravest: ExtractedSpecimen
    set_aside: list[Unparsed]


def extract(text: str, vocabulary: Vocabulary, stages: Stages = DEFAULT_STAGES, *, reuse: bool = False) -> Extraction:
    """With `reuse`, a part that was read in another report is not read again, so its mentions have no places here."""
    text = with_punctuated_tables(with_ticked_options(normalise_line_ends(text)), vocabulary)
    return _Extractor(text, vocabulary, stages, reuse and stages is DEFAULT_STAGES).extract()


def statements_in(text: str, concepts: Sequence[Concept], vocabulary: Vocabulary, stages: Stages) -> list[Statement]:
    statements = []
    for sentence in split_sentences(text, concepts, vocabulary):
        mentions = find_mentions(sentence, vocabulary)
        statements.append(Statement(sentence, mentions and stages.assertion(text, sentence, mentions, vocabulary)))
    return statements


class _Extractor:
    def __init__(self, text: str, vocabulary: Vocabulary, stages: Stages, reuse: bool) -> None:
        self._text, self._vocabulary, self._stages, self._reuse = text, vocabulary, stages, reuse
        self._gravest = partial(gravest_of, vocabulary=vocabulary)
        self._severity = partial(named_severity, vocabulary=vocabulary)
        self._sections = stages.sections(text, vocabulary)
        self._statements: dict[object, list[Statement]] = {}
        self._matched: dict[Span, Sequence[Concept]] = {}
        self._passages = [self._passage(section) for section in self._sections if section.kind in READ]
        self._sent = [concept for kind, concepts, _ in self._passages if kind == "specimen" for concept in concepts]

    def extract(self) -> Extraction:
        readings = self._read_parts(self._passages)
        if self._severity(self._gravest(readings)) < Severity.MALIGNANT:
            readings = self._checked_against_other_sections(readings)
        if any(has_boxes(self._text[one.start : one.body.end]) for one in self._sections if one.kind in READ):
            readings = [with_ambiguity(one, "It is unclear which of its boxes are ticked.") for one in readings]
        set_aside = [
            Unparsed(one.kind, Span(one.start, one.body.end)) for one in self._sections if one.kind not in READ
        ]
        return Extraction(self._text, readings, self._gravest(readings), [*set_aside, *self._dropped])

    def _passage(self, section: Section, limit: int | None = None) -> Passage:
        start, end = section.body
        span = Span(start, min(end, start + limit) if limit else end)
        return Passage(section.kind, self._concepts_in(span), section.start < start)

    def _concepts_in(self, span: Span) -> Sequence[Concept]:
        if span not in self._matched:
            self._matched[span] = self._stages.concepts(self._text, span, self._vocabulary)
        return self._matched[span]

    def _read_parts(self, passages: Sequence[Passage]) -> list[ExtractedSpecimen]:
        parts = self._stages.specimens(passages, self._vocabulary)
        shared = [passage for part in parts if part.is_shared for passage in part.passages]
        self._parts = [part for part in parts if not part.is_shared] or [Part()]
        shared = [passage for passage in shared if not self._give_to_its_part(passage)]
        everything = [self._read(part) for part in self._parts]
        readings = without_preambles(everything, self._statements_of, self._vocabulary)
        kept = set(readings)
        self._dropped = [
            Unparsed("untitled", Span.over(concepts))
            for reading in everything
            if reading not in kept
            for _, concepts, _ in (*reading.part.headers, *reading.part.passages)
        ]
        readings = self._with_shared(readings, shared) if shared else readings
        if self._may_end_in_a_summary(readings):
            why = "It is unclear whether its last paragraph is about this part or about them all."
            readings[-1] = with_ambiguity(readings[-1], why)
        if len(readings) == 1:
            readings = [self._with_the_organ_sampled(readings[0])]
        is_alone = sum(bool(one.report.findings) for one in readings) == 1
        return [self._narrowed(one, is_alone) for one in self._at_the_tumor_site(self._with_common_organ(readings))]

    def _give_to_its_part(self, passage: Passage) -> bool:
        is_a_change = passage.kind in ("amendment", "addendum") and len(self._parts) > 1
        if part := part_spoken_of(self._text, passage, self._parts) if is_a_change else None:
            part.passages.append(passage)
        return part is not None

    def _at_the_tumor_site(self, readings: list[ExtractedSpecimen]) -> list[ExtractedSpecimen]:
        """Of the organs that a resection took, give its cancer the one on a table's line for the tumor's site."""
        lines = (
            self._concepts_in(one.body)
            for one in self._sections
            if one.kind == "specimen" and _OF_THE_TUMOR.search(self._text, one.start, one.body.start)
        )
        sites = {organ for line in lines if (organ := next(organs_named(line), None))}
        if len(sites) != 1:
            return readings
        gravest, site = self._gravest(readings), sites.pop()
        if not (gravest.is_a_resection and self._severity(gravest) is Severity.MALIGNANT):
            return readings
        taken = [concept for header in gravest.part.headers for concept in header.concepts]
        if site == gravest.report.organ or not may_arise_in(site, taken, gravest.entries[0].term, self._vocabulary):
            return readings
        return [self._read(one.part, site) if one is gravest else one for one in readings]

    def _may_end_in_a_summary(self, readings: Sequence[ExtractedSpecimen]) -> bool:
        """Whether the last biopsy has a diagnosis, and then in a paragraph of its own a growth that another has."""
        *others, last = readings
        if not (others and last.part.name and last.entries and last.part.passages) or last.is_a_resection:
            return False
        main, body = last.entries[0], last.part.passages[0].concepts
        diagnosed = dropwhile(lambda one: not one.senses.term, (one for one in body if one.start <= main.span.start))
        is_apart = any(one.gap.line_ends > 1 and not one.gap.bullet for one in islice(diagnosed, 1, None))
        return is_apart and Severity.PREMALIGNANT <= self._severity(last) <= max(map(self._severity, others))

    def _with_the_organ_sampled(self, reading: ExtractedSpecimen) -> ExtractedSpecimen:
        """Where no word of the findings names the organ, take it from the description or the clinical details."""
        organ = reading.report.organ
        is_all_said = reading.is_standard and len(self._sections) == 1
        if is_all_said or not reading.entries or (organ and (reading.part.headers or reading.is_a_resection)):
            return reading
        if organ and organ in organs_named([*reading.concepts, *self._sent]):
            return reading
        description = next((one.concepts for one in reading.part.passages if one.kind == "microscopy"), ())
        sections = (one for one in self._sections if one.kind == "history")
        history = [concept for one in sections for concept in self._passage(one, _OPENING_CHARACTERS).concepts]
        organ = organ_sampled(reading.entries[0], reading.concepts, description, history, self._vocabulary)
        return self._read(reading.part, organ) if organ else reading

    def _with_common_organ(self, readings: list[ExtractedSpecimen]) -> list[ExtractedSpecimen]:
        """Give parts such as "Left apex" the one organ that the others name."""
        organs = {one.report.organ for one in readings}
        if len(organs) != 2 or None not in organs:
            return readings
        organ = next(filter(None, organs))
        return [
            self._read(one.part, organ) if not one.report.organ and _is_a_place(one.part) else one for one in readings
        ]

    def _narrowed(self, reading: ExtractedSpecimen, is_alone: bool) -> ExtractedSpecimen:
        """Let a comment give the kind of a cancer, or its grade, where the diagnosis leaves that open."""
        finding = reading.report.findings[0] if reading.report.findings and not reading.is_standard else None
        term = finding and self._vocabulary.term(finding.term, reading.report.organ)
        if not finding or not term or term.severity < Severity.MALIGNANT or reading.is_node_or_margin:
            return reading
        is_graded = any(self._vocabulary.attribute(name).kind is Kind.ORDINAL for name, _ in finding.attributes)
        hints, lacks_a_grade = [], lacks_its_organs_grade(finding, term, self._vocabulary)
        if (term.generic or lacks_a_grade or not is_graded) and (is_alone or reading.is_a_resection):
            hints += self._comments
        if term.generic and (is_alone or reading.is_a_resection):
            spans = (one.body for one in self._sections if one.kind not in ("history", "superseded", "frozen"))
            coded = coded_kind(self._text, spans, term.name, reading.report.organ, self._vocabulary)
            hints += [Passage("comment", [coded])] if coded else []
        if term.generic and not term.parent and is_alone:  # A bare "cancer"
            hints += self._affirmed_in("microscopy")
        if lacks_a_grade and reading.is_a_resection:
            hints += self._named_grades
        part = replace(reading.part, passages=[*reading.part.passages, *hints])
        return self._read(part, reading.report.organ) if hints else reading

    @cached_property
    def _comments(self) -> list[Passage]:
        return self._affirmed_in("comment")

    def _affirmed_in(self, kind: SectionKind) -> list[Passage]:
        passages = (self._passage(section) for section in self._sections if section.kind == kind)
        return self._as_comments(
            span for one in passages for span in affirmed_sentences(self._statements_of(one.concepts))
        )

    @cached_property
    def _named_grades(self) -> list[Passage]:
        """Grades that name their system, anywhere in the report. Later text comes first, since a history is early."""
        stated = [self._statements_of(one.concepts) for part in self._parts for one in part.passages]
        stated += [others for others in self._statements.values() if all(others is not one for one in stated)]
        if found := list(named_grades(chain(*reversed(stated)), self._vocabulary)):
            return self._as_comments(found)
        # A table whose heading is unknown or lost runs on from whatever section stands above it.
        others = (self._passage(one).concepts for one in reversed(self._sections) if one.kind in _ABOVE_A_TABLE)
        return self._as_comments(named_grades(chain(*map(self._statements_of, others)), self._vocabulary))

    def _as_comments(self, spans: Iterable[Span]) -> list[Passage]:
        return [Passage("comment", self._concepts_in(span)) for span in spans]

    def _read(self, part: Part, organ: str | None = None) -> ExtractedSpecimen:
        wording = repeats.wording_of(part, self._text, organ, self._vocabulary) if self._reuse else None
        if wording and (earlier := repeats.recall(wording, part)):
            return earlier
        statements: dict[SectionKind, list[Statement]] = {}
        for kind, concepts, _ in part.passages:
            statements.setdefault(kind, []).extend(self._statements_of(concepts))
        name, around = part.name if len(self._parts) > 2 else None, list[Sequence[Concept]]()

        def surroundings() -> Sequence[Concept]:
            if not around:
                around.append(self._header_in_the_gross(name) if name else self._sites)
            return around[0]

        reading = SpecimenAssembler(
            self._text, part, statements, surroundings, self._stages.attributes, self._vocabulary
        ).read(organ)
        if wording and not around:
            repeats.remember(wording, reading)
        return reading

    def _statements_of(self, concepts: Sequence[Concept]) -> list[Statement]:
        """Split concepts into asserted sentences. Cached, since a part may be assembled again with more text."""
        key = (concepts[0], len(concepts)) if concepts else None
        if key not in self._statements:
            self._statements[key] = statements_in(self._text, concepts, self._vocabulary, self._stages)
        return self._statements[key]

    @cached_property
    def _sites(self) -> list[Concept]:
        """The words that say what was sent: lines such as "Specimen: ...", or else the gross description's first."""
        if any(concept.senses.organ or concept.senses.procedure for concept in self._sent):
            return self._sent
        gross = [section for section in self._sections if section.kind == "gross"][:2]
        return self._sent + [concept for one in gross for concept in self._passage(one, _OPENING_CHARACTERS).concepts]

    def _header_in_the_gross(self, name: str) -> Sequence[Concept]:
        """Find the words that open this part in the gross description, so that it takes no other part's organ."""
        opening = re.compile(rf"(?:^|[.:] )\W*(?:(?i:part|specimen) )?{re.escape(name)}[.):]", re.MULTILINE)
        for section in self._sections:
            if section.kind == "gross" and (found := opening.search(self._text, section.start, section.body.end)):
                return self._passage(
                    Section("gross", found.end(), Span(found.end(), section.body.end)), _OPENING_CHARACTERS // 2
                ).concepts
        return [] if any(concept.marker for concept in self._sent) else self._sent

    def _with_shared(self, readings: list[ExtractedSpecimen], shared: Sequence[Passage]) -> list[ExtractedSpecimen]:
        """Give a table or an amendment that names no part to the gravest, if it can be about no other."""
        gravest = self._gravest(readings)
        cancers = [one for one in readings if self._severity(one) >= Severity.IN_SITU and not one.is_node_or_margin]
        is_plain = len(readings) == 1 or len(cancers) == 1 or gravest.is_a_resection or not gravest.report.findings
        changes = [passage for passage in shared if passage.kind in ("amendment", "addendum")]
        again = self._read(replace(gravest.part, passages=[*gravest.part.passages, *(shared if is_plain else changes)]))
        before, after = gravest.report.findings[:1], again.report.findings[:1]
        is_changed = [one.term for one in before] != [one.term for one in after] or (not is_plain and before != after)
        is_changed = is_changed or len(again.problems) > len(gravest.problems)
        if changes and is_changed and len(readings) > 1 and not gravest.is_a_resection:
            why = "An amendment or addendum changes a diagnosis, and does not start with its part's letter."
            return [with_ambiguity(again if one is gravest else one, why) for one in readings]
        tables = (self._statements_of(one.concepts) for one in shared if one.kind == "synoptic")
        reports = [one.report for one in readings]
        if not (is_plain or cancers) and (name := graver_finding([*chain(*tables)], reports, self._vocabulary)):
            return [with_ambiguity(one, f"Its summary speaks of {name}, and no part does.") for one in readings]
        return [again if one is gravest else one for one in readings]

    def _checked_against_other_sections(self, readings: list[ExtractedSpecimen]) -> list[ExtractedSpecimen]:
        """Hold a report back where a comment, history or frozen section names a cancer that its diagnosis lacks."""
        others = [section for section in self._sections if section.kind in _LAST_RESORT]
        if all(self._vocabulary.term(one.term).placeholder for r in readings for one in r.report.findings):
            for section in sorted(others, key=lambda section: _LAST_RESORT.index(section.kind)):
                passage = Passage("untitled", self._passage(section).concepts)
                if names_a_cancer(self._statements_of(passage.concepts), self._vocabulary):
                    why = f"It has no diagnosis but in its {section.kind} section."
                    return [with_ambiguity(reading, why) for reading in self._read_parts([passage])]
        reports = [reading.report for reading in readings]
        for section in [section for section in self._sections if section.kind in ("comment", "addendum")]:
            if name := graver_finding(self._statements_of(self._passage(section).concepts), reports, self._vocabulary):
                why = f"Its {section.kind} speaks of {name}, and its diagnosis does not."
                return [with_ambiguity(reading, why) for reading in readings]
        for section in self._sections:
            if section.kind == "history" and self._may_hide_a_diagnosis(section, readings):
                why = "It is unclear where the clinical history ends and the findings go on."
                return [with_ambiguity(reading, why) for reading in readings]
        return readings

    def _may_hide_a_diagnosis(self, history: Section, readings: Sequence[ExtractedSpecimen]) -> bool:
        """Whether a history that follows the diagnosis on one line has a bare cancer on another."""
        start, end = history.body
        line, _, rest = self._text[start:end].partition("\n")
        is_last = all(entry.span.end < start for reading in readings for entry in reading.entries)
        if not (line.strip() and rest.strip() and is_last):
            return False
        concepts = self._concepts_in(Span(end - len(rest), end))
        return names_a_cancer(self._statements_of(concepts), self._vocabulary)


def _is_a_place(part: Part) -> bool:
    concepts = [concept for header in part.headers for concept in header.concepts]
    return all(concept.senses.is_known or len(concept.key) < 3 for concept in concepts)
