"""The run's own slides, by id. No request names a path, and nothing but a slide's scanned image is ever read."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from slidescribe.errors import CaseError
from slidescribe.runs.run import Run
from slidescribe.slides.scale import resolve_scale
from slidescribe.slides.slide import open_slide
from slidescribe.web.pyramid import Pyramid

_KEPT_OPEN = 6
_CURE = "To see it, start `slidescribe review` with --slides and its folder."


class Shelf:
    def __init__(self, run: Run, paths: Mapping[str, Path], fallback_mpp: float | None) -> None:
        self.sources = {source.id: source for case in run.cases.values() for source in case.sources}
        self._paths = paths
        self._fallback_mpp = fallback_mpp or run.fallback_mpp
        self._open = lru_cache(_KEPT_OPEN)(lambda path: Pyramid(open_slide(path)))
        self._lock = threading.Lock()

    def missing(self) -> list[str]:
        return [id for id in self.sources if id not in self._paths or not self._paths[id].is_file()]

    def pyramid(self, slide_id: str) -> Pyramid:
        """Raises a CaseError that says why there is no picture."""
        if slide_id not in self.sources or slide_id not in self._paths:
            raise CaseError(f"The draft was made from features, without the slide. {_CURE}")
        if not self._paths[slide_id].is_file():
            raise CaseError(f"The slide is no longer at {self._paths[slide_id]}. {_CURE}")
        with self._lock:
            return self._open(self._paths[slide_id])

    def mpp(self, slide_id: str) -> float | None:
        """As it was when the slide was read for the draft. A scale bar is never guessed."""
        with suppress(CaseError):
            return resolve_scale(
                self.pyramid(slide_id).slide.stated_scale, self.sources[slide_id], self._fallback_mpp
            ).mpp
        return None
