"""Which of a specimen's findings is the main one, and which only refer to another."""

from collections.abc import Sequence

from slidescribe.reports.extraction.entries import FindingEntry, LinkedFindings
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.vocabulary import ARISING_FROM, Severity, Stance, Term, Vocabulary

_BENIGN = "benign tissue"


def is_a_growth(term: Term) -> bool:
    """Whether a term names a tumor, benign or not, that is there."""
    is_named = term.role == "diagnosis" and term.stance is Stance.PRESENT and not term.unspecific
    return is_named and term.severity >= Severity.BENIGN


def rank_of_term(term: Term, mention: Mention) -> tuple[Severity, bool, bool]:
    """Rank a term: the gravest comes first, and among cancers the primary one that is named most exactly."""
    severity = Severity.NON_NEOPLASTIC if term.unspecific and term.severity is Severity.UNKNOWN else term.severity
    is_a_cancer = severity is Severity.MALIGNANT and term.role == "diagnosis"
    is_primary = not mention.is_metastatic and not term.name.startswith("metasta")
    return (
        severity if term.role == "diagnosis" else min(severity, Severity.UNKNOWN),
        is_a_cancer and is_primary,
        is_a_cancer and not term.generic,
    )


def main_entry(entries: Sequence[FindingEntry], organ: str | None, vocabulary: Vocabulary) -> FindingEntry:
    def rank(entry: FindingEntry) -> tuple[object, ...]:
        term = vocabulary.term(entry.favored or entry.term, organ)
        values = entry.mention.term.values if entry.mention.term else ()
        return (
            term.stance is not Stance.ABSENT and not entry.term.startswith(ARISING_FROM),
            term.stance is Stance.PRESENT or term.severity is Severity.NON_NEOPLASTIC,
            *rank_of_term(term, entry.mention),
            term.is_specific and term.severity <= Severity.BENIGN,
            entry.mention.is_concluded and term.severity <= Severity.BENIGN,
            max([value for _, value in values if isinstance(value, int)], default=0),
        )

    return max(entries, key=rank)


def pruned(
    linked: LinkedFindings, has_many_places: bool, organ: str | None, vocabulary: Vocabulary
) -> list[FindingEntry]:
    """Drop what only refers to another finding ("the tumor"), and a denial or a "normal" of another place."""
    if len(linked.entries) < 2:
        return linked.entries
    stated = [(entry, vocabulary.term(entry.term, organ)) for entry in linked.entries]
    present = [(entry, term) for entry, term in stated if term.stance is not Stance.ABSENT]
    named = [entry for entry, term in present if term.severity > Severity.NON_NEOPLASTIC and not term.unspecific]
    # Beside a disease, "normal" is said of something else: "villi of normal height".
    is_diseased = any(term.is_specific and not vocabulary.is_a(term.name, _BENIGN, organ) for _, term in present)
    kept = []
    for entry, term in stated:
        denies = any(vocabulary.is_a(one.name, out, organ) for out in term.rules_out for _, one in present)
        if named and term.unspecific and term.stance is Stance.PRESENT and not entry.is_listed:
            if term.severity > Severity.NON_NEOPLASTIC:
                main_entry(named, organ, vocabulary).accompanied_by += entry.accompanied_by
        elif (denies and (entry.is_located or has_many_places)) or (
            term.scored_as and entry.is_located and is_diseased
        ):
            linked.unlinked.add(entry.mention)
        else:
            kept.append(entry)
    return kept
