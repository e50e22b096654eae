"""The diagnoses and values that a sentence mentions, each with the words that complete it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile

from slidescribe.reports.extraction.concepts import Concept, Memo, Span
from slidescribe.reports.extraction.sentences import Clause, Link, Sentence
from slidescribe.reports.extraction.spelling import corrected_phrase
from slidescribe.reports.vocabulary import Assertion, Severity, Term, Vocabulary
from slidescribe.reports.vocabulary.lexicon import Meaning
from slidescribe.reports.vocabulary.schema import Modifier, SeverityCue

SUBTYPE_WORDS = ("type", "subtype", "variant")
_SHORTEST_STEM = 2
_MOST_GARBLED_WORDS = 4
_MOST_WORDS_OF_A_KIND = 3
_EITHER = "invasive or in situ"


@dataclass(slots=True, eq=False)
class Mention:
    """A term, some attribute values, or an unknown word that looks like a diagnosis."""

    concept: Concept
    clause: Clause
    link: Link
    """That of its clause, if it is the first mention there."""
    start: int
    end: int
    term: Meaning | None = None
    cue: SeverityCue | None = None
    parts: list[Concept] = field(default_factory=list)
    """The other concepts that it accounts for: modifiers, triggers and words such as "present"."""
    described_by: list[Concept] = field(default_factory=list)
    """Values that stand before the term: "poorly differentiated adenocarcinoma"."""
    assertion: Assertion = Assertion.PRESENT
    qualifiers: list[str] = field(default_factory=list)
    """Those that become part of its term, outermost first: "favor", "no evidence of"."""
    is_affirmed: bool = False
    """A word such as "present" or "seen" follows."""
    topic: str | None = None
    """The kind of detail that it is said of: "margins", in "margins free of carcinoma"."""
    is_presupposed: bool = False
    """The sentence presupposes it, and does not state it: "no dysplasia in the polyp"."""
    is_concluded: bool = False
    """Words such as "consistent with" lead to it."""
    is_metastatic: bool = False
    is_partly_known: bool = False
    """An unknown word makes it a kind that the vocabulary lacks: "sebaceous adenoma"."""
    severity: Severity | None = None
    """What a modifier says, where no term of the vocabulary fits both it and the term."""

    @property
    def is_stated(self) -> bool:
        return self.assertion is Assertion.PRESENT and not self.is_presupposed


def find_mentions(sentence: Sentence, vocabulary: Vocabulary) -> list[Mention]:
    cues, mentions = _cues(vocabulary), list[Mention]()
    has_loose_words = False
    for clause in sentence.clauses:
        link = clause.link
        for concept in clause.concepts:
            senses = concept.senses
            if senses.term or senses.values:
                mention = Mention(concept, clause, link, concept.start, concept.end, senses.term)
            elif senses.modifier and (cue := _cue_of_modifier(senses.modifier, vocabulary)):
                mention = Mention(concept, clause, link, concept.start, concept.end, cue=cue)
            elif senses.is_known or not (cue := cues[concept.key]):
                has_loose_words = has_loose_words or not senses.link
                continue
            else:
                mention = Mention(concept, clause, link, concept.start, concept.end, cue=cue)
            mentions.append(mention)
            link = "none"
    if len(mentions) > 1 or (mentions and has_loose_words):
        return _MentionMerger(sentence, mentions, vocabulary).completed()
    return mentions


@lru_cache(maxsize=256)
def _cue_of_modifier(name: str, vocabulary: Vocabulary) -> SeverityCue | None:
    """Treat a modifier with no term as the cue of an unknown diagnosis: "malignant spindle cells"."""
    severity = vocabulary.modifiers[name].severity
    return SeverityCue(name=name, endings=(), severity=severity) if severity > Severity.BENIGN else None


@lru_cache(maxsize=16)
def _cues(vocabulary: Vocabulary) -> Memo[str, SeverityCue | None]:
    rows = [(tuple(ending.replace(" ", "") for ending in cue.endings), cue) for cue in vocabulary.rows.cue]
    real = frozenset(vocabulary.rows.words["real"])
    every = tuple(ending for endings, _ in rows for ending in endings)

    def first_to_fit(word: str) -> SeverityCue | None:
        stem = word.removesuffix("s") if not word.endswith(every) else word
        if not stem.endswith(every) or (word in real and word in vocabulary.lexicon.keys):
            return None
        fitting = ((cue, ending) for endings, cue in rows for ending in endings if stem.endswith(ending))
        return next((c for c, ending in fitting if len(stem) - len(ending) > _SHORTEST_STEM or len(ending) > 4), None)

    return Memo(first_to_fit)


class _MentionMerger:
    """Joins a term with its words that stand apart from it: "invasive high grade urothelial carcinoma"."""

    def __init__(self, sentence: Sentence, mentions: list[Mention], vocabulary: Vocabulary) -> None:
        self._clauses, self._mentions, self._vocabulary = sentence.clauses, mentions, vocabulary
        self._by_concept = {id(mention.concept): mention for mention in mentions}
        self._absorbed: set[int] = set()
        self._seconds: dict[int, Mention] = {}

    def completed(self) -> list[Mention]:
        for mention in reversed(self._mentions):
            if mention.term and id(mention.concept) not in self._absorbed:
                self._complete_from_before(mention)
        for mention in self._mentions:
            if mention.term and id(mention.concept) not in self._absorbed and self._term(mention).role == "diagnosis":
                self._complete_from_after(mention)
        kept = (mention for mention in self._mentions if id(mention.concept) not in self._absorbed)
        return [one for mention in kept for one in (mention, self._seconds.get(id(mention))) if one]

    def _complete_from_before(self, mention: Mention) -> None:
        if mention.concept.key == "cancer":
            self._read_as_a_carcinoma(mention)
        concepts, right = mention.clause.concepts, mention.concept
        is_next_to_it, loose = True, list[Concept]()
        for concept in reversed(concepts[: concepts.index(right)]):
            senses, other = concept.senses, self._by_concept.get(id(concept))
            if _is_in_a_stain_adjective(concept, concepts) and not right.gap.colon:
                right = concept
                continue
            if right.gap.colon or senses.before or senses.after or senses.topic or "preposition" in senses.classes:
                break
            if "verb" in senses.classes or "filler" in senses.classes or "affirming" in senses.classes:
                break
            right = concept
            if id(concept) in self._absorbed and concept in mention.parts:
                continue
            if senses.modifier:
                self._modify(mention, concept)
            elif self._join(mention, [concept, *loose], before=True) or self._join(mention, [concept], before=True):
                mention.is_partly_known = False
            elif self._gives_values(concept, mention):
                mention.described_by.insert(0, concept)
                self._absorb(mention, concept, is_a_part=False)
            elif other and other.term:
                if not self._term(other).unspecific or self._term(other).severity > Severity.NON_NEOPLASTIC:
                    break
                self._absorb(mention, concept)  # "Benign lymphoid aggregate"
            elif not senses.is_known and concept.key.isalpha() and len(concept.key) > 1:
                is_a_modifier = concept.key.endswith(self._vocabulary.modifier_keys)  # "Macroinvasive"
                mention.is_partly_known |= is_a_modifier or (is_next_to_it and self._term(mention).generic)
                is_next_to_it, loose = False, [concept, *loose][:3]
        following = concepts[concepts.index(mention.concept) + 1 :][:2]
        if self._term(mention).generic and len(following) == 1 and _is_an_unknown_word(following[0]):
            mention.is_partly_known = True  # "Adenoma malignum"
        if mention.is_partly_known and self._term(mention).severity > Severity.UNKNOWN:
            self._correct(mention, concepts[: concepts.index(mention.concept)])
        if mention.start < mention.concept.start and not any(
            id(concept) in self._by_concept and id(concept) not in self._absorbed and concept.start < mention.start
            for concept in concepts
        ):
            mention.link = mention.clause.link

    def _read_as_a_carcinoma(self, mention: Mention) -> None:
        """Take "cancer" for "carcinoma" where that names a kind, as in "basal cell cancer", or explains a grade."""
        concepts = mention.clause.concepts
        words = concepts[: concepts.index(mention.concept)][-_MOST_WORDS_OF_A_KIND:]
        for kind in (words[first:] for first in range(len(words))):
            term = self._vocabulary.lexicon.senses("".join([word.key for word in kind]) + "carcinoma").term
            is_a_run = all(word.gap_after.is_plain and not word.senses.before for word in kind)
            if term and is_a_run and not self._vocabulary.term(term.name).generic:
                mention.term = term
                for word in kind:
                    self._absorb(mention, word)
                return
        vocabulary, cancer = self._vocabulary, self._term(mention)
        for values in (one.concept.senses.values for one in self._mentions if not one.term):
            owners = (name for one in values for name in vocabulary.attribute(one.name).of)
            is_a_carcinomas = any(name in ("carcinoma", "squamous cell carcinoma") for name in owners)
            if is_a_carcinomas and not any(one.gives_values_of(cancer) for one in values):
                mention.term = vocabulary.lexicon.senses("carcinoma").term or mention.term

    def _correct(self, mention: Mention, before: Sequence[Concept]) -> None:
        """Read a term whose first words are garbled, as in "squam u cell carcinoma"."""
        assert mention.term
        words = before[-_MOST_GARBLED_WORDS:]
        keys = ["".join([word.key for word in words[first:]]) for first in range(len(words))]
        for first, key in enumerate(keys):
            if meant := corrected_phrase(key, mention.concept.key, mention.term.name, self._vocabulary):
                mention.term, mention.is_partly_known = meant, False
                mention.concept.corrections += ((Span(words[first].start, mention.concept.end), meant.name),)
                for word in words[first:]:
                    self._absorb(mention, word)
                return

    def _complete_from_after(self, mention: Mention) -> None:
        """Join the words that follow a term: "urothelial carcinoma, high grade, non-invasive"."""
        first = self._clauses.index(mention.clause)
        for clause in self._clauses[first : first + 6]:
            concepts = [concept for concept in clause.concepts if concept.start > mention.concept.start]
            if clause is not mention.clause and clause.link not in ("comma", "bracket", "and"):
                return
            words = [concept for concept in concepts if concept.key not in SUBTYPE_WORDS]
            is_loose = not any(
                word.senses.term or word.senses.before or self._gives_values(word, mention) for word in words
            )
            if words and is_loose and clause.link != "and" and self._join_subtype(mention, words, concepts):
                continue
            if clause is mention.clause and concepts and concepts[0].key == "of":
                self._join_after_of(mention, concepts[1:])
            is_an_unknown_type = len(concepts) == 2 and len(words) == 1 and not words[0].senses.is_known
            if is_an_unknown_type and words[0].key.isalpha() and self._term(mention).generic:
                mention.is_partly_known = True  # "Carcinoma, sebaceous type"
            for index, concept in enumerate(concepts):
                senses, following = concept.senses, concepts[index + 1 : index + 2]
                if id(concept) in self._absorbed or senses.before or senses.topic:
                    return
                if senses.modifier and (not senses.term or len(concepts) == 1):
                    if all(_may_follow_a_modifier(other) for other in following):
                        self._modify(
                            mention, concept, in_addition=clause.link == "and" and clause is not mention.clause
                        )
                elif (senses.term and not senses.values) or "preposition" in senses.classes or "verb" in senses.classes:
                    if senses.term or clause is mention.clause:
                        break
                    return
            if any(concept.senses.term and not concept.senses.values for concept in concepts):
                return

    def _join_after_of(self, mention: Mention, concepts: Sequence[Concept]) -> None:
        """Join a kind that follows "of", as it does in many languages: "polyp of hyperplastic type"."""
        words = [one for one in concepts if one.key != "the" and one.key not in SUBTYPE_WORDS][:_MOST_WORDS_OF_A_KIND]
        words = list(takewhile(lambda one: not (one.senses.organ or one.senses.term or one.senses.modifier), words))
        for count in range(len(words), 0, -1):
            if self._join(mention, words[:count], before=True):
                mention.parts += [one for one in concepts[: count + 2] if one.key in SUBTYPE_WORDS]
                mention.is_partly_known = False
                return

    def _join_subtype(self, mention: Mention, words: Sequence[Concept], concepts: Sequence[Concept]) -> bool:
        if any(word.senses.modifier for word in words) or len(words) > 4:
            return False
        joined = self._join(mention, concepts, before=False) or self._join(mention, words, before=True)
        if joined:
            mention.parts += [concept for concept in concepts if concept.key in SUBTYPE_WORDS]
        return joined

    def _join(self, mention: Mention, concepts: Sequence[Concept], before: bool) -> bool:
        """Take words into a term, if the two make a narrower wording of the vocabulary."""
        key = "".join([concept.key for concept in concepts])
        if not (joined := self._joined(mention, key, before)):
            return False
        mention.term = joined
        for concept in concepts:
            self._absorb(mention, concept)
        return True

    def _joined(self, mention: Mention, key: str, before: bool) -> Meaning | None:
        assert mention.term
        lexicon = self._vocabulary.lexicon
        for own in (lexicon.key_of_name(mention.term.name), mention.concept.key):
            if (whole := key + own if before else own + key) in lexicon.keys and (term := lexicon.senses(whole).term):
                return term._replace(values=mention.term.values + term.values)
        return None

    def _modify(self, mention: Mention, concept: Concept, in_addition: bool = False) -> None:
        assert concept.senses.modifier
        modifier = self._vocabulary.modifiers[concept.senses.modifier]
        self._absorb(mention, concept)
        if modifier.name == _EITHER and not any(c.senses.before or c.senses.after for c in mention.clause.concepts):
            mention.severity = modifier.severity  # Both can be denied, but neither is stated.
            return
        *others, last = (self._vocabulary.modifiers[name] for name in modifier.both or [modifier.name])
        if others or in_addition:
            second = Mention(mention.concept, mention.clause, "and", mention.start, mention.end, mention.term)
            self._apply(last, second)
            if second.term != mention.term or others or second.severity is not None:
                self._seconds[id(mention)] = second
        for one in others or ([] if in_addition else [last]):
            self._apply(one, mention)
        if mention.severity is modifier.severity and (joined := self._joined(mention, concept.key, before=True)):
            mention.term, mention.severity = joined, None  # Its wording says more than its name: "pTa" is papillary.

    def _apply(self, modifier: Modifier, mention: Mention) -> None:
        key, term = self._vocabulary.lexicon.key_of_name(modifier.name), self._term(mention)
        mention.is_metastatic |= modifier.name == "metastatic"
        if joined := self._joined(mention, key, before=True) or self._joined(mention, key, before=False):
            mention.term = joined
        elif term.role == "diagnosis" and not _agree(modifier.severity, term.severity):
            mention.severity = modifier.severity

    def _gives_values(self, concept: Concept, mention: Mention) -> bool:
        term = self._term(mention)
        if concept.senses.term and id(concept) in self._by_concept and not concept.senses.classes:
            return False
        return any(meaning.gives_values_of(term) for meaning in concept.senses.values)

    def _absorb(self, mention: Mention, concept: Concept, is_a_part: bool = True) -> None:
        self._absorbed.add(id(concept))
        mention.start, mention.end = min(mention.start, concept.start), max(mention.end, concept.end)
        if is_a_part:
            mention.parts.append(concept)

    def _term(self, mention: Mention) -> Term:
        return self._vocabulary.term(mention.term.name if mention.term else "")


def _is_in_a_stain_adjective(concept: Concept, concepts: Sequence[Concept]) -> bool:
    """Whether a word is either half of "p16-positive", which may stand inside a diagnosis's name."""
    if concept.gap.text == "-" and concept.key == "positive" and (index := concepts.index(concept)):
        concept = concepts[index - 1]
    return concept.senses.topic == "stains" and concept.gap_after.text == "-"


def _may_follow_a_modifier(concept: Concept) -> bool:
    """Whether a word is not the modifier's own noun, as it is in "carcinoma, benign margins"."""
    return "preposition" in concept.senses.classes or bool(concept.senses.values) or concept.gap.line_ends > 0


def _agree(said: Severity, known: Severity) -> bool:
    if said is Severity.UNKNOWN:  # "Atypical" takes nothing from a cancer, and leaves nothing benign.
        return known >= Severity.UNKNOWN
    if said is Severity.BENIGN:
        return known < Severity.IN_SITU
    return known is said or (said is Severity.IN_SITU and known is Severity.PREMALIGNANT)


def _is_an_unknown_word(concept: Concept) -> bool:
    return not concept.senses.is_known and concept.gap.text == " " and concept.key.isalpha() and len(concept.key) > 3
