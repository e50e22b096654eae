"""Which organ a specimen is from, and how it was taken, where the text names several or none."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from slidescribe.reports.extraction.concepts import Concept
from slidescribe.reports.vocabulary import Vocabulary

# The votes for an organ.
_FIRST_IN_THE_HEADER = 3.0
_OF_THE_PROCEDURE = 2.0
_BESIDE_THE_DIAGNOSIS = 2.5
_WHERE_THE_TUMOR_ARISES = 6.0
_NAMED_ELSEWHERE = 0.25
_MOST_FROM_ELSEWHERE = 2.0


def organs_in(concepts: Sequence[Concept], vocabulary: Vocabulary) -> list[str]:
    """List the organs that some words name, in order: outright, by a place that no other has, or by a procedure."""
    named: list[str] = []
    for concept, organ in _named(concepts):
        # In "gastric lymph node" the organ is the last word.
        if named and concept.gap.is_plain and concept.senses.organ and _follows_an_organ(concepts, concept):
            named.pop()
        named.append(organ)
    implied = (vocabulary.procedures[name].organ for concept in concepts if (name := concept.senses.procedure))
    return list(dict.fromkeys([*named, *filter(None, implied)]))


def procedure_in(concepts: Iterable[Concept], vocabulary: Vocabulary) -> Concept | None:
    """Choose the first resection, or else the last of the longest wordings: "core biopsy, biopsy"."""
    named = [concept for concept in concepts if concept.senses.procedure]
    resections = (one for one in named if vocabulary.procedures[one.senses.procedure or ""].resection)
    return next(resections, None) or max(named, key=lambda concept: len(concept.key), default=None)


def choose_organ(
    header: Sequence[Concept],
    beside: Sequence[Concept],
    elsewhere: Callable[[], Sequence[Concept]],
    term: str | None,
    is_a_resection: bool,
    vocabulary: Vocabulary,
) -> str | None:
    """Choose among the organs of a header or, if that has none, among those `beside` the diagnosis and `elsewhere`."""
    listed = organs_in(header, vocabulary)
    inner = [name for organ in listed for name in vocabulary.organs[organ].contains]
    if header and not listed:
        return None
    if len(listed) == 1 and not inner:
        return listed[0]
    if listed and not is_a_resection and not inner:
        first, last = (vocabulary.organs[name] for name in (listed[0], listed[1]))
        # "Colon, rectum, biopsy" narrows the place down. "Skin, breast, biopsy" says where the skin is from.
        return last.name if first.part_of and first.part_of == last.part_of and first.subsites else first.name
    votes = Counter({organ: _FIRST_IN_THE_HEADER / rank for rank, organ in enumerate(listed, 1)})
    for concept in header:
        if concept.senses.procedure and (organ := vocabulary.procedures[concept.senses.procedure].organ):
            votes[organ] += _OF_THE_PROCEDURE  # type: ignore[assignment]
    for organ in organs_in([concept for concept in beside if concept.senses.organ or is_a_resection], vocabulary)[:2]:
        votes[organ] += _BESIDE_THE_DIAGNOSIS  # type: ignore[assignment]
    others = elsewhere()
    counts = Counter(organ for concept, organ in _named(others) if concept.senses.organ or is_a_resection or not beside)
    counts.update(organs_in([concept for concept in others if concept.senses.procedure], vocabulary) * 4)
    for organ, count in counts.items():
        votes[organ] += min(count * _NAMED_ELSEWHERE, _MOST_FROM_ELSEWHERE)  # type: ignore[assignment]
    for organ in list(votes):
        for name in vocabulary.organs[organ].contains:
            votes[name] += votes[organ] if name in votes or name in vocabulary.organs_of(term)[:1] else 0
    arises_in = vocabulary.organs_of(term)
    for rank, organ in enumerate(arises_in, 1):
        if votes[organ] or (rank == 1 and not listed and (len(arises_in) == 1 or not votes.total())):
            votes[organ] += _WHERE_THE_TUMOR_ARISES + 1 / rank  # type: ignore[assignment]
    candidates = [organ for organ in votes if votes[organ] and (not listed or organ in (*listed, *inner))]
    if term and not vocabulary.is_metastasis(term) and not listed[:1] == ["Lymph node"]:  # noqa: SIM201
        candidates = [organ for organ in candidates if organ != "Lymph node"] or candidates
    return max(candidates, key=votes.__getitem__, default=None)


def _named(concepts: Iterable[Concept]) -> Iterator[tuple[Concept, str]]:
    for concept in concepts:
        senses = concept.senses
        if senses.organ:
            yield concept, senses.organ
        elif len(senses.subsite_of) == 1 and not senses.classes:
            yield concept, senses.subsite_of[0]


def _follows_an_organ(concepts: Sequence[Concept], concept: Concept) -> bool:
    index = next(index for index, other in enumerate(concepts) if other is concept)
    return index > 0 and concepts[index - 1].senses.organ is not None and concept.senses.organ in ("Lymph node", "Skin")
