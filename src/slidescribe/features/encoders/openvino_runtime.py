"""A converted encoder on a CPU. Each core encodes tiles of its own, which beats sharing each tile among the cores."""

import platform
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidescribe.features.encoders.cache import cached_compilation, cpu_kind, instruction_limit
from slidescribe.features.encoders.converted import ConvertedEncoder
from slidescribe.features.encoders.graph import linear_layers, weight_bytes
from slidescribe.features.encoders.openvino_import import ov
from slidescribe.features.encoders.runtime import Precision

_QUEUED_TILES_A_CORE = 2
_ON_X86 = platform.machine().lower() in ("x86_64", "amd64")
_PASS_IN_INT8 = {"ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"}
"""Weights whose drafts benchmarks/precision.py checks: dinov2-small's."""
_LEAST_BYTES_WORTH_ROUNDING = 4e6
"""A smaller encoder waits for its tiles in any precision."""


class OpenVinoBackend:
    device = "cpu"

    def __init__(self, encoder: ConvertedEncoder) -> None:
        self._encoder, self.checkpoint, self.exact_features = encoder, encoder.checkpoint, encoder.exact_features

    def key(self) -> str:
        return f"{self._encoder.int8_name}-{cpu_kind()}"

    def width(self) -> int:
        return int(self._encoder.graph(Precision.FLOAT32).output().shape[1])

    def proven_precision(self) -> Precision | None:
        return Precision.INT8 if _ON_X86 and self.checkpoint.weights in _PASS_IN_INT8 else None

    def faster_precisions(self) -> list[Precision]:
        graph = self._encoder.graph(Precision.FLOAT32)
        size_bytes = weight_bytes(graph.get_ops())
        if size_bytes < _LEAST_BYTES_WORTH_ROUNDING:
            return []
        is_mostly_linear = 2 * sum(layer.matrix.nbytes for layer in linear_layers(graph)) > size_bytes
        return [Precision.INT8] * (_ON_X86 and is_mostly_linear) + [Precision.BFLOAT16] * has_bfloat16_units()

    def runtime(self, precision: Precision) -> "OpenVinoRuntime":
        return OpenVinoRuntime(self._encoder, precision)


class OpenVinoRuntime:
    batch_tiles = 16

    def __init__(self, encoder: ConvertedEncoder, precision: Precision) -> None:
        # With int8, this is the precision of all but the linear layers.
        in_bfloat16 = precision != Precision.FLOAT32 and has_bfloat16_units()
        settings: dict[str, object] = {
            "INFERENCE_PRECISION_HINT": "bf16" if in_bfloat16 else "f32",
            "INFERENCE_NUM_THREADS": encoder.threads,
            "NUM_STREAMS": encoder.threads,
            # Several workers would all pin themselves to the first cores.
            "ENABLE_CPU_PINNING": False,
        }
        if precision == Precision.INT8:  # The others compile as fast as they would load.
            self._model = cached_compilation(encoder.int8_name, lambda: encoder.graph(precision), settings)
        else:
            self._model = ov.Core().compile_model(encoder.graph(precision), "CPU", settings)
        self._queue = ov.AsyncInferQueue(self._model, _QUEUED_TILES_A_CORE * encoder.threads)
        self._queue.set_callback(_keep_features)
        self.precision, self.width = precision, int(self._model.output().shape[1])

    def encode(self, batches: Iterable[NDArray[np.uint8]]) -> NDArray[np.float32]:
        features = [np.empty((0, self.width), np.float32)]
        try:
            for pixels in batches:
                features.append(np.empty((len(pixels), self.width), np.float32))
                for tile, row in zip(pixels, features[-1], strict=True):
                    self._queue.start_async(tile[None], row)
        finally:
            self._queue.wait_all()
        return np.concatenate(features)


def has_bfloat16_units() -> bool:
    """Without them OpenVINO would use float32, and not say so."""
    is_allowed = any(name in instruction_limit() for name in ("DEFAULT", "ALL", "BF16", "FP16", "AMX", "AVX10"))
    return is_allowed and "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _keep_features(request: Any, row: NDArray[np.float32]) -> None:
    row[:] = request.get_output_tensor().data[0]
