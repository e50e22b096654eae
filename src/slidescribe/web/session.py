"""A review session: a run and its decisions. The run is reloaded when `report` rewrites it."""

import hashlib
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from slidescribe.cases.case import Source
from slidescribe.errors import SlidescribeError
from slidescribe.reports.fields import Json
from slidescribe.runs.draft import Draft
from slidescribe.runs.folder import MANIFEST, is_run
from slidescribe.runs.reviews import Reviews
from slidescribe.runs.run import Run, read_run
from slidescribe.web.slide_cache import SlideCache
from slidescribe.web.worklist import Worklist, row_state

_PRESENCE_TIMEOUT_S = 10


class NotFoundError(SlidescribeError):
    """The run has no such case, slide or tile."""


@dataclass(frozen=True)
class RunSnapshot:
    run: Run
    version: str
    """Changes whenever the run is written."""
    drafts: Mapping[str, Draft]
    worklist: Worklist
    slide_cache: SlideCache

    def draft(self, case_id: str) -> Draft:
        if case_id not in self.drafts:
            raise NotFoundError(f"The run no longer has a case {case_id}. Choose another.")
        return self.drafts[case_id]

    def prefetch(self, case_id: str) -> None:
        for source in self.run.cases[self.draft(case_id).id].sources[:1]:
            self.slide_cache.prefetch(source.id)


class ReviewSession:
    def __init__(self, folder: Path, slides_elsewhere: Sequence[Source] = (), mpp: float | None = None) -> None:
        self.reviews = Reviews(folder)
        self._folder, self._slides_elsewhere, self._mpp = folder, slides_elsewhere, mpp
        self._lock = threading.Lock()
        self._tabs: dict[str, tuple[float, str, str]] = {}
        self._snapshot = self._read()
        # The first slide is read while the browser starts.
        waiting = (row["id"] for row in self._snapshot.worklist.rows(self.reviews.latest()) if not row["verdict"])
        if first := next(waiting, None):
            self._snapshot.prefetch(first)

    def current(self) -> RunSnapshot:
        with self._lock:
            if self._version() != self._snapshot.version:
                self._snapshot = self._read()
            return self._snapshot

    def changes(self, since: int) -> Json:
        """Return the worklist rows that the decisions after number `since` have changed, and the last number."""
        snapshot = self.current()
        decisions = [one for one in self.reviews.latest().values() if one.number > since]
        rows = [
            {"id": one.case_id} | row_state(snapshot.drafts[one.case_id], one, snapshot.run.vocabulary)
            for one in decisions
            if one.case_id in snapshot.drafts
        ]
        number = max((one.number for one in decisions), default=since)
        return {"version": snapshot.version, "number": number, "rows": rows}

    def presence(self, tab: str, case_id: str, reviewer: str) -> list[tuple[str, str]]:
        """Record which case a browser tab has open, and return the case and the reviewer of each other tab."""
        now = time.monotonic()
        with self._lock:
            self._tabs = {id: seen for id, seen in self._tabs.items() if now - seen[0] < _PRESENCE_TIMEOUT_S}
            self._tabs[tab] = now, case_id, reviewer
            return [(case, name) for id, (_, case, name) in self._tabs.items() if id != tab]

    def _version(self) -> str:
        status = (self._folder / MANIFEST).stat() if is_run(self._folder) else None
        return f"{status.st_mtime_ns} {status.st_ino}" if status else ""

    def _read(self) -> RunSnapshot:
        # In this order, so that a run that is written meanwhile is read again.
        version, run = self._version(), read_run(self._folder)
        slide_cache = SlideCache(run, run.slide_paths(self._slides_elsewhere), self._mpp)
        return RunSnapshot(run, version, {draft.id: draft for draft in run.drafts}, Worklist(run), slide_cache)


def draft_hash(draft: Draft) -> str:
    """Hash a draft, so that a decision on an outdated one can be refused."""
    return hashlib.sha256(draft.model_dump_json().encode()).hexdigest()[:16]
