"""An LRU cache of open slides. Requests name a slide by id, never by path, and only its scanned image is read."""

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Self

from slidescribe.cases.case import Source
from slidescribe.cases.identity import stamp_of
from slidescribe.errors import CaseError
from slidescribe.parallel.worker import Worker, WorkerProcess
from slidescribe.progress import track
from slidescribe.runs.draft import Status
from slidescribe.runs.run import Run
from slidescribe.slides.scale import resolve_scale
from slidescribe.slides.slide import open_slide
from slidescribe.web.pyramid import Pyramid

_MAX_OPEN_SLIDES = 6
_PROBE_TIMEOUT_S = 30
_CURE = "To see it, start `slidescribe review` with --slides and its folder."


class SlideCache:
    def __init__(
        self,
        sources: Iterable[Source],
        paths: Mapping[str, Path],
        fallback_mpp: float | None,
        may_crash: Callable[[str], bool],
        is_the_drafted_slide: Callable[[str, Path], bool] = lambda id, path: True,
    ) -> None:
        """`may_crash` says of a slide's id whether no worker has yet read that slide unharmed."""
        self._sources = {source.id: source for source in sources}
        self._paths, self._fallback_mpp = paths, fallback_mpp
        self._may_crash, self._is_the_drafted_slide = may_crash, is_the_drafted_slide
        self._open = lru_cache(_MAX_OPEN_SLIDES)(self._checked_pyramid)
        self._lock = threading.Lock()
        self._prefetching: str | None = None

    @classmethod
    def of_run(cls, run: Run, paths: Mapping[str, Path], fallback_mpp: float | None) -> Self:
        sources = (source for case in run.cases.values() for source in case.sources)
        failed = {s.id for draft in run.drafts if draft.status is Status.FAILED for s in run.cases[draft.id].sources}
        return cls(sources, paths, fallback_mpp or run.fallback_mpp, failed.__contains__, run.was_drafted_from)

    def missing(self) -> list[str]:
        return [id for id in self._sources if id not in self._paths or not self._paths[id].is_file()]

    def pyramid(self, slide_id: str) -> Pyramid:
        """Open a slide, or raise a CaseError that says why it cannot be shown."""
        if (path := self._paths.get(slide_id)) is None or slide_id not in self._sources:
            raise CaseError(f"The case came as features, without its slide. {_CURE}")
        if not path.is_file():
            raise CaseError(f"The slide is no longer at {path}. {_CURE}")
        stamp = stamp_of(path)
        if self._may_crash(slide_id) and _crashes_its_reader(path, stamp):
            raise CaseError("The file crashes or hangs its reader. Copy or scan it again.")
        with self._lock:
            return self._open(slide_id, path, stamp)

    def _checked_pyramid(self, slide_id: str, path: Path, stamp: str) -> Pyramid:
        """`stamp` keys the cache, so that a file that is replaced while the page is open is checked again."""
        if not self._is_the_drafted_slide(slide_id, path):
            raise CaseError(
                f"{path} is not the slide that was drafted. Put that back, or run `slidescribe report` again."
            )
        return Pyramid(open_slide(path))

    def mpp(self, slide_id: str) -> float | None:
        """Return the scale that the slide was drafted at, or None if it is unknown."""
        with suppress(CaseError):
            stated = self.pyramid(slide_id).slide.stated_scale
            return resolve_scale(stated, self._sources[slide_id], self._fallback_mpp).mpp
        return None

    def prefetch(self, slide_id: str | None) -> None:
        """Cache a slide's overview in the background. A later call cancels this one."""

        def read(slide_id: str) -> None:
            with suppress(CaseError, OSError):  # The error is shown when the case is opened.
                pyramid = self.pyramid(slide_id)
                for place in pyramid.overview():
                    if self._prefetching == slide_id:
                        pyramid.tile(*place)

        earlier, self._prefetching = self._prefetching, slide_id
        if slide_id not in (None, earlier):
            threading.Thread(target=read, args=[slide_id], daemon=True).start()


@lru_cache(maxsize=1024)
def _crashes_its_reader(path: Path, stamp: str) -> bool:
    """The crash probe: a slide that may crash is first read in a worker process, so that it cannot end the server."""
    with closing(WorkerProcess(Worker(threads=1), _PROBE_TIMEOUT_S)) as process:
        return process.run(_read_overview, Source(path.name, path)) is not None


def _read_overview(source: Source) -> None:
    with suppress(CaseError):  # The server meets the same error, and shows it.
        pyramid = Pyramid(open_slide(source.path))
        for place in track(pyramid.overview(), "Reading the overview", len(pyramid.overview())):
            pyramid.tile(*place)
