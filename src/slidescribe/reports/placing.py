"""The last step of parsing: each mention finds its place among the findings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from slidescribe.reports.lexicon import Meaning
from slidescribe.reports.mentions import Mention
from slidescribe.reports.pieces import Piece
from slidescribe.reports.problems import Problem, ProblemKind
from slidescribe.reports.reading import Reading, Span, Written
from slidescribe.reports.refining import refinements_of
from slidescribe.reports.report import Finding, Value, Values
from slidescribe.reports.scanning import ITEM_NUMBERS
from slidescribe.reports.vocabulary import FAVOR, NO_EVIDENCE_OF, Attribute, Severity, Stance, Term, Vocabulary
from slidescribe.reports.words import Word

MAX_FINDINGS = max(ITEM_NUMBERS)


class MisfitError(Exception):
    """A mention has no place, so its clause stays as written. The message, if any, names a contradiction."""


@dataclass
class Placer:
    reading: Reading
    vocabulary: Vocabulary
    first_open: int = 0
    """Findings before this one take no more values: an unknown diagnosis stands between."""
    first_of_sentence: int = 0
    numbered: bool = False
    after_with: bool = False

    def start_sentence(self, numbered: bool) -> None:
        self.first_of_sentence, self.numbered, self.after_with = len(self.reading.findings), numbered, False

    def place(self, mention: Mention) -> None:
        self.after_with = mention.link == "with" or (self.after_with and mention.link in ("and", "comma"))
        if (owned := self._owner(mention.piece)) and self._means_values(mention, *owned):
            self._place_values(mention, *owned)
        elif mention.term:
            self._place_term(mention, mention.term)
        elif specimen := mention.piece.meaning("organ", "procedure"):
            self._place_specimen(mention, specimen)
        else:
            raise MisfitError(*self._why_ungradable(mention))

    def _why_ungradable(self, mention: Mention) -> Iterator[str]:
        """Name the contradiction in "no tumor present, Gleason score 7"."""
        meaning = mention.piece.meaning("values")
        if not meaning or mention.qualifiers or len(self.reading.findings) != 1:
            return
        term, attribute = self._term_at(0), self.vocabulary.attribute(meaning.name)
        denied = any(self.vocabulary.is_a(owner, out) for owner in attribute.of for out in term.rules_out)
        if denied and term.name in self.vocabulary.terms and not self.first_open:
            yield f'"{term.name}" and a {attribute.label} cannot both hold.'

    def _means_values(self, mention: Mention, index: int | None, meaning: Meaning) -> bool:
        """Tell "adenoma with high grade dysplasia", a grade, from "gastritis with high grade dysplasia", a term."""
        if not mention.term or mention.described_by:
            return not mention.term
        if mention.qualifiers not in ([], [FAVOR]) and not self._negation(mention, meaning):
            return False
        another_diagnosis = mention.link in ("and", "or") and self._term(mention.term.name).role == "diagnosis"
        if another_diagnosis or (mention.link == "start" and self.numbered):
            return False
        return index is None or all(self.reading.findings[index].finding.get(n) is None for n, _ in meaning.values)

    def _owner(self, piece: Piece) -> tuple[int | None, Meaning] | None:
        """Find the latest finding that has the attributes of a piece. A note's index is None."""
        meanings = [meaning for meaning in piece.meanings if meaning.role == "values"]
        if not meanings:
            return None
        if self.vocabulary.attribute(meanings[0].name).is_note:
            return None, meanings[0]
        if not self.reading.organ:
            # A grade is the general one until its finding shows otherwise.
            meanings.sort(key=lambda meaning: self.vocabulary.attribute(meaning.name).refines is not None)
        count = len(self.reading.findings)
        # The grade in "Fibroadenoma, grade 2" is not that of a carcinoma in the sentence before.
        for index in reversed(
            range(self.first_of_sentence if count > self.first_of_sentence else self.first_open, count)
        ):
            finding = self.reading.findings[index].finding
            term = self._term(finding.favored or finding.term)
            for meaning in meanings:
                if meaning.gives_values_of(term):
                    return index, meaning
        return None

    def _negation(self, mention: Mention, meaning: Meaning) -> Meaning | None:
        negated = self.vocabulary.attribute(meaning.name).negated
        if negated and mention.qualifiers == [NO_EVIDENCE_OF] and meaning.values == ((meaning.name, "present"),):
            return replace(meaning, values=((meaning.name, negated),))
        return None

    def _place_values(self, mention: Mention, index: int | None, meaning: Meaning) -> None:
        favored = mention.qualifiers == [FAVOR] and index is not None
        negation = self._negation(mention, meaning)
        if mention.qualifiers and not favored and not negation:
            raise MisfitError
        meaning = negation or meaning
        if index is None:
            known = {name: value for name, (value, _) in self.reading.notes.items()}
            for name, value in _joined(known, meaning.values, self.vocabulary).items():
                self.reading.notes.setdefault(name, (value, Span(mention.start, mention.end)))
            return
        self._add_values(index, meaning, mention.piece, mention.end)
        if favored:
            finding = self.reading.findings[index].finding
            self._change(index, replace(finding, favored=finding.favored or finding.term), mention.end)

    def _add_values(self, index: int, meaning: Meaning, piece: Piece, end: int) -> None:
        finding = _with_values(self.reading.findings[index].finding, meaning.values, self.vocabulary)
        self._change(index, finding, end, _numbers(meaning, piece))

    def _place_term(self, mention: Mention, meaning: Meaning) -> None:
        term = self._qualified(mention, meaning.name)
        host = self._host(term)
        graded = bool(meaning.values or mention.described_by)
        if graded and term.stance is Stance.ABSENT:
            raise MisfitError
        if host is None:
            index = self._add_finding(mention, term)
        elif self._is_favored(mention, meaning.name, self.reading.findings[host].finding):
            index = host
            self._change(host, replace(self.reading.findings[host].finding, favored=meaning.name), mention.end)
        elif not graded and self._accompanies(term):
            finding = self.reading.findings[host].finding
            self._change(host, replace(finding, accompanied_by=(*finding.accompanied_by, term.name)), mention.end)
            return
        else:
            self._check_restatement(mention, term, self._term_at(host))
            index = self._add_finding(mention, term)
        if meaning.values:
            self._add_values(index, meaning, mention.piece, mention.end)
        for piece in mention.described_by:
            owned = self._owner(piece)
            if not owned or owned[0] != index:
                raise MisfitError
            self._add_values(index, owned[1], piece, mention.end)

    def _qualified(self, mention: Mention, name: str) -> Term:
        for qualifier in reversed(mention.qualifiers):
            term, stance = self._term(name), self.vocabulary.qualifiers[qualifier].stance
            if stance is Stance.HEDGED and term.stance is Stance.HEDGED:
                continue
            # "Not suspicious for carcinoma" says neither that it is absent nor that it is suspected.
            if stance is not Stance.HEDGED and (term.about or term.stance is Stance.ABSENT):
                raise MisfitError
            name = self.vocabulary.qualified(qualifier, name)
        term = self._term(name)
        if mention.link == "none" and not mention.qualifiers and not self._may_run_on(term):
            raise MisfitError
        return term

    def _may_run_on(self, term: Term) -> bool:
        """Two terms side by side make a third that we do not know, except as in "chronic gastritis erosion"."""
        if len(self.reading.findings) == self.first_of_sentence:
            return True
        last = self._term_at(-1)
        return term.role != "diagnosis" and last.severity is Severity.NON_NEOPLASTIC and last.stance is Stance.PRESENT

    def _host(self, term: Term) -> int | None:
        """Find the finding that a term could belong to."""
        on_a_line_of_its_own = term.role != "diagnosis" and not self.numbered
        first = self.first_open if on_a_line_of_its_own else self.first_of_sentence
        if first == len(self.reading.findings):
            return None
        later_first = reversed(range(first, len(self.reading.findings)))
        hosts = (index for index in later_first if self._term_at(index).stance is not Stance.ABSENT)
        latest = next(hosts, None)
        if latest is None or latest >= self.first_of_sentence:
            return latest
        # "Perineural invasion: present" under several diagnoses is about the gravest.
        return max([latest, *hosts], key=lambda index: self._term_at(index).severity)

    def _is_favored(self, mention: Mention, name: str, host: Finding) -> bool:
        narrower = host.term in self.vocabulary.ancestors(name, self.reading.organ)
        return mention.qualifiers == [FAVOR] and narrower and not host.favored

    def _accompanies(self, term: Term) -> bool:
        plain = term.about is None and term.stance is Stance.PRESENT
        return term.role != "diagnosis" or (self.after_with and plain and term.severity < Severity.IN_SITU)

    def _check_restatement(self, mention: Mention, term: Term, host: Term) -> None:
        if mention.link == "bracket" and not mention.qualifiers and term.parent and term.parent == host.parent:
            message = f"The diagnosis is {host.name}, but the brackets say {term.name}."
            self.reading.problems.append(Problem(ProblemKind.CONTRADICTION, message))

    def _add_finding(self, mention: Mention, term: Term) -> int:
        if len(self.reading.findings) == MAX_FINDINGS:
            raise MisfitError
        span, piece = Span(mention.start, mention.end), mention.piece
        self.reading.findings.append(Written(Finding(term.name), span, Span(piece.start, piece.end)))
        return len(self.reading.findings) - 1

    def _place_specimen(self, mention: Mention, meaning: Meaning) -> None:
        """As in "adenocarcinoma of the colon". A later specimen's header is not taken for the first one's."""
        specimen = self.reading.specimen
        if not self.reading.findings and all(unread.place != meaning.role for unread in self.reading.unread):
            specimen.setdefault(meaning.role, (meaning.name, Span(mention.start, mention.end)))
        if mention.qualifiers or meaning.role not in specimen or specimen[meaning.role][0] != meaning.name:
            raise MisfitError

    def _change(self, index: int, finding: Finding, end: int, numbers: Iterable[tuple[str, Word]] = ()) -> None:
        old = self.reading.findings[index]
        span = Span(old.span.start, max(end, old.span.end))
        numbers = (*old.numbers, *numbers)
        if names := refinements_of(finding, self.reading.organ, self.vocabulary):
            renamed = tuple((names.get(name, name), value) for name, value in finding.attributes)
            finding = _with_values(replace(finding, attributes=()), renamed, self.vocabulary)
            numbers = tuple((names.get(name, name), word) for name, word in numbers)
        self.reading.findings[index] = Written(finding, span, old.term_span, numbers)

    def _term_at(self, index: int) -> Term:
        return self._term(self.reading.findings[index].finding.term)

    def _term(self, name: str) -> Term:
        return self.vocabulary.term(name, self.reading.organ)


@lru_cache(maxsize=8192)
def _with_values(finding: Finding, more: Values, vocabulary: Vocabulary) -> Finding:
    return replace(finding, attributes=tuple(_joined(dict(finding.attributes), more, vocabulary).items()))


def _joined(values: dict[str, Value], more: Iterable[tuple[str, Value]], vocabulary: Vocabulary) -> dict[str, Value]:
    for name, value in more:
        attribute, known = vocabulary.attribute(name), values.get(name, value)
        if not attribute.admits(value):
            raise MisfitError(f"The {attribute.label} cannot be {value}: {_bounds(attribute)}.")
        if isinstance(value, tuple) and isinstance(known, tuple):
            value = tuple({*known, *value})
        elif known != value:
            raise MisfitError(f"The {attribute.label} is given as both {known} and {value}.")
        values[name] = value
    return values


def _numbers(meaning: Meaning, piece: Piece) -> list[tuple[str, Word]]:
    words = [word for word in piece.words if word.number is not None]
    return [(slot.attribute, word) for slot, word in zip(meaning.numbers, words, strict=False) if slot.attribute]


def _bounds(attribute: Attribute) -> str:
    low, high = (attribute.values[0], attribute.values[-1]) if attribute.values else attribute.range
    return f"it runs from {low} to {high}{attribute.unit}"
