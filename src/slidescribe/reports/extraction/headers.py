"""The words that open a specimen: "Colon, sigmoid, biopsy:"."""

from collections.abc import Sequence
from typing import NamedTuple

from slidescribe.reports.extraction.concepts import Concept
from slidescribe.reports.vocabulary import Vocabulary

_MOST_CONCEPTS = 45
_MOST_AFTER_THE_PROCEDURE = 6
_MOST_LINE_ENDS = 3


class Header(NamedTuple):
    end: int
    """The index of the concept after it."""
    is_strong: bool
    """It names a procedure, and a place or a lesion. A weak one, such as "Left apex:", may be a line of a table."""


def header_at(concepts: Sequence[Concept], first: int, vocabulary: Vocabulary) -> Header | None:
    """Find the longest header that starts at a concept."""
    found: Header | None = None
    last_procedure, line_ends, depth = -1, 0, 0
    has_place = has_term = has_unknown = is_quoted = False
    for index in range(first, min(first + _MOST_CONCEPTS, len(concepts))):
        concept = concepts[index]
        senses, gap, after = concept.senses, concept.gap, concept.gap_after
        if index > first and not gap.is_plain:
            line_ends += gap.line_ends
            depth += gap.opens - gap.closes
            ends = gap.bullet or line_ends > _MOST_LINE_ENDS or (gap.full_stop and len(concepts[index - 1].key) > 2)
            if concept.mark or ends:
                break
        is_quoted ^= sum(map(gap.text.count, "\"'\u201c\u201d")) % 2 == 1
        is_aside = index > first and (depth > 0 or is_quoted)
        if senses.procedure:
            last_procedure = index
        elif senses.names_a_place:
            has_place = True
        elif senses.term:
            # "Colon polyp, biopsy" names what was taken, not what was found.
            was_taken = has_place or vocabulary.term(senses.term.name).generic
            if not is_aside and (not was_taken or (found and (found.is_strong or gap.breaks or gap.dash))):
                break
            has_term = has_term or not is_aside
        elif senses.before or senses.after or "affirming" in senses.classes or "verb" in senses.classes:
            is_a_question = has_place and not found and senses.before in ("possible", "history")
            if not is_aside and not is_a_question and concept.key != "#":
                break
        elif not senses.is_known and not is_aside:
            has_unknown = has_unknown or concept.key.isalpha()
            if found and found.is_strong and gap.breaks:
                break
        elif senses.values and not is_aside and not (senses.classes or senses.detail):
            break
        if not (after.breaks or after.dash):
            continue
        is_closed = after.colon or after.semicolon or after.dash
        has_procedure = last_procedure >= 0 and index - last_procedure <= _MOST_AFTER_THE_PROCEDURE
        if has_procedure and (last_procedure == index or is_closed or (depth > 0 and not has_term)):
            if has_term and (index + 1 == len(concepts) or not (is_closed or after.line_ends)):
                break
            found = Header(index + 1, has_place or has_term or _implies_an_organ(concepts[last_procedure], vocabulary))
        elif (has_place or last_procedure >= 0) and not (found and found.is_strong):
            is_a_lesion = has_term and index + 1 < len(concepts) and after.colon
            if (is_a_lesion or not has_term) and (is_closed or not has_unknown):
                found = Header(index + 1, is_strong=False)
        if after.colon and not _goes_on_after_a_colon(concepts, index + 1, found):
            break
    return found


def _implies_an_organ(concept: Concept, vocabulary: Vocabulary) -> bool:
    return vocabulary.procedures[concept.senses.procedure or ""].organ is not None


def _goes_on_after_a_colon(concepts: Sequence[Concept], index: int, found: Header | None) -> bool:
    """As in "SP: Colon, biopsy" and "Colon: biopsy"."""
    if index == len(concepts) or (found and found.is_strong):
        return False
    return bool(concepts[index].senses.procedure) or (not found and len(concepts[index - 1].key) <= 2)
