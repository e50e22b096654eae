"""What the code around a recipe does where that uses PyTorch. The default one drafts without, and so starts sooner."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

Product = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""`left @ right`."""


@contextmanager
def without_gradients() -> Iterator[None]:
    """A recipe that uses PyTorch has imported it by now."""
    with torch.inference_mode() if (torch := sys.modules.get("torch")) else nullcontext():
        yield


def product_beside(members: Iterable[object]) -> Product:
    """On the members' own threads. Taking turns, PyTorch's and NumPy's each spin on the cores of the other."""
    torch = sys.modules.get("torch")
    if torch and any(isinstance(member, torch.nn.Module) for member in members):
        return lambda left, right: (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()
    return np.matmul
