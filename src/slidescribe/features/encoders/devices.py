"""Which processors there are to encode on. PyTorch is slow to load, so it is asked only if there may be a GPU."""

import ctypes
import platform
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from slidescribe.errors import SlidescribeError

CPU = "cpu"

_GB_A_WORKER, _CORES_A_WORKER = 8, 2
_MOST_WORKERS_A_GPU = 3


def find_devices(asked: str | None) -> list[str]:
    """The devices that `asked` stands for. "cuda" is every CUDA GPU, and None the best kind that there is."""
    asked = check_device_name(asked)
    if asked == CPU or (asked is None and not _may_have_gpu()):
        return [CPU]
    import torch

    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    gpus += ["mps"] if torch.backends.mps.is_available() else []
    if asked is None:
        return gpus or [CPU]
    if chosen := [gpu for gpu in gpus if asked in (gpu, gpu.partition(":")[0])]:
        return chosen
    raise SlidescribeError(f"PyTorch finds no device {asked} here. Choose from: {', '.join([*gpus, CPU])}.")


def check_device_name(asked: str | None) -> str | None:
    if asked is not None and not re.fullmatch(r"cpu|mps|cuda(:\d+)?", asked.lower()):
        raise SlidescribeError(f"There is no device {asked}. Give cpu, cuda, cuda:N or mps.")
    return asked and asked.lower()


def memory_gb(device: str) -> float:
    """What a GPU has for a model. A CPU counts as none."""
    if device == CPU:
        return 0
    import torch

    if device == "mps":
        return torch.mps.recommended_max_memory() / 1e9
    return float(torch.cuda.get_device_properties(device).total_memory / 1e9)


def workers_for(devices: Sequence[str], cores: int) -> list[str]:
    """The device of each worker. Several share a CUDA GPU, so that it encodes one slide while another is surveyed."""
    if not devices[0].startswith("cuda"):
        return [*devices]
    room = int(min(map(memory_gb, devices)) // _GB_A_WORKER)
    return [*devices] * max(1, min(room, cores // (_CORES_A_WORKER * len(devices)), _MOST_WORKERS_A_GPU))


def _may_have_gpu() -> bool:
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's ROCm, which PyTorch also calls cuda.
    return True
