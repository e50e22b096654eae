"""Whether the words that went into no finding could change a specimen's label."""

import re
from collections.abc import Iterator, Sequence

from slidescribe.reports.extraction.leftovers import SUBSITE, UNCLEAR, Leftover, leftovers_of
from slidescribe.reports.extraction.linking import Statement
from slidescribe.reports.extraction.mentions import Mention
from slidescribe.reports.report import OTHER, Finding
from slidescribe.reports.rows import Assertion, Kind, Severity, Stance
from slidescribe.reports.vocabulary import Term, Vocabulary

_LONG_WORD = re.compile(r"[^\W\d_]{3,}")


class Significance:
    """Weighs words against what was found: beside a certain cancer, an unknown inflammation changes nothing."""

    def __init__(
        self,
        findings: Sequence[Finding],
        unplaced: set[Mention],
        is_a_resection: bool,
        organ: str | None,
        vocabulary: Vocabulary,
    ) -> None:
        self._findings, self._unplaced, self._is_a_resection = findings, unplaced, is_a_resection
        self._organ, self._vocabulary = organ, vocabulary
        names = (name for one in findings for name in one.terms)
        self._found = [term for name in names if (term := vocabulary.term(name, organ)).stance is not Stance.ABSENT]
        self.severity = max([term.severity for term in self._found], default=Severity.NON_NEOPLASTIC)

    def leftovers(self, text: str, statements: Sequence[Statement]) -> Iterator[Leftover]:
        is_first = True
        for statement in statements:
            found = leftovers_of(statement, self._unplaced, self._matters)
            if found and self.severity < Severity.IN_SITU and self._may_hide_a_diagnosis(statement, is_first):
                found = [one._replace(kind=UNCLEAR) if self._may_be_a_name(text, one) else one for one in found]
            yield from found
            is_first = is_first and not any(mention.term for mention in statement.mentions)

    def _may_hide_a_diagnosis(self, statement: Statement, is_first: bool) -> bool:
        """With no known diagnosis in it, the first sentence or an item of a list may give an unknown one."""
        if not self._findings or (is_first and all(term.role != "diagnosis" for term in self._found)):
            return True
        concepts, lesions = statement.sentence.concepts, self._vocabulary.rows.words["lesion"]
        if any(one.senses.term or one.senses.before or one.senses.after for one in concepts):
            return False
        names_a_lesion = any(one.key in lesions for one in concepts) and not any(one.senses.detail for one in concepts)
        return is_first or statement.sentence.is_an_item or names_a_lesion

    def _may_be_a_name(self, text: str, leftover: Leftover) -> bool:
        words = _LONG_WORD.findall(text, *leftover.span)
        is_a_lesion = any(word.lower() in self._vocabulary.rows.words["lesion"] for word in words)
        return (leftover.kind == OTHER and bool(words)) or (leftover.kind == SUBSITE and is_a_lesion)

    def _matters(self, mention: Mention) -> bool:
        """Whether a mention that is not understood, or only in part, could change the label."""
        if mention.assertion is Assertion.ABSENT:
            return not self._findings
        if mention.term:
            return self._term_matters(mention, self._vocabulary.term(mention.term.name, self._organ))
        if mention.clue:
            return self._is_grave_enough(mention, mention.clue.severity)
        return self.severity < Severity.MALIGNANT and _grades_a_cancer(mention, self._vocabulary)

    def _term_matters(self, mention: Mention, term: Term) -> bool:
        if term.role != "diagnosis":
            return not self._findings
        if mention not in self._unplaced:
            return term.severity >= self.severity and any(one.term == term.name for one in self._findings)
        if mention.severity is not None:
            return self._is_grave_enough(mention, max(mention.severity, Severity.UNKNOWN))
        if any(self._vocabulary.is_a(one.name, term.name) for one in self._found):
            return False
        only_refers = term.unspecific and self.severity > Severity.NON_NEOPLASTIC
        return self._is_grave_enough(mention, Severity.NON_NEOPLASTIC if only_refers else term.severity)

    def _is_grave_enough(self, mention: Mention, severity: Severity) -> bool:
        may_be_a_cancer = severity is Severity.UNKNOWN and self.severity < Severity.MALIGNANT
        if severity > self.severity or may_be_a_cancer or not self._found:
            return not (mention.is_oblique and self._findings and severity <= Severity.UNKNOWN)
        return severity is self.severity and not (self._is_a_resection or mention.is_oblique)


def _grades_a_cancer(mention: Mention, vocabulary: Vocabulary) -> bool:
    concept = mention.concept
    if mention.assertion is not Assertion.PRESENT or mention.topic or concept.senses.classes:
        return False
    rows = [vocabulary.attribute(meaning.name) for meaning in concept.senses.values]
    owners = [name for row in rows if row.kind is Kind.ORDINAL for name in row.of]
    is_of_cancers = bool(owners) and all(vocabulary.term(name).severity is Severity.MALIGNANT for name in owners)
    return is_of_cancers and not vocabulary.vague.fullmatch(concept.key)
