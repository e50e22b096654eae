"""Applies a change of fields to a report's text, and leaves the reviewer's other words as they are.

A greedy search tries small edits at the places where the parser read the old values. The parser checks each of them.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations, takewhile
from typing import NamedTuple

from slidescribe.errors import SlidescribeError
from slidescribe.reports.extraction.assembly import ExtractedSpecimen
from slidescribe.reports.extraction.concepts import Concept, Span
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.extraction.unparsed import closed
from slidescribe.reports.parsing import extraction_of, parse
from slidescribe.reports.render import render
from slidescribe.reports.report import Finding, Report, Value
from slidescribe.reports.styles.loading import style_of
from slidescribe.reports.styles.schema import NO_STYLE
from slidescribe.reports.vocabulary import FAVOR, Vocabulary
from slidescribe.reports.wording import bare_phrase, word_finding, word_term, word_values
from slidescribe.reports.words import capitalised, one_line

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_WORD = re.compile(r"\w+")
_MAX_VALUES_IN_A_PHRASE = 4
_TERM_KINDS = ("term", "with", FAVOR)
_Facts = Counter[tuple[str, Value]]


class _Edit(NamedTuple):
    start: int
    end: int
    words: str = ""

    def applied_to(self, text: str) -> str:
        before, after = text[: self.start], text[self.end :]
        if self.words:
            is_capital = re.match(r"[A-Z][a-z]", text[self.start : self.end]) and self.words.islower()
            return before + (capitalised(self.words) if is_capital else self.words) + after
        # A deleted phrase takes its brackets and its comma, or its own full stop, with it.
        if before.endswith("(") and after.startswith(")"):
            before, after = before[:-1], after[1:]
        if re.search(r"(^|[.\n])\s*\Z", before):
            return (before + after.lstrip(".,; ")).rstrip()
        return before.rstrip(", ") + after


def with_fields(text: str, wanted: Report, vocabulary: Vocabulary) -> str:
    """Return `text` with the fields of its gravest specimen changed to those of `wanted`."""
    parsed = parse(text, vocabulary)
    old = parsed.report
    for style in (style_of(vocabulary), NO_STYLE) if len(parsed.specimens) == 1 else ():
        if one_line(text) == one_line(render(old, vocabulary, style=style)):
            return render(replace(wanted, unrecognised=old.unrecognised, details=old.details), vocabulary, style=style)
    index = next(index for index, one in enumerate(parsed.specimens) if one is parsed.gravest)
    return _Search(text, index, wanted, vocabulary).run()


def with_wording(text: str, term: str, wording: str, vocabulary: Vocabulary) -> str:
    """Put the reviewer's own words in place of a finding's term, or on a new line if the text lacks that finding."""
    specimen = extraction_of(text, vocabulary).gravest
    for finding, entry in zip(specimen.report.findings, specimen.entries, strict=True):
        if finding.term == term:
            return _Edit(entry.mention.start, entry.mention.end, wording).applied_to(text)
    return f"{text}\n  {wording}".strip()


def with_header(text: str, organ: str | None, procedure: str | None, vocabulary: Vocabulary) -> str:
    """Put an organ and a procedure before a report of one specimen that names no organ."""
    parsed = parse(text, vocabulary)
    if not organ or not text.strip() or parsed.report.organ or len(parsed.specimens) > 1:
        return text
    if parsed.report.procedure:
        headed = f"{organ}, {text.lstrip()}"
    else:
        header = render(Report(organ, procedure, ()), vocabulary, style=style_of(vocabulary))
        headed = f"{header}\n  {text.lstrip()}"
    return headed if parse(headed, vocabulary).report.organ else text


class _Search:
    def __init__(self, text: str, index: int, wanted: Report, vocabulary: Vocabulary) -> None:
        self._text, self._index, self._wanted, self._vocabulary = text, index, wanted, vocabulary
        self._original = self._reports(text)
        own = self._original[index]
        asides = [*own.unrecognised, *(detail.text for detail in own.details)]
        self._unread_words = set(_WORD.findall(" ".join(asides).lower()))

    def run(self) -> str:
        text = self._text
        while distance := self._distance(text):
            edits = dict.fromkeys(self._edits(text))
            best = min((edit.applied_to(text) for edit in edits), key=self._distance, default=text)
            if self._distance(best) >= distance:
                break
            text = best
        if distance or set(self._reports(text)[self._index].findings) != set(self._wanted.findings):
            raise SlidescribeError("That change cannot be made without rewording your report. Make it in the text.")
        return text

    def _reports(self, text: str) -> list[Report]:
        return [specimen.report for specimen in parse(text, self._vocabulary).specimens]

    def _distance(self, text: str) -> float:
        """Count the fields that are still wrong. Changing another specimen, or leaving words unread, is ruled out."""
        reports, others = self._reports(text), [*self._original]
        if len(reports) != len(others):
            return float("inf")
        report, _ = reports.pop(self._index), others.pop(self._index)
        if reports != others or not self._unread_words.issuperset(_WORD.findall(" ".join(report.unrecognised).lower())):
            return float("inf")
        has, wants = _facts(report), _facts(self._wanted)
        return (has - wants).total() + (wants - has).total()

    def _edits(self, text: str) -> Iterator[_Edit]:
        """Yield the edits that may help. Of two that help equally the earlier wins, so the gentlest come first."""
        specimen = extraction_of(text, self._vocabulary).specimens[self._index]
        has, wants = _facts(specimen.report), _facts(self._wanted)
        surplus, missing = has - wants, wants - has
        for name in ("organ", "procedure"):
            if (value := getattr(self._wanted, name)) != getattr(specimen.report, name):
                start = next((one.start for one in specimen.concepts if not one.marker), 0)
                if concept := specimen.header.get(name):
                    yield _Edit(concept.start, concept.end, value or "")
                elif value:
                    yield from (_Edit(start, start, f"{value}{mark} ") for mark in ",;")
                    yield from (_Edit(one.end, one.end, f", {value}") for one in specimen.header.values())
        yield from self._value_edits(text, specimen.concepts, {name for name, _ in surplus})
        yield from self._term_edits(specimen, surplus, missing)
        spans = [Span(one.start, one.end) for one in specimen.concepts if one.senses.values]
        spans += [span for entry in specimen.entries for span in (_term_span(entry.mention), entry.span)]
        spans += [Span(specimen.concepts[0].start, last.end) for last in specimen.concepts[-1:]]
        ends = [closed(text, span).end for span in spans]
        line_ends = [end + text.startswith((".", ";"), end) for end in reversed(ends)]
        for phrase in self._additions(missing):
            yield from (_Edit(end, end, phrase) for end in (line_ends if phrase.startswith("\n") else ends))

    def _value_edits(self, text: str, concepts: Sequence[Concept], wrong: set[str]) -> Iterator[_Edit]:
        sources = [dict(self._wanted.notes), *(dict(finding.attributes) for finding in self._wanted.findings)]
        for concept in concepts:
            for old in (dict(meaning.values) for meaning in concept.senses.values):
                if wrong.isdisjoint(old):
                    continue
                for new in filter(None, ({name: one[name] for name in old if name in one} for one in sources)):
                    worded = "".join(word_values(dict(new), self._vocabulary))
                    for words in (*_renumbered(text[concept.start : concept.end], old, new), bare_phrase(worded)):
                        yield _Edit(concept.start, concept.end, words)
                    yield _Edit(concept.start, concept.end, worded.lstrip(", \n"))
                yield _Edit(*_phrase_around(concept, concepts))

    def _term_edits(self, specimen: ExtractedSpecimen, surplus: _Facts, missing: _Facts) -> Iterator[_Edit]:
        if not any(kind in _TERM_KINDS for kind, _ in surplus):
            return
        spans = [_term_span(entry.mention) for entry in specimen.entries]
        for concept in (concept for concept in specimen.concepts if concept.senses.term):
            spans += [Span(concept.start, concept.end), _phrase_around(concept, specimen.concepts)]
        for term in (str(term) for kind, term in missing if kind in _TERM_KINDS):
            yield from (_Edit(*span, self._worded(term)) for span in spans)
        yield from (_Edit(*_phrase_around(one, specimen.concepts)) for one in specimen.concepts if one.senses.term)
        yield from (_Edit(*span) for span in spans[: len(specimen.entries)])

    def _additions(self, missing: _Facts) -> Iterator[str]:
        for finding in (*self._wanted.findings, Finding("", self._wanted.notes)):
            values = {name: value for name, value in finding.attributes if (name, value) in missing}
            for phrase in word_values(values, self._vocabulary):
                yield from (phrase, f", {bare_phrase(phrase)}", f"\n{capitalised(bare_phrase(phrase))}")
            if ("term", finding.term) in missing:
                yield "\n" + capitalised(word_finding(finding, self._wanted.organ, self._vocabulary))
        for kind, term in missing:
            if kind in ("with", FAVOR):
                yield from (f", {kind} {self._worded(str(term))}", f", {self._worded(str(term))}")

    def _worded(self, term: str) -> str:
        return word_term(term, self._wanted.organ, self._vocabulary, {})


def _facts(report: Report) -> _Facts:
    facts: list[tuple[str, Value | None]] = [("organ", report.organ), ("procedure", report.procedure), *report.notes]
    for finding in report.findings:
        facts += [("term", finding.term), (FAVOR, finding.favored), *finding.attributes]
        facts += [("with", name) for name in finding.accompanied_by]
    return Counter((kind, value) for kind, value in facts if value is not None)


def _term_span(mention: Mention) -> Span:
    return Span(mention.start, mention.end)


def _renumbered(phrase: str, old: Mapping[str, Value], new: Mapping[str, Value]) -> Iterator[str]:
    """Yield `phrase` with new numbers for the old, in each way that they can be paired: "3+3=6" has two."""
    numbers = _NUMBER.findall(phrase)
    names = [name for name in new if str(old[name]) in numbers][:_MAX_VALUES_IN_A_PHRASE]
    for places in permutations(range(len(numbers)), len(names)):
        if names and all(numbers[place] == str(old[name]) for place, name in zip(places, names, strict=True)):
            changed = {place: str(new[name]) for place, name in zip(places, names, strict=True)}
            pieces = _NUMBER.split(phrase)
            yield pieces[0] + "".join(changed.get(at, number) + pieces[at + 1] for at, number in enumerate(numbers))


def _phrase_around(concept: Concept, concepts: Sequence[Concept]) -> Span:
    """Extend a concept over the words that mean nothing without it, as in "with", "no" or "is present"."""

    def is_dependent(other: Concept) -> bool:
        senses = other.senses
        return bool(senses.before or senses.after or senses.link or senses.classes & {"verb", "affirming"})

    at = concepts.index(concept)
    before = [*takewhile(lambda other: is_dependent(other) and other.gap_after.is_plain, reversed(concepts[:at]))]
    after = [*takewhile(lambda o: is_dependent(o) and o.gap.is_plain and not o.senses.link, concepts[at + 1 :])]
    return Span([concept, *before][-1].start, [concept, *after][-1].end)
