"""The kind of a cancer, where a report gives it apart from the noun: "Carcinoma. Histologic type: lobular"."""

from collections.abc import Iterator, Sequence

from slidescribe.reports.extraction.concepts import Concept
from slidescribe.reports.extraction.linking import Entry, Statement
from slidescribe.reports.vocabulary import Severity, Stance, Vocabulary

_SENTENCES_THAT_GO_ON = 2
_MOST_WORDS = 3
_NOUNS = ("carcinoma", "adenocarcinoma")
_ONLY_A_LIKENESS = ("feature", "differentiation", "component", "area", "change", "like", "foc", "pattern", "growth")


def narrow(entry: Entry, statements: Sequence[Statement], organ: str | None, vocabulary: Vocabulary) -> None:
    """Narrow a family's name by the first words after it, or on a table's line for the type, that name one of it."""
    term = vocabulary.term(entry.term, organ)
    if (
        not term.generic
        or term.severity is not Severity.MALIGNANT
        or term.stance is not Stance.PRESENT
        or entry.favored
    ):
        return
    nouns = (vocabulary.lexicon.key_of_name(term.name), *_NOUNS)
    for concepts in _stretches(entry, statements):
        for first in range(len(concepts)):
            for after in range(min(first + _MOST_WORDS, len(concepts)), first, -1):
                words, following = concepts[first:after], concepts[after : after + 1]
                if any(one.key.startswith(_ONLY_A_LIKENESS) for one in following):
                    continue
                stem = "".join([word.key for word in words]).removesuffix("type").replace("cells", "cell")
                for found in filter(None, (vocabulary.lexicon.senses(stem + noun).term for noun in nouns)):
                    name = vocabulary.term(found.name, organ).usual or found.name
                    if _is_a_kind(name, entry.term, organ, vocabulary):
                        entry.term, entry.mention.is_partly_known = name, False
                        entry.mention.parts += words
                        entry.values = {
                            k: v for k, v in entry.values.items() if k in vocabulary.term(name, organ).attributes
                        }
                        return


def _is_a_kind(name: str, family: str, organ: str | None, vocabulary: Vocabulary) -> bool:
    term, organs = vocabulary.term(name, organ), vocabulary.organs_of(name)
    is_narrower = name != family and (
        vocabulary.is_a(name, family, organ) or (family in _NOUNS and organ in organs[:1])
    )
    is_a_primary = term.severity is Severity.MALIGNANT and not term.generic and not vocabulary.is_metastasis(name)
    return is_narrower and is_a_primary and (not organs or organ in organs)


def _stretches(entry: Entry, statements: Sequence[Statement]) -> Iterator[Sequence[Concept]]:
    """Yield runs of words that may describe the entry. A negation, a hedge or another diagnosis ends each."""
    own = next((index for index, one in enumerate(statements) if entry.mention in one.mentions), len(statements))
    goes_on = True
    for index, statement in enumerate(statements):
        concepts = [
            one for one in statement.sentence.concepts if index != own or one.start > entry.mention.concept.start
        ]
        is_labelled = bool(concepts) and concepts[0].key.endswith("type") and "filler" in concepts[0].senses.classes
        if is_labelled or (goes_on and own <= index <= own + _SENTENCES_THAT_GO_ON):
            end = next((at for at, one in enumerate(concepts) if _ends_it(one)), len(concepts))
            goes_on = goes_on and (index < own or end == len(concepts))
            yield [] if any(one.senses.after for one in concepts[end : end + 1]) else concepts[:end]


def _ends_it(concept: Concept) -> bool:
    senses = concept.senses
    return bool(senses.before or senses.after or senses.topic or senses.term or senses.link in ("with", "or", "but"))
