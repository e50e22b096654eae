"""The schema of a style file. Its templates are text with {slots}, filled by substitution and never evaluated."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from slidescribe.reports.words import capitalised

FORMAT_VERSION = 1
STANDARD = "reg"
"""The name of REG's form, which needs no file."""
SLOT = re.compile(r"\{(\w*)\}")
_WORD = re.compile(r"[^\W\d_]+")


def filled(template: str, text: str = "", **named: str) -> str:
    return SLOT.sub(lambda slot: named[slot[1]] if slot[1] else text, template)


def _slots(*needed: str, optional: str | None = None) -> AfterValidator:
    def check(template: str) -> str:
        names = [name for name in SLOT.findall(template) if name != optional]
        if sorted(names) != sorted(needed) or re.search("[{}]", SLOT.sub("", template)):
            wanted = " and ".join(f"{{{name}}}" for name in needed)
            raise ValueError(f"it must hold {wanted} once, and no other braces" if needed else "it must hold no braces")
        return template

    return AfterValidator(check)


def _as_a_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


Words = Annotated[str, _slots()]
Template = Annotated[str, _slots("")]
Wordings = Annotated[tuple[str, ...], BeforeValidator(_as_a_list), Field(min_length=1)]
"""Alternatives, with attributes for slots. The first whose values are all at hand is used."""


class _Table(BaseModel, frozen=True, extra="forbid", str_max_length=300, defer_build=True):
    pass


class Layout(_Table, frozen=True):
    header: Annotated[str, _slots("organ", "procedure")] = "{organ}, {procedure}:"
    finding: Template = "{}."
    listed: Annotated[str, _slots("", optional="number")] = "{number}. {}."
    """One of several findings."""
    note: Template = "{}."
    part: Annotated[str, _slots("part", "")] = "{part}. {}"
    capitals: Literal["none", "header", "all"] = "none"


class Hedges(_Table, frozen=True):
    absent: Template = "no evidence of {}"
    favored: Template = "favor {}"
    favored_absent: Template = "favor {}"
    narrower: Template = ", favor {}"
    """After a certain term, for the narrower term or the grade that is favored."""


class Remarks(_Table, frozen=True):
    """The sentences that end a doubtful draft. The defaults are those that hedging.py writes."""

    pointer: Words = ""
    uncertain: Words = "Note) Uncertain draft, for a pathologist to check."
    graver: Template = "Cannot exclude {}."
    differential: Template = "The differential includes {}."
    negative: Template = "The differential includes {}."
    site: Template = "The site may be {}."
    procedure: Template = "The procedure may be {}."
    note: Template = "Possibly {}."
    withheld: Annotated[str, _slots("status", "reason")] = "No draft ({status}): {reason}"


class Style(_Table, frozen=True):
    """Whatever a style leaves out is worded as the vocabulary words it."""

    version: Literal[1]
    typical_words: tuple[Words, ...] = ()
    """Phrases by which `train` knows a laboratory's reports to be near this style."""
    layout: Layout = Layout()
    hedges: Hedges = Hedges()
    remarks: Remarks = Remarks()
    organs: dict[str, Words] = {}
    procedures: dict[str, Words] = {}
    terms: dict[str, Wordings] = {}
    in_organ: dict[str, dict[str, Wordings]] = {}
    attributes: dict[str, Wordings] = {}
    values: dict[str, dict[str, Words]] = {}
    spellings: dict[str, Words] = {}

    # By identity, so that what is worked out from a style can be cached.
    def __hash__(self) -> int:
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other

    def respelled(self, text: str) -> str:
        def respell(match: re.Match[str]) -> str:
            word = self.spellings.get(match[0].lower(), match[0])
            return capitalised(word) if match[0][0].isupper() else word

        return _WORD.sub(respell, text) if self.spellings else text


NO_STYLE = Style(version=1)
"""REG's form: every word is the vocabulary's."""
