"""Checks for a specimen whose findings were each understood, but may not be its label. Each gives a reason or None."""

import re
from collections.abc import Container, Sequence
from itertools import combinations, islice, takewhile

from slidescribe.reports.extraction.concepts import Concept, Span, is_controlled_language
from slidescribe.reports.extraction.entries import FindingEntry, LinkedFindings, Statement
from slidescribe.reports.extraction.mentions import SUBTYPE_WORDS, Mention
from slidescribe.reports.extraction.organs import LYMPH_NODE, organs_named, side_of
from slidescribe.reports.extraction.precedence import diagnoses_in
from slidescribe.reports.extraction.ranking import is_a_growth
from slidescribe.reports.extraction.specimens import Part, Passage
from slidescribe.reports.extraction.unparsed import quote
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Assertion, Severity, Stance, Vocabulary
from slidescribe.reports.words import NUMBER

SEVERAL_SPECIMENS = "It seems to be about several specimens, which have no letters or headers."
_NOT_FOUND_BY_DISTANCE = ("Stomach", "Duodenum", "Small intestine")
_ARTICLES, _TO_BE = ("a", "an", "the"), ("be", "been")
_HEALING = ("scar", "biopsy site change")
_SITE_OF = re.compile(r"(?i)\b(?:site|scar|bed) (?:of|for|from) (?:[a-z]+ ){0,2}\Z")
_ITS_SCAR = re.compile(r"(?i)(?: \([^()\n]*\))? (?:(?:re-?)?excision |biopsy |surgical )?(?:scar|site)\b")
_LONGEST_LEAD = 60
_POINTS_ELSEWHERE = re.compile(r"(?is)(?:please\s+)?(?:see|cf|compared?)\b.*\d\d.*")


def incidental_cancer(
    text: str, cancer: Mention, statements: Sequence[Statement], vocabulary: Vocabulary
) -> str | None:
    """Flag a cancer that follows a milder diagnosis, among unknown words: a real one is usually stated first."""
    sentence = next((one.sentence for one in statements if cancer in one.mentions), None)
    if not sentence or (sentence.is_an_item and sentence.concepts[0].start >= cancer.start):
        return None
    earlier = (
        term
        for mention, term in diagnoses_in(statements, vocabulary)
        if mention.end < cancer.start and mention.assertion is Assertion.PRESENT
    )
    if not any(term.severity < Severity.IN_SITU and not term.placeholder for term in earlier):
        return None
    clause = cancer.clause
    odd = [one for one in clause.concepts if one.key.isalpha() and not one.senses.is_known and one not in cancer.parts]
    is_retracted = any(one.senses.after and one.start > cancer.end for one in sentence.concepts)
    if len(odd) < (1 if is_retracted else 2):
        return None
    return f'It is unclear whether this is meant as a finding: "{quote(text, Span(clause.start, clause.end))}".'


def unstated_growth(text: str, growth: Mention) -> str | None:
    """Flag a growth whose clause is shaped like a denial or a doubt, in words that no trigger has."""
    clause = growth.clause
    before = [one for one in clause.concepts if one.end <= growth.start and one.key not in _ARTICLES]
    before = before[:-1] if before and before[-1].senses.organ else before  # "Radiotherapy for prostate carcinoma"
    rest = [one for one in clause.concepts if one.start >= growth.concept.end]
    if growth.assertion is not Assertion.PRESENT or not (_only_refers(before) or _may_deny(rest)):
        return None
    return f'It is unclear whether this is meant as a finding: "{quote(text, Span(clause.start, clause.end))}".'


def scar_of_a_growth(text: str, entries: Sequence[FindingEntry]) -> str | None:
    """Flag a growth that may only say what a scar is from: "melanoma scar", "scar at the biopsy site of BCC"."""
    if not any(term in _HEALING for entry in entries[1:] for term in (entry.term, *entry.accompanied_by)):
        return None
    growth = entries[0].mention
    lead = max(0, growth.start - _LONGEST_LEAD)
    is_named = _SITE_OF.search(text, lead, growth.start) or _ITS_SCAR.match(text, growth.end)
    return f"It is unclear whether {entries[0].term} is still there, or only its scar." if is_named else None


def _only_refers(before: Sequence[Concept]) -> bool:
    """Whether the next term is an object, and no statement: "radiotherapy for", but not "typical for"."""
    if len(before) < 2 or before[-1].gap_after.colon:
        return False
    word, preposition = before[-2:]
    return preposition.key == "adjacentto" or (preposition.key == "for" and "descriptor" not in word.senses.classes)


def _may_deny(rest: Sequence[Concept]) -> bool:
    """Whether "not" follows a term, with a verb that is unknown and has no object: "was not elicited"."""
    denial = next((at for at, one in enumerate(rest) if one.key.endswith("not")), None)
    if denial is None or any(one.senses.topic for one in rest):
        return False
    words = list(takewhile(lambda one: "preposition" not in one.senses.classes, rest[denial + 1 :]))
    verbs = [one for one in words if one.senses.classes.isdisjoint(("descriptor", "adverb")) and one.key not in _TO_BE]
    is_odd = [not one.senses.is_known or "affirming" in one.senses.classes for one in verbs]
    has_an_object = len(verbs) > 1 and rest[denial].key.startswith("do")
    return bool(verbs) and all(is_odd) and not has_an_object


def both_sides(statements: Sequence[Statement], vocabulary: Vocabulary) -> str | None:
    """Flag sentences that open with different sides and name different growths."""
    growths: dict[str, set[str]] = {}
    for statement in statements:
        if side := side_of(statement.sentence.concepts[0].key):
            growths.setdefault(side, set()).update(
                term.name
                for mention, term in diagnoses_in([statement], vocabulary)
                if mention.assertion is Assertion.PRESENT and is_a_growth(term) and not mention.is_metastatic
            )
    return SEVERAL_SPECIMENS if len({frozenset(names) for names in growths.values() if names}) > 1 else None


def contaminant(concepts: Sequence[Concept], vocabulary: Vocabulary) -> str | None:
    word = next((one.key for one in concepts if one.key in vocabulary.rows.words["foreign"]), None)
    return word and f"It speaks of a {word}, so a finding may be another patient's."


def borrowed_organ(opening: Sequence[Concept], part: Part, organ: str | None) -> str | None:
    """Flag a place that the organ of another part lacks: "Left lobe" or "Polyp at 30 cm" below a gastric biopsy."""
    if not organ or any(organs_named(opening)):
        return None
    places = [one.senses.subsite_of for header in part.headers[:1] for one in header.concepts if one.senses.subsite_of]
    if part.name and places and not any(organ in organs for organs in places):
        return "It names no organ, and its place is not in that of the other parts."
    is_borrowed = part.parent is not None and bool(part.parent.name) and organ in _NOT_FOUND_BY_DISTANCE
    keys = [concept.key for concept in opening] if is_borrowed else []
    is_at_a_distance = ("at", NUMBER, "cm") in zip(keys, keys[1:], keys[2:], strict=False)
    return "It names a distance and no organ." if is_at_a_distance else None


def conflicting_amendments(passages: Sequence[Passage], vocabulary: Vocabulary) -> str | None:
    """Flag amendments that disagree. Their order says nothing, since laboratories differ in it."""
    named = set()
    for passage in [passage for passage in passages if passage.kind == "amendment" and passage.has_a_heading]:
        terms = (vocabulary.term(one.senses.term.name) for one in passage.concepts if one.senses.term)
        named |= set(islice((term.name for term in terms if term.role == "diagnosis"), 1))
    if any(not vocabulary.are_related(*pair) for pair in combinations(named, 2)):
        return "Its amendments give different diagnoses, and it does not say which is the latest."
    return None


def unapplied_amendment(
    secondary: Sequence[Statement], linked: LinkedFindings, organ: str | None, vocabulary: Vocabulary
) -> str | None:
    """Flag an amendment that changed no finding, or a word such as "upgraded" outside one."""
    words = vocabulary.rows.words
    concepts = [concept for statement in secondary for concept in statement.sentence.concepts]
    amending = [concept for statement in secondary if statement.amends for concept in statement.sentence.concepts]
    mentions = [mention for statement in secondary if statement.amends for mention in statement.mentions]
    if any(concept.key in words["upholding"] for concept in concepts):
        return None
    is_applied = any(mention not in linked.unlinked for mention in mentions)
    is_on_a_detail = any(concept.senses.detail for concept in amending) and not any(one.term for one in mentions)
    names_another_organ = organ is not None and not set(organs_named(amending)) <= {organ}
    is_revised = any(concept.key in words["revising"] for concept in set(concepts) - set(amending))
    if is_revised or names_another_organ or (amending and not is_applied and not is_on_a_detail):
        return "An amendment or addendum changes it, and is not understood."
    return None


def graver_finding(statements: Sequence[Statement], reports: Sequence[Report], vocabulary: Vocabulary) -> str | None:
    """Name a cancer or a precursor that is plainly stated, and that the reports neither give nor outrank."""
    findings = [finding for report in reports for finding in report.findings]
    terms = (vocabulary.term(name) for one in findings for name in one.terms)
    found = [term for term in terms if term.stance is not Stance.ABSENT]
    gravest = max([Severity.PREMALIGNANT, *(term.severity for term in found)])
    values = {pair for finding in findings for pair in finding.attributes}
    for mention in (mention for statement in statements for mention in statement.mentions):
        if not mention.term or not mention.is_stated:
            continue
        term, grades = vocabulary.term(mention.term.name), mention.concept.senses.values
        is_given = any(values.issuperset(grade.values) for grade in grades) or any(
            vocabulary.is_a(one.about or one.name, term.name) for one in found
        )
        is_as_grave = term.severity is gravest and not (term.generic and any(one.severity is gravest for one in found))
        if not is_given and (term.severity > gravest or is_as_grave):
            return term.name
    return None


def several_places(statements: Sequence[Statement], in_header: Container[str], vocabulary: Vocabulary) -> str | None:
    """Flag diagnoses that stand each with its own place or label, as those of several biopsies would."""
    places: dict[frozenset[str], frozenset[str]] = {}
    for statement in statements:
        stated = [
            (mention, term)
            for mention, term in diagnoses_in([statement], vocabulary)
            if term.role == "diagnosis" and mention.assertion is Assertion.PRESENT
        ]
        if not stated or (concepts := statement.sentence.concepts)[0].senses.topic:
            continue
        mention, term = stated[0]
        is_new = not any(vocabulary.are_related(term.name, name) for seen in places.values() for name in seen)
        organs = (one.senses.organ for one in concepts[:2] if one.senses.organ and one.start < mention.start)
        stands_apart = not is_controlled_language(_label_of(mention, concepts)) or any(
            organ not in in_header for organ in organs
        )
        if places and is_new and term.severity > Severity.NON_NEOPLASTIC and stands_apart:
            return SEVERAL_SPECIMENS
        places.setdefault(_places(concepts, in_header), frozenset(term.name for _, term in stated))
    return SEVERAL_SPECIMENS if len({names for where, names in places.items() if where}) > 1 else None


def places_in_one_sentence(statement: Statement, in_header: Container[str], vocabulary: Vocabulary) -> str | None:
    """Flag a sentence that gives each of two diagnoses its own place: "adenoma on the right, carcinoma on the left"."""
    clauses, located = statement.sentence.clauses, []
    for mention, term in diagnoses_in([statement], vocabulary):
        if term.role == "diagnosis" and mention.assertion is Assertion.PRESENT and not term.placeholder:
            after = clauses[clauses.index(mention.clause) + 1 :][:1]
            own = [mention.clause, *(clause for clause in after if clause.link == "bracket")]
            located.append((term.name, _places([one for clause in own for one in clause.concepts], in_header)))
    pairs = combinations(located, 2)
    return (
        SEVERAL_SPECIMENS if any(a != b and here - there and there - here for (a, here), (b, there) in pairs) else None
    )


def cross_reference(text: str, cancer: Mention, statements: Sequence[Statement]) -> str | None:
    """Flag a cancer in a sentence that opens by pointing to another case: "Compare S19-1234, which shows ..."."""
    concepts = next((one.sentence.concepts for one in statements if cancer in one.mentions), [])
    opening = text[concepts[0].start : cancer.start] if concepts else ""
    if _POINTS_ELSEWHERE.match(opening):
        return f'It is unclear whether this is about another case: "{quote(text, Span.over(concepts))}".'
    return None


def foreign_subtype(entry: FindingEntry, organ: str | None, vocabulary: Vocabulary) -> str | None:
    """Flag a cancer whose type alone makes it another organ's: "Lung: carcinoma, chromophobe type"."""
    homes, mention = vocabulary.organs_of(entry.term), entry.mention
    is_by_type = any(part.key in SUBTYPE_WORDS for part in mention.parts) and not mention.is_metastatic
    written = mention.concept.senses.term
    if (
        is_by_type
        and written
        and not vocabulary.organs_of(written.name)
        and len(homes) == 1
        and vocabulary.term(entry.term).severity >= Severity.IN_SITU
        and organ not in (None, LYMPH_NODE, *homes)
    ):
        return f"Its type would make it {entry.term}, which does not arise in this organ."
    return None


def _places(concepts: Sequence[Concept], in_header: Container[str]) -> frozenset[str]:
    named = (one.senses.organ or one.key for one in concepts if _is_a_place(one) and one.key not in in_header)
    return frozenset(place for place in named if place not in in_header)


def _label_of(mention: Mention, concepts: Sequence[Concept]) -> Sequence[Concept]:
    """Give the words before a colon that a mention follows."""
    colon = next((index for index, concept in enumerate(concepts[:-1]) if concept.gap_after.colon), None)
    return concepts[: colon + 1] if colon is not None and concepts[colon].start < mention.start else []


def _is_a_place(concept: Concept) -> bool:
    senses = concept.senses
    return bool(senses.subsite_of or senses.detail == "side" or senses.organ) and not senses.classes
