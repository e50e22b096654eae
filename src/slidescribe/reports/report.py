"""A report as a typed value, and the problems that one can have. Text is only its rendering."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from html import escape
from typing import NamedTuple

Value = int | float | str | tuple[str, ...]
Values = tuple[tuple[str, Value], ...]
"""(attribute, value) pairs."""
_SHOWN_CHARACTERS = 60


def _in_order(pairs: Values) -> Values:
    if not pairs:
        return ()
    values = {name: tuple(sorted(value)) if isinstance(value, tuple) else value for name, value in pairs}
    return tuple(sorted(values.items()))


@dataclass(frozen=True)
class Finding:
    """One diagnosis. Terms, attributes and their values go by their names in the vocabulary.

    A negation or a hedge is part of the term ("no evidence of carcinoma"), so that no code can drop it by oversight.
    """

    term: str
    attributes: Values = ()
    """Grades, shares and types as (name, value), sorted by name."""
    accompanied_by: tuple[str, ...] = ()
    """The terms that follow "with" or "without": erosion, a mucinous component. Sorted."""
    favored: str | None = None
    """The narrower term of "Non-small cell carcinoma, favor adenocarcinoma"; `term` itself if a grade is favored."""

    def __post_init__(self) -> None:
        if self.attributes != ():
            object.__setattr__(self, "attributes", _in_order(self.attributes))
        if self.accompanied_by != ():
            object.__setattr__(self, "accompanied_by", tuple(sorted(set(self.accompanied_by))))

    @property
    def terms(self) -> tuple[str, ...]:
        """What it states: its term, or the narrower one that is favored, and all that accompanies it."""
        return self.favored or self.term, *self.accompanied_by

    def get(self, attribute: str) -> Value | None:
        return dict(self.attributes).get(attribute)

    def _particulars(self) -> list[str]:
        favored = [f"favor {self.favored}"] if self.favored else []
        return [*favored, *_as_words(self.attributes), *self.accompanied_by]


def _as_words(values: Values) -> Iterator[str]:
    return (f"{name}={'+'.join(value) if isinstance(value, tuple) else value}" for name, value in values)


OTHER = "other"
"""The kind of a detail that was not understood, and leaves the diagnosis as it is."""


class Detail(NamedTuple):
    """Text that is no part of a label, word for word: a side, a size, the margins, a stain's result."""

    kind: str
    text: str


@dataclass(frozen=True, eq=False)
class Report:
    """One specimen's organ, procedure and findings. Equal fields make equal reports, whatever details they add."""

    organ: str | None
    procedure: str | None
    findings: tuple[Finding, ...]
    notes: Values = ()
    """Attributes of the whole specimen, such as whether it includes muscle proper."""
    unrecognised: tuple[str, ...] = ()
    """Text that was not understood, word for word."""
    doubt: str | None = None
    """The remark that marks an uncertain or withheld draft."""
    details: tuple[Detail, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "notes", _in_order(self.notes))

    @cached_property
    def unclear(self) -> tuple[str, ...]:
        """The unrecognised text that may be a diagnosis, or change one."""
        if not (self.unrecognised and self.details):
            return self.unrecognised
        harmless = {detail.text for detail in self.details if detail.kind == OTHER}
        return tuple([wording for wording in self.unrecognised if wording not in harmless])

    def _identity(self) -> tuple[object, ...]:
        wording = tuple(map(str.casefold, self.unclear)) if self.unrecognised else ()
        return self.organ, self.procedure, self.findings, self.notes, wording, self.doubt

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Report) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        findings = [f"{f.term} ({', '.join(more)})" if (more := f._particulars()) else f.term for f in self.findings]
        counts = {"unrecognised": len(self.unrecognised), "details": len(self.details)}
        parts = [
            ", ".join(filter(None, [self.organ, self.procedure])),
            *(findings or ["no finding"]),
            *_as_words(self.notes),
            *(f"{name}: {count}" for name, count in counts.items() if count),
            self.doubt and textwrap.shorten(self.doubt, _SHOWN_CHARACTERS),
        ]
        return f"<Report: {'; '.join(filter(None, parts))}>"

    def _repr_html_(self) -> str:
        """Show the fields as a table in Jupyter."""
        rows = [
            ("organ", self.organ),
            ("procedure", self.procedure),
            *(("finding", ", ".join([finding.term, *finding._particulars()])) for finding in self.findings),
            *(("note", note) for note in _as_words(self.notes)),
            *(("unrecognised", wording) for wording in self.unclear),
            *self.details,
            ("doubt", self.doubt),
        ]
        cell = '<td style="text-align: left">'
        body = "".join(f"<tr><th>{escape(name)}</th>{cell}{escape(text)}</td></tr>" for name, text in rows if text)
        # The class keeps MathJax from reading dollar signs as formulas.
        return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'


class ProblemKind(StrEnum):
    CONTRADICTION = "contradiction"
    UNCLEAR = "unclear"
    TYPO = "typo"
    UNRECOGNISED = "unrecognised"
    MISSING = "missing"
    TOO_LONG = "too_long"


@dataclass(frozen=True)
class Problem:
    kind: ProblemKind
    message: str
