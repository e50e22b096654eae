"""Reading a slide's accession, part and stain from its file name, such as S24-01007_A1_L2.svs."""

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import NamedTuple

from slidescribe.cases.ids import fold, match_key, patient_of
from slidescribe.cases.parts import part_name
from slidescribe.cases.stains import other_stain, without_stains
from slidescribe.errors import SlidescribeError

NO_NAMING = "none"
AccessionKey = tuple[str, ...]

_TOKEN = re.compile(r"([^\W\d_]+|\d+)")
_GAP, _YEAR = r"[-_ .,/]", r"(?:19|20)?\d\d"
_USUAL_ACCESSIONS = (
    rf"[a-z]{{1,4}}{_GAP}?{_YEAR}{_GAP}\d{{3,7}}",  # S24-01007, SP-2024-1007
    rf"{_YEAR}{_GAP}?[a-z]{{1,3}}{_GAP}?\d{{4,7}}",  # 24-SP-01007, 24H01007
    rf"[a-z]{{1,3}}\d{{4,6}}{_GAP}{_YEAR}(?!x)",  # H12345-24
    r"[a-z]{1,3}\d{7,10}",  # S2401007
    r"[0-3]\d-\d{4,7}",  # 24-01007
)
_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d([-_.]?)[01]\d\1[0-3]\d(?:[-_ T]?[0-2]\d([-_.:]?)\d\d\2\d\d)?(?!\d)")
_NO_PREFIX = "case|img|wsi|tma|roi|scan|test|core|tile|dsc"
_HASH = re.compile(r"(?<![a-z\d])(?:[\da-f]{8}(?:-[\da-f]{4}){2}(?:-[\da-f]+)*|[\da-f]{20,})", re.IGNORECASE)
_MAGNIFICATION_OR_DAY = re.compile(
    r"(?<![a-z\d])(?:[1246]0x|x[1246]0|[0-3]\d([-_.])[0-3]\d\1(?:19|20)\d\d)(?![a-z\d])", re.IGNORECASE
)
_LETTER, _BLOCK_WORD = r"[a-z](?![a-z])", "block|blk|cassette"
_PART = re.compile(
    rf"[\W_]*(?:(?P<said>part|specimen|spec|jar|pot|container)s?|(?P<cassette>{_BLOCK_WORD}))?[\W_]*"
    rf"(?P<part>{_LETTER}(?:[-,&+]{_LETTER}(?!\d))*|0*(?:30|[12]\d|[1-9])(?!\d))[\W_]*"
    rf"(?:(?:{_BLOCK_WORD}|b(?=\d))?[\W_]*(?P<block>\d{{1,3}}(?!\d)|(?![ls]\d){_LETTER}))?"
)
_JOINED = re.compile(r"(?<![a-z])([a-z])\d*(?:[_ -]?(to|and)[_ -]| ?[,&+] ?)([a-z])\d*(?![a-z])")
# Later letters abbreviate too much: level, part, recut, slide and version. L is a part only before a level.
_FURTHER_PART = re.compile(r"(?<![a-z\d])([a-km-o]|l(?=\d+[\W_]*l\d))\d\d?(?![a-z\d])")
_LEVEL = re.compile(r"(?<![a-z])(?:l|lvl?|lev|levels?)[\W_]?\d")
_NO_PART = re.compile(
    rf"(?:[\W_]|\d(?!\d\d)|l|lvl?|lev|levels?|{_BLOCK_WORD}|slide|sl|section|recut|deepers?|(?:re)?scan)*"
)
_FIELDS = {
    "accession": "|".join([*(rf"{shape}(?!\d)" for shape in _USUAL_ACCESSIONS), ".+?"]),
    "part": rf"{_LETTER}(?:[-,&+]{_LETTER}(?!\d))*|\d{{1,3}}(?!\d)",
    "block": r"[a-z]+|[a-z]?\d+",
    "level": r"[a-z]+|[a-z]?\d+",
    "stain": ".+?",
}
_PLACEHOLDER = re.compile(r"(\{[^{}]*\}|\*)")
_MOST_PLACEHOLDERS = 8
_DIGITS_TO_BE_FOUND_ANYWHERE = 5
_ACCESSIONS_TO_DOUBT_B = 3


class Form(StrEnum):
    """How a name gives its part. Whether that can be trusted depends on the rest of the archive."""

    STATED = "stated"
    LETTER_AND_BLOCK = "letter and block"
    LETTER = "letter"
    NUMBER_AND_BLOCK = "number and block"
    NUMBER = "number"
    AMONG_WORDS = "letter and block among other words"
    ABBREVIATION = "abbreviation"
    """L2 or B2, which may be level 2 or block 2, and A1-C1, which may be a range."""


class Tail(NamedTuple):
    """What a name says beside its accession."""

    part: str | None = None
    form: Form = Form.STATED
    block: str | None = None
    has_level: bool = False
    stain: str | None = None
    """Only one that is not H&E."""
    is_understood: bool = True


class SlideName(NamedTuple):
    id: str
    accession: str
    """As the name spells it."""
    key: AccessionKey
    tail: Tail
    prefix: str = ""
    """What stands before the accession, but for a date or a stain."""


class TwoAccessionsError(Exception):
    """A name fits two rows of the table, whose keys are the arguments."""


@lru_cache(maxsize=2**12)
def accession_key(accession: str) -> AccessionKey:
    """Accessions match whatever their separators, letter case and leading zeros: H00123/24 is h123-24."""
    return tuple([token.lstrip("0") for token in _TOKEN.findall(fold(accession))])


def stem_of(id: str) -> str:
    suffix_length = len(fold(id)) - len(match_key(id))
    return id.strip()[: -suffix_length or None]


def shape_of(accession: str) -> str:
    """S24-01007 has the shape s99-99999."""
    return re.sub(r"\d", "9", accession.lower())


class KnownAccessions:
    """The accessions of a table, to be found in names in a time that does not grow with their number."""

    def __init__(self, accessions: Iterable[str]) -> None:
        self._keys: dict[AccessionKey, AccessionKey] = {}
        self._long: set[AccessionKey] = set()
        for accession in accessions:
            if key := accession_key(accession):
                self._keys[key] = key
                if sum(map(str.isdigit, accession)) >= _DIGITS_TO_BE_FOUND_ANYWHERE:
                    self._long.add(key)
                    self._keys.setdefault(_run_together(accession), key)
        self._lengths = sorted({len(key) for key in self._keys})
        self._firsts = {key[0] for key in self._keys}

    def __bool__(self) -> bool:
        return bool(self._keys)

    def key_of(self, accession: str) -> AccessionKey:
        key = accession_key(accession)
        return self._keys.get(key) or self._keys.get(_run_together(accession), key)

    def find(self, id: str, stem: str) -> SlideName | None:
        """A short accession, such as "12", must start the name and be followed by nothing strange."""
        pieces = _TOKEN.split(stem)
        tokens = tuple([token.casefold().lstrip("0") for token in pieces[1::2]])
        found: dict[AccessionKey, SlideName] = {}
        for start, first in enumerate(tokens):
            for length in self._lengths if first in self._firsts else ():
                if start + length <= len(tokens) and (key := self._keys.get(tokens[start : start + length])):
                    left, right = 2 * start + 1, 2 * (start + length)
                    before, own, after = "".join(pieces[:left]), "".join(pieces[left:right]), "".join(pieces[right:])
                    name = _named(id, before, own, key, after)
                    is_plain = name.tail.is_understood and name.tail.form is not Form.AMONG_WORDS
                    if key in self._long or (not start and is_plain):
                        found.setdefault(key, name)
        if len(found) > 1:
            raise TwoAccessionsError(*found)
        return next(iter(found.values()), None)


@dataclass(frozen=True)
class Naming:
    """How a laboratory names its slides, beyond the usual schemes."""

    pattern: str | None = None
    """As --naming gives it."""
    shapes: tuple[str, ...] = ()
    """Those of the accessions that a table has matched."""
    forms: tuple[Form, ...] = (Form.LETTER_AND_BLOCK, Form.LETTER, Form.NUMBER_AND_BLOCK)
    """The forms that name a part, where there is no report to check them against."""

    @property
    def is_off(self) -> bool:
        return fold(self.pattern or "") == NO_NAMING

    def read(self, id: str, known: KnownAccessions) -> SlideName | None:
        """Read a name by the pattern, else by the table's accessions, else by their usual shapes."""
        stem = stem_of(id)
        if match := self.fitting(stem):
            said = match.groupdict()
            tail = Tail(part_name(said.get("part")), stain=other_stain(stem[match.end("accession") :]))
            tail = tail._replace(stain=tail.stain or other_stain(stem[: match.start("accession")]))
            return SlideName(id, said["accession"], known.key_of(said["accession"]), tail)
        if patient_of(stem):
            return None
        return (known.find(id, stem) if known else None) or self.by_shape(id, stem, known)

    def by_shape(self, id: str, stem: str, known: KnownAccessions) -> SlideName | None:
        date, plain = _DATE.match(stem), _HASH.sub(lambda hash: " " * len(hash[0]), stem)
        if match := self._shapes.search(plain, date.end() if date else 0) or (date and self._shapes.match(plain)):
            return _named(id, stem[: match.start()], match[0], known.key_of(match[0]), stem[match.end() :])
        return None

    def fitting(self, stem: str) -> re.Match[str] | None:
        return self._pattern.fullmatch(stem) if self._pattern else None

    @cached_property
    def _shapes(self) -> re.Pattern[str]:
        learned = (re.escape(shape).replace("9", r"\d") for shape in sorted(self.shapes, key=len, reverse=True))
        own = [rf"^(?:{'|'.join(learned)})"] if self.shapes else []
        usual = rf"(?!{_NO_PREFIX})(?:{'|'.join(_USUAL_ACCESSIONS)})"
        return re.compile(rf"(?<![a-z\d])(?:{'|'.join([*own, usual])})(?!\d)", re.IGNORECASE)

    @cached_property
    def _pattern(self) -> re.Pattern[str] | None:
        if not self.pattern or self.is_off:
            return None
        pieces = _PLACEHOLDER.split(stem_of(self.pattern))
        names = [piece.strip("{}").strip().lower() for piece in pieces[1::2]]
        fields = [name for name in names if name != "*"]
        is_sound = "accession" in fields and set(fields) <= _FIELDS.keys() and len(set(fields)) == len(fields)
        if not is_sound or len(names) > _MOST_PLACEHOLDERS:
            raise SlidescribeError(
                f"--naming {self.pattern} is no pattern. Write {{accession}}, and any of {{part}}, {{block}}, "
                f"{{level}} and {{stain}}, with * for other text: '{{accession}}_{{part}}-*'. Or give {NO_NAMING}."
            )
        pieces[::2] = map(re.escape, pieces[::2])
        pieces[1::2] = [".*?" if name == "*" else f"(?P<{name}>{_FIELDS[name]})" for name in names]
        return re.compile("".join(pieces), re.IGNORECASE)


def settle_abbreviations(
    names: Sequence[SlideName], in_the_report: Container[str], letters: Container[bool], is_always_b: bool
) -> list[SlideName]:
    """Tell part L, block 2 from level 2 among one accession's slides, and likewise P for part and S for slide.

    `letters` holds the `has_level` of each name in the archive that has a letter which abbreviates nothing.
    """
    siblings = plain_letters(names)

    def settled(tail: Tail) -> Tail:
        if tail.form is not Form.LETTER_AND_BLOCK or not (tail.block or "").isdecimal():
            return tail
        if tail.part == "B" and is_always_b:
            return tail._replace(form=Form.ABBREVIATION)
        if tail.part not in ("L", "P", "S") or tail.has_level in siblings or (tail.part == "L" and tail.has_level):
            return tail
        if tail.part in in_the_report:
            return tail if tail.has_level in letters else tail._replace(form=Form.ABBREVIATION)
        if tail.part == "L":
            return Tail(stain=tail.stain)
        return tail._replace(
            part=part_name(tail.block), form=Form.NUMBER_AND_BLOCK if tail.part == "P" else Form.NUMBER
        )

    return [name if (tail := settled(name.tail)) is name.tail else name._replace(tail=tail) for name in names]


def plain_letters(names: Iterable[SlideName]) -> set[bool]:
    return {tail.has_level for *_, tail, _ in names if _is_lettered(tail) and tail.part not in ("L", "P", "S")}


def is_always_b(names: Sequence[SlideName]) -> bool:
    """Where no accession has another letter, B is more likely to mean block."""
    lettered = [name for name in names if _is_lettered(name.tail)]
    is_the_only = all(name.tail.part == "B" for name in lettered)
    return is_the_only and len({name.key for name in lettered}) >= _ACCESSIONS_TO_DOUBT_B


def _is_lettered(tail: Tail) -> bool:
    return tail.form in (Form.LETTER, Form.LETTER_AND_BLOCK)


def _run_together(accession: str) -> AccessionKey:
    return accession_key(re.sub(r"[\W_]", "", accession))


def _named(id: str, before: str, accession: str, key: AccessionKey, after: str) -> SlideName:
    tail = _read_tail(after)
    if not before:
        return SlideName(id, accession, key, tail)
    prefix = without_stains(_DATE.sub("", before)).strip("-_ .")
    if not tail.part and (further := _FURTHER_PART.search(fold(prefix))):
        tail = tail._replace(part=further[1].upper(), form=Form.AMONG_WORDS)
    return SlideName(id, accession, key, tail._replace(stain=other_stain(f"{before}/{after}")), prefix)


def _telling_words(after: str) -> str:
    """Leave out what a scanner or a stain adds, and write "A1+B1" and "A to C" as "a,b" and "a-c"."""
    words = fold(without_stains(_MAGNIFICATION_OR_DAY.sub(" ", _DATE.sub(" ", _HASH.sub(" ", after)))))

    def joined(pair: re.Match[str]) -> str:
        is_of_parts = pair[1] < pair[3] and pair[3] not in "ls"
        return f"{pair[1]}{'-' if pair[2] == 'to' else ','}{pair[3]}" if is_of_parts else pair[0]

    return _JOINED.sub(joined, words)


@lru_cache(maxsize=2**16)
def _read_tail(after: str) -> Tail:
    stain, words = other_stain(after), _telling_words(after)
    match = _PART.match(words)
    further = _FURTHER_PART.search(words, match.end() if match else 0)
    if further and (not match or (match["part"] in ("l", "s") and match["block"] and not match["said"])):
        return Tail(further[1].upper(), Form.AMONG_WORDS, stain=stain)
    if not match or (match["cassette"] and not match["block"]):
        return Tail(stain=stain, is_understood=bool(match or _NO_PART.fullmatch(words)))
    part, block = part_name(match["part"]) or "", match["block"]
    if (letters := re.findall("[A-Z]", part)) != sorted(set(letters)):
        part, block = letters[0], letters[1]  # B-A is no range, but block A of part B.
    forms = (Form.NUMBER, Form.NUMBER_AND_BLOCK) if part.isdecimal() else (Form.LETTER, Form.LETTER_AND_BLOCK)
    form = Form.STATED if match["said"] else forms[bool(block)]
    may_be_a_range = further and further[1] > match["part"] and words[match.end() : further.start()] == "-"
    if may_be_a_range and form is Form.LETTER_AND_BLOCK and match["part"] + (block or "") in words:
        form = Form.ABBREVIATION
    return Tail(part, form, block, bool(_LEVEL.search(words, match.end())), stain)
