"""Which mentions of a sentence a trigger reaches. What it may or may not reach is UNCLEAR."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from slidescribe.reports.extraction.concepts import Concept
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.extraction.sentences import OBJECT_PREPOSITIONS, Clause, Sentence
from slidescribe.reports.vocabulary import NO_EVIDENCE_OF, POSSIBLE, Assertion, Severity, Stance, Term, Vocabulary
from slidescribe.reports.vocabulary.lexicon import AMBIGUOUS
from slidescribe.reports.vocabulary.schema import Trigger
from slidescribe.reports.words import NUMBER

SET_ASIDE = (Assertion.HISTORICAL, Assertion.MIMIC, Assertion.HYPOTHETICAL)
_CONJUNCTIONS = ("and", "or")
_MOST_WORDS_TO_A_MENTION = 10
_QUALIFIERS = {Assertion.ABSENT: NO_EVIDENCE_OF, Assertion.POSSIBLE: POSSIBLE}


class TriggerScoper:
    def __init__(self, text: str, sentence: Sentence, mentions: list[Mention], vocabulary: Vocabulary) -> None:
        self._text, self._clauses, self._mentions, self._vocabulary = text, sentence.clauses, mentions, vocabulary
        self._in_clause: dict[Clause, list[Mention]] = {}
        for mention in mentions:
            self._in_clause.setdefault(mention.clause, []).append(mention)

    def _scope(self, number: int, index: int) -> None:
        """Apply the trigger at a place in a clause to the mentions that it reaches."""
        if self._trigger_of(self._clauses[number].concepts[index]).scope == "word":
            self._scope_adjacent(self._clauses[number], index)
        elif self._looks_back(self._clauses[number], index):
            self._scope_backward(number, index)
        else:
            self._scope_forward(number, index)

    def _trigger_of(self, word: Concept) -> Trigger:
        return self._vocabulary.triggers[word.senses.before or word.senses.after or ""]

    def _scope_adjacent(self, clause: Clause, index: int) -> None:
        """Apply a trigger to the adjacent term: in "cancer center", and not in "carcinoma in the center"."""
        word = clause.concepts[index]
        beside = clause.concepts[index + 1 : index + 2] if word.senses.before else clause.concepts[:index][-1:]
        own = (mention for mention in self._own(clause) if mention.concept in beside)
        self._apply_trigger(self._trigger_of(word).name, *own, word=word)

    def _looks_back(self, clause: Clause, index: int) -> bool:
        concept, following = clause.concepts[index], clause.concepts[index + 1 : index + 2]
        senses = concept.senses
        if concept.gap_after.colon and following and not any(m.start < concept.start for m in self._own(clause)):
            return False  # "Not identified:", above a list.
        following = [other for other in clause.concepts[index + 1 :] if "adverb" not in other.senses.classes][:1]
        can_look_ahead = senses.before or senses.after in self._vocabulary.qualifiers
        if following and following[0].key in OBJECT_PREPOSITIONS and can_look_ahead:
            return False  # "Negative of carcinoma"
        if not senses.before or not senses.after:
            return not senses.before
        if self._hedges_what_follows(clause, concept):
            return False
        if concept.key == "?":
            return not following or not concept.gap.text or "preposition" in following[0].senses.classes
        if concept.gap.colon and self._starts_an_answered_question(clause.concepts[index + 1 :]):
            return True  # "Atrophy: Nil Dysplasia: Low grade"
        if following and concept.gap.colon and not following[0].senses.term:
            return not following[0].senses.is_known or "preposition" in following[0].senses.classes
        return all("preposition" in other.senses.classes for other in following)

    def _hedges_what_follows(self, clause: Clause, word: Concept) -> bool:
        """Whether a hedge has a diagnosis after it and none before: "suspicious in relation to carcinoma"."""
        terms = [one for one in self._own(clause) if one.term]
        return self._is_a_hedge(word) and bool(terms) and terms[0].start > word.start and self._is_grave(terms[0])

    def _starts_an_answered_question(self, concepts: Sequence[Concept]) -> bool:
        if not concepts or not (question := concepts[0]).senses.term:
            return False
        # A term and its answer may have been matched as one phrase.
        is_one_phrase = ":" in self._text[question.start : question.end]
        answers = (one.senses for one in concepts[1:2] if one.gap.colon)
        return is_one_phrase or any(one.values or one.after or "affirming" in one.classes for one in answers)

    def _scope_forward(self, number: int, index: int) -> None:
        """Apply a trigger to the terms after it: "negative for metaplasia, dysplasia and carcinoma"."""
        clause = self._clauses[number]
        word, rest = clause.concepts[index], clause.concepts[index + 1 :]
        trigger = self._trigger_of(word)
        is_a_prefix = trigger.scope == "phrase" and word.gap_after.text == "-" and rest and not rest[0].senses.is_known
        if is_a_prefix and not any(rest[0] in mention.parts for mention in self._own(clause)):
            return  # "Non-mucigenous adenocarcinoma"
        goes_on = any(later.link in ("bracket", *_CONJUNCTIONS) for later in self._clauses[number + 1 : number + 2])
        if not rest and not goes_on and not trigger.stands_alone:
            self._scope_backward(number, index, self._vocabulary.triggers[AMBIGUOUS])
            return
        own = [mention for mention in self._own(clause) if mention.concept.start > word.start]
        neighbours = [clause.concepts[index - 1], own[0].concept] if index and own else []
        if word.senses.after and neighbours and all(one.is_a_feature(self._vocabulary) for one in neighbours):
            self._apply_trigger(AMBIGUOUS, *self._own(clause))  # "LVI absent PNI present"
            return
        reached, is_open = self._scope_in_clause(trigger, word, rest, own)
        if is_open and trigger.scope != "phrase":
            self._scope_later_clauses(trigger, word, number, reached)

    def _scope_in_clause(
        self, trigger: Trigger, word: Concept, rest: Sequence[Concept], own: Sequence[Mention]
    ) -> tuple[Mention | None, bool]:
        """Give the last term that was reached, and whether the scope goes on."""
        by_concept = {id(mention.concept): mention for mention in own}
        reached, is_governed, has_an_object, distance = None, False, False, 0
        for concept in rest:
            senses = concept.senses
            if mention := by_concept.get(id(concept)):
                if reached and mention.term and concept.gap.colon and trigger.assertion is Assertion.ABSENT:
                    # A finding in "without dysplasia: hyperplastic polyp", and none in "no parasites: Giardia".
                    self._apply_trigger(trigger.name if self._are_related(reached, mention) else AMBIGUOUS, mention)
                    continue
                if is_governed and trigger.assertion not in SET_ASIDE:
                    mention.is_presupposed |= trigger.assertion is Assertion.ABSENT
                elif distance > _MOST_WORDS_TO_A_MENTION and trigger.scope != "sentence":
                    self._apply_trigger(AMBIGUOUS, mention)
                else:
                    self._apply_trigger(trigger.name, *[other for other in own if other.concept is concept], word=word)
                    reached, distance = mention if mention.term or mention.cue else reached, 0
            elif trigger.scope == "sentence":
                if self._ends_a_scope(trigger, concept):
                    return reached, False
            elif "affirming" in senses.classes or (concept.gap.colon and concept is not rest[0]):
                if not reached and concept.gap_after.is_plain and trigger.scope != "phrase":
                    continue
                return reached, False
            elif (trigger.scope == "phrase" and _ends_a_phrase(concept)) or (
                reached and (senses.before or self._states_anew(concept))
            ):
                return reached, False
            else:
                # "No regression of the carcinoma" denies only the regression.
                is_definite = concept.key in ("the", "this") and has_an_object
                is_governed |= is_definite or (reached is not None and "preposition" in senses.classes)
                has_an_object |= not senses.is_known
                distance += 1
        return reached, True

    def _scope_later_clauses(self, trigger: Trigger, word: Concept, number: int, reached: Mention | None) -> None:
        listed = list(self._list_after(trigger, number))
        conjoined = max((count for count, clause in enumerate(listed, 1) if clause.link in _CONJUNCTIONS), default=0)
        if word.gap_after.colon or word.key.startswith(("differential", "thedifferential", "ddx")):
            conjoined = len(listed)
        last = reached
        for count, clause in enumerate(listed, 1):
            for mention in self._own(clause):
                is_conjoined = count <= conjoined and not self._may_start_a_finding(word, mention, count)
                is_restated = clause.link == "bracket" and last is not None and self._are_related(last, mention)
                if trigger.scope == "sentence" or is_conjoined or is_restated:
                    self._apply_trigger(trigger.name, mention)
                elif (mention.term or mention.cue) and self._may_be_listed(trigger, last, mention, count <= conjoined):
                    # "No dysplasia, carcinoma" can be read either way.
                    self._apply_trigger(AMBIGUOUS, mention)
                last = mention if mention.term else last

    def _list_after(self, trigger: Trigger, number: int) -> Iterator[Clause]:
        links = {
            "clause": ("or", "bracket"),
            "list": (*_CONJUNCTIONS, "comma", "bracket"),
            "sentence": (*_CONJUNCTIONS, "comma", "bracket", "with"),
        }[trigger.scope]
        for last, clause in pairwise(self._clauses[number:]):
            own, concepts = self._own(clause), clause.concepts
            if clause.link not in links or (
                trigger.scope == "sentence" and any(self._ends_a_scope(trigger, one) for one in concepts)
            ):
                return
            if trigger.scope != "sentence":
                starts_anew = any(concept.senses.before and not concept.senses.term for concept in concepts[:2])
                starts_anew |= clause.link != "or" and self._states_anew(concepts[0])
                is_answered = any(mention.is_affirmed for mention in own) or any(c.senses.after for c in concepts)
                is_insisted = any(concept.key in self._vocabulary.rows.words["insisting"] for concept in concepts)
                is_a_denial = any(mention.term and self._term(mention).stance is Stance.ABSENT for mention in own[:1])
                if starts_anew or any(mention.is_affirmed for mention in self._own(last)):
                    return
                if (is_answered or is_a_denial) and clause.link == "comma":
                    return
                if is_insisted and clause.link == "and":
                    self._apply_trigger(AMBIGUOUS, *[mention for mention in own if self._is_grave(mention)])
                    return
            if trigger.assertion is Assertion.POSSIBLE and clause.link == "comma" and _only_describes(own):
                return  # "Suspicious for adenocarcinoma, solid and papillary pattern"
            yield clause

    def _may_start_a_finding(self, word: Concept, mention: Mention, count: int) -> bool:
        """Whether "and" may start a new finding: "serrated lesion without dysplasia and tubular adenoma"."""
        if mention.clause.link != "and" or not mention.term or not self._is_a_diagnosis(mention):
            return False
        follows_a_finding = any(other.term and other.start < word.start for other in self._mentions)
        after_a_comma = count == 1 and self._before(mention.clause).concepts[-1].gap_after.comma
        is_loose = word.key.startswith("without") or word.key == "no" or after_a_comma
        return follows_a_finding and is_loose and not self._term(mention).generic

    def _may_be_listed(self, trigger: Trigger, last: Mention | None, mention: Mention, is_conjoined: bool) -> bool:
        if is_conjoined:
            return True
        if mention.described_by or mention.link == "none" or mention.is_affirmed:
            return False
        if trigger.assertion is Assertion.POSSIBLE:
            is_a_grade = last and any(one.gives_values_of(self._term(last)) for one in mention.concept.senses.values)
            is_ungraded = last and last.term and not (last.term.values or last.described_by)
            return not (is_a_grade and is_ungraded) and self._is_a_diagnosis(mention)
        return last is not None or (trigger.assertion is Assertion.ABSENT and trigger.scope == "list")

    def _scope_backward(self, number: int, index: int, trigger: Trigger | None = None) -> None:
        """Apply a trigger to the terms before it: "dysplasia and carcinoma are not identified"."""
        clause = self._clauses[number]
        word, following = clause.concepts[index], clause.concepts[index + 1 : index + 2]
        trigger = trigger or self._vocabulary.triggers[word.senses.after or ""]
        earlier, name = clause.concepts[:index], trigger.name
        own = [mention for mention in self._own(clause) if mention.start < word.start]
        if trigger.assertion is Assertion.ABSENT and (cut_off := self._after_a_garbled_word(clause, index)):
            self._apply_trigger(AMBIGUOUS, cut_off)
            return
        describes_the_next = any(_is_a_noun(concept) for concept in following) and word.end - word.start <= 10
        if not own and all(_says_nothing(concept) for concept in earlier):
            if any(concept.key in self._vocabulary.rows.words["layer"] for concept in earlier):
                return  # "Adenocarcinoma, submucosa not present"
            if any(concept.senses.topic for concept in clause.concepts):
                return
            if not number and trigger.assertion is Assertion.ABSENT:
                self._scope_inverted(clause, word, name)
            if describes_the_next or not number:
                return
            if clause.link in ("with", "and") and trigger.assertion is not Assertion.UNCLEAR:
                return
            number -= 1
            while number and self._clauses[number].link == "bracket" and clause.link != "bracket":
                number -= 1
            clause = self._clauses[number]
            own, earlier = self._own(clause), clause.concepts
            is_loose = (following and not word.gap.closes) or word.gap.full_stop or (own and own[-1].is_affirmed)
            name = AMBIGUOUS if is_loose and trigger.assertion is Assertion.ABSENT else name
        if own:
            target = next((mention for mention in reversed(own) if mention.term or mention.cue), own[-1])
            between = [c for c in earlier if c.start >= target.end and not _says_nothing(c) and not c.senses.values]
            is_placed = any("preposition" in concept.senses.classes for concept in between[:1])
            if between and not is_placed:
                if any(concept.senses.is_known and not concept.senses.classes for concept in between):
                    return
                name = AMBIGUOUS if len(between) <= 2 and trigger.assertion is Assertion.ABSENT else ""
            elif between and trigger.assertion is Assertion.UNCLEAR:
                return
            elif describes_the_next and not self._term(target).generic and self._is_a_diagnosis(target):
                # "Carcinoma negative margins"
                name = "" if following[0].senses.is_known and not following[0].senses.classes else AMBIGUOUS
            elif trigger.assertion is Assertion.ABSENT and _is_a_possessor(target, earlier):
                name = AMBIGUOUS  # "The base of the carcinoma is not sampled"
            if not name:
                return
            self._apply_trigger(name, *[one for one in own if one is target or one.start > target.start], word=word)
            for later in self._clauses[number + 1 : number + 2]:
                restated = (one for one in self._own(later) if later.link == "bracket" and one.start < word.start)
                self._apply_trigger(name, *restated)
        self._scope_earlier_clauses(name, number, own[-1] if own else None, word.key.startswith(("are", "were")))

    def _scope_inverted(self, clause: Clause, word: Concept, name: str) -> None:
        """Apply a denial that opens its sentence to a term after it: "It was not observed invasion"."""
        if mention := self._term_after(clause, word):
            last = [one for one in clause.concepts if one.end <= mention.start][-1]
            if last is word and word.gap_after.is_plain and word.key.startswith(("was", "were", "is", "are", "not")):
                self._apply_trigger(name, mention, word=word)
            elif last is word or last.key in OBJECT_PREPOSITIONS:  # "Negative the search for H. pylori"
                self._apply_trigger(AMBIGUOUS, mention)

    def _after_a_garbled_word(self, clause: Clause, index: int) -> Mention | None:
        """Find the term that a denial may be about, if its small word was misread: "negative por carcinoma"."""
        between = list(takewhile(_is_a_scrap, clause.concepts[index + 1 : index + 4]))
        following = clause.concepts[index + 1 + len(between) :][:1] if any(one.key.isalpha() for one in between) else []
        return next(
            (one for one in self._own(clause) if one.term and following and one.start == following[0].start), None
        )

    def _scope_earlier_clauses(self, name: str, number: int, origin: Mention | None, is_plural: bool) -> None:
        in_list = False
        is_a_diagnosis = origin is None or self._is_a_diagnosis(origin)
        for clause, before in pairwise(reversed(self._clauses[: number + 1])):
            if "verb" in clause.concepts[0].senses.classes:
                return  # "A carcinoma of 5 cm and extending to a pleura that is tumor-free"
            in_list |= clause.link in _CONJUNCTIONS
            terms = [mention for mention in self._own(before) if mention.term]
            if not terms or terms[-1].assertion is not Assertion.PRESENT or terms[-1].is_affirmed:
                return
            mention, by_comma = terms[-1], in_list and clause.link == "comma"
            term = self._term(mention)
            is_hedged = self._vocabulary.triggers[name].assertion is Assertion.POSSIBLE
            if clause.link in _CONJUNCTIONS or (by_comma and term.role != "diagnosis"):
                # "Gastritis with atrophy and H. pylori negative" may affirm the atrophy.
                cancer_and_other = term.role == "diagnosis" and self._is_grave(mention) and clause.link == "and"
                is_ambiguous = before.link == "with" or (
                    cancer_and_other and not (origin and (is_a_diagnosis or is_plural))
                )
                if not is_ambiguous and not mention.described_by:
                    self._apply_trigger(name, mention)
                    continue
                is_ambiguous = is_ambiguous and not mention.described_by
            else:
                may_be_listed = by_comma and is_a_diagnosis and term.severity > Severity.BENIGN
                is_ambiguous = may_be_listed or (is_hedged and clause.link == "with")
            if is_ambiguous:
                self._apply_trigger(AMBIGUOUS, mention)
            return

    def _ends_a_scope(self, trigger: Trigger, concept: Concept) -> bool:
        return concept.key in trigger.until or concept.key in self._vocabulary.rows.words["terminator"]

    def _states_anew(self, concept: Concept) -> bool:
        return concept.key.endswith(self._vocabulary.rows.words["stating"])

    def _apply_trigger(self, name: str, *mentions: Mention, word: Concept | None = None) -> None:
        trigger = self._vocabulary.triggers[name]
        qualifier = name if name in self._vocabulary.qualifiers else _QUALIFIERS.get(trigger.assertion)
        for mention in mentions:
            old, new = mention.assertion, trigger.assertion
            comes_after = word is not None and word.start > mention.concept.start
            if old in SET_ASIDE or (old is Assertion.UNCLEAR and new not in SET_ASIDE):
                continue
            if word:
                self._attach(mention, word)
            is_negative = old is Assertion.ABSENT or (self._term(mention).unspecific and not self._is_a_tumor(mention))
            if is_negative and comes_after and word and word.key.startswith(NUMBER):
                continue  # "No tumor (0/12)", "Benign, 0/2"
            if not qualifier or old is Assertion.PRESENT:
                mention.assertion = new
                mention.qualifiers += filter(None, [qualifier])
            elif old is Assertion.POSSIBLE and new is Assertion.ABSENT and not comes_after:
                mention.qualifiers.append(qualifier)  # "Favor no tumor"
            elif (Assertion.ABSENT is old and new is Assertion.ABSENT) or (comes_after and old is not new):
                # "Suspected carcinoma is not identified" is a denial. Two denials may be one, or none.
                is_denied = old is Assertion.POSSIBLE and new is Assertion.ABSENT
                is_repeated = old is new and (comes_after or not word)
                if is_denied or not is_repeated:
                    mention.assertion = new if is_denied else Assertion.UNCLEAR
                    mention.qualifiers = [qualifier] if is_denied else []

    def _attach(self, mention: Mention, word: Concept) -> None:
        mention.parts.append(word)
        mention.start, mention.end = min(mention.start, word.start), max(mention.end, word.end)

    def _own(self, clause: Clause) -> list[Mention]:
        return self._in_clause.get(clause, [])

    def _term_after(self, clause: Clause, word: Concept) -> Mention | None:
        return next((one for one in self._own(clause) if one.term and one.start > word.start), None)

    def _is_a_hedge(self, word: Concept) -> bool:
        return self._trigger_of(word).assertion is Assertion.POSSIBLE and word.key != "?"

    def _before(self, clause: Clause) -> Clause:
        return self._clauses[max(0, self._clauses.index(clause) - 1)]

    def _are_related(self, first: Mention, second: Mention) -> bool:
        return bool(first.term and second.term and self._vocabulary.are_related(first.term.name, second.term.name))

    def _is_a_diagnosis(self, mention: Mention) -> bool:
        return self._term(mention).role == "diagnosis"

    def _is_grave(self, mention: Mention) -> bool:
        return mention.term is not None and self._term(mention).severity > Severity.UNKNOWN

    def _is_a_tumor(self, mention: Mention) -> bool:
        return not mention.term or self._term(mention).severity > Severity.NON_NEOPLASTIC

    def _term(self, mention: Mention) -> Term:
        return self._vocabulary.term(mention.term.name if mention.term else "")


def _says_nothing(concept: Concept) -> bool:
    senses = concept.senses
    return not senses.classes.isdisjoint(("filler", "descriptor", "verb", "adverb", "affirming")) and not senses.term


def _is_a_possessor(mention: Mention, concepts: Sequence[Concept]) -> bool:
    """Whether a term follows "of the", so that the sentence is about a part of it."""
    before = [concept.key for concept in concepts if concept.start < mention.start]
    return before[-2:] in (["of", "the"], ["of", "this"])


def _is_a_scrap(concept: Concept) -> bool:
    return not concept.senses.is_known and len(concept.key) <= 3 and not concept.gap.breaks


def _only_describes(mentions: Sequence[Mention]) -> bool:
    return bool(mentions) and not any(mention.term or mention.cue for mention in mentions)


def _ends_a_phrase(concept: Concept) -> bool:
    return bool(concept.senses.procedure or concept.senses.classes & {"preposition", "verb"})


def _is_a_noun(concept: Concept) -> bool:
    return concept.gap.is_plain and concept.key.isalpha() and not concept.senses.is_a_small_word
