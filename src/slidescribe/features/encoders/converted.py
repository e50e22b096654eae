"""An encoder's graphs in each precision, converted on first use and cached."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import SlidescribeError
from slidescribe.features.encoders import int8
from slidescribe.features.encoders.cache import cached_graph
from slidescribe.features.encoders.checkpoint import LOCAL, Checkpoint
from slidescribe.features.encoders.drawn_tiles import drawn_tiles
from slidescribe.features.encoders.graph import Floats, Graph, linear_layers, run_in_stages
from slidescribe.features.encoders.openvino_import import ov
from slidescribe.features.encoders.runtime import ConversionError, Precision, check_shape

_VERSION = 2
"""Raise it with any change to what a module computes or how it is converted."""
_MOST_CONVERSION_ERROR = 1e-3


@dataclass(frozen=True)
class ConvertedEncoder:
    checkpoint: Checkpoint
    threads: int
    module: Any = None
    """What a registered encoder's `load` gave. Any other is loaded from its folder, and only to be converted."""

    def graph(self, precision: Precision) -> Graph:
        """bfloat16 has float32's graph: OpenVINO rounds it as it compiles."""
        # A model of the user's own may have been tuned on patients' tiles.
        shared = self.checkpoint.revision != LOCAL and self.module is None
        if precision == Precision.INT8:
            units = "avx2" if int8.pairs_overflow() else "vnni"
            return cached_graph(f"{self.int8_name}-{units}", self._quantise, shared=shared)
        return cached_graph(f"{self._key}-float32", self._convert, shared=shared)

    @property
    def int8_name(self) -> str:
        return f"{self._key}-int8-v{int8.VERSION}"

    def exact_features(self, tiles: NDArray[np.uint8]) -> Floats:
        return _features(self.graph(Precision.FLOAT32), tiles, self.threads)

    @cached_property
    def _key(self) -> str:
        row = self.checkpoint.encoder
        if self.module is None:
            model: object = self.checkpoint.weights, self.checkpoint.config
        else:
            from slidescribe.features.encoders.conversion import digest_of

            model = self.checkpoint.weights, digest_of(self.module, row)
        feeding = row.pooling, row.normalisation, row.tile_px, row.timm_architecture, dict(row.timm_arguments)
        return hashlib.sha256(repr((_VERSION, ov.__version__, model, feeding)).encode()).hexdigest()[:24]

    def _convert(self) -> Graph:
        from slidescribe.features.encoders.conversion import convert, features_of
        from slidescribe.features.encoders.torch_models import load_module

        row = self.checkpoint.encoder
        module = load_module(self.checkpoint.folder(), row) if self.module is None else self.module
        # Another tile than the one that is traced, whose way through the code is all that a graph keeps.
        tile = drawn_tiles(2, row.tile_px)[1:]
        expected = check_shape(features_of(module, row, tile), tile)
        graph = convert(module, row)
        try:
            error = np.linalg.norm(_features(graph, tile, self.threads) - expected)
        except RuntimeError as fault:
            raise ConversionError("OpenVINO cannot run it") from fault
        if not error <= _MOST_CONVERSION_ERROR * np.linalg.norm(expected):
            raise ConversionError("its converted copy gives other features")
        return graph

    def _quantise(self) -> Graph:
        graph = self.graph(Precision.FLOAT32)
        if not linear_layers(graph):
            raise SlidescribeError(f"int8 is for transformers, not {self.checkpoint.encoder.name}. Leave it out.")
        return int8.quantised(graph, int8.pairs_overflow(), self.threads)


def _features(graph: Graph, tiles: NDArray[np.uint8], threads: int) -> Floats:
    output = graph.get_results()[0].input_value(0)
    *_, last = run_in_stages(graph, tiles, [output], threads, "Checking the encoder")
    return last[output]
