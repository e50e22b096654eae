"""The text that went into no finding: details, harmless unknown words, and words that may change the diagnosis."""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from slidescribe.reports.extraction.concepts import Concept, Span
from slidescribe.reports.extraction.entries import Statement
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.extraction.narrative import Conclusion, is_a_harmless_description
from slidescribe.reports.extraction.scopes import SET_ASIDE
from slidescribe.reports.extraction.values import is_vague
from slidescribe.reports.report import OTHER, Finding
from slidescribe.reports.vocabulary import Assertion, Kind, Severity, Stance, Term, Vocabulary
from slidescribe.reports.words import one_line

UNCLEAR = "unclear"
SUBSITE = "subsite"
DEGREE = "degree"
_OPENING, _CLOSING = '(["\N{LEFT DOUBLE QUOTATION MARK}', ')]"\N{RIGHT DOUBLE QUOTATION MARK}'
_LONG_WORD = re.compile(r"[^\W\d_]{3,}")


class Unparsed(NamedTuple):
    kind: str
    """A detail's kind, OTHER or UNCLEAR. Empty for words that add nothing: "fragments of"."""
    span: Span


def unparsed_in(
    statement: Statement, unlinked: set[Mention], matters: Callable[[Mention], bool], degrees: Container[str]
) -> list[Unparsed]:
    placed: set[Concept] = set()
    loose: dict[Concept, Mention] = {}
    for mention in statement.mentions:
        if mention in unlinked or (mention.is_partly_known and matters(mention)):
            loose |= dict.fromkeys([mention.concept, *(mention.parts if mention.severity is not None else ())], mention)
        else:
            placed.update((mention.concept, *mention.parts, *mention.described_by))
    clauses = statement.sentence.clauses
    if any(mention.assertion is Assertion.UNCLEAR and matters(mention) for mention in loose.values()):
        # Cut from its trigger, it would read as a finding.
        return [Unparsed(UNCLEAR, Span(clauses[0].start, clauses[-1].end))]
    found: list[Unparsed] = []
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
            found.append(Unparsed(kind, Span(start, clause.end)))
        else:
            for is_placed, group in groupby(clause.concepts, placed.__contains__):
                if not is_placed and not _is_filler(run := list(group)):
                    kind = _kind_of(run, loose, matters)
                    described = clause.concepts[clause.concepts.index(run[-1]) + 1 :][:1]
                    if not kind and described and any(concept.key in degrees for concept in run):
                        kind, run = DEGREE, [*run, *described]
                    found.append(Unparsed(kind, Span.over(run)))
        was_whole = is_whole
    return found


def unparsed_in_header(concepts: Sequence[Concept], taken: Sequence[Concept]) -> Iterator[Unparsed]:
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
            yield Unparsed(kind, Span.over(run))


def closed(text: str, span: Span) -> Span:
    """Extend a span over the brackets that it leaves open."""
    start, end = span
    for _ in range(text.count("(", start, end) - text.count(")", start, end)):
        bracket = text.find(")", end, end + 8)
        if bracket < 0 or any(map(str.isalnum, text[end:bracket])):
            break
        end = bracket + 1
    return Span(start, end)


def enclosed(text: str, span: Span) -> Span:
    """Extend a span also over the brackets and quotation marks that touch its ends."""
    start, end = closed(text, span)
    return Span(len(text[:start].rstrip(_OPENING)), len(text) - len(text[end:].lstrip(_CLOSING)))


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


class UnparsedClassifier:
    """Decides whether unparsed words could change the label. Beside a certain cancer, an inflammation does not."""

    def __init__(
        self,
        findings: Sequence[Finding],
        unlinked: set[Mention],
        is_a_resection: bool,
        organ: str | None,
        vocabulary: Vocabulary,
    ) -> None:
        self._findings, self._unlinked, self._is_a_resection = findings, unlinked, is_a_resection
        self._organ, self._vocabulary = organ, vocabulary
        names = (name for one in findings for name in one.terms)
        self._found = [term for name in names if (term := vocabulary.term(name, organ)).stance is not Stance.ABSENT]
        self.severity = max([term.severity for term in self._found], default=Severity.NON_NEOPLASTIC)

    def unparsed(self, text: str, statements: Sequence[Statement], conclusion: Conclusion | None) -> Iterator[Unparsed]:
        is_first = True
        for statement in statements:
            found = unparsed_in(statement, self._unlinked, self._matters, self._vocabulary.rows.words["degree"])
            leads_up = conclusion is not None and conclusion.sums_up(statement)
            may_matter = bool(found) and self.severity < Severity.IN_SITU and not leads_up
            if may_matter and self._may_hide_a_diagnosis(statement, is_first):
                found = [one._replace(kind=UNCLEAR) if self._may_be_a_name(one, statement) else one for one in found]
            if found and self.severity < Severity.IN_SITU:
                found = [self._with_its_growth(text, one, statement) for one in found]
            yield from found
            is_first = is_first and not (leads_up or any(mention.term for mention in statement.mentions))

    def _with_its_growth(self, text: str, unparsed: Unparsed, statement: Statement) -> Unparsed:
        """An unknown word before a bare "tumor" may name another growth than the one that was found."""
        for mention in statement.mentions if unparsed.kind == OTHER else ():
            is_bare = mention.term and self._vocabulary.term(mention.term.name).placeholder
            follows = text[unparsed.span.end : mention.concept.start] == " "
            if is_bare and follows and mention.is_stated:
                return Unparsed(UNCLEAR, Span(unparsed.span.start, mention.concept.end))
        return unparsed

    def _may_hide_a_diagnosis(self, statement: Statement, is_first: bool) -> bool:
        """Whether a sentence with no known diagnosis may give an unknown one, as a first sentence may."""
        if not self._findings or (is_first and all(term.role != "diagnosis" for term in self._found)):
            return True
        concepts, lesions = statement.sentence.concepts, self._vocabulary.rows.words["lesion"]
        if any(one.senses.term or one.senses.before or one.senses.after for one in concepts):
            return False
        if any(one.key in lesions for one in concepts) and not any(one.senses.detail for one in concepts):
            return True
        is_diagnosed = any(term.is_specific or term.scored_as for term in self._found)
        is_harmless = is_diagnosed and is_a_harmless_description(statement, self._vocabulary)
        return (is_first or statement.sentence.is_an_item) and not is_harmless

    def _may_be_a_name(self, unparsed: Unparsed, statement: Statement) -> bool:
        start, end = unparsed.span
        words = [one for one in statement.sentence.concepts if start <= one.start < end]
        if any(one.key.removesuffix("s") in self._vocabulary.rows.words["lesion"] for one in words):
            return unparsed.kind in (OTHER, SUBSITE)
        odd = (one for one in words if not one.senses.is_known or one.senses.term or one.senses.modifier)
        return unparsed.kind == OTHER and any(_LONG_WORD.search(one.key) for one in odd)

    def _matters(self, mention: Mention) -> bool:
        """Whether a mention that is not understood, or only in part, could change the label."""
        if mention.assertion is Assertion.ABSENT:
            return not self._findings
        if mention.term:
            return self._term_matters(mention, self._vocabulary.term(mention.term.name, self._organ))
        if mention.cue:
            if mention.concept.senses.modifier and mention.clause.concepts == [mention.concept]:
                return mention.cue.severity > self.severity  # "Malignant. Invasive ductal carcinoma."
            return self._is_grave_enough(mention, mention.cue.severity)
        return self.severity < Severity.MALIGNANT and _grades_a_cancer(mention, self._vocabulary)

    def _term_matters(self, mention: Mention, term: Term) -> bool:
        if term.role != "diagnosis" or (term.scored_as and mention.assertion is Assertion.PRESENT):
            return not self._findings
        if mention not in self._unlinked:
            return term.severity >= self.severity and any(one.term == term.name for one in self._findings)
        if mention.severity is not None:
            return self._is_grave_enough(mention, max(mention.severity, Severity.UNKNOWN))
        if any(self._vocabulary.is_a(one.name, term.name) for one in self._found):
            return False
        only_refers = term.unspecific and self.severity > Severity.NON_NEOPLASTIC
        return self._is_grave_enough(mention, Severity.NON_NEOPLASTIC if only_refers else term.severity)

    def _is_grave_enough(self, mention: Mention, severity: Severity) -> bool:
        may_be_a_cancer = severity is Severity.UNKNOWN and self.severity < Severity.MALIGNANT
        if severity > self.severity or may_be_a_cancer or not self._found:
            return not (mention.is_presupposed and self._findings and severity <= Severity.UNKNOWN)
        return severity is self.severity and not (self._is_a_resection or mention.is_presupposed)


def _grades_a_cancer(mention: Mention, vocabulary: Vocabulary) -> bool:
    concept = mention.concept
    if mention.assertion is not Assertion.PRESENT or mention.topic or concept.senses.classes:
        return False
    rows = [vocabulary.attribute(meaning.name) for meaning in concept.senses.values]
    owners = [name for row in rows if row.kind is Kind.ORDINAL for name in row.of]
    is_of_cancers = bool(owners) and all(vocabulary.term(name).severity is Severity.MALIGNANT for name in owners)
    return is_of_cancers and not is_vague(concept, vocabulary)
