"""The words that open a specimen: "Colon, sigmoid, biopsy:"."""

from collections.abc import Sequence
from typing import NamedTuple

from slidescribe.reports.extraction.concepts import Concept
from slidescribe.reports.vocabulary import Severity, Vocabulary

_MOST_CONCEPTS = 45
_MOST_AFTER_THE_PROCEDURE = 6
_MOST_LINE_ENDS = 3
_STATING = frozenset({"affirming", "verb"})


class Header(NamedTuple):
    end: int
    """The index of the concept after it."""
    is_strong: bool
    """It names a procedure, and a place or a lesion. A weak one, such as "Left apex:", may be a line of a table."""


def header_at(concepts: Sequence[Concept], first: int, vocabulary: Vocabulary) -> Header | None:
    """Find the longest header that starts at a concept."""
    found: Header | None = None
    procedure, line_ends, depth = -1, 0, 0
    has_place = has_unknown = has_a_term_aside = is_quoted = may_be_the_diagnosis = False
    lesion: Severity | None = None
    """The severity of a term in it. "Colon polyp, biopsy" names what was taken, not what was found."""
    for index in range(first, min(first + _MOST_CONCEPTS, len(concepts))):
        concept = concepts[index]
        senses, gap, after = concept.senses, concept.gap, concept.gap_after
        if index > first and gap.text != " ":
            line_ends += gap.line_ends
            depth = 0 if gap.line_ends else depth + gap.opens - gap.closes
            is_quoted = not (gap.breaks or gap.has_a_quote) if is_quoted else gap.opens_a_quote
            is_cut = gap.bullet or line_ends > _MOST_LINE_ENDS or (gap.full_stop and len(concepts[index - 1].key) > 2)
            is_trailing = not gap.line_ends and (gap.opens or (gap.comma and after.colon and names_a_part(concept)))
            if is_cut or (concept.marker and not is_trailing) or (gap.line_ends and (lesion or 0) > Severity.UNKNOWN):
                break
            if (
                gap.line_ends
                and _may_start_a_header(concept, concepts[index - 1])
                and not (first and concepts[first - 1].marker)
            ):
                break
        is_aside = depth > 0 or is_quoted
        if senses.procedure:
            procedure = index
        elif senses.term and not is_aside:
            term = vocabulary.term(senses.term.name)
            is_the_indication = procedure == index - 2 >= 0 and concepts[index - 1].key in ("of", "for")
            if not (has_place or term.generic or is_the_indication) or (
                found and (found.is_strong or gap.breaks or gap.dash)
            ):
                break
            may_be_the_diagnosis |= procedure >= 0 and not is_the_indication and term.severity is not Severity.UNKNOWN
            lesion = max(lesion or Severity.NON_NEOPLASTIC, term.severity)
        elif senses.term:
            has_a_term_aside = True
        elif senses.names_a_place:
            has_place = True
        elif is_aside:
            pass
        elif senses.before or senses.after or not senses.classes.isdisjoint(_STATING):
            is_a_question = has_place and not found and senses.before in ("possible", "history")
            if not is_a_question and concept.key != "#":
                break
        elif not senses.is_known:
            has_unknown = has_unknown or concept.key.isalpha()
            if found and found.is_strong and gap.breaks:
                break
        elif senses.bears_on_findings and not (senses.classes or senses.detail):
            break
        if not (after.breaks or after.dash):
            continue
        if may_be_the_diagnosis and not after.colon:  # "Colon, biopsy, adenoma; no carcinoma"
            break
        is_closed, goes_on = after.colon or after.semicolon or after.dash, index + 1 < len(concepts)
        if goes_on and not is_closed and "verb" in concepts[index + 1].senses.classes and _is_in_prose(concepts[first]):
            break  # "both of the ureteric resections", and under it "show no malignancy"
        opening = concepts[first].senses
        may_trail = is_closed or (lesion is None and (depth > 0 or opening.names_a_place or opening.detail == "side"))
        may_trail = may_trail and not (found and found.is_strong and not concepts[found.end].gap.semicolon)
        if procedure == index or (procedure >= 0 and index - procedure <= _MOST_AFTER_THE_PROCEDURE and may_trail):
            if lesion is not None and not (after.colon or (goes_on and (is_closed or after.line_ends))):
                break
            implies_an_organ = vocabulary.procedures[concepts[procedure].senses.procedure or ""].organ is not None
            found = Header(index + 1, has_place or lesion is not None or implies_an_organ)
        elif (has_place or procedure >= 0) and not (found and found.is_strong):
            is_plain = lesion is None or (lesion <= Severity.UNKNOWN and goes_on and after.colon)
            is_a_statement = has_a_term_aside and not is_closed  # "Mucosa with dilated veins (hemorrhoids)."
            if is_plain and not is_a_statement and (is_closed or after.closes or not has_unknown):
                found = Header(index + 1, is_strong=False)
        if after.colon and not (goes_on and _goes_on_after_a_colon(concept, concepts[index + 1], found)):
            break
    return found


def names_a_part(concept: Concept) -> bool:
    return concept.marker is not None and concept.marker.names_a_part


def _is_in_prose(opening: Concept) -> bool:
    return not (opening.senses.names_a_place or opening.senses.procedure or opening.senses.detail == "side")


def _may_start_a_header(concept: Concept, last: Concept) -> bool:
    """Whether a line that follows another could as well be the header's first."""
    is_wrapped = (
        concept.gap.comma or last.senses.link or "preposition" in last.senses.classes or last.senses.detail == "side"
    )
    return not is_wrapped and bool(concept.senses.names_a_place or concept.senses.detail == "side")


def _goes_on_after_a_colon(last: Concept, following: Concept, found: Header | None) -> bool:
    """Whether a header continues past a colon, as in "SP: Colon, biopsy" and "Colon: biopsy"."""
    if found and found.is_strong:
        return False
    return bool(following.senses.procedure) or (not found and len(last.key) <= 2)
