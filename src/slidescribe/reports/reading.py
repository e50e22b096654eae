"""What parsing has gathered from a text, with the place of each part, so that its wording can be learned."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from slidescribe.reports.pieces import Piece
from slidescribe.reports.problems import Problem
from slidescribe.reports.report import Finding, Value
from slidescribe.reports.words import Word, one_line

Place = Literal["organ", "procedure", "diagnosis", "feature", "remark"]


class Span(NamedTuple):
    start: int
    end: int


class Written(NamedTuple):
    """A finding where it stands."""

    finding: Finding
    span: Span
    term_span: Span
    numbers: tuple[tuple[str, Word], ...] = ()
    """Each attribute that a number gives, with that number."""


class Unread(NamedTuple):
    """Text that was not understood."""

    span: Span
    place: Place | None = None
    """What `phrase` would be if it were learned. None: it must not be."""
    phrase: str = ""


@dataclass(slots=True)
class Reading:
    text: str
    specimen: dict[str, tuple[str, Span]] = field(default_factory=dict)
    """The "organ" and the "procedure"."""
    findings: list[Written] = field(default_factory=list)
    notes: dict[str, tuple[Value, Span]] = field(default_factory=dict)
    unread: list[Unread] = field(default_factory=list)
    mends: list[Word] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def organ(self) -> str | None:
        return self.specimen["organ"][0] if "organ" in self.specimen else None

    @property
    def procedure(self) -> str | None:
        return self.specimen["procedure"][0] if "procedure" in self.specimen else None

    @property
    def has_several_specimens(self) -> bool:
        """Whether a heading that is not understood ("B. Right apex:") stands between two findings."""
        if len(self.findings) < 2:
            return False
        first, last = self.findings[0].span.start, self.findings[-1].span.start
        ends = (unread.span.end for unread in self.unread if first < unread.span.start < last)
        return any(self.text[end:].lstrip(") ").startswith((":", ";")) for end in ends)

    def note_mends(self, understood: Iterable[Piece]) -> None:
        self.mends += [word for piece in understood for word in piece.words if word.mended]

    def closed(self, span: Span) -> Span:
        """Extend a span over the brackets that it leaves open."""
        start, end = span
        if "(" not in self.text[start:end]:
            return span
        for _ in range(self.text.count("(", start, end) - self.text.count(")", start, end)):
            bracket = self.text.find(")", end)
            if bracket < 0 or any(map(str.isalnum, self.text[end:bracket])):
                break
            end = bracket + 1
        return Span(start, end)

    def quote(self, span: Span) -> str:
        start, end = self.closed(span)
        return one_line(self.text[start:end])
