"""What one server shows, and who is looking at it. The routes know no more of a session than this."""

import threading
import time
from abc import ABC, abstractmethod

from slidescribe.errors import SlidescribeError
from slidescribe.reports.fields import Json
from slidescribe.web.slide_cache import SlideCache

_PRESENCE_TIMEOUT_S = 10


class NotFoundError(SlidescribeError):
    """There is no such case, slide or tile."""


class Session(ABC):
    def __init__(self) -> None:
        self._tabs: dict[str, tuple[float, str, str]] = {}
        self._tabs_lock = threading.Lock()

    @property
    @abstractmethod
    def slide_cache(self) -> SlideCache: ...

    @abstractmethod
    def worklist(self) -> Json:
        """Describe the list: its kind, title, groups, version, rows, and the number of its last change."""

    @abstractmethod
    def changes(self, since: int) -> Json:
        """Return the rows that have changed after number `since`, the last number, and the list's version."""

    @abstractmethod
    def case(self, case_id: str) -> Json: ...

    @abstractmethod
    def prefetch(self, case_id: str) -> None:
        """Start reading a case's slide in the background."""

    @abstractmethod
    def close(self) -> None:
        """Stop any work in the background."""

    def presence(self, tab: str, case_id: str, reviewer: str) -> list[tuple[str, str]]:
        """Record which case a browser tab has open, and return the case and the reviewer of each other tab."""
        now = time.monotonic()
        with self._tabs_lock:
            self._tabs = {id: seen for id, seen in self._tabs.items() if now - seen[0] < _PRESENCE_TIMEOUT_S}
            self._tabs[tab] = now, case_id, reviewer
            return [(case, name) for id, (_, case, name) in self._tabs.items() if id != tab]
