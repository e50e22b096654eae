"""The assertion stage: whether each mention is present, absent, possible, historical or a mimic.

The triggers are rows of the vocabulary, and scopes.py says how far each reaches. Topics, the questions of a form and
alternatives assert without one.
"""

import re
from itertools import pairwise

from slidescribe.reports.extraction.concepts import Concept
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.extraction.scopes import TriggerScoper
from slidescribe.reports.extraction.sentences import Clause, Sentence
from slidescribe.reports.vocabulary import NO_EVIDENCE_OF, POSSIBLE, Assertion, Stance, Vocabulary
from slidescribe.reports.vocabulary.lexicon import AMBIGUOUS
from slidescribe.reports.words import DASHES

_LEFT_BLANK = re.compile(r" ?:\s*(?:\Z|\n[^\n:]*:[ \t]*(?:\Z|\n[^\n:]*:[ \t]*$))", re.MULTILINE)
_NEXT_QUESTION = re.compile(rf"[^\n]*\n[^\n]{{1,40}}[:+{DASHES}]")
_MINUS_SIGN = re.compile(rf" ?[{DASHES}](?:(?P<closed>[ \t]*(?:[,;.)]|\n\s*\Z))|[ \t]*\n|(?<!^ .) )")


def assert_mentions(text: str, sentence: Sentence, mentions: list[Mention], vocabulary: Vocabulary) -> list[Mention]:
    """Set the assertion of each mention of a sentence, and give those back."""
    return _Asserter(text, sentence, mentions, vocabulary).asserted()


class _Asserter(TriggerScoper):
    def asserted(self) -> list[Mention]:
        triggers, concluding = [], []
        for number, clause in enumerate(self._clauses):
            for index, concept in enumerate(clause.concepts):
                senses = concept.senses
                if senses.term:
                    continue
                if senses.before or senses.after:
                    triggers.append((number, index))
                elif "affirming" in senses.classes:
                    self._affirm(number, concept)
                elif senses.topic:
                    self._put_under_topic(number, index)
                elif "concluding" in senses.classes:
                    concluding.append((clause, concept))
        for clause, word in concluding:
            self._conclude(clause, word)
        for number, index in triggers:
            self._scope(number, index)
        terms = [mention for mention in self._mentions if mention.term or mention.cue]
        for word in (self._clauses[number].concepts[index] for number, index in triggers if terms):
            if not any(word in mention.parts for mention in self._mentions):
                self._doubt_beside(word, terms)
        for mention, following in zip(terms, [*terms[1:], None], strict=False):
            if not mention.concept.gap_after.is_plain or "-" in mention.concept.gap_after.text:
                self._read_as_a_question(mention, following)
            if following and (following.concept.gap.colon or following.concept.gap.dash):
                following.is_concluded = True  # "Fat with capillary thrombi - angiolipoma"
            if following and following.link == "or":
                self._hedge_alternatives(mention, following)
        return self._mentions

    def _doubt_beside(self, word: Concept, terms: list[Mention]) -> None:
        """A hedge or a "not" that reached no term is still about something."""
        stated = [one for one in terms if one.assertion is Assertion.PRESENT and not one.is_affirmed]
        if self._is_a_hedge(word):
            # "It is suspicious, but too small for a diagnosis of carcinoma"
            later = [one for one in stated if one.start > word.start and self._is_grave(one)]
            self._apply_trigger(AMBIGUOUS, *later if len(later) == sum(map(self._is_grave, terms)) else [])
        elif word.senses.before == "not" and not self._clauses[-1].concepts[-1].senses.is_known:
            # "Granuloma is not exist". A growth has a check of its own, which names the cause.
            own = (one for one in stated if one.clause.concepts[-3:-1] == [one.concept, word])
            self._apply_trigger(AMBIGUOUS, *[one for one in own if not self._is_a_tumor(one)])

    def _conclude(self, clause: Clause, word: Concept) -> None:
        if mention := self._term_after(clause, word):
            mention.is_concluded = True
            mention.is_presupposed &= mention.topic != "stains"  # "The immunophenotype corresponds to lymphoma"

    def _affirm(self, number: int, word: Concept) -> None:
        earlier = [mention for mention in self._own(self._clauses[number]) if mention.start < word.start]
        if not earlier and number and word is self._clauses[number].concepts[0] and word.gap.dash:
            earlier = self._own(self._clauses[number - 1])
        if earlier and not earlier[-1].is_affirmed:
            earlier[-1].is_affirmed = True
            self._attach(earlier[-1], word)

    def _put_under_topic(self, number: int, index: int) -> None:
        """Attach mentions to a topic such as "margins": those after it, and a denial before it."""
        clause = self._clauses[number]
        cue, rest = clause.concepts[index], clause.concepts[index + 1 :]
        for mention in self._own(clause):
            between = [concept for concept in rest if concept.start < mention.start]
            # "Stains on block B1 confirm adenocarcinoma" states it.
            confirming, pairs = self._vocabulary.rows.words["confirming"], enumerate(pairwise([cue, *between]))
            verbs = [at for at, (before, one) in pairs if one.key in confirming and before.key != "to"]
            governing = between[verbs[-1] :] if verbs and cue.senses.topic == "stains" else (cue, *between)
            is_governed = any(c.gap_after.colon or "preposition" in c.senses.classes for c in governing)
            mention.topic = mention.topic or cue.senses.topic
            is_before_a_stain = cue.senses.topic == "stains" and mention.concept in clause.concepts[index - 1 : index]
            names_the_stain = is_before_a_stain and not self._is_a_diagnosis(mention)
            mention.is_presupposed |= (mention.start > cue.start and is_governed) or names_the_stain
        # The rest of "ER positive carcinoma, grade 3" is about the carcinoma.
        has_a_subject = any(
            one.term and self._is_a_diagnosis(one) and not one.is_presupposed for one in self._own(clause)
        )
        heads_the_sentence = not has_a_subject and not any(one.term and one.start < cue.start for one in self._mentions)
        for later in self._clauses[number + 1 :]:
            if later.link == "but" or not (heads_the_sentence or later.link in ("bracket", "or")):
                break
            for mention in self._own(later):
                mention.topic = mention.topic or cue.senses.topic
                mention.is_presupposed |= any(other.is_presupposed for other in self._own(clause))

    def _read_as_a_question(self, mention: Mention, following: Mention | None) -> None:
        """Read a term as a form's question, which affirms nothing without its answer: "LVI:", "LVI -", "Lymphoma:"."""
        if mention.assertion is not Assertion.PRESENT or mention.is_affirmed or not mention.term:
            return
        after, is_a_feature = mention.concept.gap_after, not self._is_a_diagnosis(mention)
        is_last = mention.concept is self._clauses[-1].concepts[-1]
        if dash := _MINUS_SIGN.match(after.text):
            is_answered = not is_last and not (following and following.concept.gap is after)
            if is_a_feature and (dash["closed"] or not is_answered):
                is_a_form = dash["closed"] or following or _NEXT_QUESTION.match(self._text, mention.concept.end)
                self._apply_trigger(NO_EVIDENCE_OF if is_a_form else AMBIGUOUS, mention)
            elif is_a_feature or (dash["closed"] and not after.line_ends):
                self._apply_trigger(AMBIGUOUS, mention)
        elif after.colon and not mention.concept.senses.values:
            answer = [concept for concept in mention.clause.concepts if concept.start > mention.concept.start][:1]
            is_unknown = any(not concept.senses.is_known and concept.key.isalpha() for concept in answer)
            if is_a_feature or is_unknown or _LEFT_BLANK.match(self._text, mention.concept.end):
                self._apply_trigger(AMBIGUOUS, mention)

    def _is_a_second_name(self, first: Mention, second: Mention) -> bool:
        """Whether a stroke joins two systems' names for one dysplasia: "HSIL/AIN 2", but not "LSIL/HSIL"."""
        vocabulary, terms = self._vocabulary, (self._term(first), self._term(second))
        are_named = all(vocabulary.is_a(one.name, "dysplasia") and vocabulary.organs_of(one.name) for one in terms)
        return are_named and terms[0].parent != terms[1].parent and self._text[second.clause.start] == "/"

    def _hedge_alternatives(self, first: Mention, second: Mention) -> None:
        if second.assertion is not Assertion.PRESENT or first.clause is not self._before(second.clause):
            return
        if first.assertion is not Assertion.PRESENT:
            self._apply_trigger(first.qualifiers[-1] if first.qualifiers else AMBIGUOUS, second)
        elif first.term and self._term(first).stance is Stance.ABSENT:
            self._apply_trigger(NO_EVIDENCE_OF, second)
        elif self._is_a_second_name(first, second):
            return
        elif not self._are_related(first, second) and (self._is_a_tumor(first) or self._is_a_tumor(second)):
            self._apply_trigger(POSSIBLE, first, second)
        elif first.term and second.term and first.term.values != second.term.values and first.term.values:
            self._apply_trigger(AMBIGUOUS, first, second)
