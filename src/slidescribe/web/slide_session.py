"""A session that shows plain slides with their tissue and quality. Nothing is decided, and nothing is written."""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from slidescribe.cases.case import Source
from slidescribe.errors import SlidescribeError
from slidescribe.parallel.worker import Failure, Worker, WorkerProcess, current_worker
from slidescribe.reports.fields import Json
from slidescribe.runs.draft import Evidence
from slidescribe.slides.quality import measure_tiles
from slidescribe.slides.slide import open_slide
from slidescribe.slides.survey import TileSpec, survey_slide
from slidescribe.web.session import NotFoundError, Session
from slidescribe.web.slide_cache import SlideCache
from slidescribe.web.tissue_view import BEST_TILES, layer_of, tissue_view

_FAILED, _INADEQUATE, _WARNINGS, _GOOD, _WAITING = "Failed", "Inadequate", "With warnings", "Good", "Not read yet"
_SCALE_SOURCES = {"objective": "its objective", "option": "--mpp", "reg": "REG's convention"}
_MAX_MEASURED_TILES = 1000
_SLIDES_WITH_TILES_KEPT = 500


@dataclass(frozen=True)
class _Tiles:
    boxes_px: NDArray[np.int64]
    measured: int
    """How many of them the faults were looked for in."""
    faults: dict[str, NDArray[np.bool_]]


@dataclass(frozen=True)
class _Quality:
    status: str
    remarks: tuple[str, ...] = ()
    tissue_mm2: float | None = None
    facts: tuple[tuple[str, str], ...] = ()
    number: int = 0
    """The order in which the slides were read."""


class SlideSession(Session):
    """Slides are surveyed one at a time in a process that may crash, and the one that a tab opens goes first."""

    def __init__(self, title: str, slides: Sequence[Source], mpp: float | None) -> None:
        super().__init__()
        self._title, self._slides = title, {slide.id: slide for slide in slides}
        self._qualities = dict.fromkeys(self._slides, _Quality(_WAITING))
        self._tiles: dict[str, _Tiles] = {}
        self._number = 0
        self._queue = deque(self._slides)
        self._changed = threading.Condition()
        self._is_closed = False
        paths = {slide.id: slide.path for slide in slides}
        self._slide_cache = SlideCache(slides, paths, mpp, may_crash=lambda id: self._qualities[id].tissue_mm2 is None)
        # A core is left for serving the picture.
        self._process = WorkerProcess(Worker(threads=max(1, current_worker().threads - 1)))
        self._thread = threading.Thread(target=self._survey_all, args=[mpp], daemon=True)
        self._thread.start()

    @property
    def slide_cache(self) -> SlideCache:
        return self._slide_cache

    def worklist(self) -> Json:
        groups = [_FAILED, _INADEQUATE, _WARNINGS, _GOOD, _WAITING]
        changes = self.changes(-1)
        return {"kind": "slides", "title": self._title, "groups": groups, "cases": changes.pop("rows")} | changes

    def changes(self, since: int) -> Json:
        with self._changed:
            rows = [_row(id, quality) for id, quality in self._qualities.items() if quality.number > since]
            return {"version": "", "number": self._number, "rows": rows}

    def case(self, case_id: str) -> Json:
        """The view has no tissue until the slide has been surveyed, which a change of its row then tells."""
        if case_id not in self._slides:
            raise NotFoundError(f"There is no slide {case_id}. Choose another.")
        with self._changed:
            quality, tiles = self._qualities[case_id], self._tiles.get(case_id)
            if is_waiting := self._needs_survey(case_id):
                self._queue.appendleft(case_id)
                self._changed.notify()
        view = {"id": case_id, "row": _row(case_id, quality), "remarks": quality.remarks, "facts": quality.facts}
        return view | {"tissue": None if is_waiting else self._tissue_view(case_id, tiles)}

    def prefetch(self, case_id: str) -> None:
        if case_id in self._tiles:
            self._slide_cache.prefetch(case_id)

    def close(self) -> None:
        self._slide_cache.prefetch(None)
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._process.close()
        self._thread.join()

    def _needs_survey(self, slide_id: str) -> bool:
        return slide_id not in self._tiles and self._qualities[slide_id].status != _FAILED

    def _survey_all(self, mpp: float | None) -> None:
        while slide := self._next_slide():
            try:
                found = self._process.run(partial(_survey, mpp), slide)
            except SlidescribeError as error:
                found = Failure(slide.id, str(error))
            with self._changed:
                if isinstance(found, Failure):
                    quality = _Quality(_FAILED, (found.reason,))
                else:
                    quality, self._tiles[slide.id] = found
                if len(self._tiles) > _SLIDES_WITH_TILES_KEPT:
                    del self._tiles[next(iter(self._tiles))]
                self._number += 1
                self._qualities[slide.id] = replace(quality, number=self._number)

    def _next_slide(self) -> Source | None:
        """Wait until a slide needs a survey. None once the session is closed."""
        with self._changed:
            while self._changed.wait_for(lambda: self._queue or self._is_closed) and not self._is_closed:
                if self._needs_survey(slide_id := self._queue.popleft()):
                    return self._slides[slide_id]
        return None

    def _tissue_view(self, slide_id: str, tiles: _Tiles | None) -> Json:
        if tiles is None or not (count := len(tiles.boxes_px)):
            return tissue_view([slide_id], self._slide_cache)
        tissue = layer_of("tissue", "tissue", "Tissue", np.ones(count, np.float32))
        layers = [tissue | {"tally": f"Tiles: {count:,}", "best": _spread(count, BEST_TILES).tolist()}]
        tried = f"{tiles.measured:,}{' sampled' if tiles.measured < count else ''}"
        layers += [
            layer_of("fault", name, name, found.astype(np.float32)) | {"tally": f"Tiles: {found.sum():,} of {tried}"}
            for name, found in tiles.faults.items()
            if found.any()
        ]
        placed = Evidence(np.zeros(count, np.int32), tiles.boxes_px, {}, {})
        return tissue_view([slide_id], self._slide_cache, placed, layers)


def _row(slide_id: str, quality: _Quality) -> Json:
    area = [] if not quality.tissue_mm2 else [f"{quality.tissue_mm2:.3g} mm² of tissue"]
    return {
        "id": slide_id,
        "group": quality.status,
        "priority": quality.status,
        "status": quality.status,
        "number": quality.number,
        "headline": next(iter([*quality.remarks, *area]), ""),
        "text": " ".join(quality.remarks),
        "also": "",
    }


def _spread(count: int, most: int) -> NDArray[np.intp]:
    """Return at most `most` indices below `count`, at even steps."""
    return np.unique(((np.arange(most) + 0.5) * count / most).astype(np.intp))


def _survey(fallback_mpp: float | None, source: Source) -> tuple[_Quality, _Tiles]:
    threads = current_worker().threads
    with open_slide(source.path) as slide:
        survey = survey_slide(slide, source, TileSpec(), fallback_mpp, threads)
        tiles, (width, height) = survey.tiles, slide.size_px
        sample = _spread(len(tiles), min(len(tiles), _MAX_MEASURED_TILES))
        measured = measure_tiles(slide, tiles.take(sample), survey.mpp, survey.tissue.glass, threads)
    blurred, unreadable = np.zeros((2, len(tiles)), np.bool_)
    unreadable[sample] = [tile.unreadable_share > 0 for tile in measured]
    blurred[sample] = [tile.is_blurred and not tile.unreadable_share for tile in measured]
    facts = (
        ("Scale", f"{survey.mpp:.3g} µm/px, from {_SCALE_SOURCES.get(survey.mpp_source, 'the file')}"),
        ("Size", f"{width:,} \N{MULTIPLICATION SIGN} {height:,} px"),
        ("Tissue area", f"{survey.tissue_mm2:.3g} mm²"),
    )
    status = _INADEQUATE if survey.reason else _WARNINGS if survey.warnings else _GOOD
    quality = _Quality(status, tuple(filter(None, [survey.reason, *survey.warnings])), survey.tissue_mm2, facts)
    boxes_px = np.column_stack([tiles.coords, np.full(len(tiles), tiles.side_px)])
    return quality, _Tiles(boxes_px, len(sample), {"Out of focus": blurred, "Unreadable": unreadable})
