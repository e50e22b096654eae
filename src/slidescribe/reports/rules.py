"""What follows from a report's values, and what cannot hold together. The rules themselves are vocabulary rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product

from slidescribe.reports.attributes import inferred
from slidescribe.reports.extraction.concepts import Span
from slidescribe.reports.extraction.matching import match_concepts
from slidescribe.reports.extraction.pipeline import DEFAULT_STAGES, statements_in
from slidescribe.reports.report import Finding, Problem, ProblemKind, Report, Value
from slidescribe.reports.vocabulary import Assertion, Attribute, Severity, Stance, Vocabulary
from slidescribe.reports.vocabulary.schema import Rule

_IMPLIED_WITHIN = 0.1


def derive(report: Report, vocabulary: Vocabulary) -> Report:
    """Fill in every value that follows from others, overwriting what stood there."""
    findings = (_with_values(f, dict(f.attributes) | _derived_values(f, vocabulary)) for f in report.findings)
    return replace(report, findings=tuple(inferred(findings, vocabulary)))


def stated(report: Report, vocabulary: Vocabulary) -> Report:
    """Drop the values that follow from others. A grade given without its components stays."""
    findings = (_with_values(finding, stated_values(finding, vocabulary)) for finding in report.findings)
    return replace(report, findings=tuple(findings))


def stated_values(finding: Finding, vocabulary: Vocabulary) -> dict[str, Value]:
    derived = _derived_values(finding, vocabulary)
    return {name: value for name, value in finding.attributes if name not in derived}


def completed(finding: Finding, vocabulary: Vocabulary) -> Finding:
    """Fill in the derived values that are missing, and keep those that are given, right or wrong."""
    derived = _derived_values(finding, vocabulary)
    return _with_values(finding, derived | dict(finding.attributes)) if derived else finding


def follows(finding: Finding, attribute: str, vocabulary: Vocabulary) -> bool:
    """Whether a finding's value is just what its other values give."""
    return finding.get(attribute) == _derived_values(finding, vocabulary).get(attribute)


def allowed_range(finding: Finding, attribute: str, vocabulary: Vocabulary) -> tuple[int, int]:
    """Give the bounds of a quantity or a numbered grade, given the finding's other values."""
    row = vocabulary.attribute(attribute)
    numbers = [value for value in row.values if isinstance(value, int)] or row.range
    low, high = min(numbers), max(numbers)
    for rule in _rules_for(finding, None, vocabulary):
        if rule.attribute == attribute and rule.range:
            low, high = max(low, rule.range[0]), min(high, rule.range[1])
    return low, high


def implied_value(finding: Finding, attribute: str, vocabulary: Vocabulary) -> float | None:
    """Give a quantity that the finding's other values all but settle, as 3+3 does the share of pattern 4."""
    (low, high), (least, most) = vocabulary.attribute(attribute).range, allowed_range(finding, attribute, vocabulary)
    return (least + most) / 2 if most - least <= _IMPLIED_WITHIN * (high - low) else None


def severity_of(report: Report, vocabulary: Vocabulary) -> Severity:
    """Give the gravest severity in a report. A suspected term counts; doubt or unknown text is at least UNKNOWN."""
    severities = [
        vocabulary.term(name, report.organ).severity for finding in report.findings for name in _terms(finding)
    ]
    severities += (severity_of_unknown(wording, vocabulary) for wording in report.unclear)
    return max(severities if report.findings and not report.doubt else [Severity.UNKNOWN, *severities])


def contradictions(report: Report, vocabulary: Vocabulary) -> list[Problem]:
    """List each broken grading rule, and each two statements that cannot both hold of one specimen."""
    messages = [
        message
        for finding in report.findings
        for message in (*_wrong_grades(finding, vocabulary), *_broken_rules(finding, report, vocabulary))
    ]
    messages += _denials(report, vocabulary)
    return [Problem(ProblemKind.CONTRADICTION, message) for message in dict.fromkeys(messages)]


def _terms(finding: Finding) -> tuple[str, ...]:
    return finding.term, *finding.terms


def _with_values(finding: Finding, values: Mapping[str, Value]) -> Finding:
    return replace(finding, attributes=tuple(values.items()))


@lru_cache(maxsize=16)
def _derived_rows(vocabulary: Vocabulary) -> list[Attribute]:
    return [attribute for attribute in vocabulary.attributes.values() if attribute.derived_from]


def _derived_values(finding: Finding, vocabulary: Vocabulary) -> dict[str, Value]:
    values = dict(finding.attributes)
    rows = (row for row in _derived_rows(vocabulary) if row.derived_from[0] in values)
    return {row.name: value for row in rows if (value := row.derived(values)) is not None}


def _wrong_grades(finding: Finding, vocabulary: Vocabulary) -> Iterator[str]:
    values = dict(finding.attributes)
    given = [row for row in _derived_rows(vocabulary) if row.name in values]
    for inputs in dict.fromkeys(row.derived_from for row in given):
        grades = [row for row in given if row.derived_from == inputs]
        # Where inputs are missing ("Gleason score 7, grade group 5"), some choice of them must give every grade.
        choices = ([values[name]] if name in values else vocabulary.attribute(name).values for name in inputs)
        guesses = (dict(zip(inputs, choice, strict=True)) for choice in product(*choices))
        if not any(all(row.derived(guess) == values[row.name] for row in grades) for guess in guesses):
            yield from _explanations(grades, values, vocabulary)


def _explanations(grades: Sequence[Attribute], values: Mapping[str, Value], vocabulary: Vocabulary) -> Iterator[str]:
    def listed(names: Sequence[str]) -> str:
        return " and ".join(f"{vocabulary.attribute(name).label} {values[name]}" for name in names if name in values)

    inputs = grades[0].derived_from
    wrong = [(row, right) for row in grades if (right := row.derived(values)) not in (None, values[row.name])]
    for row, right in wrong:
        yield f"With {listed(inputs)}, the {row.label} is {right}, not {values[row.name]}."
    if not wrong:
        yield f"No tumor has {listed([*inputs, *(row.name for row in grades)])}."


def _rules_for(finding: Finding, organ: str | None, vocabulary: Vocabulary) -> Iterator[Rule]:
    values, term = dict(finding.attributes), vocabulary.term(finding.favored or finding.term, organ)
    for rule in vocabulary.rows.rule:
        applies = not rule.term or vocabulary.is_a(term.about or term.name, rule.term, organ)
        if applies and rule.when.items() <= values.items():
            yield rule


def _broken_rules(finding: Finding, report: Report, vocabulary: Vocabulary) -> Iterator[str]:
    values, broken = dict(report.notes + finding.attributes), set()
    for rule in _rules_for(finding, report.organ, vocabulary) if values else ():
        value, attribute = values.get(rule.attribute), vocabulary.attribute(rule.attribute)
        outside = rule.range and isinstance(value, int | float) and not rule.range[0] <= value <= rule.range[1]
        if (outside or value in rule.never) and rule.attribute not in broken:
            broken.add(rule.attribute)
            yield f"{rule.name}, but the {attribute.label} is {value}{attribute.unit}." if outside else f"{rule.name}."


def _denials(report: Report, vocabulary: Vocabulary) -> Iterator[str]:
    """Yield terms both stated and denied. A negative finding denies across the report, "without" only in its own."""
    named = [{*_terms(finding), *_asserted_terms(finding, vocabulary)} for finding in report.findings]
    scopes = [({finding.term for finding in report.findings}, set[str]().union(*named))]
    scopes += ((set(finding.accompanied_by), names) for finding, names in zip(report.findings, named, strict=True))
    for deniers, names in scopes:
        for denier in sorted(deniers):
            ruled_out = vocabulary.term(denier, report.organ).rules_out
            for name in sorted(names) if ruled_out else ():
                term = vocabulary.term(name, report.organ)
                if term.stance is Stance.PRESENT and any(vocabulary.is_a(name, out, report.organ) for out in ruled_out):
                    yield f'"{denier}" and "{name}" cannot both hold.'


def _asserted_terms(finding: Finding, vocabulary: Vocabulary) -> Iterator[str]:
    return filter(None, (vocabulary.attribute(name).asserts.get(str(value)) for name, value in finding.attributes))


@lru_cache(maxsize=4096)
def severity_of_unknown(wording: str, vocabulary: Vocabulary) -> Severity:
    """Estimate the severity of words that were not understood: at least UNKNOWN. Negated words do not count."""
    concepts = match_concepts(wording, Span(0, len(wording)), vocabulary)
    severities = [Severity.UNKNOWN]
    for statement in statements_in(wording, concepts, vocabulary, DEFAULT_STAGES):
        for mention in statement.mentions:
            if mention.assertion in (Assertion.PRESENT, Assertion.POSSIBLE):
                row = vocabulary.term(mention.term.name) if mention.term else mention.cue
                severities += [row.severity if mention.severity is None else mention.severity] if row else []
    return max(severities)
