"""Each specimen's standard report. What was settled before the ledger's upgrade holds until a person changes it."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache, partial

from slidescribe.cases.ids import fold, name_some
from slidescribe.curation.cohort.ledger import Ledger, ReportOutcome, ScannedSpecimen
from slidescribe.curation.reports.questions import EXCLUDE, as_word
from slidescribe.curation.reports.standardising import StandardReport, standardise
from slidescribe.progress import track
from slidescribe.reports.parsing import parse
from slidescribe.reports.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_DOUBT = "An answer that was given for an earlier version of Slidescribe may be about this report."


def standardise_reports(ledger: Ledger, vocabulary: Vocabulary) -> dict[str, StandardReport]:
    answers = ledger.given_answers
    changed = {code: was for code, was in ledger.answers_at_upgrade.items() if fold(answers[code]) != fold(was)}
    read = cache(partial(standardise, answers=answers, vocabulary=vocabulary))
    outcomes, read_otherwise = _outcomes(ledger), []

    def standard_of(one: ScannedSpecimen) -> StandardReport:
        reading = partial(read, one.report, one.organ, one.procedure, case=one.case_key)
        standard, outcome = reading(), outcomes.get(one.key)
        if outcome is None:
            return standard
        is_the_same = outcome.source == one.source_digest
        revoked = [as_word(changed[code]) for code in standard.answered if code in changed]
        if outcome.state == "published":
            if revoked or not is_the_same:
                return standard
            if standard.text != outcome.report:
                read_otherwise.append(one.id)
            return StandardReport(parse(outcome.report, vocabulary).report, outcome.report, answered=standard.answered)
        if outcome.state == "excluded" and EXCLUDE in revoked:
            return standard
        lost = {code: as_word(answers[code]) for code in outcome.questions if code in answers}
        lost = {code: word for code, word in lost.items() if code not in standard.answered}
        if is_the_same and (outcome.state == "excluded" or EXCLUDE in lost.values()):
            return StandardReport(answered=standard.answered.union(lost))
        if outcome.state == "waiting" and not lost:
            return standard
        standard = reading(doubt=_DOUBT)
        return replace(standard, answered=standard.answered.union(lost))

    specimens = track(ledger.specimens.items(), "Standardising reports", len(ledger.specimens))
    standards = {key: standard_of(one) for key, one in specimens if one.report}
    if read_otherwise:
        log.info(
            "These reports stay as they were published, though this version would read them otherwise (%s): %s. "
            "To change one, correct it in the table.",
            *(f"{len(read_otherwise):,}", name_some(read_otherwise)),
        )
    return standards


def warn_of_unused_answers(codes: Collection[str], standards: Mapping[str, StandardReport]) -> None:
    if idle := sorted(set(codes).difference(*(standard.answered for standard in standards.values()))):
        log.warning(
            "These answers fit no report, and change nothing now: %s. "
            "Correct their reports in the table, or exclude their slides in exclusions.csv.",
            name_some(idle),
        )


def _outcomes(ledger: Ledger) -> dict[str, ReportOutcome]:
    """Give each specimen what became of its report in the upgrade: its own outcome, or another's of its case."""
    shared: dict[str, dict[str, ReportOutcome]] = defaultdict(dict)
    for key, outcome in ledger.outcomes.items():
        if key in ledger.specimens and outcome.state != "unknown":
            shared[ledger.specimens[key].case_key][outcome.source] = outcome
    outcomes = dict(ledger.outcomes)
    for key, one in ledger.specimens.items():
        is_open = key not in outcomes or outcomes[key].state == "unknown"
        if is_open and one.case_key in shared and (theirs := shared[one.case_key].get(one.source_digest)):
            outcomes[key] = theirs
    return outcomes
