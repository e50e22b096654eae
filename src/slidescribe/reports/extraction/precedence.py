"""Choosing the sections that a specimen's findings come from. An amendment takes precedence over all."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from slidescribe.reports.extraction.entries import Statement
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.extraction.scopes import SET_ASIDE
from slidescribe.reports.vocabulary import Assertion, SectionKind, Severity, Term, Vocabulary

Statements = Mapping[SectionKind, Sequence[Statement]]

_ADDING: tuple[SectionKind, ...] = ("microscopy", "addendum", "comment")


class Precedence(NamedTuple):
    kinds: tuple[SectionKind, ...]
    """Those that give the findings."""
    adding: tuple[SectionKind, ...] = ()
    """Those that may narrow a finding, or give a grade that it lacks."""
    ambiguity: str | None = None
    """Why the findings cannot be taken for granted."""


def choose_sections(
    statements: Statements, has_a_header: bool, is_a_resection: bool, vocabulary: Vocabulary
) -> Precedence:
    if len(statements) == 1 and "specimen" not in statements:
        return Precedence(tuple(statements))

    def stated(*kinds: SectionKind) -> list[tuple[Mention, Term]]:
        return [pair for kind in kinds for pair in diagnoses_in(statements.get(kind, ()), vocabulary)]

    amended = [(one, term) for one, term in stated("amendment") if term.role == "diagnosis" and not term.placeholder]
    if any(one.is_stated and not term.generic and not one.is_metastatic for one, term in amended) or (
        amended and not is_a_resection
    ):
        return Precedence(("amendment",), ("diagnosis", "synoptic") if is_a_resection else ())
    choices: list[tuple[SectionKind, ...]] = [("diagnosis", "synoptic"), ("microscopy",), ("untitled",), ("addendum",)]
    if has_a_header and any(
        one.is_stated and not vocabulary.is_bare_metastasis(term.name) for one, term in stated("untitled")
    ):
        choices.insert(1, choices.pop(2))
    kinds = next((kinds for kinds in (*choices, ("specimen",)) if stated(*kinds)), None)
    if kinds is None:
        return Precedence(next((kinds for kinds in choices if not statements.keys().isdisjoint(kinds)), ("specimen",)))
    opening = _gravest(stated("untitled"))
    if kinds[0] == "diagnosis" and opening is Severity.MALIGNANT and _gravest(stated(*kinds)) <= opening:
        # In a resection, or above a table, the opening text is a diagnosis whose heading was lost.
        is_a_diagnosis = is_a_resection or (
            has_a_header and ("diagnosis" not in statements or _gravest(stated(*kinds)) is opening)
        )
        is_first = has_a_header or _gravest(stated(*kinds)) < opening
        kinds = (("untitled", *kinds) if is_first else (*kinds, "untitled")) if is_a_diagnosis else kinds
    primary, adding = stated(*kinds), tuple(kind for kind in _ADDING if kind not in kinds)
    if kinds in (("untitled",), ("specimen",)) and ("diagnosis" in statements or kinds == ("specimen",)):
        return Precedence(kinds, adding, "What stands under its diagnosis heading is not understood.")

    gravest = _gravest(primary, hedged_too=True)
    is_open = _gravest(primary) < gravest or gravest is Severity.UNKNOWN
    if "addendum" in adding and (added := [pair for pair in stated("addendum") if not pair[0].is_metastatic]):
        if _gravest(added) > max(gravest, Severity.BENIGN) or (is_open and any(one.is_stated for one, _ in added)):
            return Precedence(("addendum",))
        if not is_a_resection and any(_retracts(mention, term, primary, vocabulary) for mention, term in added):
            return Precedence(
                kinds, adding, "Its addendum gives another diagnosis, and does not say that it amends the first."
            )
    for kind in ("microscopy", "untitled"):
        if kind not in kinds and _gravest(stated(kind)) > max(gravest, Severity.PREMALIGNANT):
            ambiguity = f"Its {kind.replace('untitled', 'opening')} names a cancer that its diagnosis does not."
            is_silent = kind == "microscopy" or all(term.unspecific for _, term in primary)
            return Precedence((*kinds, kind) if is_silent else kinds, ambiguity=ambiguity)
    return Precedence(kinds, adding)


def secondary_statements(statements: Statements, primary: Precedence) -> Iterator[Statement]:
    for kind in primary.adding:
        yield from (one._replace(only_adds=True) for one in statements.get(kind, ()))
    if "amendment" not in primary.kinds:
        yield from (one._replace(amends=True) for one in statements.get("amendment", ()))


def diagnoses_in(statements: Sequence[Statement], vocabulary: Vocabulary) -> Iterator[tuple[Mention, Term]]:
    """Yield what is said of the specimen at hand, whether it is found, denied or suspected."""
    for statement in statements:
        for mention in statement.mentions:
            is_elsewhere = mention.topic and mention.assertion is not Assertion.PRESENT
            if mention.term and mention.assertion not in SET_ASIDE and not is_elsewhere:
                term = vocabulary.term(mention.term.name)
                if term.role == "diagnosis" or term.severity < Severity.MALIGNANT:
                    yield mention, term


def names_a_cancer(statements: Sequence[Statement], vocabulary: Vocabulary) -> bool:
    return _gravest(list(diagnoses_in(statements, vocabulary))) >= Severity.IN_SITU


def _gravest(stated: Sequence[tuple[Mention, Term]], hedged_too: bool = False) -> Severity:
    return max(
        (
            mention.severity or term.severity
            for mention, term in stated
            if (mention.is_stated or (hedged_too and mention.assertion is Assertion.POSSIBLE))
            and not (term.unspecific and term.severity is Severity.UNKNOWN)
        ),
        default=Severity.NON_NEOPLASTIC,
    )


def _retracts(mention: Mention, term: Term, primary: Sequence[tuple[Mention, Term]], vocabulary: Vocabulary) -> bool:
    grave = [
        known for one, known in primary if one.assertion is not Assertion.ABSENT and known.severity > Severity.BENIGN
    ]
    if term.role != "diagnosis" or not grave or term.placeholder:
        return False
    is_related = any(vocabulary.are_related(term.name, known.name) for known in grave)
    return is_related if mention.assertion is not Assertion.PRESENT else not is_related and mention.is_stated
