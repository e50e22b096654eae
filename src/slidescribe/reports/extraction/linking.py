"""The attributes stage: mentions become findings, and each grade and feature goes to the finding that it is about."""

from collections.abc import Sequence

from slidescribe.reports.attributes import merged_values
from slidescribe.reports.extraction.concepts import Concept, Span, is_controlled_language
from slidescribe.reports.extraction.entries import FindingEntry, LinkedFindings, Statement
from slidescribe.reports.extraction.list_markers import MAX_ITEMS
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.extraction.scopes import SET_ASIDE
from slidescribe.reports.extraction.values import implying_grade, is_a_range, is_of_the_word_before, is_vague
from slidescribe.reports.report import Value, Values
from slidescribe.reports.vocabulary import (
    FAVOR,
    NO_EVIDENCE_OF,
    Assertion,
    Attribute,
    Severity,
    Stance,
    Term,
    Vocabulary,
)
from slidescribe.reports.vocabulary.lexicon import Meaning
from slidescribe.reports.words import NUMBER


def link_attributes(
    text: str, statements: Sequence[Statement], organ: str | None, vocabulary: Vocabulary
) -> LinkedFindings:
    linker = _AttributeLinker(
        text, organ, all(is_controlled_language(one.sentence.concepts) for one in statements), vocabulary
    )
    for statement in statements:
        linker.add(statement)
    return linker.finish()


class _AttributeLinker:
    def __init__(self, text: str, organ: str | None, is_controlled: bool, vocabulary: Vocabulary) -> None:
        self._text, self._organ, self._is_controlled, self._vocabulary = text, organ, is_controlled, vocabulary
        self._linked = LinkedFindings()
        self._entries = self._linked.entries
        self._open: list[FindingEntry] = []
        """Those that can take more values, the latest to be mentioned last. An unknown diagnosis closes them."""
        self._in_sentence: list[FindingEntry] = []
        self._early: list[Mention] = []
        """Values that came before any diagnosis, as in a table."""
        self._implying: dict[Mention, Attribute] = {}
        """Grades that found no finding, and that only one diagnosis has."""
        self._after_with = False
        self._subject: Term | None = None
        """The diagnosis that was last stated, whether or not it became a finding."""

    def add(self, statement: Statement) -> None:
        self._statement, self._in_sentence, self._after_with = statement, [], False
        waiting = []
        for index, mention in enumerate(statement.mentions):
            goes_on = self._after_with and mention.link in ("and", "comma") and not mention.is_concluded
            self._after_with = mention.link == "with" or goes_on
            self._previous = statement.mentions[index - 1] if index else None
            if (
                mention.term
                and mention.assertion is Assertion.PRESENT
                and self._term(mention.term.name).role == "diagnosis"
            ):
                self._subject = self._term(mention.term.name)
            if not self._in_sentence and self._describes_a_later_term(mention, statement.mentions[index + 1 :]):
                waiting.append(mention)
            elif not self._link(mention):
                self._linked.unlinked.add(mention)
                opens_a_sentence = mention.link == "start" and not mention.concept.gap.colon
                if mention.cue and mention.assertion is Assertion.PRESENT and opens_a_sentence:
                    self._open = []
        self._in_sentence = self._in_sentence[:1]
        self._linked.unlinked.update(mention for mention in waiting if not self._link(mention))

    def _describes_a_later_term(self, mention: Mention, later: Sequence[Mention]) -> bool:
        """Whether a value stands before its diagnosis: "grade 3 of 4, hepatocellular carcinoma"."""
        terms = (self._term(one.term.name) for one in later[:3] if one.term and one.assertion is Assertion.PRESENT)
        meanings = () if mention.term else mention.concept.senses.values
        return bool(meanings) and any(meaning.gives_values_of(term) for term in terms for meaning in meanings)

    def finish(self) -> LinkedFindings:
        if self._implying:
            self._add_the_implied(*next(iter(self._implying.items())))
        self._in_sentence, self._open = [], self._entries[::-1]
        for mention in self._early:
            entry, meaning = self._owner(mention.concept) or (None, None)
            if entry and meaning:
                # It came before any diagnosis, so it is no ground for a contradiction.
                self._statement = self._statement._replace(only_adds=True, amends=False)
                if self._add_values(entry, meaning, mention.concept):
                    self._linked.unlinked.discard(mention)
        diagnoses = [entry for entry in self._entries if self._is_a_found(entry, "diagnosis")]
        for entry in [entry for entry in self._entries if diagnoses and self._is_a_found(entry, "feature")]:
            # "Helicobacter-associated gastritis"
            if not entry.is_listed:
                host = max(diagnoses, key=lambda one: self._term(one.term).severity)
                host.accompanied_by += [entry.term, *entry.accompanied_by]
                host.span = Span(min(host.span.start, entry.span.start), max(host.span.end, entry.span.end))
                self._entries.remove(entry)
        return self._linked

    def _add_the_implied(self, mention: Mention, grade: Attribute) -> None:
        """Read "Left apex: Gleason 3+4" as a carcinoma. Beside another diagnosis, the grade may be an earlier one's."""
        implied, terms = self._term(grade.implies or ""), {one: self._term(one.term) for one in self._entries}
        named = {one: term for one, term in terms.items() if term.role == "diagnosis" and not term.placeholder}
        cancers = [one for one, term in named.items() if term.severity is Severity.MALIGNANT]
        if any(terms[one].parent or terms[one].about for one in cancers) or self._linked.contradictions:
            return
        if cancers:
            cancers[0].narrow_to(implied)
        else:
            self._entries.append(FindingEntry(implied.name, mention, Span(mention.start, mention.end), False, False))
        if named and not cancers:
            self._linked.contradictions.append(f"It gives a {grade.label}, and names no {implied.name}.")
        self._early = list(dict.fromkeys([*self._implying, *self._early]))

    def _is_a_found(self, entry: FindingEntry, role: str) -> bool:
        return (term := self._term(entry.term)).role == role and term.stance is not Stance.ABSENT

    def _link(self, mention: Mention) -> bool:
        if mention.cue or mention.assertion in SET_ASIDE or mention.assertion is Assertion.UNCLEAR:
            return False
        is_about_a_topic = mention.topic and (mention.is_presupposed or mention.assertion is not Assertion.PRESENT)
        if is_about_a_topic or mention.severity is not None:
            return False
        if mention.concept.senses.values and (owned := self._owner(mention.concept)):
            if self._means_values(mention, *owned):
                return self._link_values(mention, *owned)
        elif not mention.term:
            self._note_ungradable(mention)
        return mention.term is not None and self._link_term(mention, mention.term)

    def _note_ungradable(self, mention: Mention) -> None:
        """Name the contradiction in "no tumor present, Gleason score 7"."""
        if mention.assertion is not Assertion.PRESENT or mention.topic:
            return
        grade = None if self._statement.only_adds else implying_grade(mention.concept, self._organ, self._vocabulary)
        if grade and self._is_a_value(mention) and not self._has_a_doubt():
            self._implying[mention] = grade
        is_alone = not any(other.term or other.cue for other in self._statement.mentions)
        if is_alone and (not self._entries or (not self._open and not is_vague(mention.concept, self._vocabulary))):
            self._early += [mention] if self._is_a_value(mention) else []
        elif len(self._entries) == 1 and self._open and not is_vague(mention.concept, self._vocabulary):
            term = self._term(self._entries[0].term)
            attribute = self._vocabulary.attribute(mention.concept.senses.values[0].name)
            denied = any(self._vocabulary.is_a(owner, out) for owner in attribute.of for out in term.rules_out)
            if denied and term.name in self._vocabulary.terms and not mention.concept.senses.classes:
                self._contradict(f'"{term.name}" and a {attribute.label} cannot both hold.')

    def _has_a_doubt(self) -> bool:
        names = (one.senses.before or one.senses.after for one in self._statement.sentence.concepts)
        return any(self._vocabulary.triggers[name].assertion is not Assertion.ABSENT for name in names if name)

    def _means_values(self, mention: Mention, entry: FindingEntry | None, meaning: Meaning) -> bool:
        """Tell "adenoma with high grade dysplasia", a grade, from "gastritis with high grade dysplasia", a term."""
        if not mention.term or mention.described_by or mention.term is not mention.concept.senses.term:
            return not mention.term
        if mention.qualifiers not in ([], [FAVOR]) and not self._negation(mention, meaning):
            return False
        if self._is_listed() or (
            mention.link in ("and", "or") and self._term(mention.term.name).role == "diagnosis" and not self._after_with
        ):
            return False
        # A second grade makes a second finding where a term is at hand for it: "CIN 1 with focal CIN 2".
        is_second = entry is not None and any(entry.values.get(name, value) != value for name, value in meaning.values)
        return not is_second or (mention.link != "start" and not self._vocabulary.term(mention.term.name).attributes)

    def _owner(self, concept: Concept) -> tuple[FindingEntry | None, Meaning] | None:
        """Find the latest finding that has the attributes of a concept. A note has none."""
        meanings: Sequence[Meaning] = concept.senses.values
        if self._vocabulary.attribute(meanings[0].name).is_note:
            return None, meanings[0]
        if not self._organ and meanings[0].name not in self._vocabulary.rows.preferred:
            # A grade is the general one until its finding shows otherwise.
            meanings = sorted(meanings, key=lambda one: _generality(self._vocabulary.attribute(one.name)))
        # The grade in "Fibroadenoma, grade 2" is not that of a carcinoma in the sentence before.
        named = [entry for entry in self._in_sentence if self._can_be_graded(entry)]
        for entry in reversed(named or sorted(self._open, key=self._claim_to_a_grade)):
            term = self._term(entry.favored or entry.term)
            for meaning in meanings:
                if meaning.gives_values_of(term):
                    return entry, meaning
        return None

    def _claim_to_a_grade(self, entry: FindingEntry) -> tuple[bool, bool]:
        """Rank a primary tumor above a metastasis and, for another section's grade, a certain one above a hedged."""
        is_certain = self._statement.only_adds and self._term(entry.term).stance is Stance.PRESENT
        return not entry.mention.is_metastatic, is_certain

    def _can_be_graded(self, entry: FindingEntry) -> bool:
        term = self._term(entry.term)
        return not term.unspecific or bool(term.attributes)

    def _negation(self, mention: Mention, meaning: Meaning) -> Meaning | None:
        negated = self._vocabulary.attribute(meaning.name).negated
        if negated and mention.qualifiers == [NO_EVIDENCE_OF] and meaning.values == ((meaning.name, "present"),):
            return meaning._replace(values=((meaning.name, negated),))
        return None

    def _link_values(self, mention: Mention, entry: FindingEntry | None, meaning: Meaning) -> bool:
        is_favored = mention.qualifiers == [FAVOR] and entry is not None
        negation = self._negation(mention, meaning)
        if (mention.qualifiers and not is_favored and not negation) or not self._is_a_value(mention):
            return False
        attribute = self._vocabulary.attribute(meaning.name)
        if (attribute.beside_term or mention.concept.senses.classes) and not self._is_beside(mention, entry):
            return False
        if entry is None:
            known = {name: value for name, (value, _) in self._linked.notes.items()}
            if (notes := self._merged(known, meaning.values)) is None:
                return False
            for name, value in notes.items():
                self._linked.notes.setdefault(name, (value, Span(mention.start, mention.end)))
            return True
        is_worse = mention.link in ("with", "and") or mention.concept is not mention.clause.concepts[0]
        if not self._add_values(entry, negation or meaning, mention.concept, is_worse and bool(self._in_sentence)):
            return False
        entry.favored = (entry.favored or entry.term) if is_favored else entry.favored
        self._extend(entry, mention)
        return True

    def _is_a_value(self, mention: Mention) -> bool:
        """Whether a number is neither part of a range, nor the grade of something else."""
        concept, subject = mention.concept, self._subject
        if mention.topic or self._is_a_range(concept, mention) or mention.link == "or":
            return False
        if not is_vague(concept, self._vocabulary) or (concept.key == f"g{NUMBER}" and self._in_sentence):
            return True
        if subject and subject.attributes and not subject.severity and not self._in_sentence:
            return False  # "Chronic hepatitis", and under it "Grade 1"
        return not is_of_the_word_before(mention, self._organ, self._vocabulary)

    def _is_a_range(self, concept: Concept, mention: Mention) -> bool:
        return is_a_range(self._text, concept, mention, self._statement.sentence, self._vocabulary)

    def _is_beside(self, mention: Mention, entry: FindingEntry | None) -> bool:
        """Whether a common word ("mild", "solid") describes this finding, and not another noun."""
        following = [concept for concept in mention.clause.concepts if concept.start > mention.concept.start][:1]
        if any(not (one.senses.values or one.senses.classes & {"preposition", "affirming"}) for one in following):
            return False
        last = self._previous
        if last and last.term and not last.concept.senses.values:
            name = (self._term(entry.term).about or entry.term) if entry else None
            return name is not None and self._vocabulary.are_related(last.term.name, name, self._organ)
        first = mention.clause.concepts[0]
        return bool(self._in_sentence) or (first is mention.concept and last is not None)

    def _link_term(self, mention: Mention, meaning: Meaning) -> bool:
        term = self._qualified(mention, meaning.name)
        values = () if self._is_a_range(mention.concept, mention) else meaning.values
        if term is None or (values != meaning.values and meaning.numbers[-1].fixed is not None):
            return False
        is_graded = bool(values or mention.described_by) and term.stance is not Stance.ABSENT
        host = self._host(term)
        if host and self._is_favored(mention, meaning.name, host):
            entry, host.favored = host, meaning.name
        elif (restated := self._restated(mention, term)) is not None:
            entry = restated
        elif (
            self._statement.only_adds
            or mention.is_presupposed
            or (host and self._follows_an_unknown_word(mention, term))
        ):
            return False
        elif host and self._accompanies(term, host) and not (is_graded and term.role == "diagnosis"):
            if self._statement.amends:
                subject = term.about or term.name
                host.accompanied_by = [
                    name for name in host.accompanied_by if (self._term(name).about or name) != subject
                ]
            grades = self._vocabulary.lexicon.look_up(term.name).values
            if grade := next((one for one in grades if one.gives_values_of(self._term(host.term))), None):
                self._add_values(host, grade, mention.concept, worse_wins=True)
            elif term.name != host.term:
                host.accompanied_by.append(term.name)
            for name, value in values:
                if self._vocabulary.attribute(name).is_note:
                    self._linked.notes.setdefault(name, (value, Span(mention.start, mention.end)))
            self._extend(host, mention)
            return True
        elif len(self._entries) == MAX_ITEMS:
            return False
        else:
            self._check_restatement(mention, term, host)
            entry = self._new_entry(mention, term)
        self._extend(entry, mention)
        self._open = [*(other for other in self._open if other is not entry), entry]
        self._in_sentence.append(entry)
        if is_graded and values and term.role == "diagnosis":
            self._add_values(entry, meaning, mention.concept)
        for concept in mention.described_by if is_graded else ():
            if (owned := self._owner(concept)) and owned[0] is entry and not self._is_a_range(concept, mention):
                self._add_values(entry, owned[1], concept)
        return True

    def _follows_an_unknown_word(self, mention: Mention, term: Term) -> bool:
        """Whether an unknown word, perhaps a misspelt "without", stands between a diagnosis and its feature."""
        concepts = mention.clause.concepts
        index = concepts.index(mention.concept)
        is_run_on = term.role == "feature" and mention.link == "none" and not mention.parts and index > 1
        return is_run_on and not concepts[index - 1].senses.is_known and concepts[index - 2].senses.term is not None

    def _new_entry(self, mention: Mention, term: Term) -> FindingEntry:
        is_located = not is_controlled_language(self._statement.sentence.concepts)
        is_listed = self._is_listed()
        mention.is_metastatic |= self._vocabulary.is_metastasis(term.name)
        self._entries.append(FindingEntry(term.name, mention, Span(mention.start, mention.end), is_listed, is_located))
        return self._entries[-1]

    def _is_listed(self) -> bool:
        return (
            self._is_controlled
            and self._statement.sentence.is_numbered
            and not (self._in_sentence or self._statement.only_adds)
        )

    def _restated(self, mention: Mention, term: Term) -> FindingEntry | None:
        """Find the finding that a mention names again, and narrow that if the mention is narrower."""
        vocabulary = self._vocabulary
        if self._is_listed():
            return None
        for entry in (*reversed(self._in_sentence), *self._entries):
            known = self._term(entry.term)
            if entry.term == term.name or (
                known.stance is Stance.PRESENT and term.about == entry.term and known.generic
            ):
                return entry if entry.term == term.name else None
            if term.about or known.about or Stance.ABSENT in (term.stance, known.stance) or term.role != known.role:
                continue
            is_adjacent = entry in self._in_sentence and mention.link in ("none", "comma", "bracket", "or")
            if vocabulary.is_a(entry.term, term.name, self._organ) or term.usual == entry.term:
                return entry
            may_narrow = is_adjacent or not (
                vocabulary.is_metastasis(term.name) or (not known.generic and (self._after_with or entry.is_listed))
            )
            if may_narrow and not entry.favored and vocabulary.is_a(term.name, entry.term, self._organ):
                entry.narrow_to(term)
                return entry
        return None

    def _qualified(self, mention: Mention, name: str) -> Term | None:
        for qualifier in reversed(mention.qualifiers):
            term, stance = self._term(name), self._vocabulary.qualifiers[qualifier].stance
            if stance is Stance.HEDGED and term.stance is Stance.HEDGED:
                continue
            if stance is not Stance.HEDGED and (term.about or term.stance is Stance.ABSENT):
                return None
            if stance is Stance.ABSENT and term.unspecific and term.severity is Severity.NON_NEOPLASTIC:
                return None  # "Not normal"
            name = self._vocabulary.qualified(qualifier, name)
        return self._term(name)

    def _host(self, term: Term) -> FindingEntry | None:
        """Find the finding that a term could belong to."""
        hosts = [entry for entry in self._in_sentence if self._term(entry.term).stance is not Stance.ABSENT]
        if hosts or term.role == "diagnosis":
            return hosts[-1] if hosts else None
        if self._is_listed():
            return None
        # "Perineural invasion: present" under several diagnoses is about the gravest.
        hosts = [entry for entry in reversed(self._open) if self._term(entry.term).stance is not Stance.ABSENT]
        return max(hosts, key=lambda entry: self._term(entry.term).severity, default=None)

    def _is_favored(self, mention: Mention, name: str, host: FindingEntry) -> bool:
        is_narrower = mention.qualifiers == [FAVOR] and host.term in self._vocabulary.ancestors(name, self._organ)
        return is_narrower and not host.favored

    def _accompanies(self, term: Term, host: FindingEntry) -> bool:
        if term.role != "diagnosis" or self._term(host.term).role != "diagnosis":
            return term.role != "diagnosis"
        is_plain = term.about is None and term.stance is Stance.PRESENT and not term.unspecific
        says_nothing = self._term(host.term).unspecific and term.severity > Severity.NON_NEOPLASTIC
        return self._after_with and is_plain and term.severity < Severity.IN_SITU and not says_nothing

    def _check_restatement(self, mention: Mention, term: Term, host: FindingEntry | None) -> None:
        known = host and self._term(host.term)
        if known and mention.link == "bracket" and not mention.qualifiers and term.parent == known.parent is not None:
            self._contradict(f"The diagnosis is {known.name}, but the brackets say {term.name}.")

    def _add_values(self, entry: FindingEntry, meaning: Meaning, concept: Concept, worse_wins: bool = False) -> bool:
        if (values := self._merged(entry.values, meaning.values, worse_wins)) is not None:
            entry.values = values
            entry.worded_values.append((meaning, concept))
        return values is not None

    def _merged(self, known: dict[str, Value], more: Values, worse_wins: bool = False) -> dict[str, Value] | None:
        values = merged_values(known, more, self._vocabulary, later_wins=self._statement.amends, worse_wins=worse_wins)
        if isinstance(values, str):
            self._contradict(values)
            return None
        return values

    def _contradict(self, message: str) -> None:
        if not self._statement.only_adds:
            self._linked.contradictions.append(message)

    def _extend(self, entry: FindingEntry, mention: Mention) -> None:
        entry.span = Span(min(entry.span.start, mention.start), max(entry.span.end, mention.end))

    def _term(self, name: str) -> Term:
        return self._vocabulary.term(name, self._organ)


def _generality(attribute: Attribute) -> int:
    """Rank grading systems: a diagnosis's own comes first, then the general one, then an organ's."""
    return 1 if not attribute.refines else 2 if attribute.organs else 0
