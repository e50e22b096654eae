"""The run under review, which `report` may write again while the page is open."""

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
from slidescribe.web.shelf import Shelf
from slidescribe.web.worklist import Worklist


class NotFoundError(SlidescribeError):
    """The run has no such case, slide or tile."""


@dataclass(frozen=True)
class OpenRun:
    run: Run
    stamp: str
    """Changes each time that the run is written."""
    drafts: Mapping[str, Draft]
    worklist: Worklist
    shelf: Shelf

    def draft(self, case_id: str) -> Draft:
        if case_id not in self.drafts:
            raise NotFoundError(f"The run no longer has a case {case_id}. Choose another.")
        return self.drafts[case_id]

    def read_ahead(self, case_id: str) -> None:
        for source in self.run.cases[self.draft(case_id).id].sources[:1]:
            self.shelf.read_ahead(source.id)


class Desk:
    def __init__(self, folder: Path, slides_elsewhere: Sequence[Source] = (), mpp: float | None = None) -> None:
        self.reviews = Reviews(folder)
        self._folder, self._slides_elsewhere, self._mpp = folder, slides_elsewhere, mpp
        self._lock = threading.Lock()
        self._open = self._read()
        # The first slide is read while the browser starts.
        waiting = (row["id"] for row in self._open.worklist.rows(self.reviews.latest()) if not row["verdict"])
        if first := next(waiting, None):
            self._open.read_ahead(first)

    def current(self) -> OpenRun:
        with self._lock:
            if self._stamp() != self._open.stamp:
                self._open = self._read()
            return self._open

    def _stamp(self) -> str:
        status = (self._folder / MANIFEST).stat() if is_run(self._folder) else None
        return f"{status.st_mtime_ns} {status.st_ino}" if status else ""

    def _read(self) -> OpenRun:
        # In this order, so that a run that is written meanwhile is read again.
        stamp, run = self._stamp(), read_run(self._folder)
        shelf = Shelf(run, run.slide_paths(self._slides_elsewhere), self._mpp)
        return OpenRun(run, stamp, {draft.id: draft for draft in run.drafts}, Worklist(run), shelf)


def edition_of(draft: Draft) -> str:
    """Tells whether a decision is about the draft that the run holds now."""
    return hashlib.sha256(draft.model_dump_json().encode()).hexdigest()[:16]
