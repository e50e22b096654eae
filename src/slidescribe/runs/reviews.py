"""Reviewers' decisions, in RUN/reviews.sqlite. A decision is only ever added: the latest on a case stands."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from slidescribe.errors import SlidescribeError
from slidescribe.outputs import read_digest_pairs
from slidescribe.runs.draft import Draft
from slidescribe.runs.folder import REVIEWS

FORMAT_VERSION = 1

_LOCK_WAIT_S = 30
_SCHEMA = (
    """CREATE TABLE decisions (
        number INTEGER PRIMARY KEY, case_id TEXT NOT NULL, verdict TEXT NOT NULL, report TEXT, reviewer TEXT NOT NULL,
        comment TEXT NOT NULL, decided_at TEXT NOT NULL, draft_text TEXT NOT NULL, draft_json TEXT NOT NULL,
        model_fingerprint TEXT NOT NULL
    )""",
    "CREATE INDEX by_case ON decisions (case_id)",
    *(
        f"CREATE TRIGGER no_{change.lower()} BEFORE {change} ON decisions "
        "BEGIN SELECT RAISE(ABORT, 'Decisions are never changed. Add a later one.'); END"
        for change in ("UPDATE", "DELETE")
    ),
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_SELECT = """SELECT number, case_id, verdict, report, reviewer, comment, decided_at, draft_text, model_fingerprint,
    json_extract(draft_json, '$.tissue') AS tissue FROM decisions"""
_REPEAT = """INSERT INTO decisions SELECT NULL, case_id, verdict, report, reviewer, comment, decided_at, draft_text,
    draft_json, model_fingerprint FROM decisions WHERE number = ?"""
_EARLIER_TISSUE = "reviewed-tissue.txt"


class Verdict(StrEnum):
    ACCEPTED = "accepted"
    CORRECTED = "corrected"
    REJECTED = "rejected"
    REOPENED = "reopened"
    """Takes back the decision before it."""


class ConflictError(SlidescribeError):
    """The case is no longer as the reviewer saw it."""


@dataclass(frozen=True)
class Ruling:
    """What a reviewer says of a draft."""

    verdict: Verdict
    report: str | None
    """The report that the reviewer stands by. Only an accepted or corrected case has one."""
    reviewer: str
    comment: str = ""


@dataclass(frozen=True, kw_only=True)
class Decision(Ruling):
    number: int
    case_id: str
    decided_at: str
    """ISO 8601, in UTC."""
    draft_text: str
    """The draft as it was shown then."""
    model_fingerprint: str
    tissue: str | None = None
    """That of the draft. It is None in a run of format 1."""

    def is_about(self, draft: Draft) -> bool:
        """Whether the reviewer saw the slides that the case has now."""
        return self.tissue == draft.tissue

    def stands_for(self, draft: Draft) -> bool:
        """Whether the decision holds: a report for the same slides, a rejection for the same slides and draft."""
        is_rejected = self.verdict is Verdict.REJECTED and self.draft_text == draft.report
        return self.is_about(draft) and (self.report is not None or is_rejected)


class Reviews:
    """Threads and processes may share the file. Reading never creates it."""

    def __init__(self, run_folder: Path) -> None:
        self.path = run_folder / REVIEWS

    def latest(self) -> dict[str, Decision]:
        found = self._select("WHERE number IN (SELECT max(number) FROM decisions GROUP BY case_id)")
        return {decision.case_id: decision for decision in found}

    def history(self, case_id: str) -> list[Decision]:
        """Return every decision on a case, oldest first."""
        return self._select("WHERE case_id = ? ORDER BY number", case_id)

    def add(self, ruling: Ruling, draft: Draft, model_fingerprint: str, after: int | None) -> None:
        """Store a decision. Raise ConflictError unless `after` is the number of the case's latest one.

        A reviewer who takes back their own decision brings back a colleague's that it had replaced.
        """
        restored = self._replaced_by(ruling.reviewer, draft) if ruling.verdict is Verdict.REOPENED else None
        with self._connected() as database:
            # By default a power cut can undo the last commit, and macOS leaves it in the drive's cache.
            database.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
            database.execute("BEGIN IMMEDIATE")
            for statement in () if self._has_table(database) else _SCHEMA:
                database.execute(statement)
            last = database.execute(f"{_SELECT} WHERE case_id = ? ORDER BY number DESC", [draft.id]).fetchone()
            if last and last["number"] != after:
                raise ConflictError(
                    f"{last['reviewer']} {last['verdict']} this case since you opened it, so nothing was saved. "
                    "Read that decision, and decide again if yours should replace it."
                )
            now = datetime.now(UTC).isoformat(timespec="seconds")
            said = (draft.id, ruling.verdict.value, ruling.report, ruling.reviewer, ruling.comment, now)
            seen = (draft.report, draft.model_dump_json(), model_fingerprint)
            database.execute("INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*said, *seen))
            if restored:
                database.execute(_REPEAT, [restored.number])
            database.execute("COMMIT")
        if restored and restored.tissue and not (repeated := self.history(draft.id)[-1]).tissue:
            self.record_tissue(repeated, restored.tissue)

    def _replaced_by(self, reviewer: str, draft: Draft) -> Decision | None:
        """The colleague's decision that would stand, but for this reviewer's latest ones."""
        history = self.history(draft.id)
        others = (one for one in reversed(history) if one.reviewer != reviewer or one.verdict is Verdict.REOPENED)
        earlier = next(others, None)
        return earlier if earlier and earlier is not history[-1] and earlier.stands_for(draft) else None

    def seen(self, decision: Decision) -> tuple[Draft, str]:
        """The draft that the reviewer saw, and its model's fingerprint."""
        with self._connected() as database:
            query = "SELECT draft_json, model_fingerprint FROM decisions WHERE number = ?"
            draft_json, model_fingerprint = database.execute(query, [decision.number]).fetchone()
        return Draft.model_validate_json(draft_json), model_fingerprint

    def record_tissue(self, decision: Decision, tissue: str) -> None:
        """Note the tissue of a decision that has none, in a separate file, since a decision is never changed."""
        with self.path.with_name(_EARLIER_TISSUE).open("a") as file:
            file.write(f"{_digest(decision)} {tissue}\n")

    def _select(self, condition: str, *values: str) -> list[Decision]:
        if not self.path.exists():
            return []
        with self._connected() as database:
            rows = database.execute(f"{_SELECT} {condition}", values) if self._has_table(database) else []
            found = [Decision(**{**row, "verdict": Verdict(row["verdict"])}) for row in rows]
        earlier = read_digest_pairs(self.path.with_name(_EARLIER_TISSUE))
        return [one if one.tissue else replace(one, tissue=earlier.get(_digest(one))) for one in found]

    def _has_table(self, database: sqlite3.Connection) -> bool:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise SlidescribeError(f"{self.path} is from a newer Slidescribe. Upgrade to open it.")
        return bool(version)

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        # SQLite's default journal, unlike its WAL mode, works on a network drive.
        try:
            with closing(sqlite3.connect(self.path, timeout=_LOCK_WAIT_S, isolation_level=None)) as database:
                database.row_factory = sqlite3.Row
                yield database
        except sqlite3.OperationalError as error:
            cure = "Close it in other programs, and check that its folder can be written to and has room."
            raise SlidescribeError(f"{self.path} cannot be used ({error}). {cure}") from error
        except sqlite3.DatabaseError as error:
            raise SlidescribeError(f"{self.path} is damaged ({error}). Restore it from a copy.") from error


def _digest(decision: Decision) -> str:
    return hashlib.sha256(ascii((decision.number, decision.case_id, decision.decided_at)).encode()).hexdigest()
