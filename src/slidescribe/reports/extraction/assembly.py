"""Assembling each specimen's report from its statements, and choosing the gravest specimen."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from slidescribe.reports.attributes import deduced_inputs, inferred, refined
from slidescribe.reports.extraction import ambiguity
from slidescribe.reports.extraction.concepts import Concept, Span, is_controlled_language
from slidescribe.reports.extraction.enrichment import narrow, narrow_to_what_is_graded
from slidescribe.reports.extraction.entries import FindingEntry, LinkedFindings, Statement
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.extraction.narrative import Narrative, count_clinical, read_narrative
from slidescribe.reports.extraction.organs import (
    BREAST,
    LYMPH_NODE,
    MOST_ORGANS_TO_IMPLY_ONE,
    OrganEvidence,
    choose_organ,
    names_an_organ,
    procedure_in,
)
from slidescribe.reports.extraction.precedence import Statements, choose_sections, diagnoses_in, secondary_statements
from slidescribe.reports.extraction.ranking import main_entry, pruned, rank_of_term
from slidescribe.reports.extraction.specimens import MOST_HEADERS, Part
from slidescribe.reports.extraction.unparsed import UNCLEAR, Unparsed, UnparsedClassifier, quote, unparsed_in_header
from slidescribe.reports.report import OTHER, Detail, Finding, Problem, ProblemKind, Report
from slidescribe.reports.vocabulary import (
    ARISING_FROM,
    Assertion,
    Kind,
    SectionKind,
    Severity,
    Stance,
    Term,
    Vocabulary,
)

LinkAttributes = Callable[[str, Sequence[Statement], str | None, Vocabulary], LinkedFindings]

_HEADER_ORDER = ("amendment", "diagnosis", "untitled", "synoptic", "microscopy", "addendum", "specimen")
_MOST_IN_A_LABEL = 6
_OFTEN_INCIDENTAL = "Prostate"
"""Its cancers are often found by chance, in a specimen that was taken for another."""


@dataclass(slots=True, eq=False)
class ExtractedSpecimen:
    """A specimen's report, with the place of each thing in the text."""

    part: Part
    report: Report
    problems: list[Problem]
    is_a_resection: bool
    is_node_or_margin: bool
    """It is a lymph node or a margin, as come with a cancer's resection."""
    is_standard: bool
    """It is in the form that rendering writes, with nothing besides."""
    entries: list[FindingEntry]
    """One for each finding."""
    notes: dict[str, Span]
    header: dict[str, Concept]
    """The words for its "organ" and its "procedure", if the header has them."""
    unparsed: list[Unparsed]
    set_aside: list[Unparsed]
    """What its secondary sections say."""
    concepts: list[Concept]


class SpecimenAssembler:
    def __init__(
        self,
        text: str,
        part: Part,
        statements: Statements,
        surroundings: Callable[[], Sequence[Concept]],
        link_attributes: LinkAttributes,
        vocabulary: Vocabulary,
    ) -> None:
        """`surroundings` gives what the rest of the report says of where the tissue is from."""
        self._text, self._part, self._statements, self._vocabulary = text, part, statements, vocabulary
        self._surroundings, self._link_attributes = surroundings, link_attributes
        headers = sorted(part.headers, key=lambda header: _HEADER_ORDER.index(header.kind))
        self._own_header = list(headers[0].concepts) if headers else []
        self._headers = [header.concepts for header in headers]
        outer = part.parent
        while outer and len(self._headers) <= MOST_HEADERS:
            self._headers += [header.concepts for header in outer.headers]
            outer = outer.parent
        self._body = [concept for passage in part.passages for concept in passage.concepts]
        self._is_controlled = is_controlled_language(self._body)
        self._has_standard_header = not self._own_header or self._own_header[-1].gap_after.semicolon
        self._has_standard_form = self._is_controlled and self._has_standard_header

    def read(self, organ: str | None = None) -> ExtractedSpecimen:
        vocabulary, part = self._vocabulary, self._part
        procedure = next(filter(None, (procedure_in(header, vocabulary) for header in self._headers)), None)
        self._is_a_resection = self._find_if_a_resection(procedure)
        has_a_header = any(header.kind == "untitled" for header in part.headers)
        primary = choose_sections(self._statements, has_a_header, self._is_a_resection, vocabulary)
        clinical, self._primary, conclusion = self._narrative(primary.kinds)
        self._organ = organ or self._find_organ()
        self._organ_doubt = self._doubt_of_the_organ()
        self._organ = None if self._organ_doubt else self._organ
        header = self._header(procedure or self._procedure_in_prose())
        self._secondary = list(secondary_statements(self._statements, primary))
        linked, findings = self._find([*self._primary, *self._secondary])

        classifier = UnparsedClassifier(findings, linked.unlinked, self._is_a_resection, self._organ, vocabulary)
        unparsed = [
            *[Unparsed(Assertion.HISTORICAL.value, Span.over(one.sentence.concepts)) for one in clinical],
            *unparsed_in_header(self._own_header, list(header.values())),
            *classifier.unparsed(self._text, self._primary, conclusion),
        ]
        # A resected cancer is described part by part, and its parts may differ.
        may_differ = self._is_a_resection and classifier.severity is Severity.MALIGNANT and bool(unparsed)
        problems = [Problem(ProblemKind.CONTRADICTION, why) for why in linked.contradictions if not may_differ]
        ambiguities = (primary.ambiguity, *self._ambiguities(linked, classifier.severity))
        problems += [Problem(ProblemKind.UNCLEAR, why) for why in ambiguities if why]
        secondary = (one for one in part.passages if one.concepts and one.kind not in (*primary.kinds, "comment"))
        return ExtractedSpecimen(
            part,
            self._report(header.get("procedure"), findings, linked, unparsed),
            problems,
            self._is_a_resection,
            is_node_or_margin=self._organ == LYMPH_NODE or any(c.senses.topic == "margins" for c in self._own_header),
            is_standard=not (unparsed or part.name) and len(self._statements) < 2 and self._has_standard_header,
            entries=self._entries,
            notes={name: span for name, (_, span) in linked.notes.items()},
            header=header,
            unparsed=unparsed,
            set_aside=[Unparsed(kind, Span.over(concepts)) for kind, concepts, _ in secondary],
            concepts=[*self._own_header, *self._body],
        )

    def _narrative(self, kinds: Sequence[SectionKind]) -> Narrative:
        """A resection's report is a list of many findings, and the standard form has nothing but its fields."""
        statements = [statement for kind in kinds for statement in self._statements.get(kind, ())]
        if self._is_a_resection or (self._has_standard_form and self._own_header):
            return Narrative([], statements)
        header_start = self._own_header[0].start if self._own_header else 0
        clinical = count_clinical(statements, header_start, self._vocabulary) if kinds == ("untitled",) else 0
        if self._has_standard_form and not clinical:
            return Narrative([], statements)
        return read_narrative(statements, clinical, self._vocabulary)

    def _doubt_of_the_organ(self) -> str | None:
        is_named = any(names_an_organ(header.concepts, self._vocabulary) for header in self._part.headers)
        if self._is_a_resection or is_named:
            return None
        return ambiguity.borrowed_organ(self._own_header or self._body[:_MOST_IN_A_LABEL], self._part, self._organ)

    def _header(self, procedure: Concept | None) -> dict[str, Concept]:
        organ = next((one for one in self._own_header if self._organ and one.senses.organ == self._organ), None)
        return {name: concept for name, concept in (("procedure", procedure), ("organ", organ)) if concept}

    def _find(self, statements: Sequence[Statement]) -> tuple[LinkedFindings, tuple[Finding, ...]]:
        organ, vocabulary = self._organ, self._vocabulary
        linked = self._link_attributes(self._text, statements, organ, vocabulary)
        self._entries = self._ordered(
            pruned(linked, self._is_a_resection and not self._is_controlled, organ, vocabulary)
        )
        if self._entries and not self._has_standard_form:
            narrow(self._entries[0], statements, organ, vocabulary)
        self._type_doubt = ambiguity.foreign_subtype(self._entries[0], organ, vocabulary) if self._entries else None
        if self._type_doubt and (written := self._entries[0].mention.concept.senses.term):
            self._entries[0].narrow_to(vocabulary.term(written.name, organ))
        for entry in self._entries if not self._has_standard_form else ():
            entry.values |= deduced_inputs(entry.values, vocabulary)
        for entry in self._entries if not self._is_controlled else ():
            narrow_to_what_is_graded(entry, organ, vocabulary)
        findings = [refined(entry.finding(), organ, vocabulary) for entry in self._entries]
        return linked, tuple(inferred(findings, vocabulary))

    def _report(
        self,
        procedure: Concept | None,
        findings: tuple[Finding, ...],
        linked: LinkedFindings,
        unparsed: Sequence[Unparsed],
    ) -> Report:
        quoted = [(kind, quote(self._text, span)) for kind, span in unparsed if kind]
        unclear = {text for kind, text in quoted if kind == UNCLEAR}
        return Report(
            self._organ,
            procedure.senses.procedure if procedure else None,
            findings,
            tuple([(name, value) for name, (value, _) in linked.notes.items()]),
            unrecognised=tuple([text for kind, text in quoted if kind in (UNCLEAR, OTHER)]),
            details=tuple([Detail(kind, text) for kind, text in quoted if kind != UNCLEAR and text not in unclear]),
        )

    def _find_if_a_resection(self, procedure: Concept | None) -> bool:
        if procedure:
            return self._vocabulary.procedures[procedure.senses.procedure or ""].resection
        if "synoptic" in self._statements or any(concept.senses.detail == "stage" for concept in self._body):
            return True
        named = procedure_in(self._body, self._vocabulary) or self._procedure_nearby()
        return named is not None and self._find_if_a_resection(named) and not self._is_controlled

    def _procedure_in_prose(self) -> Concept | None:
        """Take the procedure from a table's line or an opening sentence: "Right hemicolectomy showing ..."."""
        opening = [concept for statement in self._primary[:1] for concept in statement.sentence.clauses[0].concepts]
        opening = [] if any(concept.senses.before for concept in opening) else opening
        return procedure_in(opening, self._vocabulary) or self._procedure_nearby()

    def _procedure_nearby(self) -> Concept | None:
        """Take the procedure from the rest of the report, except for a node or a margin, which has its own."""
        is_a_node = any(one.senses.organ == LYMPH_NODE or one.senses.topic for one in self._own_header[:4])
        return None if is_a_node else procedure_in(self._surroundings(), self._vocabulary)

    def _find_organ(self) -> str | None:
        vocabulary, own = self._vocabulary, self._own_header
        # The standard form says all that it means to, and must parse back.
        if self._has_standard_form and len(own) == 2 and own[0].senses.organ and own[1].senses.procedure:
            return own[0].senses.organ
        stated = [pair for pair in diagnoses_in(self._primary, vocabulary) if pair[0].assertion is not Assertion.ABSENT]
        main = max(stated, key=lambda pair: _rank_for_the_organ(*pair), default=None)
        beside = next((one.sentence.concepts for one in self._primary if main and main[0] in one.mentions), [])
        is_spread = main is not None and (main[0].is_metastatic or vocabulary.is_metastasis(main[1].name))
        headers = [self._opening_label(), *self._headers]
        header = next((one for one in headers if names_an_organ(one, vocabulary)), own)
        has_an_unknown_organ = any(not first.senses.is_known and len(first.key) > 3 for first in header[:1])
        is_foreign = is_spread or (has_an_unknown_organ and not self._is_a_resection)

        def elsewhere() -> Sequence[Concept]:
            # What was sent counts twice.
            sent = self._surroundings()
            return [*([] if is_foreign else self._body), *sent, *sent, *chain(*self._headers[1:])]

        is_all_said = self._has_standard_form and len(self._statements) < 2 and not self._surroundings()
        term = main[1] if main and not is_spread and not is_all_said else None
        is_a_cancer = term is not None and term.severity is Severity.MALIGNANT
        is_a_resection = is_a_cancer and (self._is_a_resection or not any(one.senses.procedure for one in header))
        evidence = OrganEvidence(
            header, [] if is_foreign else beside, elsewhere, term.name if term else None, is_a_resection
        )
        return choose_organ(evidence, vocabulary)

    def _opening_label(self) -> Sequence[Concept]:
        """Give the words before a dash that stand for a header in "C. Caecal polyp - Adenoma"."""
        opening = self._body[:_MOST_IN_A_LABEL] if self._part.parent and not self._own_header else []
        return next((opening[:count] for count, one in enumerate(opening, 1) if one.gap_after.dash), [])

    def _ordered(self, entries: list[FindingEntry]) -> list[FindingEntry]:
        """Put the main diagnosis first. The standard form is taken as it is, since it must parse back."""
        is_listed = all(entry.is_listed or entry.term.startswith(ARISING_FROM) for entry in entries)
        if len(entries) < 2 or (self._has_standard_header and is_listed):
            return entries
        main = main_entry(entries, self._organ, self._vocabulary)
        return [main, *(entry for entry in entries if entry is not main)]

    def _ambiguities(self, linked: LinkedFindings, severity: Severity) -> Iterator[str | None]:
        yield ambiguity.conflicting_amendments(self._part.passages, self._vocabulary)
        yield from (self._organ_doubt, self._type_doubt)
        if self._is_a_resection and self._organ == BREAST:
            yield ambiguity.both_sides(self._primary, self._vocabulary)
        if severity >= Severity.BENIGN and len(self._entries) > 1:
            yield ambiguity.scar_of_a_growth(self._text, self._entries)
        if self._is_a_resection and severity is Severity.MALIGNANT:
            return
        if severity >= Severity.BENIGN and not self._is_controlled:
            yield ambiguity.unstated_growth(self._text, self._entries[0].mention)
        if not self._is_controlled:
            yield ambiguity.contaminant(self._body, self._vocabulary)
        if self._secondary:
            yield ambiguity.unapplied_amendment(self._secondary, linked, self._organ, self._vocabulary)
        if not self._is_a_resection and (len(self._primary) > 1 or not self._is_controlled):
            in_header = {concept.key for header in self._headers for concept in header}
            in_header |= {self._organ} if self._organ and self._headers else set()
            yield ambiguity.several_places(self._primary, in_header, self._vocabulary)
            yield from (ambiguity.places_in_one_sentence(one, in_header, self._vocabulary) for one in self._primary)
        if not self._is_a_resection and severity >= Severity.IN_SITU:
            yield ambiguity.incidental_cancer(self._text, self._entries[0].mention, self._primary, self._vocabulary)
            yield ambiguity.cross_reference(self._text, self._entries[0].mention, self._primary)


def _rank_for_the_organ(mention: Mention, term: Term) -> tuple[object, ...]:
    severity, *rest = rank_of_term(term, mention)
    return severity, mention.assertion is Assertion.PRESENT, *rest, term.is_specific, mention.is_concluded


def with_ambiguity(reading: ExtractedSpecimen, message: str) -> ExtractedSpecimen:
    return replace(reading, problems=[*reading.problems, Problem(ProblemKind.UNCLEAR, message)])


def gravest_of(readings: Sequence[ExtractedSpecimen], vocabulary: Vocabulary) -> ExtractedSpecimen:
    if len(readings) == 1:
        return readings[0]
    primaries = (one.entries[0] for one in readings if one.entries and not one.is_node_or_margin)
    broader = {name for one in primaries if not one.mention.is_metastatic for name in vocabulary.ancestors(one.term)}
    return max(readings, key=lambda reading: _specimen_rank(reading, broader, vocabulary))


def named_severity(reading: ExtractedSpecimen, vocabulary: Vocabulary) -> Severity:
    """Give the severity of the gravest term, leaving out a bare "tumor" and all that was not understood."""
    report = reading.report
    terms = (vocabulary.term(name, report.organ) for finding in report.findings for name in finding.terms)
    return max([term.severity for term in terms if not term.placeholder], default=Severity.NON_NEOPLASTIC)


def _specimen_rank(reading: ExtractedSpecimen, broader: Container[str], vocabulary: Vocabulary) -> tuple[object, ...]:
    """Rank by severity. Among cancers, prefer a primary one, in the resection, about which most is said."""
    report, severity = reading.report, named_severity(reading, vocabulary)
    at_least = Severity.UNKNOWN if report.unclear else Severity.NON_NEOPLASTIC
    if not report.findings:
        return at_least, False
    first = max(reading.entries, key=lambda entry: vocabulary.term(entry.term, report.organ).severity)
    term = vocabulary.term(first.term, report.organ)
    if severity < Severity.IN_SITU:
        return max(severity, at_least), True, term.stance is not Stance.ABSENT, _grade(first, vocabulary)
    organs, grade = vocabulary.organs_of(term.name), _grade(first, vocabulary)
    commonest = organs[:1] if len(organs) <= MOST_ORGANS_TO_IMPLY_ONE else organs
    return (
        severity,
        term.role == "diagnosis" and term.severity is severity and term.stance is Stance.PRESENT,
        not first.mention.is_metastatic and not reading.is_node_or_margin,
        term.parent is not None,
        not organs or report.organ in organs,
        bool(report.organ),
        not vocabulary.term(term.name).generic or bool(term.usual),
        report.organ != _OFTEN_INCIDENTAL,
        not (term.generic and term.name in broader),
        report.organ in commonest,
        bool(reading.part.name or reading.header),
        reading.is_a_resection,
        report.procedure is not None and vocabulary.procedures[report.procedure].organ == report.organ,
        not term.generic or bool(term.usual),
        any(grade),
        bool(reading.part.name),
        grade,
    )


def _grade(entry: FindingEntry, vocabulary: Vocabulary) -> tuple[float, ...]:
    """Say how far up its scale each grade is, so that Gleason 4+3 outranks 3+4, and 3+5 both."""
    overall, highest = 0.0, 0.0
    for row in vocabulary.attributes.values() if entry.values else ():
        value = entry.values.get(row.name) or (row.derived(entry.values) if row.derived_from else None)
        if value and row.kind is Kind.ORDINAL and not row.extent and value in row.values:
            share = (row.values.index(value) + 1) / len(row.values)
            overall, highest = overall + share * bool(row.derived_from), max(highest, share)
    return overall, highest
