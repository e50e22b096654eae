"""From concepts to sentences of clauses, whatever the layout of lines and lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

from slidescribe.reports.extraction.concepts import Concept, ListMarker
from slidescribe.reports.vocabulary import FAVOR, Vocabulary
from slidescribe.reports.words import NUMBER

Link = Literal["start", "none", "comma", "bracket", "with", "and", "or", "but"]

OBJECT_PREPOSITIONS = ("of", "for")
"""A trigger that ends in one of these, or that one follows, has its object still to come."""
_LONGEST_SENTENCE = 300
"""In concepts. A text generator can repeat itself without end, and each trigger is weighed against its sentence."""
_SHORTEST_WRAPPED_LINE = 30
_LONGEST_ABBREVIATION = 4


@dataclass(slots=True, eq=False)
class Clause:
    link: Link
    """How it is joined to the clause before."""
    start: int
    """Where it starts in the text, with its linking word."""
    concepts: list[Concept]

    @property
    def end(self) -> int:
        return self.concepts[-1].end


@dataclass(slots=True, eq=False)
class Sentence:
    clauses: list[Clause]
    is_numbered: bool
    is_an_item: bool
    """It has a number, a letter or a bullet."""

    @property
    def concepts(self) -> list[Concept]:
        return [concept for clause in self.clauses for concept in clause.concepts]


def split_sentences(text: str, concepts: Sequence[Concept], vocabulary: Vocabulary) -> list[Sentence]:
    return _SentenceSplitter(text, concepts, vocabulary).split()


class _SentenceSplitter:
    def __init__(self, text: str, concepts: Sequence[Concept], vocabulary: Vocabulary) -> None:
        self._text, self._concepts, self._vocabulary = text, concepts, vocabulary
        self._sentences: list[Sentence] = []
        self._depth = 0
        self._list_style = ""
        """The marker style of a list inside the sentence: "with 1) ... 2) ...". A line end, if its items have none."""

    def split(self) -> list[Sentence]:
        previous = linking = marker = None
        first, clause = 0, list[Concept]()
        for index, concept in enumerate(self._concepts):
            senses = concept.senses
            if concept.marker:
                marker = concept.marker
                continue
            # An endless sentence is cut before a trigger or a comma if it has any, so that no denial is parted.
            is_plain = concept.gap.is_plain and not (marker or linking or senses.link or senses.before)
            is_endless = index - first > _LONGEST_SENTENCE * (2 if is_plain else 1)
            if is_plain and previous and not is_endless:
                clause.append(concept)
                previous = concept
                continue
            link: Link = self._link(previous, index, marker) if previous and not is_endless else "start"
            if link == "start":
                first = index
                self._start_sentence(linking, marker, concept.gap.bullet)
                linking = None
            clauses = self._sentences[-1].clauses
            if linking:
                clause = [concept]
                clauses.append(Clause(cast("Link", linking.senses.link), linking.start, clause))
                linking = None
            elif clauses and senses.link:
                linking = concept
            elif link == "none":
                clause.append(concept)
            else:
                clause = [concept]
                clauses.append(Clause(link, concept.start, clause))
            previous, marker = concept, None
        self._keep(linking)
        return self._with_lone_triggers_joined()

    def _start_sentence(self, linking: Concept | None, marker: ListMarker | None, has_bullet: bool) -> None:
        self._keep(linking)
        self._sentences.append(Sentence([], marker is not None and marker.is_number, marker is not None or has_bullet))
        self._list_style = ""

    def _keep(self, linking: Concept | None) -> None:
        """Keep a linking word that links nothing."""
        if linking:
            self._sentences[-1].clauses.append(Clause("comma", linking.start, [linking]))

    def _with_lone_triggers_joined(self) -> list[Sentence]:
        """Join a sentence that is only a trigger to the one before: "Adenocarcinoma. Not confirmed."."""
        sentences = self._sentences[:1]
        for sentence in self._sentences[1:]:
            first = sentence.clauses[0]
            is_one_trigger = len(sentence.clauses) == len(first.concepts) == 1 and first.concepts[0].senses.after
            if is_one_trigger and not sentence.is_numbered and not first.concepts[0].key.startswith(NUMBER):
                sentences[-1].clauses.append(Clause("but", first.start, first.concepts))
            else:
                sentences.append(sentence)
        return sentences

    def _link(self, previous: Concept, index: int, marker: ListMarker | None) -> Link:
        concept = self._concepts[index]
        gap, senses = concept.gap, concept.senses
        if gap.is_plain and not marker:
            return "comma" if concept.key.startswith("without") or senses.before == FAVOR else "none"
        if marker:
            gap = previous.gap_after
        elif _is_cut_from_its_object(previous, concept):
            return "none"
        stops = gap.full_stop and self._is_a_full_stop(previous, concept)
        self._depth = 0 if stops or marker or gap.bullet else max(0, self._depth - gap.closes)
        stops = stops or (gap.semicolon and not self._depth)
        self._depth += 0 if marker else gap.opens
        style = marker.style if marker else "-" if gap.bullet else "\n" if gap.line_ends == 1 and not stops else ""
        if style and style == self._list_style:
            return "and"
        heads = gap.colon and bool(gap.line_ends or gap.bullet or marker) and self._heads(previous, concept)
        if (heads or self._awaits_more(previous, gap.bullet and not gap.colon)) and (marker or not stops):
            has_a_list = bool(previous.senses.before or previous.senses.after) and gap.colon
            if marker or has_a_list:
                self._list_style = style
            return "comma" if gap.comma else "none"
        if marker:
            return "start"
        if senses.after and self._ends_a_statement(index) and not (stops and gap.text.count(".") == 1):
            return "comma" if stops or gap.closes or gap.comma or gap.opens else "none"
        if stops or gap.bullet:
            return "start"
        if gap.opens:
            return "bracket"
        if gap.comma or (not gap.line_ends and (gap.dash or gap.closes or gap.semicolon)):
            return "comma"
        if gap.line_ends and not self._wraps(previous, concept):
            self._depth = 0
            return "start"
        return "comma" if gap.closes or concept.key.startswith("without") or senses.before == FAVOR else "none"

    def _is_a_full_stop(self, previous: Concept, concept: Concept) -> bool:
        """Whether the point between two words ends a sentence. It does not in "susp. carcinoma" or "no. 2"."""
        if previous.key in self._vocabulary.abbreviations:
            return concept.gap.line_ends > 0
        if previous.key.endswith("spp"):
            return not (concept.senses.link or concept.key.startswith("without"))
        if previous.key == "no":
            return not concept.key.startswith(NUMBER)
        may_be_cut_short = len(previous.key) <= _LONGEST_ABBREVIATION and not previous.senses.is_known
        return not (may_be_cut_short and concept.gap.text == ". " and self._text[concept.start].islower())

    def _ends_a_statement(self, index: int) -> bool:
        after = self._concepts[index].gap_after
        return after.full_stop or after.semicolon or "\n" in after.text.partition(":")[0]

    def _awaits_more(self, previous: Concept, is_a_new_item: bool) -> bool:
        senses = previous.senses
        if senses.after and (previous.gap.colon or self._answers(previous)):
            return False
        if senses.before:
            return previous.key != "?" and (not senses.after or previous.key == "no")
        return senses.link is not None or (previous.key in self._vocabulary.dangling and not is_a_new_item)

    def _answers(self, answer: Concept) -> bool:
        """Whether the last word of a line answers the question that is the rest of it: "LVI   no"."""
        *others, last = (concept for clause in self._sentences[-1].clauses[-2:] for concept in clause.concepts)
        if last is not answer or not others or not answer.gap_after.line_ends:
            return False
        question = others[-1]
        return question.is_a_feature(self._vocabulary) or (
            question.senses.term is not None and question.gap.line_ends > 0
        )

    def _heads(self, label: Concept, concept: Concept) -> bool:
        """Whether what stands under a label depends on it: "Margins:", "Not seen:", "Perineural invasion:"."""
        senses = concept.senses
        if label.senses.topic or (label.senses.after and not label.gap.colon):
            return True
        return label.senses.term is not None and bool(senses.after or "affirming" in senses.classes)

    def _wraps(self, previous: Concept, concept: Concept) -> bool:
        """Whether a line end falls in the middle of a statement."""
        text, senses = self._text, concept.senses
        if senses.link or "affirming" in senses.classes or "filler" in previous.senses.classes:
            return not concept.gap.colon or not senses.link
        if concept.gap.line_ends > 1 or concept.gap.colon:
            return False
        if "preposition" in previous.senses.classes or "verb" in senses.classes:
            return True
        # Each line of a list in lower case ends in a term or an answer. "High grade" still waits for its noun.
        has_a_term = any(one.senses.term for clause in self._sentences[-1].clauses[-3:] for one in clause.concepts)
        is_complete = has_a_term or previous.gap.colon or not senses.term
        if text[concept.start].islower() and not (
            previous.senses.bears_on_findings and senses.bears_on_findings and is_complete
        ):
            return True
        # Capitals give no hint, so a negation may go on: "NO EVIDENCE OF RECURRENT", and under it "CARCINOMA".
        for other in reversed(self._sentences[-1].clauses[-1].concepts[-_LONGEST_ABBREVIATION:]):
            if other.senses.term:
                break
            if other.senses.before and not other.senses.after:
                line = text[text.rfind("\n", 0, previous.start) + 1 : previous.end]
                is_cut = "descriptor" in previous.senses.classes or previous.senses.modifier or previous.senses.values
                return text[previous.start : concept.end].isupper() and bool(
                    is_cut or len(line) >= _SHORTEST_WRAPPED_LINE
                )
        if previous.senses.values and not has_a_term and senses.bears_on_findings:
            # "INVASIVE POORLY DIFFERENTIATED" waits for its noun too.
            words = self._sentences[-1].concepts
            return any(one.senses.modifier for one in words) and all(one.senses.bears_on_findings for one in words)
        return bool(previous.senses.modifier) and not previous.senses.term and not previous.gap.comma


def _is_cut_from_its_object(previous: Concept, concept: Concept) -> bool:
    """Whether a stray comma or full stop parts a trigger from its object: "negative for. carcinoma"."""
    if concept.gap.colon or concept.gap.bullet or concept.gap.opens or concept.senses.link:
        return False
    if previous.senses.before and previous.key.endswith(OBJECT_PREPOSITIONS):
        return True
    return (
        bool(previous.senses.after)
        and concept.key in OBJECT_PREPOSITIONS
        and not concept.gap.comma
        and "-" not in concept.gap.text
    )
