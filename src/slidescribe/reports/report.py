"""A report as a typed value. Text is only its rendering."""

from dataclasses import dataclass

Value = int | str | tuple[str, ...]


@dataclass(frozen=True)
class Finding:
    """One diagnosis. Terms, attributes and their values go by their names in the vocabulary."""

    term: str
    attributes: tuple[tuple[str, Value], ...] = ()
    """Grades, shares and types as (name, value), sorted by name."""
    accompanied_by: tuple[str, ...] = ()
    """What follows "with": erosion, a mucinous component."""
    favored: str | None = None
    """The narrower term of "Non-small cell carcinoma, favor adenocarcinoma"."""

    def get(self, attribute: str) -> Value | None:
        return dict(self.attributes).get(attribute)


@dataclass(frozen=True)
class Report:
    """Reports with the same fields are equal, however they were worded."""

    organ: str | None
    procedure: str | None
    findings: tuple[Finding, ...]
    notes: tuple[tuple[str, Value], ...] = ()
    """Attributes of the whole specimen, such as whether it includes muscle proper."""
    unrecognised: tuple[str, ...] = ()
    """Text that was not understood, word for word."""
