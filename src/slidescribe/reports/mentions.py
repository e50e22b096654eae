"""The third step of parsing: what a sentence mentions, and how far each negation or hedge reaches."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from slidescribe.reports.lexicon import Meaning
from slidescribe.reports.pieces import Piece
from slidescribe.reports.sentences import Clause, Link
from slidescribe.reports.vocabulary import NO_EVIDENCE_OF, POSSIBLE, Severity, Stance, Term, Vocabulary

_LIST_LINKS = ("and", "or")
_LOOSE_LINKS = ("none", "comma", "bracket")


@dataclass(slots=True)
class Mention:
    """A term, some attribute values, an organ or a procedure."""

    piece: Piece
    clause: int
    link: Link
    start: int
    end: int
    term: Meaning | None
    qualifiers: list[str] = field(default_factory=list)
    """Outermost first: "favor", "no evidence of"."""
    described_by: list[Piece] = field(default_factory=list)
    """Values that stand before the term: "poorly differentiated adenocarcinoma"."""
    reaches: int = 0
    """Where its qualifier can reach: 1 for on through a list, -1 for back, 0 for nowhere."""
    affirmed: bool = False
    """A word such as "present" or "seen" follows, which ends a list."""
    insisted: bool = False
    """That word is one that a negation seldom reaches over: "positive"."""


@dataclass
class Mentions:
    """Those of one sentence."""

    clauses: Sequence[Clause]
    vocabulary: Vocabulary
    organ: str | None
    all: list[Mention] = field(default_factory=list)
    unclear: set[int] = field(default_factory=set)
    """The clauses that have an unknown word or more than one reading."""

    def __post_init__(self) -> None:
        for index, clause in enumerate(self.clauses):
            if not self._add_clause(index, clause):
                self.unclear.add(index)
        terms = []
        for index, mention in enumerate(self.all):
            if self._is_astray(index):
                self.unclear.add(mention.clause)
            if mention.term or mention.qualifiers or mention.link not in _LOOSE_LINKS:
                terms.append(mention)
        for index, mention in enumerate(terms):
            if mention.reaches < 0:
                self._reach_back(terms[: index + 1])
            elif mention.reaches > 0:
                self._reach_on(mention, terms[index + 1 :])
        for first, second in pairwise(terms):
            if second.link == "or":
                self._hedge_alternatives(first, second)

    def _add_clause(self, index: int, clause: Clause) -> bool:
        link, start = clause.link, 0
        pending: list[str] = []
        for previous, piece in pairwise([clause.pieces[0], *clause.pieces]):
            if piece is not previous and _changes_a_number(previous, piece):
                return False
            if piece.meaning("term", "values", "organ", "procedure"):
                start = start if pending else piece.start
                mention = Mention(piece, index, link, start, piece.end, piece.meaning("term"), pending)
                mention.reaches = int(bool(pending))
                self._add(mention)
                link, pending = "none", []
            elif (after := piece.meaning("after")) and not pending and self._qualify_last(after.name, piece, clause):
                continue
            elif before := piece.meaning("before"):
                start = start if pending else piece.start
                pending.append(before.name)
            elif piece.meaning("affirming") and link == "none" and not pending:
                if self.all[-1].qualifiers and piece.words[-1].key == "+":  # "no atrophy + erosion"
                    return False
                self.all[-1].end, self.all[-1].affirmed = piece.end, True
                self.all[-1].insisted = piece.words[-1].key in self.vocabulary.rows.words["insisting"]
            elif not piece.meaning("filler", "affirming", "with", "and", "but"):
                return False
        return not pending

    def _is_astray(self, index: int) -> bool:
        """Whether a mention may be about something else than it would be taken for."""
        mention = self.all[index]
        if mention.term:
            # "LVI:" with no answer, or with the next question for one.
            unanswered = mention.piece.asks and not (mention.affirmed or mention.qualifiers)
            return unanswered and self._term(mention).role == "feature" and not mention.piece.meaning("values")
        last, following = self.all[index - 1 : index], self.all[index + 1 : index + 2]
        meaning = mention.piece.meaning("values")
        if meaning and mention.link == "none" and any(self._term(other).role == "feature" for other in last):
            return "\n" not in mention.piece.gap.text and not last[0].piece.meaning("values")  # "fibrosis grade 2"
        if not (meaning and self.vocabulary.attribute(meaning.name).beside_term):
            return False
        follows_its_term = any(meaning.name in self._term(other).attributes for other in last)
        return not follows_its_term or any(other.term and other.link == "none" for other in following)

    def _add(self, mention: Mention) -> None:
        last = self.all[-1] if self.all else None
        if not (last and mention.term and not mention.qualifiers):
            self.all.append(mention)
        elif last.term and self._restates(last, mention):
            self._absorb_restatement(last, mention)
        elif not last.term and mention.link == "none" and self._describes(last, mention):
            last.described_by.append(last.piece)
            last.piece, last.term, last.end = mention.piece, mention.term, mention.end
            self._add(self.all.pop())
        else:
            self.all.append(mention)

    def _restates(self, last: Mention, mention: Mention) -> bool:
        """As in "ductal carcinoma in situ (DCIS)" or "malignant lymphoma, MALT lymphoma"."""
        first, second = self._term(last).name, self._term(mention).name
        if mention.link == "or":  # "HSIL/CIN 3"
            return first == second and not (last.qualifiers or last.described_by or (last.term and last.term.values))
        joined = mention.link == "bracket" or (mention.link in _LOOSE_LINKS and not last.qualifiers)
        related = self.vocabulary.is_a(first, second, self.organ) or self.vocabulary.is_a(second, first, self.organ)
        bare = all(piece.meaning("term", "values", "filler") for piece in self.clauses[mention.clause].pieces)
        adjacent = mention.clause - 1 not in self.unclear
        return joined and related and bare and adjacent and not mention.piece.meaning("values")

    def _absorb_restatement(self, last: Mention, mention: Mention) -> None:
        assert last.term and mention.term
        narrower = mention.term if self.vocabulary.is_a(mention.term.name, last.term.name, self.organ) else last.term
        last.term = replace(narrower, values=last.term.values + mention.term.values)
        last.described_by += mention.described_by
        last.end = mention.end

    def _describes(self, values: Mention, mention: Mention) -> bool:
        follows_its_own_term = len(self.all) > 1 and self.all[-2].clause == values.clause and self.all[-2].term
        return self._holds(mention, values.piece) and not follows_its_own_term

    def _holds(self, mention: Mention, piece: Piece) -> bool:
        """Whether the piece can be read as values of the mention's term."""
        term = self._term(mention)
        return any(meaning.gives_values_of(term) for meaning in piece.meanings)

    def _qualify_last(self, qualifier: str, piece: Piece, clause: Clause) -> bool:
        if piece.meaning("before") and piece is not clause.pieces[-1] and piece.gap.text:
            return False
        if len(clause.pieces) == 1 and clause.link in _LOOSE_LINKS:
            # It is about the last term outside any brackets, unless something unknown stands between.
            terms = (mention for mention in reversed(self.all) if mention.term)
            last = next((mention for mention in terms if mention.piece.gap.depth <= piece.gap.depth), None)
            if last is None or last.affirmed or any(index >= last.clause for index in self.unclear):
                return False
        elif self.all and self.clauses[self.all[-1].clause] is clause:
            last = self.all[-1]
        else:
            return False
        last.qualifiers.insert(0, qualifier)
        last.end, last.reaches = piece.end, -1
        return True

    def _reach_on(self, origin: Mention, later: Sequence[Mention]) -> None:
        """As in "negative for metaplasia, dysplasia and carcinoma"."""
        stance = self.vocabulary.qualifiers[origin.qualifiers[-1]].stance
        links = (*_LIST_LINKS, "comma", "bracket") if stance is Stance.ABSENT else (*_LIST_LINKS, "comma")
        listed: list[Mention] = []
        for last, mention in pairwise([origin, *later]):
            answered = mention.affirmed or self._term(mention).stance is Stance.ABSENT
            stands_alone = mention.qualifiers or (answered and mention.link == "comma")
            if last.affirmed or stands_alone or mention.link not in links:
                break
            listed.append(mention)
        length = max((count for count, mention in enumerate(listed, 1) if mention.link in _LIST_LINKS), default=0)
        if stance is Stance.PRESENT:
            return
        if length and listed[length - 1].insisted and listed[length - 1].link == "and":
            length -= 1
        for mention in listed[:length]:
            mention.qualifiers = list(origin.qualifiers)
        # "No dysplasia, carcinoma" can be read either way, and the carcinoma must not be cut off from the "no".
        for mention in listed[length:]:
            if stance is Stance.HEDGED and self._is_the_grade_of(origin, mention):
                continue
            if stance is Stance.ABSENT or self._term(mention).role == "diagnosis":
                self.unclear.add((origin if self._term(mention).severity > Severity.BENIGN else mention).clause)

    def _is_the_grade_of(self, origin: Mention, mention: Mention) -> bool:
        """As in "suspicious for SIL, CIN 1", but not in "suspicious for CIN 1, CIN 3"."""
        is_graded = origin.described_by or (origin.term and origin.term.values)
        is_next = mention.clause == origin.clause + 1 and len(self.clauses[mention.clause].pieces) == 1
        is_restated = mention.end > mention.piece.end
        return is_next and not (is_graded or is_restated) and self._holds(origin, mention.piece)

    def _reach_back(self, mentions: Sequence[Mention]) -> None:
        """As in "dysplasia and carcinoma are not identified"."""
        qualifier, in_list = mentions[-1].qualifiers[0], False
        hedged = self.vocabulary.qualifiers[qualifier].stance is Stance.HEDGED
        for mention, earlier in pairwise(reversed(mentions)):
            in_list |= mention.link in _LIST_LINKS
            if earlier.qualifiers or not earlier.term:
                return
            term, by_comma = self._term(earlier), in_list and mention.link == "comma"
            a_diagnosis = self._term(mention).role == "diagnosis"
            if mention.link in _LIST_LINKS or (by_comma and term.role != "diagnosis"):
                # "Gastritis with atrophy and H. pylori negative" may affirm the atrophy.
                cancer_and_feature = (
                    term.role == "diagnosis" and term.severity is Severity.MALIGNANT and not a_diagnosis
                )
                ambiguous = earlier.link == "with" or (cancer_and_feature and mention.link == "and")
                if not ambiguous:
                    earlier.qualifiers = [qualifier]
                    continue
            else:
                may_be_listed = by_comma and a_diagnosis and term.severity > Severity.BENIGN
                ambiguous = may_be_listed or (hedged and mention.link == "with")
            if ambiguous:
                self.unclear.add(earlier.clause)
            return

    def _hedge_alternatives(self, first: Mention, second: Mention) -> None:
        if not (first.term and second.term):
            if not second.qualifiers:
                self.unclear.add(second.clause)
            return
        if not second.qualifiers:
            negative = self._term(first).stance is Stance.ABSENT
            second.qualifiers = list(first.qualifiers) or [NO_EVIDENCE_OF if negative else POSSIBLE]
        if not first.qualifiers and self._term(first).stance is not Stance.ABSENT:
            first.qualifiers = [POSSIBLE]

    def _term(self, mention: Mention) -> Term:
        return self.vocabulary.term(mention.term.name if mention.term else "", self.organ)


def _changes_a_number(previous: Piece, piece: Piece) -> bool:
    """As in "grade 2a" and "CIN 2+"."""
    return previous.words[-1].number is not None and len(piece.words) == 1 and piece.words[0].key in ("a", "+")
