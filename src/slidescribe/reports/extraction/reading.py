"""One specimen's report, from its statements, with all that stands against taking it for a label."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from slidescribe.reports.extraction.concepts import Concept, Span
from slidescribe.reports.extraction.leftovers import (
    SUBSITE,
    UNCLEAR,
    Leftover,
    leftovers_of,
    leftovers_of_header,
    quote,
)
from slidescribe.reports.extraction.linking import Entry, Linked, Statement
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.extraction.organs import LYMPH_NODE, Evidence, choose_organ, names_an_organ, procedure_in
from slidescribe.reports.extraction.specimens import Part
from slidescribe.reports.extraction.subtypes import narrow
from slidescribe.reports.extraction.tiers import Statements, choose_lead, diagnoses_in
from slidescribe.reports.problems import Problem, ProblemKind
from slidescribe.reports.refining import deduced_inputs, inferred, refined
from slidescribe.reports.report import OTHER, Detail, Finding, Report
from slidescribe.reports.rows import Assertion, Kind, Severity, Stance
from slidescribe.reports.vocabulary import Term, Vocabulary

LinkAttributes = Callable[[str, Sequence[Statement], str | None, Vocabulary], Linked]

SEVERAL_SPECIMENS = "It seems to be about several specimens, which have no letters or headers."
_LONG_WORD = re.compile(r"[^\W\d_]{3,}")
_HEADER_ORDER = ("amendment", "diagnosis", "untitled", "synoptic", "microscopy", "addendum", "specimen")


@dataclass(slots=True)
class Reading:
    """A specimen's report, with the place of each thing in the text."""

    part: Part
    report: Report
    problems: list[Problem]
    is_a_resection: bool
    is_beside_the_point: bool
    """It is a lymph node or a margin, as come with a cancer's resection."""
    is_standard: bool
    """It is in the form that rendering writes, with nothing besides."""
    entries: list[Entry]
    """One for each finding."""
    notes: dict[str, Span]
    header: dict[str, Concept]
    """The words for its "organ" and its "procedure", if the header has them."""
    leftovers: list[Leftover]
    set_aside: list[Leftover]
    """What its lesser sections say."""
    concepts: list[Concept]


class SpecimenReader:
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
        while part := part.parent:  # type: ignore[assignment]
            self._headers += [header.concepts for header in part.headers]
            if len(self._headers) > 8:
                break
        self._body = [concept for passage in self._part.passages for concept in passage.concepts]

    def read(self, organ: str | None = None) -> Reading:
        vocabulary, statements = self._vocabulary, self._statements
        procedure = next(filter(None, (procedure_in(header, vocabulary) for header in self._headers)), None)
        self._is_a_resection = self._find_if_a_resection(procedure)
        has_a_header = any(header.kind == "untitled" for header in self._part.headers)
        lead = choose_lead(statements, has_a_header, self._is_a_resection, vocabulary)
        self._lead = [statement for kind in lead.kinds for statement in statements.get(kind, ())]
        adding = [one._replace(only_adds=True) for kind in lead.adding for one in statements.get(kind, ())]
        adding += [
            one._replace(amends=True) for one in statements.get("amendment", ()) if "amendment" not in lead.kinds
        ]
        self._organ = organ or self._find_organ()
        procedure = procedure or self._procedure_in_prose()
        linked = self._link_attributes(self._text, [*self._lead, *adding], self._organ, vocabulary)
        self._entries = self._ordered(self._pruned(linked))
        if self._entries and not (self._has_standard_header() and _is_tidy(self._body)):
            narrow(self._entries[0], [*self._lead, *adding], self._organ, vocabulary)
        for entry in self._entries if not self._has_standard_header() else ():
            entry.values |= deduced_inputs(entry.values, vocabulary)
        findings = tuple(inferred([refined(e.finding(), self._organ, vocabulary) for e in self._entries], vocabulary))
        self._weigh(findings)

        header = {"procedure": procedure} if procedure else {}
        header |= {"organ": one for one in self._own_header[::-1] if self._organ and one.senses.organ == self._organ}
        leftovers = [*leftovers_of_header(self._own_header, list(header.values())), *self._leftovers(linked)]
        quoted = [(kind, quote(self._text, span)) for kind, span in leftovers if kind]
        unclear = {text for kind, text in quoted if kind == UNCLEAR}
        report = Report(
            self._organ,
            procedure.senses.procedure if procedure else None,
            findings,
            tuple([(name, value) for name, (value, _) in linked.notes.items()]),
            unrecognised=tuple([text for kind, text in quoted if kind in (UNCLEAR, OTHER)]),
            details=tuple([Detail(kind, text) for kind, text in quoted if kind != UNCLEAR and text not in unclear]),
        )
        conflicts = (
            [] if self._is_a_resection and self._severity is Severity.MALIGNANT and leftovers else linked.contradictions
        )
        problems = [Problem(ProblemKind.CONTRADICTION, message) for message in conflicts]
        objections = (lead.objection, SEVERAL_SPECIMENS if self._has_several_places() else None, self._afterthought())
        problems += [Problem(ProblemKind.UNCLEAR, message) for message in objections if message]
        lesser = (
            passage
            for passage in self._part.passages
            if passage.concepts and passage.kind not in (*lead.kinds, "comment")
        )
        return Reading(
            self._part,
            report,
            problems,
            self._is_a_resection,
            is_beside_the_point=self._organ == LYMPH_NODE or any(c.senses.topic == "margins" for c in self._own_header),
            is_standard=not (leftovers or self._part.name) and len(statements) < 2 and self._has_standard_header(),
            entries=self._entries,
            notes={name: span for name, (_, span) in linked.notes.items()},
            header=header,
            leftovers=leftovers,
            set_aside=[Leftover(kind, Span(concepts[0].start, concepts[-1].end)) for kind, concepts, _ in lesser],
            concepts=[*self._own_header, *self._body],
        )

    def _find_if_a_resection(self, procedure: Concept | None) -> bool:
        if procedure:
            return self._vocabulary.procedures[procedure.senses.procedure or ""].resection
        if "synoptic" in self._statements or any(concept.senses.detail == "stage" for concept in self._body):
            return True
        named = procedure_in(self._body, self._vocabulary) or self._procedure_nearby()
        return named is not None and self._find_if_a_resection(named) and not _is_tidy(self._body)

    def _procedure_in_prose(self) -> Concept | None:
        """Take it from a table's line or an opening sentence: "Right hemicolectomy showing an adenocarcinoma"."""
        opening = [concept for statement in self._lead[:1] for concept in statement.sentence.clauses[0].concepts]
        opening = [] if any(concept.senses.before for concept in opening) else opening
        return procedure_in(opening, self._vocabulary) or self._procedure_nearby()

    def _procedure_nearby(self) -> Concept | None:
        """A node or a margin was not taken as the organ was."""
        is_a_node = any(one.senses.organ == LYMPH_NODE or one.senses.topic for one in self._own_header[:4])
        return None if is_a_node else procedure_in(self._surroundings(), self._vocabulary)

    def _find_organ(self) -> str | None:
        if len(header := self._own_header) == 2 and self._has_standard_header() and _is_tidy(self._body):
            if header[0].senses.organ and header[1].senses.procedure:
                return header[0].senses.organ
        stated = diagnoses_in(self._lead, self._vocabulary)
        present = [(mention, term) for mention, term in stated if mention.assertion is not Assertion.ABSENT]
        mention, term = max(present, key=lambda pair: _rank(pair[1], pair[0]), default=(None, None))
        beside = next((one.sentence.concepts for one in self._lead if mention in one.mentions), [])
        is_spread = mention is not None and (mention.is_metastatic or self._vocabulary.is_metastasis(mention.term.name))  # type: ignore[union-attr]
        # The standard form says all that it means to, and must parse back.
        is_tidy = _is_tidy(self._body) and len(self._statements) < 2 and not self._surroundings()
        header = next((one for one in self._headers if names_an_organ(one, self._vocabulary)), self._own_header)
        has_an_unknown_organ = any(not c.senses.is_known and len(c.key) > 3 for c in header[:1])
        is_foreign = is_spread or (has_an_unknown_organ and not self._is_a_resection)

        def elsewhere() -> Sequence[Concept]:
            return [*([] if is_foreign else self._body), *self._surroundings() * 2, *chain(*self._headers[1:])]

        name = term.name if term and not is_spread and not (is_tidy and self._has_standard_header()) else None
        is_a_cancer = name is not None and self._vocabulary.term(name).severity is Severity.MALIGNANT
        is_a_resection = is_a_cancer and (self._is_a_resection or not any(one.senses.procedure for one in header))
        return choose_organ(
            Evidence(header, [] if is_foreign else beside, elsewhere, name, is_a_resection), self._vocabulary
        )

    def _pruned(self, linked: Linked) -> list[Entry]:
        """Drop what only refers to another finding ("the tumor"), and denials that are about another place."""
        entries = linked.entries
        if len(entries) < 2:
            return entries
        stated = [(entry, self._term(entry.term)) for entry in entries]
        present = [term for _, term in stated if term.stance is not Stance.ABSENT]
        named = [term for term in present if term.severity > Severity.NON_NEOPLASTIC and not term.unspecific]
        kept = []
        for entry, term in stated:
            is_a_reference = term.unspecific and term.stance is Stance.PRESENT and not entry.is_listed and bool(named)
            is_elsewhere = entry.is_located or (self._is_a_resection and not _is_tidy(self._body))
            denies = any(self._vocabulary.is_a(one.name, out, self._organ) for out in term.rules_out for one in present)
            if is_a_reference:
                gravest = max((one for one, known in stated if known in named), key=self._rank)
                gravest.accompanied_by += entry.accompanied_by if term.severity > Severity.NON_NEOPLASTIC else []
            elif denies and is_elsewhere:
                linked.unplaced.add(entry.mention)
            else:
                kept.append(entry)
        return kept

    def _ordered(self, entries: list[Entry]) -> list[Entry]:
        """Put the main diagnosis first. The standard form is taken as it is, since it must parse back."""
        is_standard = self._has_standard_header() and all(
            entry.is_listed or entry.term.startswith("arising") for entry in entries
        )
        if len(entries) < 2 or is_standard:
            return entries
        main = max(entries, key=self._rank)
        return [main, *(entry for entry in entries if entry is not main)]

    def _has_standard_header(self) -> bool:
        return not self._own_header or self._own_header[-1].gap_after.semicolon

    def _rank(self, entry: Entry) -> tuple[object, ...]:
        term = self._term(entry.favored or entry.term)
        is_found = term.stance is not Stance.ABSENT and not entry.term.startswith("arising")
        return (
            is_found,
            term.stance is Stance.PRESENT or term.severity is Severity.NON_NEOPLASTIC,
            *_rank(term, entry.mention),
            max(
                [value for _, value in entry.mention.term.values if isinstance(value, int)]
                if entry.mention.term
                else [],
                default=0,
            ),
        )

    def _weigh(self, findings: Sequence[Finding]) -> None:
        terms = [self._term(name) for one in findings for name in (one.favored or one.term, *one.accompanied_by)]
        self._found = [term for term in terms if term.stance is not Stance.ABSENT]
        self._severity = max((term.severity for term in self._found), default=Severity.NON_NEOPLASTIC)

    def _leftovers(self, linked: Linked) -> Iterator[Leftover]:
        self._unplaced = linked.unplaced
        is_first = True
        for statement in self._lead:
            leftovers = leftovers_of(statement, linked.unplaced, self._matters)
            if leftovers and self._severity < Severity.IN_SITU and self._may_hide_a_diagnosis(statement, is_first):
                leftovers = [one._replace(kind=UNCLEAR) if self._may_be_a_name(one) else one for one in leftovers]
            yield from leftovers
            is_first = is_first and not any(mention.term for mention in statement.mentions)

    def _may_hide_a_diagnosis(self, statement: Statement, is_first: bool) -> bool:
        """With no known diagnosis in it, the first sentence or an item of a list may give an unknown one."""
        if not self._entries or (is_first and all(term.role != "diagnosis" for term in self._found)):
            return True
        concepts, lesions = statement.sentence.concepts, self._vocabulary.rows.words["lesion"]
        if any(one.senses.term or one.senses.before or one.senses.after for one in concepts):
            return False
        names_a_lesion = any(one.key in lesions for one in concepts) and not any(one.senses.detail for one in concepts)
        return is_first or statement.sentence.is_an_item or names_a_lesion

    def _may_be_a_name(self, leftover: Leftover) -> bool:
        words = _LONG_WORD.findall(self._text, *leftover.span)
        is_a_lesion = any(word.lower() in self._vocabulary.rows.words["lesion"] for word in words)
        return (leftover.kind == OTHER and bool(words)) or (leftover.kind == SUBSITE and is_a_lesion)

    def _matters(self, mention: Mention) -> bool:
        """Whether a mention that is not understood, or only in part, could change the label."""
        if mention.assertion is Assertion.ABSENT:
            return not self._entries
        if mention.term:
            term = self._term(mention.term.name)
            if term.role != "diagnosis":
                return not self._entries
            if mention not in self._unplaced:
                return term.severity >= self._severity and any(entry.term == term.name for entry in self._entries)
            if mention.severity is None and any(self._vocabulary.is_a(one.name, term.name) for one in self._found):
                return False
            severity = term.severity if mention.severity is None else max(mention.severity, Severity.UNKNOWN)
            if term.unspecific and mention.severity is None:
                severity = Severity.NON_NEOPLASTIC if self._severity > Severity.NON_NEOPLASTIC else term.severity
        elif mention.clue:
            severity = mention.clue.severity
        else:
            return self._severity < Severity.MALIGNANT and _grades_a_cancer(mention, self._vocabulary)
        if (
            severity > self._severity
            or not self._found
            or Severity.UNKNOWN is severity < Severity.MALIGNANT > self._severity
        ):
            return not (mention.is_oblique and self._entries and severity <= Severity.UNKNOWN)
        return severity is self._severity and not (self._is_a_resection or mention.is_oblique)

    def _afterthought(self) -> str | None:
        """A pathologist leads with the cancer. One that follows a milder diagnosis, in odd words, may not be meant."""
        main = self._entries[0].mention if self._entries and self._severity >= Severity.IN_SITU else None
        sentence = next((one.sentence for one in self._lead if main in one.mentions), None)
        if (
            not main
            or not sentence
            or self._is_a_resection
            or (sentence.is_an_item
            and sentence.concepts[0].start >= main.start)
        ):
            return None
        earlier = (one for one in diagnoses_in(self._lead, self._vocabulary) if one[0].end < main.start)
        if not any(
            one.assertion is Assertion.PRESENT and term.severity < Severity.IN_SITU and term.name != "tumor"
            for one, term in earlier
        ):
            return None
        odd = [c for c in main.clause.concepts if c.key.isalpha() and not c.senses.is_known and c not in main.parts]
        is_taken_back = any(c.senses.after and c.start > main.end for c in sentence.concepts) and len(odd) > 0
        if len(odd) < 2 and not is_taken_back:
            return None
        return f'It is unclear whether this is meant as a finding: "{quote(self._text, Span(main.clause.start, main.clause.end))}".'

    def _has_several_places(self) -> bool:
        """Whether diagnoses stand each with its own place or label, as those of several biopsies would."""
        if self._is_a_resection or len(self._lead) < 2:
            return False
        places: dict[frozenset[str], frozenset[str]] = {}
        own = {concept.key for header in self._headers for concept in header}
        for statement in self._lead:
            stated = [pair for pair in diagnoses_in([statement], self._vocabulary) if pair[1].role == "diagnosis"]
            stated = [(mention, term) for mention, term in stated if mention.assertion is Assertion.PRESENT]
            if not stated or (concepts := statement.sentence.concepts)[0].senses.topic:
                continue
            colon = next((index for index, concept in enumerate(concepts) if concept.gap_after.colon), len(concepts))
            label = (
                concepts[: colon + 1]
                if colon < len(concepts) - 1 and concepts[colon].start < stated[0][0].start
                else []
            )
            if places and stated[0][1].severity > Severity.NON_NEOPLASTIC and not _is_tidy(label):
                if not any(
                    self._vocabulary.are_related(stated[0][1].name, name) for seen in places.values() for name in seen
                ):
                    return True
            named = (c for c in concepts if c.senses.subsite_of or c.senses.detail == "side" or c.senses.organ)
            where = frozenset(c.senses.organ or c.key for c in named if c.key not in own and not c.senses.classes)
            places.setdefault(
                where - {self._organ or ""} if self._headers else where, frozenset(term.name for _, term in stated)
            )
        return len({names for where, names in places.items() if where}) > 1

    def _term(self, name: str) -> Term:
        return self._vocabulary.term(name, self._organ)


def _rank(term: Term, mention: Mention) -> tuple[object, ...]:
    """The gravest comes first, and among cancers the primary one that is named most exactly."""
    severity = Severity.NON_NEOPLASTIC if term.unspecific and term.severity is Severity.UNKNOWN else term.severity
    is_a_cancer = severity is Severity.MALIGNANT and term.role == "diagnosis"
    is_primary = not mention.is_metastatic and not term.name.startswith("metasta")
    return (
        severity if term.role == "diagnosis" else min(severity, Severity.UNKNOWN),
        is_a_cancer and is_primary,
        is_a_cancer and not term.generic,
    )


def _is_tidy(concepts: Sequence[Concept]) -> bool:
    return all(
        concept.mark
        or senses.bears_on_findings
        or senses.before
        or senses.after
        or senses.link
        or senses.classes & _TIDY
        for concept in concepts
        for senses in [concept.senses]
    )


_TIDY = frozenset({"filler", "affirming"})


def _grades_a_cancer(mention: Mention, vocabulary: Vocabulary) -> bool:
    concept = mention.concept
    if mention.assertion is not Assertion.PRESENT or mention.topic or concept.senses.classes:
        return False
    rows = [vocabulary.attribute(meaning.name) for meaning in concept.senses.values]
    owners = [name for row in rows if row.kind is Kind.ORDINAL for name in row.of]
    is_of_cancers = bool(owners) and all(vocabulary.term(name).severity is Severity.MALIGNANT for name in owners)
    return is_of_cancers and not vocabulary.vague.fullmatch(concept.key)


def with_objection(reading: Reading, message: str) -> Reading:
    return replace(reading, problems=[*reading.problems, Problem(ProblemKind.UNCLEAR, message)])
