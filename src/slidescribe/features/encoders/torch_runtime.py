"""Any encoder on any device, through PyTorch. The lines for Apple GPUs have not run on one."""

import hashlib
import logging
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from slidescribe.errors import SlidescribeError, is_out_of_memory
from slidescribe.features.encoders.checkpoint import Checkpoint
from slidescribe.features.encoders.registry import Encoder
from slidescribe.features.encoders.runtime import Precision, in_brief
from slidescribe.features.encoders.torch_models import load_module, repeated_blocks

log = logging.getLogger(__name__)

_CPU_BATCH_TILES, _GPU_BATCH_TILES = 8, 64
_BATCHES_IN_FLIGHT = 2


class TorchBackend:
    """Its runtimes share one module, so only the latest can be used."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str,
        threads: int,
        *,
        compiled: bool = False,
        module: nn.Module | None = None,
    ) -> None:
        self.checkpoint, self.device, self._threads, self._compiled = checkpoint, device, threads, compiled
        self._module = load_module(checkpoint.folder(), checkpoint.encoder) if module is None else module
        self._exact_weights = self._module.state_dict()

    def key(self) -> str:
        kind = torch.cuda.get_device_name(self.device) if self.device.startswith("cuda") else self.device
        facts = self.checkpoint.provenance, self.checkpoint.config, kind, torch.__version__
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]

    def width(self) -> int:
        return self._runtime(self.device, Precision.FLOAT16).width

    def proven_precision(self) -> None:
        return None

    def faster_precisions(self) -> list[Precision]:
        """They are equally fast. float16 has an eighth of the error, and bfloat16 has float32's range."""
        return [Precision.FLOAT16, Precision.BFLOAT16]

    def exact_features(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Where the weights were loaded, since a GPU may have room for them in half precision alone.

        A registered module may have kernels for a GPU only, as xFormers' are.
        """
        home = next((str(weight.device) for weight in self._exact_weights.values()), self.device)
        for device in dict.fromkeys([home, self.device]):
            try:
                return self._runtime(device, Precision.FLOAT32).encode([tiles])
            except (RuntimeError, ValueError, AssertionError) as error:
                cause = in_brief(error)
        raise SlidescribeError(
            f"{self.checkpoint.encoder.name} cannot run in float32 ({cause}), so no precision can be checked. "
            "Give --precision float16 or bfloat16."
        )

    def runtime(self, precision: Precision) -> "TorchRuntime":
        return self._runtime(self.device, precision, self._compiled)

    def _runtime(self, device: str, precision: Precision, compiled: bool = False) -> "TorchRuntime":
        self._module.load_state_dict(self._exact_weights, assign=True)
        return TorchRuntime(self.checkpoint.encoder, self._module, device, precision, self._threads, compiled)


class TorchRuntime:
    def __init__(
        self, encoder: Encoder, module: nn.Module, device: str, precision: Precision, threads: int, compiled: bool
    ) -> None:
        torch.set_num_threads(threads)
        self.precision, self._device = precision, torch.device(device)
        self._on_cuda = self._device.type == "cuda"
        if self._on_cuda and self._device.index is not None:
            torch.cuda.set_device(self._device)
        if self._on_cuda:
            # cuDNN would round float32 convolutions to the 10 bits of TF32.
            torch.backends.cudnn.allow_tf32 = False
        self.batch_tiles = _CPU_BATCH_TILES if self._device.type == "cpu" else _GPU_BATCH_TILES
        self._dtype: torch.dtype = getattr(torch, precision)
        self._model = _moved_to(self._device, self._dtype, module)
        self._mean = 255 * torch.tensor(encoder.normalisation.mean, device=self._device)
        self._std = 255 * torch.tensor(encoder.normalisation.std, device=self._device)
        self._compiled_blocks = repeated_blocks(self._model) if compiled else []
        with self._uncompiled():  # An earlier runtime may have left the blocks set to compile.
            _, self.width = self._forward(torch.zeros(1, encoder.tile_px, encoder.tile_px, 3, dtype=torch.uint8)).shape
        self._compiler_works = bool(self._compiled_blocks)
        for block in self._compiled_blocks:
            block.compile(dynamic=False)

    def encode(self, batches: Iterable[NDArray[np.uint8]]) -> NDArray[np.float32]:
        features = [np.empty((0, self.width), np.float32)]
        in_flight: deque[_Download] = deque()
        for pixels in batches:
            with _as_device_error(self._device):
                for part in self._in_parts_that_fit(torch.from_numpy(pixels)):
                    in_flight.append(_Download(part))
                    if len(in_flight) > _BATCHES_IN_FLIGHT:
                        features.append(in_flight.popleft().wait())
        with _as_device_error(self._device):
            return np.concatenate([*features, *(download.wait() for download in in_flight)])

    def _in_parts_that_fit(self, tiles: Tensor) -> Iterator[Tensor]:
        while len(tiles):
            part = tiles[: self.batch_tiles]
            # A slide's last, short batch runs uncompiled, so that one shape is all that is ever compiled.
            compiled = self._compiler_works and len(part) == self.batch_tiles
            try:
                with nullcontext() if compiled else self._uncompiled():
                    features = self._forward(part)
            except RuntimeError as error:
                self._recover_from(error, len(part), compiled)
            else:
                yield features
                tiles = tiles[len(part) :]

    def _uncompiled(self) -> AbstractContextManager[object]:
        return torch.compiler.set_stance("force_eager") if self._compiled_blocks else nullcontext()

    def _recover_from(self, error: RuntimeError, tiles: int, compiled: bool) -> None:
        if compiled:
            # Also where memory ran out: the compiler needs some of its own, whatever the size of the batch.
            self._compiler_works = False
            log.info("The encoder runs uncompiled, which is slower: %s", in_brief(error))
        elif not is_out_of_memory(error):
            raise error
        elif tiles == 1:
            raise SlidescribeError(f"{self._device} has no memory for one tile. Free it, or use fewer --workers.")
        else:
            self.batch_tiles = tiles // 2
            log.info("%s ran out of memory, so batches are now of %d tiles.", self._device, self.batch_tiles)

    @torch.inference_mode()
    def _forward(self, tiles: Tensor) -> Tensor:
        """On CUDA nothing here waits, so the next batch is read while this one runs. Bytes travel, not floats."""
        tiles = (tiles.pin_memory() if self._on_cuda else tiles).to(self._device, non_blocking=self._on_cuda)
        pixels = ((tiles - self._mean) / self._std).permute(0, 3, 1, 2)
        with nullcontext() if self._dtype == torch.float32 else torch.autocast(self._device.type, self._dtype):
            features: Tensor = self._model(pixels)
        # A copy, since a view of the class token would keep every other token in memory.
        return features.to(torch.float32, copy=True)


class _Download:
    """Features on their way from the device. From CUDA they come into pinned memory, which is soon given back."""

    def __init__(self, features: Tensor) -> None:
        self._features = features.to("cpu", non_blocking=features.is_cuda)
        self._arrived = torch.cuda.current_stream(features.device).record_event() if features.is_cuda else None

    def wait(self) -> NDArray[np.float32]:
        if self._arrived is not None:
            self._arrived.synchronize()
        return np.array(self._features.numpy())


@contextmanager
def _as_device_error(device: torch.device) -> Iterator[None]:
    """CUDA reports a fault at any later call and then refuses all work, so stop the batch and fail no slide."""
    try:
        yield
    except RuntimeError as error:
        raise SlidescribeError(
            f"The encoder failed on {device} ({in_brief(error)}). Run this again to continue."
        ) from error


def _moved_to(device: torch.device, dtype: torch.dtype, model: nn.Module) -> nn.Module:
    """Round once what autocast would round for every batch. The result is the same, in half the memory.

    Each layer leaves as it is rounded, so that the host never holds a rounded model beside the exact one.
    """
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            layer.to(device, dtype)
    return model.to(device)
