"""Every phrase of a vocabulary, ready to be looked up."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, product
from typing import Literal, NamedTuple

from slidescribe.reports.report import Value
from slidescribe.reports.rows import Attribute, Kind, Rows, WordClass
from slidescribe.reports.words import NUMBER, Word, phrase_key, split_words

SLOT = re.compile(r"\{(?P<name>\w*)(?:=(?P<only>[^}]+)|:(?P<unspoken>[^}]+))?\}")
"""{grade} is any value of that attribute, {grade=1,2} one of those, and {grade:low} implies it without a word."""
WITH = " with "
"""An attribute whose wording starts so is listed among the features."""
_CHOICE = re.compile(r"\[([^\]]*)\]")
_GRAMMAR_WORDS: tuple[WordClass, ...] = ("with", "and", "or", "but", "filler", "affirming", "site")

Role = Literal["organ", "procedure", "term", "values", "before", "after"] | WordClass


class Number(NamedTuple):
    """A number in a phrase: the value of an attribute, a fixed part of the wording ("type 2"), or both."""

    attribute: str | None
    fixed: int | float | None


class Meaning(NamedTuple):
    role: Role
    name: str = ""
    values: tuple[tuple[str, Value], ...] = ()
    numbers: tuple[Number, ...] = ()


class _Fragment(NamedTuple):
    key: str
    values: tuple[tuple[str, Value], ...] = ()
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
            self._add("values", attribute.name, attribute.read + written, by_name=False)
        for qualifier in rows.qualifier:
            self._add("before", qualifier.name, qualifier.before)
            self._add("after", qualifier.name, qualifier.after, by_name=False)
        for word_class in _GRAMMAR_WORDS:
            self._add(word_class, "", rows.words.get(word_class, ()), by_name=False)
        self._keys = sorted(self._meanings)

    def goes_on(self, key: str) -> bool:
        """Whether a longer phrase starts so."""
        index = bisect_right(self._keys, key)
        return index < len(self._keys) and self._keys[index].startswith(key)

    def clashes(self) -> Iterator[tuple[str, str]]:
        """Yield the pairs of rows that one phrase could mean."""
        for meanings in self._meanings.values():
            for first, second in combinations(meanings, 2):
                alike = first.role == second.role != "values" and first.numbers == second.numbers
                if alike and first.name != second.name:
                    yield first.name, second.name

    def look_up(self, key: str, words: Sequence[Word]) -> list[Meaning]:
        """List what a phrase can mean, with its numbers filled in. `key` is the `phrase_key` of `words`."""
        meanings = self._meanings.get(key)
        if meanings is None:
            singular = self._meanings.get(key[:-1], ()) if key.endswith("s") and words[-1].key != "s" else ()
            meanings = [meaning for meaning in singular if meaning.role in ("term", "procedure")]
        if NUMBER not in key or not meanings:
            return meanings
        numbers = [word.number for word in words if word.number is not None]
        return [filled for meaning in meanings if (filled := _with_numbers(meaning, numbers))]

    def name_of(self, role: Role, text: str) -> str | None:
        words = split_words(text, self._spellings)
        return next((m.name for m in self.look_up(phrase_key(words), words) if m.role == role), None)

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
        for index, part in enumerate(_CHOICE.split(pattern)):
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


def _with_numbers(meaning: Meaning, numbers: Sequence[int | float]) -> Meaning | None:
    pairs = list(zip(meaning.numbers, numbers, strict=True))
    if any(slot.fixed not in (None, number) for slot, number in pairs):
        return None
    read = tuple((slot.attribute, number) for slot, number in pairs if slot.attribute)
    return meaning._replace(values=meaning.values + read)
