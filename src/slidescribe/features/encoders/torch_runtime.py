"""Any encoder on any device, through PyTorch. The lines for CUDA and Apple GPUs have not run on one."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slidescribe.errors import SlidescribeError
from slidescribe.features.encoders.checkpoint import Checkpoint
from slidescribe.features.encoders.runtime import Precision
from slidescribe.features.encoders.torch_models import load_model

log = logging.getLogger(__name__)

_CPU_BATCH_TILES, _GPU_BATCH_TILES = 8, 64


class TorchRuntime:
    def __init__(self, checkpoint: Checkpoint, device: str, precision: Precision, threads: int) -> None:
        torch.set_num_threads(threads)
        encoder = checkpoint.encoder
        self.precision, self._device = precision, torch.device(device)
        self._on_cuda = self._device.type == "cuda"
        if self._on_cuda and self._device.index is not None:
            torch.cuda.set_device(self._device)
        self._batch_tiles = _CPU_BATCH_TILES if self._device.type == "cpu" else _GPU_BATCH_TILES
        self._model = load_model(checkpoint.folder(), encoder).to(self._device)
        self._mean = 255 * torch.tensor(encoder.normalisation.mean, device=self._device)
        self._std = 255 * torch.tensor(encoder.normalisation.std, device=self._device)
        _, self.width = self._forward(torch.zeros(1, encoder.tile_px, encoder.tile_px, 3, dtype=torch.uint8)).shape

    def encode(self, batches: Iterable[NDArray[np.uint8]]) -> NDArray[np.float32]:
        features = [part for pixels in batches for part in self._in_parts_that_fit(torch.from_numpy(pixels))]
        if self._on_cuda:
            torch.cuda.synchronize(self._device)
        return torch.cat([torch.empty(0, self.width), *features]).numpy()

    def _in_parts_that_fit(self, tiles: Tensor) -> Iterator[Tensor]:
        while len(tiles):
            try:
                features = self._forward(tiles[: self._batch_tiles])
            except RuntimeError as error:
                # CUDA's OutOfMemoryError and the plain RuntimeError of Apple GPUs have only these words in common.
                if "out of memory" not in str(error):
                    raise
                self._shrink_batch()
            else:
                yield features
                tiles = tiles[len(features) :]

    def _shrink_batch(self) -> None:
        if self._batch_tiles == 1:
            raise SlidescribeError(f"{self._device} has no memory left for one tile. Free it, or use fewer --workers.")
        self._batch_tiles //= 2
        log.info("%s ran out of memory, so batches are now of %d tiles.", self._device, self._batch_tiles)

    @torch.inference_mode()
    def _forward(self, tiles: Tensor) -> Tensor:
        """On CUDA nothing here waits, so the next batch is read while this one runs; `encode` waits at the end."""
        tiles = (tiles.pin_memory() if self._on_cuda else tiles).to(self._device, non_blocking=self._on_cuda)
        pixels = ((tiles - self._mean) / self._std).permute(0, 3, 1, 2)
        reduced = self.precision != Precision.FLOAT32
        with torch.autocast(self._device.type, getattr(torch, self.precision) if reduced else None, enabled=reduced):
            features: Tensor = self._model(pixels)
        # A copy, since a view of the class token would keep every other token in memory.
        return features.float().to("cpu", non_blocking=self._on_cuda, copy=True)
