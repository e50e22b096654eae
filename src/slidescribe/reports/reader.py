"""Reading a report clause by clause, and setting aside what is not understood."""

from collections.abc import Sequence
from functools import lru_cache

from slidescribe.reports.answers import is_feature
from slidescribe.reports.clues import clue_in, unsettles
from slidescribe.reports.header import read_header
from slidescribe.reports.mentions import Mention, Mentions
from slidescribe.reports.placing import MisfitError, Placer
from slidescribe.reports.problems import Problem, ProblemKind
from slidescribe.reports.reading import Place, Reading, Span, Unread
from slidescribe.reports.scanning import scan
from slidescribe.reports.sentences import Clause, Sentence, split_sentences
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.reports.words import NUMBER

MAX_PHRASES_IN_A_SENTENCE = 200
"""A text generator can repeat itself without end, and each phrase is weighed against the others of its sentence."""


@lru_cache(maxsize=1024)
def read(text: str, vocabulary: Vocabulary) -> Reading:
    """Read a text whose lines end in \\n. The result is shared, so leave it as it is."""
    reading = Reading(text)
    sentences = split_sentences(text, scan(text, vocabulary), vocabulary)
    read_header(reading, sentences, vocabulary)
    placer = Placer(reading, vocabulary)
    for sentence in sentences:
        if len(pieces := sentence.pieces) > MAX_PHRASES_IN_A_SENTENCE:
            reading.unread.append(Unread(Span(pieces[0].start, pieces[-1].end)))
            placer.first_open = len(reading.findings)
        elif pieces:
            _SentenceReader(sentence, placer).read()
    reading.unread.sort(key=lambda unread: unread.span)
    return reading


class _SentenceReader:
    def __init__(self, sentence: Sentence, placer: Placer) -> None:
        self._clauses, self._placer, self._reading = sentence.clauses, placer, placer.reading
        placer.start_sentence(sentence.numbered)
        mentions = Mentions(self._clauses, placer.vocabulary, self._reading.organ)
        self._unclear = mentions.unclear
        self._mentions: list[list[Mention]] = [[] for _ in self._clauses]
        for mention in mentions.all:
            self._mentions[mention.clause].append(mention)
        self._places: dict[int, Place | None] = {}
        """The clauses that are not understood, with what each would be if it were."""
        self._taken_back: set[int] = set()

    def read(self) -> None:
        reading, before = self._reading, []
        only_values_may_follow = nothing_may_follow = False
        for index, clause in enumerate(self._clauses):
            before.append((dict(reading.specimen), list(reading.findings), dict(reading.notes)))
            has_head = len(reading.findings) > self._placer.first_of_sentence
            explains_the_unknown = clause.link == "bracket" and index - 1 in self._places
            barred = nothing_may_follow or explains_the_unknown or (only_values_may_follow and _names_a_term(clause))
            if not barred and index not in self._unclear and self._place(index):
                continue
            first = index if nothing_may_follow else self._first_in_doubt(index)
            reading.specimen, reading.findings, reading.notes = before[first]
            is_headed = has_head or (index == 0 and self._continues_a_finding(clause))
            self._places.setdefault(index, _place_of(clause, is_headed))
            self._taken_back.update(range(first, index))
            self._places.update(
                dict.fromkeys(range(first, index), self._places.get(first, "remark" if first else "diagnosis"))
            )
            only_values_may_follow = True
            nothing_may_follow |= first < index or not has_head or not _is_aside(clause)
        if self._places:
            self._set_aside()
        for index, clause in enumerate(self._clauses):
            if index not in self._places:
                reading.note_mends(clause.pieces)

    def _place(self, index: int) -> bool:
        try:
            mentions = self._mentions[index]
            # An organ decides which attributes a term has, so it is placed first.
            for mention in sorted(mentions, key=_is_no_organ) if len(mentions) > 1 else mentions:
                self._placer.place(mention)
        except MisfitError as misfit:
            if misfit.args:
                self._reading.problems.append(Problem(ProblemKind.CONTRADICTION, str(misfit)))
                self._places[index] = None
            return False
        return True

    def _continues_a_finding(self, clause: Clause) -> bool:
        """Whether an unknown line is more likely a detail ("- Size: 12 mm") than a diagnosis."""
        wording = self._reading.quote(Span(clause.start, clause.end)) if 0 in self._unclear else ""
        detail = not wording or (":" in wording and not clue_in(wording, self._placer.vocabulary))
        return detail and bool(self._reading.findings) and not self._placer.numbered

    def _first_in_doubt(self, index: int) -> int:
        """Find the first clause whose meaning depends on one that is not understood."""
        clause = self._clauses[index]
        if not index:
            return 0
        if clause.link in ("and", "or") and any(
            piece.meaning("after") and not piece.meaning("before") for piece in clause.pieces
        ):
            return 0
        if clause.link == "or" and not any(mention.qualifiers for mention in self._mentions[index - 1]):
            return index - 1
        if any(piece.meaning("term") for piece in clause.pieces):
            return index
        if clause.link in ("comma", "bracket", "but") and unsettles(clause.pieces, self._placer.vocabulary):
            return 0
        return index - 1 if self._goes_on_from_the_last(index) else index

    def _goes_on_from_the_last(self, index: int) -> bool:
        """Whether an unknown clause is the rest of a value ("grade 1 - 2"), or an answer ("LVI - unknown")."""
        last, clause, *later = self._clauses[index - 1 : index + 2]
        vocabulary, end = self._placer.vocabulary, last.pieces[-1]
        keys = [word.key for piece in clause.pieces for word in piece.words]
        if end.meaning("values") and (unit := end.words[-1].key) in (NUMBER, "%"):
            a_fraction = any(other.link == "or" for other in later)  # "3/12 cores"
            another_value = keys in ([NUMBER], [NUMBER, unit]) and not a_fraction
            return another_value or any(key in vocabulary.rows.words["stretching"] for key in keys[:2])
        if clause.link not in ("comma", "bracket") or not end.meaning("term"):
            return False
        return clause.pieces[0].words[0].number == 0 or (last.link == "start" and is_feature(end, vocabulary))

    def _set_aside(self) -> None:
        reading, runs = self._reading, _runs(sorted(self._places))
        for run in runs:
            clauses = self._clauses[run.start : run.stop]
            span = Span(clauses[0].start, clauses[-1].end)
            phrase = span if run.start in self._taken_back else _core(clauses[0])
            reading.unread.append(Unread(span, self._places[run.start], reading.quote(phrase)))
        if self._places.get(0) == "diagnosis":
            self._placer.first_open = len(reading.findings)


def _place_of(clause: Clause, has_head: bool) -> Place:
    if not has_head or clause.link in ("and", "or", "but"):
        return "diagnosis"
    return "feature" if clause.link == "with" or clause.pieces[0].meaning("before") else "remark"


def _is_no_organ(mention: Mention) -> bool:
    return not mention.piece.meaning("organ")


def _names_a_term(clause: Clause) -> bool:
    return any(piece.meaning("term") and not piece.meaning("values") for piece in clause.pieces)


def _is_aside(clause: Clause) -> bool:
    """Whether the values after an unknown clause still belong to the diagnosis before it."""
    return clause.link in ("comma", "bracket") and not any(piece.meaning("term", "before") for piece in clause.pieces)


def _core(clause: Clause) -> Span:
    """Leave off the negation or hedge around a clause."""
    first, last = 0, len(clause.pieces) - 1
    while first < last and clause.pieces[first].meaning("before", "filler"):
        first += 1
    while first < last and clause.pieces[last].meaning("after", "affirming"):
        last -= 1
    return Span(clause.pieces[first].start, clause.pieces[last].end)


def _runs(indices: Sequence[int]) -> list[range]:
    runs: list[range] = []
    for index in indices:
        start = runs.pop().start if runs and runs[-1].stop == index else index
        runs.append(range(start, index + 1))
    return runs
