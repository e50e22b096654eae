"""Every phrase of a vocabulary, ready to be looked up."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, combinations, product
from typing import Literal, NamedTuple

from slidescribe.reports.report import Values
from slidescribe.reports.rows import Attribute, Kind, Rows, Term, WordClass
from slidescribe.reports.words import NUMBER, Word, phrase_key, split_words

SLOT = re.compile(r"\{(?P<name>\w*)(?:=(?P<only>[^}]+)|:(?P<unspoken>[^}]+))?\}")
"""{grade} is any value of that attribute, {grade=1,2} one of those, and {grade:low} implies it without a word."""
WITH = " with "
"""An attribute whose wording starts so is listed among the features."""
CHOICE = re.compile(r"\[([^\]]*)\]")
_GRAMMAR_WORDS: tuple[WordClass, ...] = ("with", "and", "or", "but", "filler", "affirming", "site")

Role = Literal["organ", "procedure", "term", "values", "before", "after"] | WordClass


class Number(NamedTuple):
    """A number in a phrase: the value of an attribute, a fixed part of the wording ("type 2"), or both."""

    attribute: str | None
    fixed: int | float | None


@dataclass(frozen=True, slots=True)
class Meaning:
    role: Role
    name: str = ""
    values: Values = ()
    numbers: tuple[Number, ...] = ()

    def gives_values_of(self, term: Term) -> bool:
        return self.role == "values" and all(name in term.attributes for name, _ in self.values)


class _Fragment(NamedTuple):
    key: str
    values: Values = ()
    numbers: tuple[Number, ...] = ()


class Lexicon:
    def __init__(self, rows: Rows) -> None:
        self._spellings = rows.spellings
        self._attributes = {attribute.name: attribute for attribute in rows.attribute}
        self._meanings: dict[str, list[Meaning]] = defaultdict(list)
        self._fragments: dict[str, _Fragment] = {}
        self.words: set[str] = set()

        for organ in rows.organ:
            self._add("organ", organ.name, organ.synonyms)
        for procedure in rows.procedure:
            self._add("procedure", procedure.name, procedure.synonyms)
        for term in rows.term:
            # "No tumor present" is read as a negation and a term, so that it can go on: "... or dysplasia".
            written = () if term.negates else sum((there.write for there in term.in_organ.values()), term.write)
            self._add("term", term.name, term.synonyms + written, by_name=not term.negates)
        for attribute in rows.attribute:
            written = tuple(wording.removeprefix(WITH) for wording in attribute.write)
            written += (attribute.labelled_wording,) if attribute.refines else ()
            self._add("values", attribute.name, attribute.read + written, by_name=False)
        for qualifier in rows.qualifier:
            self._add("before", qualifier.name, qualifier.before)
            self._add("after", qualifier.name, qualifier.after, by_name=False)
        for word_class in _GRAMMAR_WORDS:
            self._add(word_class, "", rows.words.get(word_class, ()), by_name=False)
        self.beginnings = {beginning for key in self._meanings for beginning in accumulate(key[:-1])}
        """The keys that a longer phrase starts with."""
        self.keys = {*self._meanings, *(f"{key}s" for key in self._meanings)}
        """No other key has a meaning."""

    def clashes(self) -> Iterator[tuple[str, str]]:
        """Yield the pairs of rows that one phrase could mean."""
        for meanings in self._meanings.values():
            for first, second in combinations(meanings, 2):
                alike = first.role == second.role != "values" and first.numbers == second.numbers
                if alike and first.name != second.name:
                    yield first.name, second.name

    def look_up(self, words: Sequence[Word], key: str = "") -> Sequence[Meaning]:
        """List what a phrase can mean, with its numbers filled in. `key` is its `phrase_key`, if that is at hand."""
        key = key or phrase_key(words)
        meanings = self._meanings.get(key)
        if meanings is None:
            singular = self._meanings.get(key[:-1], ()) if key.endswith("s") and words[-1].key != "s" else ()
            meanings = [meaning for meaning in singular if meaning.role in ("term", "procedure")]
        if NUMBER not in key or not meanings:
            return meanings
        return _with_numbers(tuple(meanings), tuple([word.number for word in words if word.number is not None]))

    def name_of(self, role: Role, text: str) -> str | None:
        meanings = self.look_up(split_words(text, self._spellings))
        return next((meaning.name for meaning in meanings if meaning.role == role), None)

    def _add(self, role: Role, name: str, patterns: Iterable[str], by_name: bool = True) -> None:
        spelled = [(self._fragment(name),)] if by_name else []
        for fragments in (*spelled, *(f for pattern in patterns for f in self._expand(pattern, name))):
            keys, values, numbers = zip(*fragments, strict=True)
            meaning = Meaning(role, name, sum(values, ()), sum(numbers, ()))
            if meaning not in (known := self._meanings["".join(keys)]):
                known.append(meaning)

    def _expand(self, pattern: str, owner: str) -> Iterator[tuple[_Fragment, ...]]:
        """Spell out each [choice|of|words] and each {attribute}."""
        options = []
        for index, part in enumerate(CHOICE.split(pattern)):
            choices = part.split("|") if index % 2 else [part]
            if len(choices) > 1:
                options.append([self._fragment(choice) for choice in choices])
                continue
            position = 0
            for slot in SLOT.finditer(part):
                options.append([self._fragment(part[position : slot.start()])])
                options.append(self._fillings(self._attributes[slot["name"] or owner], slot["only"], slot["unspoken"]))
                position = slot.end()
            options.append([self._fragment(part[position:])])
        return product(*options)

    def _fillings(self, attribute: Attribute, only: str | None, unspoken: str | None) -> list[_Fragment]:
        if unspoken:
            return [_Fragment("", ((attribute.name, int(unspoken) if unspoken.isdecimal() else unspoken),))]
        chosen = only.split(",") if only else []
        if attribute.is_numeric:
            fixed: list[int | None] = [int(value) for value in chosen if value.isdecimal()] or [None]
            return [_Fragment(NUMBER, numbers=(Number(attribute.name, number),)) for number in fixed]
        return [
            self._fragment(wording)._replace(
                values=((attribute.name, (name,) if attribute.kind is Kind.SET else value),)
            )
            for value, name in zip(attribute.values, map(str, attribute.values), strict=True)
            if not chosen or name in chosen
            for wording in (name, attribute.written.get(name, name), *attribute.synonyms.get(name, ()))
        ]

    def _fragment(self, text: str) -> _Fragment:
        if text not in self._fragments:
            words = split_words(text, self._spellings)
            self.words.update(word.key for word in words)
            numbers = tuple(Number(None, word.number) for word in words if word.number is not None)
            self._fragments[text] = _Fragment(phrase_key(words), numbers=numbers)
        return self._fragments[text]


@lru_cache(maxsize=8192)
def _with_numbers(meanings: tuple[Meaning, ...], numbers: tuple[int | float, ...]) -> Sequence[Meaning]:
    filled = []
    for meaning in meanings:
        pairs = list(zip(meaning.numbers, numbers, strict=True))
        if all(slot.fixed in (None, number) for slot, number in pairs):
            read = tuple((slot.attribute, number) for slot, number in pairs if slot.attribute)
            filled.append(replace(meaning, values=meaning.values + read))
    return filled
