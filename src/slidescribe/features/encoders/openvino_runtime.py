"""A converted encoder on a CPU. Each core encodes tiles of its own, which beats sharing each tile among the cores."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidescribe.features.encoders.cache import cached_compilation, instruction_limit
from slidescribe.features.encoders.converted import ConvertedEncoder
from slidescribe.features.encoders.openvino_import import ov
from slidescribe.features.encoders.runtime import Precision

_QUEUED_TILES_A_CORE = 2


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
