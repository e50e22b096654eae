"""The report editor's form. The server works out attributes, derived values and problems, and the page draws them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import zip_longest

from pydantic import BaseModel

from slidescribe.errors import SlidescribeError
from slidescribe.reports.attributes import refined
from slidescribe.reports.fields import Json
from slidescribe.reports.parsing import MAX_CHARACTERS, parse
from slidescribe.reports.render import render
from slidescribe.reports.report import Finding, ProblemKind, Report, Value
from slidescribe.reports.rules import allowed_range, derive, severity_of, stated_values
from slidescribe.reports.vocabulary import Attribute, Kind, Vocabulary
from slidescribe.reports.wording import word_term, word_value
from slidescribe.reports.words import capitalised, one_line
from slidescribe.web.text_edits import with_fields, with_header, with_wording
from slidescribe.web.validation import label_warning, misspelt_diagnoses, save_warnings

_FEW_ATTRIBUTES = 2
# A comma before three digits may separate thousands.
_DECIMAL = re.compile(r"\d+|\d*(?:\.\d+|,\d\d?)")


class FindingFields(BaseModel, str_max_length=MAX_CHARACTERS):
    term: str
    """A term, a synonym or a whole phrase. Empty removes the finding."""
    attributes: dict[str, Value] = {}
    accompanied_by: list[str] = []
    favored: str | None = None


class FormFields(BaseModel, str_max_length=MAX_CHARACTERS):
    """The form of `text` as the reviewer changed it. Its findings keep their order, and new ones come last."""

    text: str = ""
    organ: str | None = None
    procedure: str | None = None
    findings: list[FindingFields] = []
    notes: dict[str, Value] = {}


def form_of_typed_text(text: str, organ: str | None, procedure: str | None, vocabulary: Vocabulary) -> Json:
    """Read what a reviewer typed. A diagnosis typed over the whole report keeps its `organ` and `procedure`."""
    headed = with_header(text, organ, procedure, vocabulary)
    notice = f"Your text names no organ, so {organ} is put before it." if headed != text else None
    return form_of_text(headed, vocabulary) | {"notice": notice}


def form_of_fields(fields: FormFields, vocabulary: Vocabulary) -> Json:
    """Write changed fields into the text, and read it again. The form never shows what the text does not say."""
    organ, procedure = one_line(fields.organ or ""), one_line(fields.procedure or "")
    old = parse(fields.text, vocabulary).report
    wanted = Report(
        organ=vocabulary.organ_named(organ) or organ or None,
        procedure=vocabulary.procedure_named(procedure) or procedure or None,
        findings=(),
        notes=tuple(_checked(fields.notes, vocabulary)),
    )
    findings, wordings, dropped = [], [], []
    for typed, before in zip_longest(fields.findings, old.findings[: len(fields.findings)]):
        if not typed.term.strip():
            continue
        finding = _finding(typed, wanted.organ, vocabulary)
        if not _is_known(finding.term, vocabulary):
            wording, finding = finding.term, _under_its_term(finding, before, wanted, vocabulary)
            wordings.append((finding.term, wording))
        if not before or (before.term, old.organ) != (finding.term, wanted.organ):
            finding, impossible = _with_possible_values(finding, wanted.organ, vocabulary)
            dropped += impossible
        findings += [finding] if finding.term else []
    text = with_fields(fields.text, derive(replace(wanted, findings=tuple(findings)), vocabulary), vocabulary)
    for term, wording in wordings:
        text = with_wording(text, term, wording, vocabulary)
    notice = f"Taken out, since this diagnosis cannot have them here: {', '.join(dropped)}." if dropped else None
    return form_of_text(text, vocabulary) | {"notice": notice, "drops_values": bool(dropped)}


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

    return Finding(
        term=named(typed.term),
        attributes=tuple(_checked(typed.attributes, vocabulary)),
        accompanied_by=tuple(named(name) for name in typed.accompanied_by if name.strip()),
        favored=named(typed.favored) if typed.favored and typed.favored.strip() else None,
    )


def _is_known(name: str, vocabulary: Vocabulary) -> bool:
    about = vocabulary.term(name).about
    return name in vocabulary.terms or (about is not None and _is_known(about, vocabulary))


def _under_its_term(finding: Finding, before: Finding | None, header: Report, vocabulary: Vocabulary) -> Finding:
    """Replace a typed phrase by its main term, and leave out the values that the phrase itself gives.

    A phrase with no known term stands in for the earlier one, so that the values stay beside it.
    """
    read = parse(f"{render(header, vocabulary)}\n{finding.term}", vocabulary).report.findings
    if not read:
        return replace(finding, term=before.term if before else "")
    given = {name for name, _ in read[0].attributes}
    given |= {part for name in given for part in vocabulary.attribute(name).derived_from}
    return replace(finding, term=read[0].term, attributes=tuple(p for p in finding.attributes if p[0] not in given))


def _with_possible_values(finding: Finding, organ: str | None, vocabulary: Vocabulary) -> tuple[Finding, list[str]]:
    """Drop the values that a finding cannot have in `organ`, and return their labels too."""
    possible, values = _attributes_of(finding, organ, vocabulary), refined(finding, organ, vocabulary).attributes
    dropped = [vocabulary.attribute(name).label for name, _ in values if name not in possible]
    return replace(finding, attributes=tuple(pair for pair in values if pair[0] in possible)), dropped


def _checked(values: Mapping[str, Value], vocabulary: Vocabulary) -> Iterator[tuple[str, Value]]:
    for name, typed in values.items():
        if name not in vocabulary.attributes:
            raise SlidescribeError(f"The run's vocabulary has no {name!r}. Load the page again.")
        row = vocabulary.attribute(name)
        value = _number(typed, row.unit) if row.kind is Kind.QUANTITY and isinstance(typed, str) else typed
        if not row.admits(value):
            cure = "one number from {} to {}".format(*row.range) if row.kind is Kind.QUANTITY else "a listed value"
            raise SlidescribeError(f'The {row.label} cannot be "{typed}". Give {cure}, or say it in the text.')
        if value != ():
            yield name, value


def _number(typed: str, unit: str) -> Value:
    """Read a quantity with a decimal point or comma. Anything else, such as "<5" or "5-10", stays text."""
    digits = typed.strip().removesuffix(unit).strip()
    if not _DECIMAL.fullmatch(digits):
        return typed
    number = float(digits.replace(",", "."))
    return int(number) if number.is_integer() else number


def _attributes_of(finding: Finding, organ: str | None, vocabulary: Vocabulary) -> tuple[str, ...]:
    return vocabulary.term(finding.favored or finding.term, organ).attributes


def form_of_text(text: str, vocabulary: Vocabulary) -> Json:
    """Describe a report for the page: the fields of its gravest specimen, its other words, and its problems."""
    parsed = parse(text, vocabulary)
    report, notes = parsed.report, dict(parsed.report.notes)
    # Harmless unknown words stay in the text, and are nothing to mend.
    unclear = tuple(f'"{wording}"' for specimen in parsed.specimens for wording in specimen.report.unclear)
    problems = [p for p in parsed.problems if p.kind is not ProblemKind.UNRECOGNISED or p.message.endswith(unclear)]
    problems += misspelt_diagnoses(parsed, vocabulary)
    return {
        "text": text,
        "problems": [{"kind": problem.kind, "message": problem.message} for problem in problems],
        "warnings": save_warnings(parsed, vocabulary),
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
        "part": parsed.gravest.part if len(parsed.specimens) > 1 else None,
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
