"""Every phrase of a vocabulary, ready to be looked up."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Literal, NamedTuple

from slidescribe.reports.report import Values
from slidescribe.reports.vocabulary.schema import Attribute, Kind, Term, VocabularyRows, WordClass
from slidescribe.reports.words import NUMBER, phrase_key, split_words

SLOT = re.compile(r"\{(?P<name>\w*)(?:=(?P<only>[^}]+)|:(?P<unspoken>[^}]+))?\}")
"""{grade} is any value of that attribute, {grade=1,2} one of those, and {grade:low} implies it without a word."""
ANY_NUMBER = "any"
"""{any} is a number that is not kept."""
WITH = " with "
"""An attribute whose wording starts so is listed among the features."""
CHOICE = re.compile(r"\[([^\]]*)\]")
AMBIGUOUS = "unsettling"
"""The name of the trigger that the unsettling words make."""
_LINKS: tuple[WordClass, ...] = ("with", "and", "or", "but")
_PLAIN_WORDS: tuple[WordClass, ...] = (
    "filler", "affirming", "site", "descriptor", "preposition", "verb", "adverb", "concluding",
)  # fmt: skip
_COUNTABLE = ("term", "procedure")
_LONGEST_ABBREVIATION = 6

Role = (
    Literal["organ", "subsite", "procedure", "term", "values", "before", "after", "modifier", "detail", "topic"]
    | WordClass
)
Numbers = tuple[int | float, ...]


class NumberSlot(NamedTuple):
    """A number in a phrase: the value of an attribute, a fixed part of the wording ("type 2"), or both."""

    attribute: str | None
    fixed: int | float | None


class Meaning(NamedTuple):
    role: Role
    name: str = ""
    values: Values = ()
    numbers: tuple[NumberSlot, ...] = ()

    def gives_values_of(self, term: Term) -> bool:
        return self.role == "values" and all(name in term.attributes for name, _ in self.values)


@dataclass(frozen=True, slots=True)
class Senses:
    """All that a phrase can mean. Each field but `term` and `values` holds the name of a row."""

    is_known: bool = False
    term: Meaning | None = None
    values: tuple[Meaning, ...] = ()
    organ: str | None = None
    subsite_of: tuple[str, ...] = ()
    procedure: str | None = None
    before: str | None = None
    after: str | None = None
    modifier: str | None = None
    detail: str | None = None
    topic: str | None = None
    link: str | None = None
    classes: frozenset[str] = frozenset()
    """Those of the plain words: filler, affirming, site, descriptor, preposition, verb, adverb, concluding."""
    names_a_place: bool = False
    bears_on_findings: bool = False

    @property
    def is_a_small_word(self) -> bool:
        """It cannot be the object of a trigger: "and", "in", "here"."""
        return self.link is not None or not self.classes.isdisjoint(("preposition", "adverb"))


UNKNOWN = Senses()

Expansion = tuple[str, Values, tuple[NumberSlot, ...], int]
"""A phrase's key, the values and the numbers in it, and how many words it has."""


class Lexicon:
    def __init__(self, rows: VocabularyRows) -> None:
        self._spellings, self._preferred = rows.spellings, frozenset(rows.preferred)
        self._attributes = {attribute.name: attribute for attribute in rows.attribute}
        self._meanings: dict[str, list[Meaning]] = defaultdict(list)
        self._fragments: dict[str, Expansion] = {}
        self.senses = lru_cache(maxsize=2**15)(self._senses)
        """Look up a key, with the numbers that stand in it."""
        self.words: set[str] = set()
        self.most_words: dict[str, int] = {}
        """How many words each short key may span, so that "c is" is not read as CIS."""

        for procedure in rows.procedure:
            self._add("procedure", procedure.name, procedure.synonyms)
        nouns = {text.split()[-1].lower() for text in self._fragments if text.strip()} | {
            row.name.split()[-1].lower() for row in rows.procedure
        }
        self.procedure_words = frozenset(
            {*nouns, *(f"{noun}s" for noun in nouns), *(word for word, same in rows.spellings.items() if same in nouns)}
        )
        """The last words of procedures, to rule out most lines cheaply."""
        for organ in rows.organ:
            self._add("organ", organ.name, organ.synonyms)
            self._add("subsite", organ.name, organ.subsites, by_name=False)
        for term in rows.term:
            # "No tumor present" is read as a negation and a term, so that it can go on: "... or dysplasia".
            written = () if term.negates else sum((there.write for there in term.in_organ.values()), term.write)
            self._add("term", term.name, term.synonyms + written, by_name=not term.negates)
        for attribute in rows.attribute:
            written = tuple(wording.removeprefix(WITH) for wording in attribute.write)
            written += () if attribute.is_note else (attribute.labelled_wording,)
            self._add("values", attribute.name, attribute.read + written, by_name=False)
        for modifier in rows.modifier:
            self._add("modifier", modifier.name, modifier.synonyms)
        for trigger in rows.trigger:
            self._add("before", trigger.name, trigger.before, by_name=False)
            self._add("after", trigger.name, trigger.after, by_name=False)
        for qualifier in rows.qualifier:
            self._add("before", qualifier.name, qualifier.before)
            self._add("after", qualifier.name, qualifier.after, by_name=False)
        self._add("after", AMBIGUOUS, rows.words.get("unsettling", ()), by_name=False)
        self._add("affirming", "", rows.words.get("affirming", ()), by_name=False)
        self.as_written = frozenset(self._fragments)
        """The wordings in their own letter case: "dVIN"."""
        self.correctable = frozenset(self.words)
        """The words that a typo may be taken for. A typo in any other does no harm."""
        for detail in rows.detail:
            self._add("detail", detail.name, detail.phrases, by_name=False)
            self._add("topic", detail.name, detail.topics, by_name=False)
        for word_class in (*_LINKS, *_PLAIN_WORDS):
            self._add(word_class, "", rows.words.get(word_class, ()), by_name=False)
        self._add("filler", "", rows.words.get("concluding", ()), by_name=False)
        self.keys = {*self._meanings, *[f"{key}s" for key, all_ in self._meanings.items() if _is_countable(all_)]}
        """Every key that has a meaning."""
        self._sorted_keys = sorted(self._meanings)

    def begins_a_phrase(self, key: str) -> bool:
        """Whether a longer phrase starts with a key. It may end anywhere, as scanning parts words: "differ ent"."""
        after = bisect_right(self._sorted_keys, key)
        return after < len(self._sorted_keys) and self._sorted_keys[after].startswith(key)

    def clashes(self) -> Iterator[tuple[str, str, str]]:
        """Yield each key that could mean two rows, with their names."""
        for key, meanings in self._meanings.items():
            for first, second in combinations(meanings, 2):
                alike = first.role == second.role in ("organ", "procedure", "term") and first.numbers == second.numbers
                if alike and first.name != second.name:
                    yield key, first.name, second.name

    def look_up(self, text: str) -> Senses:
        words = split_words(text, self._spellings)
        return self.senses(phrase_key(words), tuple([word.number for word in words if word.number is not None]))

    def key_of_name(self, name: str) -> str:
        return self._fragment(name)[0]

    def _senses(self, key: str, numbers: Numbers = ()) -> Senses:
        meanings = self._meanings.get(key)
        if meanings is None:
            singular = self._meanings.get(key[:-1], ()) if key.endswith("s") else ()
            meanings = [meaning for meaning in singular if meaning.role in _COUNTABLE]
        by_role: dict[str, list[Meaning]] = {}
        for meaning in sorted(_with_numbers(meanings, numbers), key=self._rank):
            by_role.setdefault(meaning.role, []).append(meaning)
        if not by_role:
            return UNKNOWN
        names = {role: found[0].name for role, found in by_role.items()}
        return Senses(
            is_known=True,
            term=by_role["term"][0] if "term" in by_role else None,
            values=tuple(by_role.get("values", ())),
            organ=names.get("organ"),
            subsite_of=tuple(meaning.name for meaning in by_role.get("subsite", ())),
            procedure=names.get("procedure"),
            before=names.get("before"),
            after=names.get("after"),
            modifier=names.get("modifier"),
            detail=names.get("topic") or names.get("detail"),
            topic=names.get("topic"),
            link=next((link for link in _LINKS if link in names), None),
            classes=frozenset(names.keys() & _PLAIN_WORDS),
            names_a_place=not names.keys().isdisjoint(("organ", "subsite", "site")),
            bears_on_findings=not names.keys().isdisjoint(("term", "values", "modifier")),
        )

    def _rank(self, meaning: Meaning) -> tuple[bool, bool]:
        is_possible = all(self._attributes[name].admits(value) for name, value in meaning.values)
        return meaning.name not in self._preferred, not is_possible

    def _add(self, role: Role, name: str, patterns: Iterable[str], by_name: bool = True) -> None:
        spelled = [self._fragment(name)] if by_name else []
        for pattern in patterns:
            spelled += self._expand(pattern, name)
        plain = Meaning(role, name)
        for key, values, numbers, count in spelled:
            meaning = Meaning(role, name, values, numbers) if values or numbers else plain
            if key and meaning not in (known := self._meanings[key]):
                known.append(meaning)
            if len(key) <= _LONGEST_ABBREVIATION:
                self.most_words[key] = max(count, self.most_words.get(key, 0))

    def _expand(self, pattern: str, owner: str) -> list[Expansion]:
        """Spell out each [choice|of|words] and each {attribute}."""
        if "[" not in pattern and "{" not in pattern:
            return [self._fragment(pattern)]
        spelled: list[Expansion] = [("", (), (), 0)]
        for options in self._options(pattern, owner):
            spelled = [(a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]) for a in spelled for b in options]
        return spelled

    def _options(self, pattern: str, owner: str) -> Iterator[list[Expansion]]:
        for index, part in enumerate(CHOICE.split(pattern)):
            if index % 2 and "|" in part:
                yield [self._fragment(choice) for choice in part.split("|")]
                continue
            position = 0
            for slot in SLOT.finditer(part):
                yield [self._fragment(part[position : slot.start()])]
                yield self._fillings(self._attributes.get(slot["name"] or owner), slot["only"], slot["unspoken"])
                position = slot.end()
            if part[position:].strip():
                yield [self._fragment(part[position:])]

    def _fillings(self, attribute: Attribute | None, only: str | None, unspoken: str | None) -> list[Expansion]:
        """List what a slot may hold. Outside an attribute's row, {} is any number."""
        if attribute is None:
            return [(NUMBER, (), (NumberSlot(None, None),), 1)]
        if unspoken:
            return [("", ((attribute.name, int(unspoken) if unspoken.isdecimal() else unspoken),), (), 0)]
        chosen = only.split(",") if only else []
        if attribute.is_numeric:
            fixed: list[int | None] = [int(value) for value in chosen if value.isdecimal()] or [None]
            return [(NUMBER, (), (NumberSlot(attribute.name, number),), 1) for number in fixed]
        return [
            (key, ((attribute.name, (name,) if attribute.kind is Kind.SET else value),), numbers, count)
            for value, name in zip(attribute.values, map(str, attribute.values), strict=True)
            if not chosen or name in chosen
            for key, _, numbers, count in dict.fromkeys(
                map(self._fragment, (name, attribute.written.get(name, name), *attribute.synonyms.get(name, ())))
            )
        ]

    def _fragment(self, text: str) -> Expansion:
        if text not in self._fragments:
            words = split_words(text, self._spellings)
            self.words.update([word.key for word in words])
            numbers = tuple([NumberSlot(None, word.number) for word in words if word.number is not None])
            self._fragments[text] = phrase_key(words), (), numbers, len(words)
        return self._fragments[text]


def _is_countable(meanings: Sequence[Meaning]) -> bool:
    return any(meaning.role in _COUNTABLE for meaning in meanings)


def _with_numbers(meanings: Sequence[Meaning], numbers: Numbers) -> Iterator[Meaning]:
    for meaning in meanings:
        pairs = list(zip(meaning.numbers, numbers, strict=False))
        if len(meaning.numbers) == len(numbers) and all(slot.fixed in (None, number) for slot, number in pairs):
            read = tuple([(slot.attribute, number) for slot, number in pairs if slot.attribute])
            yield meaning._replace(values=meaning.values + read) if read else meaning
