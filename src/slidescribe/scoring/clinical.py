"""A score from 0 to 1 for what a report means. docs/scoring.md gives the formula and its reasons.

It knows no diagnosis by name: hierarchy, severity and the kinds of attributes all come from the vocabulary.
"""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

from slidescribe.cases.ids import fold
from slidescribe.reports.harmonising import essence
from slidescribe.reports.labels import label_of_case
from slidescribe.reports.parsing import parse_or_refusal
from slidescribe.reports.report import Finding, ProblemKind, Report, Value
from slidescribe.reports.rules import severity_of, severity_of_unknown
from slidescribe.reports.vocabulary import Attribute, Kind, Severity, Stance, Vocabulary
from slidescribe.scoring.comparison import ComparedReport, FieldPair, ReportComparison, StatedFinding

FORMULA_VERSION = 2
_CACHE_SIZE = 4096


class Match(float, Enum):
    """A predicted term's relation to the true one. The value is its credit."""

    SAME = 1.0
    HEDGED = 0.8
    PARENT = 0.7
    ANCESTOR = 0.6
    COMMITTED = 0.55
    """Asserts what the reference only favors."""
    NARROWER = 0.45
    SIBLING = 0.3
    AS_GRAVE = 0.2
    UNRELATED = 0.1
    DENIED = 0.0


_OVER_SPECIFIC = (Match.NARROWER, Match.COMMITTED)

# What a finding's credit is made of.
TERM_WEIGHT = 6
DETAIL_WEIGHTS = {Kind.ORDINAL: 6, Kind.QUANTITY: 4, Kind.NOMINAL: 2, Kind.SET: 2}
PART_OF_A_GRADE_WEIGHT = 1
UNVERIFIED_CREDIT = 0.5
FEATURES = "features"

# What a report's credit is made of. Notes are weighed as details.
FINDINGS_WEIGHT = 10
PROCEDURE_WEIGHT = 0.5
SEVERITY_WEIGHTS = {Severity.PREMALIGNANT: 2, Severity.IN_SITU: 3, Severity.MALIGNANT: 4}
PERTINENT_NEGATIVE_WEIGHT = 0.2
"""That of "no atypia" beside a diagnosis. Many pathologists leave it unsaid."""

# What is left of it after an error that changes the patient's care.
MISSED_CANCER = 0.0
FALSE_CANCER = 0.25
WRONG_SEVERITY = 0.5
WRONG_ORGAN = 0.5
NEIGHBOURING_ORGAN = 0.9


class _WeightedCredit(NamedTuple):
    field: FieldPair
    credit: float
    weight: float


class _Similarity(NamedTuple):
    match: Match
    credit: float
    details: list[FieldPair]


_Pairing = dict[tuple[int, int], _Similarity]
"""By the positions of a claim of each side."""


class ClinicalScorer:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.read = cache(self._read)
        self.labels = {name: attribute.label for name, attribute in vocabulary.attributes.items()}
        # Texts that all differ still state the same few findings.
        self._as_scored = cache(self._new_as_scored)
        self._claims = cache(self._new_claims)
        self._similarity = lru_cache(_CACHE_SIZE)(self._new_similarity)
        self._weigh = cache(self._weigh_detail)
        derived = [attribute for attribute in vocabulary.attributes.values() if attribute.derived_from]
        self.parts_of_grades = {name for attribute in derived for name in attribute.derived_from}
        self.parts_of_grades |= {attribute.name for attribute in derived if not attribute.table}
        self.main_attributes = {n: row for n, row in vocabulary.attributes.items() if n not in self.parts_of_grades}

    def compare(self, reference_text: str, prediction_text: str) -> ReportComparison:
        reference, prediction = self.read(reference_text), self.read(prediction_text)
        expected, given = reference.report, prediction.report
        pairing = self._pair_claims(reference, prediction)
        notes = self._details(dict(expected.notes), dict(given.notes)) if expected.notes or given.notes else []
        same_procedure = not expected.procedure or expected.procedure == given.procedure
        content = _weighted_mean(
            (_findings_credit(reference, prediction, pairing), FINDINGS_WEIGHT),
            (same_procedure, PROCEDURE_WEIGHT),
            *[(note.credit, note.weight) for note in notes],
        )
        # A reference of which nothing was read has the fields of the empty text, which must not earn by that.
        is_answered = bool(prediction_text.strip())
        exact = is_answered and expected == given
        credit = is_answered * content * _harm(reference, prediction) * _organ_credit(reference, prediction)
        return ReportComparison(
            reference,
            prediction,
            clinical=1.0 if exact else credit,
            exact=exact,
            partners={row: (prediction.claims[column], alike.details) for (row, column), alike in pairing.items()},
            notes=[note.field for note in notes],
            missed_cancer=_misses_cancer(reference, prediction),
            overcalled=_overcalls(reference, prediction),
            over_specified=any(alike.match in _OVER_SPECIFIC for alike in pairing.values()),
        )

    def _read(self, text: str) -> ComparedReport:
        parsed = parse_or_refusal(text, self._vocabulary)
        label = label_of_case(parsed, self._vocabulary)
        report = self._as_scored(label.report or parsed.report, bool(label.report))
        if not report.findings:
            # With no diagnosis beside them, no words are a mere detail.
            words = dict.fromkeys([*report.unrecognised, *(detail.text for detail in report.details)])
            report = replace(report, unrecognised=tuple(words), details=())
        claims = self._claims(report.findings, report.organ)
        claims += tuple(
            _unknown_claim(fold(words), severity_of_unknown(words, self._vocabulary)) for words in report.unclear
        )
        organ = self._vocabulary.organs.get(report.organ or "")
        return ComparedReport(
            report,
            organ_group=(organ and organ.part_of) or report.organ,
            claims=tuple(sorted(claims, key=lambda claim: -claim.weight)),
            severity=severity_of(report, self._vocabulary) if claims else Severity.UNKNOWN,
            contradicts_itself=any(problem.kind is ProblemKind.CONTRADICTION for problem in parsed.problems),
            is_gravest_of_several=len(parsed.specimens) > 1 and (label.is_the_main_tumor or not label.report),
        )

    def _new_as_scored(self, report: Report, is_a_label: bool) -> Report:
        """A report that gives no label keeps its negatives: one of them may be what contradicts it."""
        report, term = self._essence(report) if is_a_label else report, self._vocabulary.term
        alike = (replace(one, term=term(one.term, report.organ).scored_as or one.term) for one in report.findings)
        return replace(report, findings=tuple(dict.fromkeys(alike)))

    def _essence(self, label: Report) -> Report:
        """Beside "suspicious for carcinoma" or "insufficient", a negative answers what the diagnosis leaves open."""
        plain = essence(label, self._vocabulary)
        terms = (self._vocabulary.term(one.term, label.organ) for one in plain.findings)
        gravest = max(terms, key=lambda term: (term.severity, term.stance is not Stance.HEDGED))
        if gravest.stance is not Stance.HEDGED and gravest.severity is not Severity.UNKNOWN:
            return plain
        negatives = sorted({*label.findings} - {*plain.findings}, key=lambda one: one.term)
        return replace(plain, findings=(*plain.findings, *negatives))

    def _new_claims(self, findings: tuple[Finding, ...], organ: str | None) -> tuple[StatedFinding, ...]:
        claims = [self._claim(finding, organ) for finding in findings]
        if all(claim.denies for claim in claims):
            return tuple(claims)
        return tuple(replace(claim, weight=PERTINENT_NEGATIVE_WEIGHT) if claim.denies else claim for claim in claims)

    def _claim(self, finding: Finding, organ: str | None) -> StatedFinding:
        term = self._vocabulary.term(finding.term, organ)
        severity = severity_of(Report(organ, None, (finding,)), self._vocabulary)
        return StatedFinding(
            term=finding.term,
            severity=severity,
            ancestors=self._vocabulary.ancestors(finding.term, organ),
            leans_to=term.about if term.stance is Stance.HEDGED else finding.favored,
            details=dict(finding.attributes) | ({FEATURES: finding.accompanied_by} if finding.accompanied_by else {}),
            weight=SEVERITY_WEIGHTS.get(severity, 1),
            denies=term.rules_out,
        )

    def _pair_claims(self, reference: ComparedReport, prediction: ComparedReport) -> _Pairing:
        """Pair the claims one to one, the most alike first, and equally alike ones in their order."""
        expected, given = reference.claims, prediction.claims
        if len(expected) == len(given) == 1:
            return {(0, 0): self._similarity(*expected, *given)}
        pairs, row_groups, column_groups = _group_claims(expected, given)
        by_score: dict[tuple[Match, float], dict[int, list[deque[int]]]] = defaultdict(lambda: defaultdict(list))
        for (group, rows), columns in product(enumerate(row_groups), column_groups):
            alike = self._similarity(expected[rows[0]], given[columns[0]])
            by_score[alike.match, alike.credit][group].append(columns)
        for level in sorted(by_score, reverse=True):
            for row, group in sorted((row, n) for n in by_score[level] for row in row_groups[n]):
                if row not in pairs and (free := [columns for columns in by_score[level][group] if columns]):
                    pairs[row] = min(free, key=lambda columns: columns[0]).popleft()
        return {(row, column): self._similarity(expected[row], given[column]) for row, column in pairs.items()}

    def _new_similarity(self, expected: StatedFinding, given: StatedFinding) -> _Similarity:
        match = _match(expected, given)
        if not (expected.details or given.details):
            return _Similarity(match, match, [])
        details = self._details(expected.details, given.details)
        detail_credit = _weighted_mean((1, TERM_WEIGHT), *[(detail.credit, detail.weight) for detail in details])
        return _Similarity(match, match * detail_credit, [detail.field for detail in details])

    def _details(self, expected: Mapping[str, Value], given: Mapping[str, Value]) -> list[_WeightedCredit]:
        for special in self._vocabulary.refinements:
            if special.name in expected or special.name in given:
                expected, given = _read_as(special, expected), _read_as(special, given)
        return [self._weigh(name, expected.get(name), given.get(name)) for name in {**expected, **given}]

    def _weigh_detail(self, name: str, expected: Value | None, given: Value | None) -> _WeightedCredit:
        attribute, field = self._vocabulary.attributes.get(name), FieldPair(name, expected, given)
        kind = attribute.kind if attribute else Kind.SET
        weight = PART_OF_A_GRADE_WEIGHT if name in self.parts_of_grades else DETAIL_WEIGHTS[kind]
        if expected is None or given is None:
            return _WeightedCredit(field, UNVERIFIED_CREDIT if expected is None else 0, weight)
        if isinstance(expected, tuple) and isinstance(given, tuple):
            return _WeightedCredit(field, len({*expected} & {*given}) / len({*expected, *given}), weight)
        if attribute and kind is Kind.ORDINAL:
            ranks = attribute.values.index(expected), attribute.values.index(given)
            distance = abs(ranks[0] - ranks[1]) / max(len(attribute.values) - 1, 1)
            return _WeightedCredit(field._replace(ranks=ranks), 1 - distance, weight)
        if attribute and kind is Kind.QUANTITY and isinstance(expected, int | float) and isinstance(given, int | float):
            distance = abs(given - expected) / max(attribute.range[1] - attribute.range[0], 1)
            return _WeightedCredit(field._replace(error=given - expected), 1 - distance, weight)
        return _WeightedCredit(field, field.right, weight)


def _read_as(special: Attribute, details: Mapping[str, Value]) -> Mapping[str, Value]:
    """A plain "grade 2" agrees with a Nottingham grade 2."""
    if special.name in details:
        return details
    return {
        special.name if name == special.refines and special.admits(value) else name: value
        for name, value in details.items()
    }


@lru_cache(_CACHE_SIZE)
def _unknown_claim(words: str, severity: Severity) -> StatedFinding:
    return StatedFinding(words, severity, (), None, {}, SEVERITY_WEIGHTS.get(severity, 1))


def _group_claims(
    expected: Sequence[StatedFinding], given: Sequence[StatedFinding]
) -> tuple[dict[int, int], list[deque[int]], list[deque[int]]]:
    """Pair equal unknown words by position, and group each side's other positions where they match all claims alike.

    Unknown words differ only in severity then, so a report with thousands of them has few groups to compare.
    """
    related = (one for one in (*expected, *given) if one.ancestors or one.leans_to or one.details or one.denies)
    known = {term for claim in related for term in (claim.term, claim.leans_to, *claim.ancestors, *claim.denies)}
    columns_of: dict[str, deque[int]] = defaultdict(deque)
    for column, claim in enumerate(given):
        if claim.term not in known:
            columns_of[claim.term].append(column)
    pairs = {row: same.popleft() for row, claim in enumerate(expected) if (same := columns_of.get(claim.term))}

    def groups(claims: Sequence[StatedFinding], paired: set[int]) -> list[deque[int]]:
        positions: dict[StatedFinding | Severity, deque[int]] = defaultdict(deque)
        for position, claim in enumerate(claims):
            if position not in paired:
                positions[claim if claim.term in known else claim.severity].append(position)
        return list(positions.values())

    return pairs, groups(expected, set(pairs)), groups(given, set(pairs.values()))


def _match(expected: StatedFinding, given: StatedFinding) -> Match:
    if expected.term == given.term:
        if expected.leans_to == given.leans_to:
            return Match.SAME
        return Match.SIBLING if expected.leans_to and given.leans_to else Match.HEDGED
    if _denies(expected, given) or _denies(given, expected):
        return Match.DENIED
    if given.leans_to and given.leans_to in (expected.term, expected.leans_to):
        return Match.HEDGED
    if expected.leans_to == given.term:
        return Match.COMMITTED
    if given.term in expected.ancestors and not given.leans_to:
        return Match.PARENT if given.term == expected.ancestors[0] else Match.ANCESTOR
    if expected.term in given.ancestors and not expected.leans_to:
        return Match.NARROWER
    if {expected.term, *expected.ancestors[:1]} & {given.term, *given.ancestors[:1]}:
        return Match.SIBLING
    return Match.AS_GRAVE if expected.severity is given.severity is not Severity.UNKNOWN else Match.UNRELATED


def _denies(claim: StatedFinding, other: StatedFinding) -> bool:
    return bool(claim.denies) and not {other.term, *other.ancestors}.isdisjoint(claim.denies)


def _findings_credit(reference: ComparedReport, prediction: ComparedReport, pairing: _Pairing) -> float:
    """An F1 in which graver findings weigh more, so that neither leaving out nor listing everything pays."""
    expected, given = [claim.weight for claim in reference.claims], [claim.weight for claim in prediction.claims]
    earned = sum([alike.credit * (expected[row] + given[column]) for (row, column), alike in pairing.items()])
    return earned / (sum(expected) + sum(given)) if expected or given else 1


def _organ_credit(reference: ComparedReport, prediction: ComparedReport) -> float:
    if reference.report.organ in (None, prediction.report.organ):
        return 1
    return NEIGHBOURING_ORGAN if reference.organ_group == prediction.organ_group else WRONG_ORGAN


def _misses_cancer(reference: ComparedReport, prediction: ComparedReport) -> bool:
    return prediction.severity < Severity.IN_SITU <= reference.severity


def _overcalls(reference: ComparedReport, prediction: ComparedReport) -> bool:
    is_graver = prediction.severity > max(reference.severity, Severity.UNKNOWN)
    return is_graver and reference.severity is not Severity.UNKNOWN


def _harm(reference: ComparedReport, prediction: ComparedReport) -> float:
    if _misses_cancer(reference, prediction) or (reference.claims and not prediction.claims):
        return MISSED_CANCER
    if _overcalls(reference, prediction):
        return FALSE_CANCER if reference.severity < Severity.IN_SITU <= prediction.severity else WRONG_SEVERITY
    return WRONG_SEVERITY if reference.severity > max(prediction.severity, Severity.UNKNOWN) else 1


def _weighted_mean(*credits_and_weights: tuple[float, float]) -> float:
    earned = possible = 0.0
    for credit, weight in credits_and_weights:
        earned += credit * weight
        possible += weight
    return earned / possible
