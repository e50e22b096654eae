"""How a set of reports words and lays out its fields, as templates. learning.py cuts them from the reports."""

from collections.abc import Mapping

from slidescribe.reports.lexicon import SLOT
from slidescribe.reports.report import Finding, Report, Value
from slidescribe.reports.rules import stated_values
from slidescribe.reports.vocabulary import ARISING_FROM, Vocabulary
from slidescribe.reports.words import ROMAN

_ANY_ORGAN = "*"


def habit(subject: str, organ: str | None, vocabulary: Vocabulary) -> str | None:
    """Find the template for `subject` in this organ, or else in any."""
    return next(filter(None, map(vocabulary.rows.habits.get, habit_keys(subject, organ))), None)


def habit_keys(subject: str, organ: str | None) -> tuple[str, str]:
    return f"{organ}|{subject}", f"{_ANY_ORGAN}|{subject}"


def finding_subject(finding: Finding, vocabulary: Vocabulary) -> str:
    """Findings that differ only in their numbers share a template."""
    values = stated_values(finding, vocabulary).items()
    described = (name if isinstance(value, int | float) else f"{name}={value}" for name, value in values)
    return "|".join(["finding", finding.term, finding.favored or "", *finding.accompanied_by, *described])


def note_subject(name: str, value: Value) -> str:
    return f"note|{name}={value}"


def layout_subject(report: Report) -> str:
    findings = "".join("b" if is_background(finding) else "f" for finding in report.findings)
    return f"layout|{bool(report.organ)}|{bool(report.procedure)}|{findings}|{len(report.notes)}"


def is_background(finding: Finding) -> bool:
    """Whether a finding is written on the line of the one before: "..., arising from an adenoma"."""
    return finding.term.startswith(ARISING_FROM)


def fill(template: str, values: Mapping[str, object]) -> str:
    def written(name: str, form: str | None) -> str:
        value = values[name]
        return (
            ROMAN[value - 1] if form == "roman" and isinstance(value, int) and 0 < value <= len(ROMAN) else str(value)
        )

    return SLOT.sub(
        lambda slot: written(slot["name"], slot["unspoken"]) if slot["name"] in values else slot[0], template
    )
