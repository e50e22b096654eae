"""The report editor's form. The server works out attributes, derived values and problems, and the page draws them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from pydantic import BaseModel

from slidescribe.errors import SlidescribeError
from slidescribe.reports.attributes import refined
from slidescribe.reports.fields import Json
from slidescribe.reports.parsing import MAX_CHARACTERS, parse
from slidescribe.reports.report import Detail, Finding, ProblemKind, Report, Value
from slidescribe.reports.rules import allowed_range, derive, severity_of, stated_values
from slidescribe.reports.vocabulary import Attribute, Kind, Vocabulary
from slidescribe.reports.wording import word_term, word_value
from slidescribe.reports.words import capitalised, one_line
from slidescribe.web.specimens import DetailFields, SpecimenText, join_specimens, split_specimens
from slidescribe.web.validation import label_warning, misspelt_diagnoses, save_warnings

_FEW_ATTRIBUTES = 2


class FindingFields(BaseModel, str_max_length=MAX_CHARACTERS):
    term: str
    attributes: dict[str, Value] = {}
    accompanied_by: list[str] = []
    favored: str | None = None
    retyped: bool = False
    """The term or the organ has just changed, so values that it cannot have are dropped."""


class Fields(BaseModel, str_max_length=MAX_CHARACTERS):
    """The form as the reviewer filled it in. A name may be a synonym, or unknown to the vocabulary."""

    organ: str | None = None
    procedure: str | None = None
    findings: list[FindingFields] = []
    notes: dict[str, Value] = {}
    unclear: list[str] = []
    details: list[DetailFields] = []
    specimens: list[SpecimenText] = []
    """Of a report that has several. The fields above are those of the one with no text."""


def form_of_text(text: str, vocabulary: Vocabulary) -> Json:
    return _form(*split_specimens(text, vocabulary), text, vocabulary)


def form_of_fields(fields: Fields, vocabulary: Vocabulary) -> Json:
    organ, procedure = one_line(fields.organ or ""), one_line(fields.procedure or "")
    organ = vocabulary.organ_named(organ) or organ
    findings = (_finding(typed, organ or None, vocabulary) for typed in fields.findings if typed.term.strip())
    report = Report(
        organ=organ or None,
        procedure=vocabulary.procedure_named(procedure) or procedure or None,
        findings=tuple(findings),
        notes=tuple(_checked(fields.notes, vocabulary)),
        unrecognised=tuple(filter(None, map(one_line, fields.unclear))),
        details=tuple(Detail(one.kind, one_line(one.text)) for one in fields.details if one.text.strip()),
    )
    report = derive(report, vocabulary)
    specimens = [one for one in fields.specimens if one.text is None or one.text.strip()]
    specimens = specimens if any(one.text for one in specimens) else []
    return _form(report, specimens, join_specimens(report, specimens, vocabulary), vocabulary)


@lru_cache(maxsize=2)
def suggestions(vocabulary: Vocabulary) -> Json:
    def terms(diagnosis: bool) -> list[str]:
        return sorted(capitalised(t.name) for t in vocabulary.terms.values() if (t.role == "diagnosis") == diagnosis)

    return {
        "organs": sorted(vocabulary.organs),
        "procedures": sorted(procedure.name for procedure in vocabulary.rows.procedure),
        "diagnoses": terms(diagnosis=True),
        "features": terms(diagnosis=False),
    }


def _finding(typed: FindingFields, organ: str | None, vocabulary: Vocabulary) -> Finding:
    def named(text: str) -> str:
        text = one_line(text)
        # A negation or a hedge is known by its first words, in lower case.
        return vocabulary.term(text.lower() if vocabulary.qualifier_of(text.lower()) else text, organ).name

    finding = Finding(
        term=named(typed.term),
        attributes=tuple(_checked(typed.attributes, vocabulary)),
        accompanied_by=tuple(named(name) for name in typed.accompanied_by if name.strip()),
        favored=named(typed.favored) if typed.favored and typed.favored.strip() else None,
    )
    if not typed.retyped:
        return finding
    possible = _attributes_of(finding, organ, vocabulary)
    values = refined(finding, organ, vocabulary).attributes
    return replace(finding, attributes=tuple(pair for pair in values if pair[0] in possible))


def _checked(values: Mapping[str, Value], vocabulary: Vocabulary) -> Iterator[tuple[str, Value]]:
    for name, value in values.items():
        if name not in vocabulary.attributes:
            raise SlidescribeError(f"The run's vocabulary has no {name!r}. Load the page again.")
        if not (row := vocabulary.attribute(name)).admits(value):
            cure = "from {} to {}".format(*row.range) if row.kind is Kind.QUANTITY else "that is listed"
            raise SlidescribeError(f"The {row.label} cannot be {value}. Give a value {cure}.")
        if value != ():
            yield name, value


def _attributes_of(finding: Finding, organ: str | None, vocabulary: Vocabulary) -> tuple[str, ...]:
    return vocabulary.term(finding.favored or finding.term, organ).attributes


def _form(report: Report, specimens: Sequence[SpecimenText], text: str, vocabulary: Vocabulary) -> Json:
    notes, parsed = dict(report.notes), parse(text, vocabulary)
    # Harmless unknown words show among the details, and are nothing to mend.
    unclear = tuple(f'"{wording}"' for specimen in parsed.specimens for wording in specimen.report.unclear)
    problems = [p for p in parsed.problems if p.kind is not ProblemKind.UNRECOGNISED or p.message.endswith(unclear)]
    problems += misspelt_diagnoses(parsed, vocabulary)
    return {
        "text": text,
        "problems": [{"kind": problem.kind, "message": problem.message} for problem in problems],
        "has_warnings": bool(save_warnings(parsed, vocabulary)),
        "label_warning": label_warning(parsed, vocabulary),
        "severity": severity_of(parsed.report, vocabulary).label,
        "organ": report.organ,
        "procedure": report.procedure,
        "findings": [_finding_form(finding, report.organ, vocabulary) for finding in report.findings],
        "notes": [
            _control(row, notes.get(name)) | {"usual": name in notes or report.organ in row.organs}
            for name, row in vocabulary.attributes.items()
            if row.is_note
        ],
        "unclear": report.unclear,
        "details": [detail._asdict() for detail in report.details],
        "specimens": [specimen.model_dump() for specimen in specimens],
    }


def _finding_form(finding: Finding, organ: str | None, vocabulary: Vocabulary) -> Json:
    values, stated = dict(finding.attributes), stated_values(finding, vocabulary)
    possible = _attributes_of(finding, organ, vocabulary)

    def is_usual(row: Attribute) -> bool:
        # Adenocarcinoma arises in many organs, and few of their reports list its growth patterns.
        is_rare = row.kind is Kind.SET and len(vocabulary.organs_of(finding.term)) > 1
        is_its_own = finding.term in row.of and not is_rare
        return row.name in values or organ in row.organs or is_its_own or len(possible) <= _FEW_ATTRIBUTES

    controls = [
        _control(row, values.get(name))
        | {
            "derived": name in values and name not in stated,
            "usual": is_usual(row),
            "range": allowed_range(finding, name, vocabulary) if row.kind is Kind.QUANTITY else None,
        }
        for name, row in vocabulary.attributes.items()
        if name in possible or name in values
    ]
    return {
        "term": finding.term,
        "title": capitalised(word_term(finding.term, organ, vocabulary, {})),
        "severity": vocabulary.term(finding.favored or finding.term, organ).severity.label,
        "favored": finding.favored,
        "accompanied_by": finding.accompanied_by,
        "attributes": sorted(controls, key=lambda control: _after_its_inputs(control["name"], vocabulary)),
    }


def _after_its_inputs(name: str, vocabulary: Vocabulary) -> tuple[int, bool]:
    """Sort key that puts a derived value, such as the Gleason score, after its components."""
    order, row = list(vocabulary.attributes), vocabulary.attribute(name)
    return max(map(order.index, row.derived_from or [name])), bool(row.derived_from)


def _control(row: Attribute, value: Value | None) -> Json:
    return {
        "name": row.name,
        "label": capitalised(row.label),
        "kind": row.kind,
        "unit": row.unit,
        "value": value,
        "shown": None if value is None else word_value(row, value) + row.unit,
        "choices": [{"value": choice, "label": word_value(row, choice)} for choice in row.values],
    }
