"""Choosing an encoder's precision on a device: the fastest whose features stay close to float32's on real tissue."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import is_out_of_memory
from slidescribe.features.encoders.checkpoint import Checkpoint
from slidescribe.features.encoders.drawn_tiles import drawn_tiles
from slidescribe.features.encoders.folders import private_folder, taking_turns
from slidescribe.features.encoders.runtime import Precision, Runtime, in_brief, loading
from slidescribe.files import write_text

log = logging.getLogger(__name__)

TOLERANCE = 0.15
"""The largest `deviation` that is taken. benchmarks/precision.py ties it to the drafts."""
TISSUE_TILES, DRAWN_TILES = 8, 4

_FIRST_BATCH_TILES = 64
_FAINT_CONTRAST = 8
"""The standard deviation of green, under which int8's error is up to three times the usual. Faded fat has 2 to 6."""
_MOST_FAINT_SHARE = 1 / 8
"""So few faint tiles leave a slide within the tolerance, and are not worth loading float32 for."""


class EncoderBackend(Protocol):
    """An encoder on one device, ready to run in any of its precisions."""

    @property
    def checkpoint(self) -> Checkpoint: ...

    @property
    def device(self) -> str: ...

    def key(self) -> str:
        """Of the encoder and the kind of device, which together decide the precision."""

    def width(self) -> int: ...

    def proven_precision(self) -> Precision | None:
        """One that is known to keep this encoder's drafts, which says more than a few tiles can."""

    def faster_precisions(self) -> Sequence[Precision]:
        """Than float32. The fastest comes first."""

    def exact_features(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]: ...

    def runtime(self, precision: Precision) -> Runtime: ...


def deviation(features: NDArray[np.float32], exact: NDArray[np.float32], exact_of_drawn: NDArray[np.float32]) -> float:
    """The features' error, as a share of how far tiles lie from their mean. Both are root mean squares.

    A feature's length is no yardstick: it may be mostly a constant, which models subtract. The drawn tiles keep the
    spread from depending much on how varied one slide is.
    """
    spread = np.concatenate([exact, exact_of_drawn]).var(axis=0).sum()
    if not spread or not np.isfinite(features).all():
        return np.inf
    return float(np.sqrt(np.square(features - exact).sum(axis=1).mean() / spread))


def checked_runtime(backend: EncoderBackend) -> Runtime:
    """In the precision that was chosen on this kind of device, or else one that chooses when it first sees tissue."""
    chosen = backend.proven_precision() or _recorded(backend)
    return _sparing_faint_tiles(backend, backend.runtime(chosen)) if chosen else _ChoosingRuntime(backend)


def _sparing_faint_tiles(backend: EncoderBackend, runtime: Runtime) -> Runtime:
    return _FaintTilesInFloat32(backend, runtime) if runtime.precision == Precision.INT8 else runtime


class _FaintTilesInFloat32:
    """A precision is chosen once, and says nothing of a later slide that is far paler."""

    def __init__(self, backend: EncoderBackend, rounded: Runtime) -> None:
        self.width, self.precision, self.batch_tiles = rounded.width, rounded.precision, rounded.batch_tiles
        self._backend, self._rounded = backend, rounded

    def encode(self, batches: Iterable[NDArray[np.uint8]]) -> NDArray[np.float32]:
        is_exact: list[bool] = []
        exact = [np.empty((0, self.width), np.float32)]

        def others() -> Iterator[NDArray[np.uint8]]:
            faint_rounded = 0
            for tiles in filter(len, batches):
                faint = tiles[:, ::3, ::3, 1].std(axis=(1, 2)) < _FAINT_CONTRAST
                if faint_rounded + faint.sum() <= _MOST_FAINT_SHARE * (len(is_exact) + len(tiles)):
                    faint_rounded += faint.sum()
                    faint[:] = False
                is_exact.extend(faint)
                if faint.any():
                    exact.append(self._float32.encode([tiles[faint]]))
                yield tiles[~faint] if faint.any() else tiles

        rounded = self._rounded.encode(others())
        features, rows = np.empty((len(is_exact), self.width), np.float32), np.array(is_exact, bool)
        features[rows], features[~rows] = np.concatenate(exact), rounded
        return features

    @cached_property
    def _float32(self) -> Runtime:
        with loading(self._backend.checkpoint.encoder.name, self._backend.device):
            return self._backend.runtime(Precision.FLOAT32)


class _ChoosingRuntime:
    def __init__(self, backend: EncoderBackend) -> None:
        self.width, self.precision, self.batch_tiles = backend.width(), Precision.FLOAT32, _FIRST_BATCH_TILES
        self._backend: EncoderBackend | None = backend
        self._chosen: Runtime

    def encode(self, batches: Iterable[NDArray[np.uint8]]) -> NDArray[np.float32]:
        if self._backend:
            batches = filter(len, batches)
            if (first := next(batches, None)) is None:
                return np.empty((0, self.width), np.float32)
            self._chosen = _sparing_faint_tiles(self._backend, _chosen_once(self._backend, first))
            self._backend = None  # It holds the weights in float32.
            self.precision, self.batch_tiles = self._chosen.precision, self._chosen.batch_tiles
            batches = chain([first], batches)
        return self._chosen.encode(batches)


def _chosen_once(backend: EncoderBackend, tiles: NDArray[np.uint8]) -> Runtime:
    """Whichever worker comes first chooses for all."""
    with loading(backend.checkpoint.encoder.name, backend.device), taking_turns(_record_of(backend)):
        recorded = _recorded(backend)
        return backend.runtime(recorded) if recorded else _choose(backend, tiles)


def _choose(backend: EncoderBackend, tiles: NDArray[np.uint8]) -> Runtime:
    # Turning a tile makes another of it, where the slide has too few.
    spaced = np.linspace(0, len(tiles) - 1, TISSUE_TILES).round().astype(int)
    sample = np.stack([np.rot90(tiles[row], turns) for turns, row in enumerate(spaced)])
    name, exact, deviations = backend.checkpoint.encoder.name, None, {}
    for precision in backend.faster_precisions():
        if exact is None:
            exact = backend.exact_features(np.concatenate([sample, drawn_tiles(DRAWN_TILES, sample.shape[1])]))
        try:
            runtime = backend.runtime(precision)
        except (RuntimeError, ValueError) as error:
            if is_out_of_memory(error):
                raise
            log.warning("%s cannot run in %s (%s).", name, precision, in_brief(error))
            continue
        deviations[precision] = deviation(runtime.encode([sample]), *np.split(exact, [TISSUE_TILES]))
        if deviations[precision] <= TOLERANCE:
            break
        del runtime
    else:
        runtime = backend.runtime(Precision.FLOAT32)
    measured = {precision.value: f"{share:.1%}" for precision, share in deviations.items()}
    record = {"encoder": name, "precision": runtime.precision, "deviations": measured}
    write_text(_record_of(backend), json.dumps(record, indent=1))
    if measured:
        shown = ", ".join(f"{share} in {precision}" for precision, share in measured.items())
        log.info(
            "%s runs in %s here. Its features deviate by %s; %.0f%% is allowed.",
            name,
            runtime.precision,
            shown,
            100 * TOLERANCE,
        )
    return runtime


def _record_of(backend: EncoderBackend) -> Path:
    """It comes from a patient's tiles, so it is private."""
    return private_folder() / f"{backend.key()}-within-{TOLERANCE}.json"


def _recorded(backend: EncoderBackend) -> Precision | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return Precision(json.loads(_record_of(backend).read_bytes())["precision"])
    return None
