"""Which organ a specimen is from, and how it was taken, where the text names several or none."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from slidescribe.reports.extraction.concepts import Concept
from slidescribe.reports.extraction.entries import FindingEntry
from slidescribe.reports.vocabulary import POSSIBLE, Severity, Vocabulary

LYMPH_NODE = "Lymph node"
BREAST = "Breast"
"""Its two sides are two organs, whose tumors are seldom the same one."""
_SKIN = "Skin"
_HEADS = (LYMPH_NODE, _SKIN)
"""These are the organ where another stands before them: "gastric lymph node"."""
_UNDER_THE_SKIN = ("Bone", "Brain", LYMPH_NODE, BREAST, "Nasal cavity")
"""Dermatologists name the skin after what lies below it: "left scapula", "right temporal"."""
_FROM_THE_SURFACE = ("shave biopsy", "punch biopsy")
_SIDES = {"left": "left", "lt": "left", "right": "right", "rt": "right"}
_MOST_IN_AN_OPENING = 3
_MOST_WORDS_TO_AN_ORGAN = 3

# The votes for an organ.
_FIRST_IN_THE_HEADER = 3.0
_OF_THE_PROCEDURE = 3.0
_BESIDE_THE_DIAGNOSIS = 3.5
_NAMED_ELSEWHERE = 0.25
_TIMES_IN_A_TERM = 3
_MOST_FROM_ELSEWHERE = 2.0
# These multiply the votes.
_WHERE_IT_DOES_NOT_ARISE = 0.05
_WHERE_IT_ARISES_MOST = 1.2
MOST_ORGANS_TO_IMPLY_ONE = 4


class OrganEvidence(NamedTuple):
    header: Sequence[Concept]
    beside: Sequence[Concept]
    """The sentence of the main diagnosis."""
    elsewhere: Callable[[], Sequence[Concept]]
    term: str | None
    """The main diagnosis, if it may tell the organ."""
    is_a_resection: bool


def procedure_in(concepts: Iterable[Concept], vocabulary: Vocabulary) -> Concept | None:
    """Choose the procedure that took the most: a resection of an organ, another resection, or the longest wording."""

    def extent(concept: Concept) -> tuple[bool, bool, int]:
        row = vocabulary.procedures[concept.senses.procedure or ""]
        return (
            row.resection,
            row.resection and row.organ not in (None, LYMPH_NODE),
            0 if row.resection else len(concept.key),
        )

    return max([concept for concept in concepts if concept.senses.procedure], key=extent, default=None)


def names_an_organ(header: Sequence[Concept], vocabulary: Vocabulary) -> bool:
    return any(organs_named(header)) or any(organs_implied(header, vocabulary))


def may_arise_in(organ: str, header: Sequence[Concept], term: str, vocabulary: Vocabulary) -> bool:
    """Whether an organ is among several that a header lists, and is one that a cancer can start in."""
    listed = {*organs_named(header), *organs_implied(header, vocabulary)}
    listed |= {inner for name in listed for inner in vocabulary.organs[name].contains}
    homes = vocabulary.organs_of(term)
    return organ in listed and not vocabulary.organs[organ].contains and (organ in homes or not homes)


def choose_organ(evidence: OrganEvidence, vocabulary: Vocabulary) -> str | None:
    """Choose the first organ in a biopsy's header, or the organ of a resection's tumor."""
    header, _, _, term, is_a_resection = evidence
    named = list(dict.fromkeys(organs_named(header)))
    listed = named or list(dict.fromkeys(organs_implied(header, vocabulary)))
    arises_in = vocabulary.organs_of(term)
    if listed and listed[0] in _UNDER_THE_SKIN and _is_the_skin_over(listed[0], header, term, vocabulary):
        return _SKIN
    if listed and not vocabulary.organs[listed[0]].contains:
        first, *others = (vocabulary.organs[name] for name in listed)
        if not is_a_resection:
            # "Colon, rectum, biopsy" narrows the place down. "Skin, breast, biopsy" says where the skin is from.
            is_narrowed = others and first.part_of and first.part_of == others[0].part_of and first.subsites
            return others[0].name if is_narrowed else first.name
        is_attached = set(organs_implied(header, vocabulary)) - {first.name, LYMPH_NODE}  # "Colectomy with ileum"
        if not others and (first.name in arises_in or not (arises_in or is_attached)):
            return first.name
    place = next((concept.senses for concept in header if concept.senses.subsite_of), None)
    if place and not listed and not is_a_resection:
        fitting = [name for name in arises_in if name in place.subsite_of]
        if len(fitting) == 1 or (fitting and not place.classes):
            return fitting[0]
    votes = _votes(evidence, listed, vocabulary)
    if listed and not is_a_resection:
        inner = vocabulary.organs[listed[0]].contains
        return max([name for name in inner if votes[name]], key=votes.__getitem__, default=listed[0])
    is_unnamed = not named and not any(votes[name] for name in arises_in)
    has_no_rival = len(arises_in) == 1 or not any(votes.values()) or is_a_resection
    if is_unnamed and has_no_rival and 0 < len(arises_in) <= MOST_ORGANS_TO_IMPLY_ONE:
        return arises_in[0]
    is_fit = [
        name for name in votes if name in listed or not term or (name in arises_in if arises_in else name != LYMPH_NODE)
    ]
    if len(named) == 1 and named != [LYMPH_NODE] and {*organs_implied(header, vocabulary)} == {*named}:
        # "Omentum, omentectomy" holds no other organ, unless its diagnosis says so.
        stated = {*named, *vocabulary.organs[named[0]].contains, *organs_named(evidence.beside)}
        is_fit = [name for name in is_fit if name in stated]
    return max([name for name in is_fit if votes[name]], key=votes.__getitem__, default=None)


def organ_sampled(
    main: FindingEntry,
    concepts: Sequence[Concept],
    description: Sequence[Concept],
    history: Sequence[Concept],
    vocabulary: Vocabulary,
) -> str | None:
    """Give the organ that a description opens with, that the clinical details name, or that a grade is used in."""
    homes, is_a_cancer = vocabulary.organs_of(main.term), vocabulary.term(main.term).severity is Severity.MALIGNANT
    if organ := next(organs_named(description[:_MOST_IN_AN_OPENING]), None):
        # A cancer may have spread there, and the skin is named for what lies under it.
        return organ if organ in homes or not ((is_a_cancer and homes) or _SKIN in homes) else None
    if main.mention.is_metastatic or vocabulary.is_metastasis(main.term) or any(organs_named(concepts)):
        return None
    by_grade = (organ for row in map(vocabulary.attribute, main.values) if row.implies for organ in row.organs)
    organ = _organ_of_the_request(history, vocabulary) or next(by_grade, None)
    return organ if organ in homes or not homes else None


def _organ_of_the_request(history: Sequence[Concept], vocabulary: Vocabulary) -> str | None:
    """Give the one organ that the clinical details find a lesion in. "Rectal bleeding" may come from the colon."""
    named = set(organs_implied(history, vocabulary))
    for index, concept in enumerate(history):
        senses = concept.senses
        is_a_cancer = senses.term and vocabulary.term(senses.term.name).severity >= Severity.IN_SITU
        is_an_operation = senses.procedure and vocabulary.procedures[senses.procedure].resection
        if is_a_cancer or is_an_operation or senses.before not in (None, POSSIBLE):
            return None  # It may have been another organ's.
        if senses.term or senses.procedure or concept.key in vocabulary.rows.words["lesion"]:
            start, end = max(0, index - _MOST_WORDS_TO_AN_ORGAN), index + 1 + _MOST_WORDS_TO_AN_ORGAN
            before = takewhile(lambda one: not one.gap_after.breaks, reversed(history[start:index]))
            after = takewhile(lambda one: not one.gap.breaks, history[index + 1 : end])
            named |= {*organs_named([*before][::-1]), *organs_named([*after])}
    return named.pop() if len(named) == 1 else None


def _is_the_skin_over(organ: str, header: Sequence[Concept], term: str | None, vocabulary: Vocabulary) -> bool:
    is_a_landmark = all(one.senses.organ != organ and one.key not in vocabulary.rows.words["deep"] for one in header)
    homes = tuple(vocabulary.organs_of(term))
    is_of_the_skin = homes == (_SKIN,)
    if any(one.senses.procedure in _FROM_THE_SURFACE for one in header):
        return is_of_the_skin or (is_a_landmark and (_SKIN in homes or not homes))
    # A skin cancer may have spread to the bone or node itself.
    is_benign = term is not None and vocabulary.term(term).severity < Severity.MALIGNANT
    return is_a_landmark and is_of_the_skin and is_benign and not any(organs_implied(header, vocabulary))


def side_of(word: str) -> str | None:
    return _SIDES.get(word.lower())


def _votes(evidence: OrganEvidence, listed: Sequence[str], vocabulary: Vocabulary) -> dict[str, float]:
    header, beside, elsewhere, term, is_a_resection = evidence
    votes: dict[str, float] = defaultdict(
        float, {name: _FIRST_IN_THE_HEADER / rank for rank, name in enumerate(listed, 1)}
    )
    beside, others = _without_invaded(beside, vocabulary), _without_invaded(elsewhere(), vocabulary)
    for name in dict.fromkeys(
        organs_implied(header if any(c.senses.procedure for c in header) else others, vocabulary)
    ):
        votes[name] += _OF_THE_PROCEDURE
    for rank, name in enumerate(
        dict.fromkeys([*_organs_of_terms(beside if term else (), vocabulary), *organs_named(beside)]), 1
    ):
        votes[name] += _BESIDE_THE_DIAGNOSIS / rank
    for name, count in Counter([*organs_named(others), *_organs_of_terms(others if term else (), vocabulary)]).items():
        votes[name] += min(count * _NAMED_ELSEWHERE, _MOST_FROM_ELSEWHERE)
    arises_in = vocabulary.organs_of(term)
    usual_places = arises_in if len(arises_in) <= MOST_ORGANS_TO_IMPLY_ONE else ()
    for name, share in list(votes.items()):
        possible = [inner for inner in vocabulary.organs[name].contains if inner in arises_in]
        for inner in vocabulary.organs[name].contains:
            votes[inner] += share if votes[inner] or inner in usual_places or possible == [inner] else 0
    for name in votes:
        if arises_in and name not in arises_in:
            votes[name] *= _WHERE_IT_DOES_NOT_ARISE
        elif 1 < len(arises_in) <= MOST_ORGANS_TO_IMPLY_ONE and name == arises_in[0]:
            votes[name] *= _WHERE_IT_ARISES_MOST
        elif name == LYMPH_NODE and term and is_a_resection:
            votes[name] *= _WHERE_IT_DOES_NOT_ARISE
    return votes


def _without_invaded(concepts: Sequence[Concept], vocabulary: Vocabulary) -> list[Concept]:
    """Leave out the places that a cancer grows into, since it started in another: "invades the ileum"."""
    invading, kept, is_invaded = frozenset(vocabulary.rows.words["invading"]), [], False
    for concept in concepts:
        senses = concept.senses
        if not (is_invaded and senses.names_a_place):
            kept.append(concept)
        is_invaded = concept.key in invading or (is_invaded and bool(senses.classes) and not concept.gap_after.breaks)
    return kept


def organs_named(concepts: Sequence[Concept]) -> Iterator[str]:
    """Yield the organs that some words name, outright or by a place that no other has."""
    for index, concept in enumerate(concepts):
        senses = concept.senses
        if senses.organ:
            is_an_adjective = concept.gap_after.is_plain and any(
                c.senses.organ in _HEADS or (c.key == "type" and c.gap.text == "-")
                for c in concepts[index + 1 : index + 2]
            )
            if not is_an_adjective:
                yield senses.organ
        elif len(senses.subsite_of) == 1 and not senses.classes:
            is_an_adjective = concept.gap_after.is_plain and senses.subsite_of[0] in _UNDER_THE_SKIN  # "Frontal scalp"
            if not (is_an_adjective and any(c.senses.subsite_of == (_SKIN,) for c in concepts[index + 1 : index + 2])):
                yield senses.subsite_of[0]


def _organs_of_terms(concepts: Sequence[Concept], vocabulary: Vocabulary) -> Iterator[str]:
    """Yield the organs that terms start with, as in "colonic adenocarcinoma" and "myometrial invasion"."""
    for concept in concepts:
        if concept.senses.term:
            yield from _organ_that_starts(concept.key, vocabulary) * _TIMES_IN_A_TERM


@lru_cache(maxsize=4096)
def _organ_that_starts(key: str, vocabulary: Vocabulary) -> list[str]:
    key = key.removeprefix("normal").removeprefix("unremarkable").removeprefix("benign")
    beginnings = (vocabulary.lexicon.senses(key[:end]) for end in range(len(key) - 4, 4, -1))
    named = ([senses.organ] if senses.organ else list(senses.subsite_of) for senses in beginnings)
    return next((organs for organs in named if len(organs) == 1), [])


def organs_implied(concepts: Sequence[Concept], vocabulary: Vocabulary) -> Iterator[str]:
    return filter(None, (vocabulary.procedures[name].organ for one in concepts if (name := one.senses.procedure)))
