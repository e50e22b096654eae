"""Which processors there are to encode on. PyTorch is slow to load, so it is asked only if there may be a GPU."""

import ctypes
import logging
import platform
import re
import sys
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

from filelock import FileLock

from slidescribe.errors import SlidescribeError
from slidescribe.parallel.memory import available_gb

log = logging.getLogger(__name__)

CPU = "cpu"

_GB_A_WORKER, _CORES_A_WORKER = 8, 2
_MOST_WORKERS_A_GPU = 3
_OVERHEAD_GB, _HOST_OVERHEAD_GB = 1.5, 3
"""What a worker takes of its GPU, and of its host, beside the weights."""
_MOST_CLAIMS_A_GPU = 64
_INSTALL = "Install the build of PyTorch that fits, from https://pytorch.org/get-started/locally/"

_claims: list[object] = []
"""Locks that this process holds until it ends."""


def find_devices(asked: str | None) -> list[str]:
    """The devices that `asked` stands for. "cuda" is every CUDA GPU, and None the best kind that there is."""
    asked = check_device_name(asked)
    if asked == CPU or (asked is None and not _may_have_gpu()):
        return [CPU]
    import torch

    gpus, why_not = _cuda_gpus()
    gpus += ["mps"] if torch.backends.mps.is_available() else []
    if asked is None:
        if why_not:
            _warn_once(f"A GPU is not used{'' if gpus else ', so this runs on the CPU'}. {why_not}")
        return gpus or [CPU]
    if chosen := [gpu for gpu in gpus if asked in (gpu, gpu.partition(":")[0])]:
        return chosen
    cure = why_not or f"Choose from: {', '.join([*gpus, CPU])}."
    raise SlidescribeError(f"PyTorch finds no device {asked} here. {cure}")


def check_device_name(asked: str | None) -> str | None:
    if asked is not None and not re.fullmatch(r"cpu|mps|cuda(:\d+)?", asked.lower()):
        raise SlidescribeError(f"There is no device {asked}. Give cpu, cuda, cuda:N or mps.")
    return asked and asked.lower()


def memory_gb(device: str) -> float:
    """What a GPU has for a model when nothing else runs. A CPU counts as none."""
    if device == CPU:
        return 0
    import torch

    if device == "mps":
        return torch.mps.recommended_max_memory() / 1e9
    return float(torch.cuda.get_device_properties(device).total_memory / 1e9)


def workers_for(devices: Sequence[str], cores: int, weights_gb: float) -> list[str]:
    """The device of each worker. Several share a CUDA GPU, so that it encodes one slide while another is surveyed.

    `weights_gb` is the encoder in float32, as the host loads it. A GPU holds it in half of that.
    """
    if not devices[0].startswith("cuda"):
        return [*devices]
    free_gb = {gpu: _free_gb(gpu) for gpu in devices}
    roomiest = sorted(devices, key=free_gb.__getitem__, reverse=True)
    usable = [gpu for gpu in roomiest if free_gb[gpu] >= weights_gb / 2 + _OVERHEAD_GB] or roomiest[:1]
    if full := [gpu for gpu in devices if gpu not in usable]:
        log.warning("Too little memory is free on %s, so the encoder does not run there.", ", ".join(full))
    turns = range(1, max(1, min(cores // (_CORES_A_WORKER * len(usable)), _MOST_WORKERS_A_GPU)) + 1)
    workers = [gpu for turn, gpu in product(turns, usable) if turn == 1 or free_gb[gpu] >= turn * _GB_A_WORKER]
    return workers[: max(1, int(available_gb() // (weights_gb + _HOST_OVERHEAD_GB)))]


def claim_device(devices: Sequence[str]) -> str:
    """The GPU that the fewest other workers of this machine have claimed, for workers that nobody dealt one to."""
    if len(devices) > 1:
        import torch

        for turn, gpu in product(range(_MOST_CLAIMS_A_GPU), devices):
            name = f"slidescribe-gpu-{torch.cuda.get_device_properties(gpu).uuid}-{turn}.lock"
            with suppress(OSError):  # It is held, or it is another user's.
                _claims.append(FileLock(Path(tempfile.gettempdir(), name)).acquire(blocking=False))
                return gpu
    return devices[0]


def _cuda_gpus() -> tuple[list[str], str | None]:
    """Those that PyTorch can use, and why it cannot use one that the driver sees."""
    import torch

    with warnings.catch_warnings(action="ignore"):  # They say at length what is said below.
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        capabilities = {f"cuda:{number}": torch.cuda.get_device_capability(number) for number in range(count)}
    build = f"PyTorch {torch.__version__}"
    if not count:
        if (driver := _driver_cuda_version()) is None:
            return [], None
        cause = f"is built for CUDA {torch.version.cuda}" if torch.version.cuda else "is built without CUDA"
        return [], f"{build} {cause}, and the driver runs up to CUDA {driver}. {_INSTALL}"
    oldest = min((int(sm[1]) for arch in torch.cuda.get_arch_list() if (sm := re.match(r"sm_(\d+)", arch))), default=0)
    too_old = [gpu for gpu, (major, minor) in capabilities.items() if 10 * major + minor < oldest]
    why_not = None
    if too_old:
        why_not = (
            f"{build} needs compute capability {oldest / 10}, which {too_old[0]} lacks. {_INSTALL} (an older CUDA)"
        )
    return [gpu for gpu in capabilities if gpu not in too_old], why_not


def _free_gb(gpu: str) -> float:
    import torch

    try:
        return torch.cuda.mem_get_info(gpu)[0] / 1e9
    except RuntimeError:  # It is too full even to be asked, or another process has it to itself.
        return 0


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _may_have_gpu() -> bool:
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    return _driver() is not None or Path("/dev/kfd").exists()  # AMD's ROCm, which PyTorch also calls cuda.


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def _driver_cuda_version() -> str | None:
    """None unless NVIDIA's driver shows this process a GPU. Its calls return 0 on success."""
    driver, count, version = _driver(), ctypes.c_int(), ctypes.c_int()
    if driver is None or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return None
    driver.cuDriverGetVersion(ctypes.byref(version))
    return f"{version.value // 1000}.{version.value % 1000 // 10}"
