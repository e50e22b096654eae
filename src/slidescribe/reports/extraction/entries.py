"""What goes into the attributes stage and what comes out: statements, and the entries that become findings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from slidescribe.reports.extraction.concepts import Concept, Span
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.extraction.sentences import Sentence
from slidescribe.reports.report import Finding, Value
from slidescribe.reports.vocabulary import (
    Term,
)
from slidescribe.reports.vocabulary.lexicon import Meaning


class Statement(NamedTuple):
    sentence: Sentence
    mentions: Sequence[Mention]
    only_adds: bool = False
    """It is from a secondary section, so it can only narrow a finding or give a value that is missing."""

    amends: bool = False
    """It is from an amendment that names no diagnosis, so its values and features replace the earlier ones."""


@dataclass(slots=True, eq=False)
class FindingEntry:
    """A finding while it is being gathered, with the mentions that it rests on."""

    term: str
    mention: Mention
    span: Span
    is_listed: bool
    """It is an item of a numbered list in known words, so it stands on its own even beside a like one."""
    is_located: bool
    """Its sentence may be about another place than the specimen as a whole."""
    values: dict[str, Value] = field(default_factory=dict)
    accompanied_by: list[str] = field(default_factory=list)
    favored: str | None = None
    worded_values: list[tuple[Meaning, Concept]] = field(default_factory=list)

    def finding(self) -> Finding:
        return Finding(self.term, tuple(self.values.items()), tuple(self.accompanied_by), self.favored)

    def narrow_to(self, term: Term) -> None:
        self.term, self.mention.is_partly_known = term.name, False
        self.values = {name: value for name, value in self.values.items() if name in term.attributes}


@dataclass(slots=True)
class LinkedFindings:
    entries: list[FindingEntry] = field(default_factory=list)
    notes: dict[str, tuple[Value, Span]] = field(default_factory=dict)
    unlinked: set[Mention] = field(default_factory=set)
    contradictions: list[str] = field(default_factory=list)
