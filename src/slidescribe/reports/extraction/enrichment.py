"""Finding a cancer's type or grade away from its name: "Carcinoma. Histologic type: lobular"."""

import re
from collections.abc import Iterable, Iterator, Sequence

from slidescribe.reports.extraction.concepts import GAPS, Concept, Span
from slidescribe.reports.extraction.entries import FindingEntry, Statement
from slidescribe.reports.extraction.values import is_vague
from slidescribe.reports.report import Finding
from slidescribe.reports.vocabulary import Severity, Stance, Term, Vocabulary

_SENTENCES_THAT_GO_ON = 2
_MOST_WORDS = 3
_MORPHOLOGY_CODE = re.compile(r"M(?<![A-Za-z]M) ?-? ?(?P<code>[89]\d{3})/?3\b")
_NOUNS = ("carcinoma", "adenocarcinoma")
_ONLY_A_LIKENESS = ("feature", "differentiation", "component", "area", "change", "like", "foc", "pattern", "growth")


def narrow(entry: FindingEntry, statements: Sequence[Statement], organ: str | None, vocabulary: Vocabulary) -> None:
    """Narrow a family's name by the first words after it, or on a table's line for the type, that name one of it."""
    term = vocabulary.term(entry.term, organ)
    if entry.favored or not (term.generic and term.severity is Severity.MALIGNANT and term.stance is Stance.PRESENT):
        return
    nouns = (vocabulary.lexicon.key_of_name(term.name), *_NOUNS)
    for concepts in _describing_runs(entry, statements):
        for first in range(len(concepts)):
            for after in range(min(first + _MOST_WORDS, len(concepts)), first, -1):
                words, following = concepts[first:after], concepts[after : after + 1]
                if any(one.key.startswith(_ONLY_A_LIKENESS) for one in following):
                    continue
                stem = "".join([word.key for word in words]).removesuffix("type").replace("cells", "cell")
                for found in filter(None, (vocabulary.lexicon.senses(stem + noun).term for noun in nouns if stem)):
                    name = vocabulary.term(found.name, organ).usual or found.name
                    if _is_a_kind(name, entry.term, organ, vocabulary):
                        entry.narrow_to(vocabulary.term(name, organ))
                        entry.mention.parts += words
                        return


def narrow_to_what_is_graded(entry: FindingEntry, organ: str | None, vocabulary: Vocabulary) -> None:
    """Read "carcinoma, Gleason 3+4" as the one carcinoma that has such a grade."""
    implied = next(filter(None, (vocabulary.attribute(name).implies for name in entry.values)), None)
    is_alone = entry.mention.clause.link not in ("and", "with")  # Not so in "small cell and acinar carcinoma".
    if implied and is_alone and entry.term in vocabulary.ancestors(implied, organ):
        entry.narrow_to(vocabulary.term(implied, organ))


def coded_kind(
    text: str, spans: Iterable[Span], family: str, organ: str | None, vocabulary: Vocabulary
) -> Concept | None:
    """Read a report's one morphology code, "M-8140/3", as the broadest kind of a family that has that code."""
    codes = {match["code"]: match for span in spans for match in _MORPHOLOGY_CODE.finditer(text, *span)}
    if len(codes) != 1:
        return None
    [(code, match)] = codes.items()
    names = [
        name for name, row in vocabulary.terms.items() if f"{code}/3" in (row.code, vocabulary.term(name, organ).code)
    ]
    kinds = [
        name
        for name in names
        if name != family and vocabulary.is_a(name, family, organ) and not vocabulary.is_metastasis(name)
    ]
    broadest = [name for name in kinds if all(vocabulary.is_a(other, name, organ) for other in kinds)]
    if not broadest or vocabulary.term(family, organ).code == f"{code}/3":
        return None
    senses = vocabulary.lexicon.look_up(broadest[0])
    return Concept(vocabulary.lexicon.key_of_name(broadest[0]), senses, *match.span(), GAPS["\n"], GAPS["\n"])


def _is_a_kind(name: str, family: str, organ: str | None, vocabulary: Vocabulary) -> bool:
    term, organs = vocabulary.term(name, organ), vocabulary.organs_of(name)
    is_narrower = name != family and (
        vocabulary.is_a(name, family, organ) or (family in _NOUNS and organ in organs[:1])
    )
    is_a_primary = term.severity is Severity.MALIGNANT and not term.generic and not vocabulary.is_metastasis(name)
    places = (organ, *vocabulary.organs[organ].contains) if organ else ()
    return is_narrower and is_a_primary and (not organs or any(place in organs for place in places))


def _describing_runs(entry: FindingEntry, statements: Sequence[Statement]) -> Iterator[Sequence[Concept]]:
    """Yield runs of words that may describe the entry. A negation, a hedge or another diagnosis ends each."""
    own = next((index for index, one in enumerate(statements) if entry.mention in one.mentions), len(statements))
    goes_on = True
    for index, statement in enumerate(statements):
        concepts = [
            one for one in statement.sentence.concepts if index != own or one.start > entry.mention.concept.start
        ]
        labels = [at for at, one in enumerate(concepts) if _labels_the_type(one) and (not at or one.gap.colon)]
        concepts = concepts[labels[0] :] if labels else concepts
        if labels or (goes_on and own <= index <= own + _SENTENCES_THAT_GO_ON):
            end = next((at for at, one in enumerate(concepts) if _ends_it(one)), len(concepts))
            goes_on = goes_on and (index < own or end == len(concepts))
            yield [] if any(one.senses.after for one in concepts[end : end + 1]) else concepts[:end]


def _labels_the_type(concept: Concept) -> bool:
    return concept.key.endswith("type") and "filler" in concept.senses.classes


def _ends_it(concept: Concept) -> bool:
    senses = concept.senses
    return bool(senses.before or senses.after or senses.topic or senses.term or senses.link in ("with", "or", "but"))


def lacks_its_organs_grade(finding: Finding, term: Term, vocabulary: Vocabulary) -> bool:
    """Whether a finding lacks its organ's own grade, such as a prostate cancer's grade group."""
    values = dict(finding.attributes)
    grades = [row for row in map(vocabulary.attribute, term.attributes) if row.organs and row.table]
    return bool(grades) and not any(row.name in values or row.derived(values) for row in grades)


def affirmed_sentences(statements: Iterable[Statement]) -> Iterator[Span]:
    """Yield the sentences that name a diagnosis or a grade, and neither deny, doubt nor recall anything."""
    for concepts in (statement.sentence.concepts for statement in statements):
        is_a_hint = any(one.senses.term or (one.senses.values and not one.senses.classes) for one in concepts)
        if is_a_hint and _is_plain(concepts):
            yield Span.over(concepts)


def named_grades(statements: Iterable[Statement], vocabulary: Vocabulary) -> Iterator[Span]:
    """Yield each grade that names its system, such as Gleason's. A resection's table may stand anywhere."""
    for statement in statements:
        is_plain = _is_plain(statement.sentence.concepts)
        for mention in statement.mentions:
            concept = mention.concept
            rows = [vocabulary.attribute(meaning.name) for meaning in concept.senses.values]
            is_named = all(row.organs and row.is_numeric and row.values for row in rows)
            if rows and is_named and (is_plain or mention.is_stated) and not is_vague(concept, vocabulary):
                yield Span(concept.start, concept.end)


def _is_plain(concepts: Iterable[Concept]) -> bool:
    return not any(concept.senses.before or concept.senses.after for concept in concepts)
