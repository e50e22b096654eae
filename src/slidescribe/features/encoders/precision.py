"""Choosing an encoder's precision on this CPU: the fastest whose features stay close to float32's on real tissue."""

import json
import logging
import platform
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import is_out_of_memory
from slidescribe.features.encoders.cache import cpu_kind, taking_turns
from slidescribe.features.encoders.converted import ConvertedEncoder
from slidescribe.features.encoders.drawn_tiles import drawn_tiles
from slidescribe.features.encoders.folders import private_folder
from slidescribe.features.encoders.graph import Floats, linear_layers, weight_bytes
from slidescribe.features.encoders.openvino_runtime import OpenVinoRuntime, has_bfloat16_units
from slidescribe.features.encoders.runtime import Precision, Runtime, in_brief, loading
from slidescribe.files import write_text

log = logging.getLogger(__name__)

TOLERANCE = 0.15
"""The largest `deviation` that is taken. benchmarks/precision.py ties it to the drafts."""
TISSUE_TILES, DRAWN_TILES = 8, 4

_ON_X86 = platform.machine().lower() in ("x86_64", "amd64")
_PASS_IN_INT8 = {"ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"}
"""Weights whose drafts benchmarks/precision.py checks, which says more than a few tiles can: dinov2-small's."""
_FIRST_BATCH_TILES = 64
_LEAST_BYTES_WORTH_ROUNDING = 4e6
"""A smaller encoder waits for its tiles in any precision."""


def deviation(features: Floats, exact: Floats, exact_of_drawn: Floats) -> float:
    """The features' error, as a share of how far tiles lie from their mean. Both are root mean squares.

    A feature's length is no yardstick: it may be mostly a constant, which models subtract. The drawn tiles keep the
    spread from depending much on how varied one slide is.
    """
    spread = np.concatenate([exact, exact_of_drawn]).var(axis=0).sum()
    return float(np.sqrt(np.square(features - exact).sum(axis=1).mean() / spread)) if spread else np.inf


def checked_runtime(encoder: ConvertedEncoder) -> Runtime:
    """In the precision that was chosen on this kind of CPU, or else one that chooses when it first sees tissue."""
    chosen = Precision.INT8 if _ON_X86 and encoder.checkpoint.weights in _PASS_IN_INT8 else _recorded(encoder)
    return OpenVinoRuntime(encoder, chosen) if chosen else _ChoosingRuntime(encoder)


class _ChoosingRuntime:
    def __init__(self, encoder: ConvertedEncoder) -> None:
        self._encoder = encoder
        self.width = int(encoder.graph(Precision.FLOAT32).output().shape[1])
        self.precision, self.batch_tiles = Precision.FLOAT32, _FIRST_BATCH_TILES
        self._chosen: Runtime | None = None

    def encode(self, batches: Iterable[NDArray[np.uint8]]) -> NDArray[np.float32]:
        if self._chosen is None:
            batches = filter(len, batches)
            if (first := next(batches, None)) is None:
                return np.empty((0, self.width), np.float32)
            with loading(self._encoder.checkpoint.encoder.name, "cpu"), taking_turns(_record_of(self._encoder)):
                recorded = _recorded(self._encoder)
                self._chosen = OpenVinoRuntime(self._encoder, recorded) if recorded else _choose(self._encoder, first)
            self.precision, self.batch_tiles = self._chosen.precision, self._chosen.batch_tiles
            batches = chain([first], batches)
        return self._chosen.encode(batches)


def _choose(encoder: ConvertedEncoder, tiles: NDArray[np.uint8]) -> Runtime:
    # Turning a tile makes another of it, where the slide has too few.
    spaced = np.linspace(0, len(tiles) - 1, TISSUE_TILES).round().astype(int)
    sample = np.stack([np.rot90(tiles[row], turns) for turns, row in enumerate(spaced)])
    name, exact, deviations = encoder.checkpoint.encoder.name, None, {}
    for precision in _faster_precisions(encoder):
        if exact is None:
            exact = encoder.exact_features(np.concatenate([sample, drawn_tiles(DRAWN_TILES, sample.shape[1])]))
        try:
            runtime = OpenVinoRuntime(encoder, precision)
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
        runtime = OpenVinoRuntime(encoder, Precision.FLOAT32)
    measured = {precision.value: f"{share:.1%}" for precision, share in deviations.items()}
    record = {"encoder": name, "precision": runtime.precision, "deviations": measured}
    write_text(_record_of(encoder), json.dumps(record, indent=1))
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


def _faster_precisions(encoder: ConvertedEncoder) -> list[Precision]:
    """The fastest first."""
    graph = encoder.graph(Precision.FLOAT32)
    size_bytes = weight_bytes(graph.get_ops())
    if size_bytes < _LEAST_BYTES_WORTH_ROUNDING:
        return []
    is_mostly_linear = 2 * sum(layer.matrix.nbytes for layer in linear_layers(graph)) > size_bytes
    return [Precision.INT8] * (_ON_X86 and is_mostly_linear) + [Precision.BFLOAT16] * has_bfloat16_units()


def _record_of(encoder: ConvertedEncoder) -> Path:
    """It comes from a patient's tiles, so it is private."""
    return private_folder() / f"{encoder.int8_name}-{cpu_kind()}-within-{TOLERANCE}.json"


def _recorded(encoder: ConvertedEncoder) -> Precision | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return Precision(json.loads(_record_of(encoder).read_bytes())["precision"])
    return None
