"""A session in which cases are decided. Its cases are read again whenever `report` or `train` rewrites them."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from slidescribe.cases.case import Case
from slidescribe.reports.fields import Json
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.reviews import Decision, Reviews
from slidescribe.web.editor import suggestions
from slidescribe.web.session import NotFoundError, Session
from slidescribe.web.slide_cache import SlideCache
from slidescribe.web.validation import DecisionRequest


class Snapshot(ABC):
    """The cases to decide, as they were read at one time."""

    cases: Mapping[str, Case]
    vocabulary: Vocabulary
    slide_cache: SlideCache
    reviews: Reviews

    @abstractmethod
    def worklist(self, latest: Mapping[str, Decision]) -> Json:
        """Describe the list's kind, title, groups and rows."""

    @abstractmethod
    def changes(self, case_ids: Iterable[str], latest: Mapping[str, Decision]) -> Json:
        """Describe what the latest decisions on these cases have changed in the list."""

    @abstractmethod
    def case_view(self, case_id: str) -> Json: ...

    @abstractmethod
    def tissue_view(self, case_id: str) -> Json: ...

    @abstractmethod
    def decide(self, request: DecisionRequest) -> None:
        """Validate a decision, and save it."""


class ReviewSession(Session):
    def __init__(self, manifest: Path, read: Callable[[], Snapshot]) -> None:
        """`read` is called again whenever the file `manifest` has been replaced."""
        super().__init__()
        self._manifest, self._read = manifest, read
        self._lock = threading.Lock()
        self._loaded: tuple[str, Snapshot] | None = None
        # The first slide is read while the browser starts.
        if first := next((row["id"] for row in self.worklist()["cases"] if not row["verdict"]), None):
            self.prefetch(first)

    def current(self, case_id: str | None = None) -> Snapshot:
        """Return the cases as they are now, or raise NotFoundError if `case_id` is not among them."""
        _, snapshot = self._versioned()
        if case_id is not None and case_id not in snapshot.cases:
            raise NotFoundError(f"The list no longer has a case {case_id}. Choose another.")
        return snapshot

    @property
    def slide_cache(self) -> SlideCache:
        return self.current().slide_cache

    def worklist(self) -> Json:
        version, snapshot = self._versioned()
        latest = snapshot.reviews.latest()
        number = max((decision.number for decision in latest.values()), default=0)
        about = {"version": version, "number": number, "suggestions": suggestions(snapshot.vocabulary)}
        return snapshot.worklist(latest) | about

    def changes(self, since: int) -> Json:
        version, snapshot = self._versioned()
        latest = snapshot.reviews.latest()
        numbers = {id: decision.number for id, decision in latest.items() if decision.number > since}
        changes = snapshot.changes([id for id in numbers if id in snapshot.cases], latest)
        return changes | {"version": version, "number": max(numbers.values(), default=since)}

    def case(self, case_id: str) -> Json:
        return self.current(case_id).case_view(case_id)

    def prefetch(self, case_id: str) -> None:
        snapshot = self.current(case_id)
        for source in snapshot.cases[case_id].sources[:1]:
            snapshot.slide_cache.prefetch(source.id)

    def close(self) -> None:
        if self._loaded:
            self._loaded[1].slide_cache.prefetch(None)

    def _versioned(self) -> tuple[str, Snapshot]:
        with self._lock:
            # The version is taken first, so that cases that are written meanwhile are read again.
            status = self._manifest.stat() if self._manifest.is_file() else None
            version = f"{status.st_mtime_ns} {status.st_ino}" if status else ""
            if not self._loaded or version != self._loaded[0]:
                self._loaded = version, self._read()
            return self._loaded
