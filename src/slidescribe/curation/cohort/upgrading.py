"""What a ledger of format 1 had settled. It names no case's outcome, so that is taken from the files beside it.

Reports were read and cut into phrases differently then, so its answers alone would not give the same cohort again.
"""

import re
from collections.abc import Mapping, Sequence

from slidescribe.cases.ids import match_key
from slidescribe.cases.tables import read_table
from slidescribe.curation.cohort.ledger import FORMAT_VERSION, Ledger, Outcome, Specimen
from slidescribe.curation.cohort.names import case_name
from slidescribe.curation.cohort.publishing import published_in
from slidescribe.curation.cohort.selection import Cause
from slidescribe.curation.cohort.sheets import typed
from slidescribe.curation.folders import SPLITS, Folders

_CODE = re.compile(r"\bq[0-9a-f]{12}\b")


def upgrade(ledger: Ledger, folders: Folders) -> None:
    """Call it before the ledger takes in this run's tables and sheets."""
    if ledger.version == FORMAT_VERSION:
        return
    published = {id: text for split in SPLITS for id, text in published_in(folders.reports(split)).items()}
    rows = read_table(folders.exclusions, ("id",), ("cause", "reason")) if folders.exclusions.exists() else []
    left_out = {match_key(typed(row, "id")): row for row in rows if row.get("cause")}
    has_questions = bool(
        ledger.answers or (folders.questions.exists() and read_table(folders.questions, ("question",)))
    )
    for key, specimen in ledger.specimens.items():
        row, source = left_out.get(key, {}), specimen.source_digest
        codes = _CODE.findall(row.get("reason", ""))
        if report := next(filter(None, map(published.get, _published_ids(specimen, ledger))), None):
            ledger.outcomes[key] = Outcome(state="published", source=source, report=report)
        elif row.get("cause") == Cause.REJECTED:
            ledger.outcomes[key] = Outcome(state="excluded", source=source)
        elif row.get("cause") == Cause.WAITING and codes:
            ledger.outcomes[key] = Outcome(state="waiting", source=source, questions=tuple(codes))
        elif specimen.report and has_questions:
            ledger.outcomes[key] = Outcome(state="unknown", source=source)
    ledger.answers_at_upgrade = ledger.given_answers
    ledger.version = FORMAT_VERSION


def _published_ids(specimen: Specimen, ledger: Ledger) -> Sequence[str]:
    cases: Mapping[str, int] = ledger.numbers.get("case", {})
    own = [ledger.placements[specimen.key].name] if specimen.key in ledger.placements else []
    return own + ([case_name(cases[specimen.case_key])] if specimen.case_key in cases else [])
