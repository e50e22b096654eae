"""What runs an encoder, and in which precision."""

import platform
from collections.abc import Iterable
from enum import StrEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import SlidescribeError, is_out_of_memory
from slidescribe.features.encoders.checkpoint import Checkpoint
from slidescribe.features.encoders.devices import CPU

_CHECKED_IN_INT8 = {"ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"}
"""Weights that run in int8 unasked: dinov2-small's. They stay here only while benchmarks/precision.py passes."""


class Precision(StrEnum):
    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"
    FLOAT16 = "float16"
    INT8 = "int8"


class Runtime(Protocol):
    @property
    def precision(self) -> Precision: ...

    @property
    def width(self) -> int: ...

    @property
    def batch_tiles(self) -> int:
        """The size of batch that suits it. Others work too."""

    def encode(self, batches: Iterable[NDArray[np.uint8]]) -> NDArray[np.float32]:
        """From batches of RGB tiles, (B, side, side, 3), to a row a tile. Each batch is taken while the last runs."""


def precision_named(name: str | None) -> Precision | None:
    try:
        return Precision(name.lower()) if name else None
    except ValueError:
        raise SlidescribeError(f"There is no precision {name}. Choose from: {', '.join(Precision)}.") from None


def load_runtime(
    checkpoint: Checkpoint, device: str, precision: Precision | None, threads: int, *, long_job: bool = False
) -> Runtime:
    """A failure here is the encoder's and no slide's, so it is raised as the error that stops a batch."""
    try:
        return _load(checkpoint, device, precision or _default_precision(checkpoint, device), threads, long_job)
    except SlidescribeError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise SlidescribeError(
                f"{device} has no memory for {checkpoint.encoder.name}. Free it, or use fewer --workers."
            ) from error
        raise SlidescribeError(
            f"{checkpoint.encoder.name} cannot run as an image encoder on {device} ({in_brief(error)}). "
            "Check its files, or choose another --encoder or --device."
        ) from error


def in_brief(error: Exception) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__


def _default_precision(checkpoint: Checkpoint, device: str) -> Precision:
    if device != CPU:
        # As fast as bfloat16, with an eighth of its rounding error. An overflow fails its slide, and is not silent.
        return Precision.FLOAT16
    on_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return Precision.INT8 if on_x86 and checkpoint.weights in _CHECKED_IN_INT8 else Precision.FLOAT32


def _load(checkpoint: Checkpoint, device: str, precision: Precision, threads: int, long_job: bool) -> Runtime:
    from slidescribe.features.encoders.vit import is_plain_dinov2

    if device == CPU and precision != Precision.FLOAT16 and is_plain_dinov2(checkpoint.folder()):
        from slidescribe.features.encoders.openvino_runtime import OpenVinoRuntime

        return OpenVinoRuntime(checkpoint, precision, threads)
    if precision == Precision.INT8:
        raise SlidescribeError(
            f"int8 is for DINOv2 models on a CPU, not for {checkpoint.encoder.name} on {device}. Leave --precision out."
        )
    from slidescribe.features.encoders.torch_runtime import TorchRuntime

    return TorchRuntime(checkpoint, device, precision, threads, compiled=long_job and device.startswith("cuda"))
