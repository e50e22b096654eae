"""A review session: a run and its decisions. The run is reloaded when `report` rewrites it."""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from slidescribe.cases.case import Source
from slidescribe.errors import SlidescribeError
from slidescribe.runs.draft import Draft
from slidescribe.runs.folder import MANIFEST, is_run
from slidescribe.runs.reviews import Reviews
from slidescribe.runs.run import Run, read_run
from slidescribe.web.slide_cache import SlideCache
from slidescribe.web.worklist import Worklist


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
