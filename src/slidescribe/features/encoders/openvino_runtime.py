"""DINOv2 models on a CPU. Each core encodes tiles of its own, which beats sharing each tile among the cores."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from filelock import FileLock
from huggingface_hub import cached_assets_path
from numpy.typing import NDArray

from slidescribe.errors import SlidescribeError
from slidescribe.features.encoders import int8
from slidescribe.features.encoders.checkpoint import Checkpoint, read_config
from slidescribe.features.encoders.openvino_import import ov
from slidescribe.features.encoders.runtime import Precision
from slidescribe.features.encoders.vit import read_dinov2
from slidescribe.features.encoders.vit_graph import build_graph
from slidescribe.files import writing_folder

_QUEUED_TILES_A_CORE = 2


class OpenVinoRuntime:
    batch_tiles = 16

    def __init__(self, checkpoint: Checkpoint, precision: Precision, threads: int) -> None:
        core, encoder = ov.Core(), checkpoint.encoder
        if precision == Precision.BFLOAT16 and "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            # OpenVINO would use float32, and not say so.
            raise SlidescribeError("This CPU has no bfloat16 units. Leave --precision out.")
        if precision == Precision.INT8:
            graph = _cached_int8_graph(core, checkpoint)
        else:
            graph = build_graph(read_dinov2(checkpoint.folder(), encoder), encoder.pooling)
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if precision == Precision.BFLOAT16 else "f32",
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": threads,
            # Several workers would all pin themselves to the first cores.
            "ENABLE_CPU_PINNING": False,
        }
        self._model = core.compile_model(graph, "CPU", settings)
        self._queue = ov.AsyncInferQueue(self._model, _QUEUED_TILES_A_CORE * threads)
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


def _keep_features(request: Any, row: NDArray[np.float32]) -> None:
    row[:] = request.get_output_tensor().data[0]


def _cached_int8_graph(core: Any, checkpoint: Checkpoint) -> Any:
    """Rounding takes seconds, so it is done once, by whichever worker comes first."""
    encoder, input_steps = checkpoint.encoder, int8.usable_input_steps(core)

    def build() -> Any:
        return int8.build_int8_graph(read_dinov2(checkpoint.folder(), encoder), encoder.pooling, input_steps)

    settings = (int8.VERSION, input_steps, encoder.pooling, encoder.normalisation, encoder.tile_px)
    key = repr((checkpoint.weights, read_config(checkpoint.folder()), settings, ov.__version__))
    try:
        folder = cached_assets_path("slidescribe", "int8", "graphs") / hashlib.sha256(key.encode()).hexdigest()[:32]
        if not folder.exists():
            with FileLock(folder.with_suffix(".lock")):
                if not folder.exists():
                    with writing_folder(folder) as partial:
                        ov.save_model(build(), partial / "model.xml", compress_to_fp16=False)
        return core.read_model(folder / "model.xml")
    except (OSError, RuntimeError):
        return build()  # The cache is read-only, as it often is on a cluster, or damaged.
