"""The one training loop: AdamW with warm-up and cosine decay, repeatable from its seed, and resumable."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.optim.adamw import adamw

from slidescribe.errors import SlidescribeError
from slidescribe.models.dataset import Example
from slidescribe.models.nn.weights import learned_state, save_tensors
from slidescribe.models.recipe import TrainingData
from slidescribe.progress import stage

Loss = Callable[[Sequence[Example], np.random.Generator], Tensor]
"""The loss of a batch. All its chance comes from this generator or from PyTorch's."""

CHECKPOINT_EVERY_S = 30.0
_WARM_UP_SHARE = 0.1
_MAX_GRADIENT_NORM = 5.0


@dataclass(frozen=True)
class Schedule:
    name: str
    """What is being learned, for the progress bar and the checkpoint's file. Unique within a recipe."""
    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.01

    def learning_rate_at(self, step: int) -> float:
        warm_up = min(1.0, (step + 1) / (_WARM_UP_SHARE * self.steps))
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2


class _AdamW:
    """PyTorch's fused step without its Optimizer class, whose imports take longer than a small training."""

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self._parameters: list[Tensor] = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._weight_decay = weight_decay
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._steps = [torch.zeros((), device=parameter.device) for parameter in self._parameters]

    def state(self) -> dict[str, Tensor]:
        return {f"optimiser/{n}": tensor for n, tensor in enumerate((*self._means, *self._squares, *self._steps))}

    def step(self, loss: Tensor, learning_rate: float) -> None:
        gradients = list(torch.autograd.grad(loss, self._parameters, materialize_grads=True))
        norm = nn.utils.get_total_norm(gradients)
        if not norm.isfinite():
            raise SlidescribeError("Training diverged. Check the features for extreme values, or try another --seed.")
        excess = (norm / _MAX_GRADIENT_NORM).clamp(min=1)
        gradients = [(gradient / excess).contiguous() for gradient in gradients]
        with torch.no_grad():
            adamw(
                *(self._parameters, gradients, self._means, self._squares, [], self._steps),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=learning_rate,
                weight_decay=self._weight_decay,
                eps=1e-8,
                maximize=False,
            )


def optimise(network: nn.Module, loss: Loss, data: TrainingData, schedule: Schedule) -> None:
    """Train the parameters that require gradients on the lesson's examples, and leave `network` ready to predict."""
    network.to(data.device).train()
    optimiser, done = _AdamW(network, schedule.weight_decay), torch.tensor(0)
    # These tensors are updated in place, so the one mapping serves every checkpoint.
    state = learned_state(network) | optimiser.state() | {"loop/done": done}
    checkpoint = data.checkpoints and data.checkpoints / f"{schedule.name}.safetensors"
    if checkpoint:
        _resume(checkpoint, state)
    batches, saved_at = _batches(data, schedule), time.monotonic()

    with _repeatable(data.device), stage(f"Learning {schedule.name}", schedule.steps) as advance:
        advance(int(done))
        for step in range(int(done), schedule.steps):
            # Each step has its own seed, so a checkpoint needs no generator's state.
            rng = np.random.default_rng([data.seed, step])
            _seed_torch(int(rng.integers(2**32)), data.device)
            optimiser.step(loss([data.examples[n] for n in batches[step]], rng), schedule.learning_rate_at(step))
            done += 1
            if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_EVERY_S:
                save_tensors(state, checkpoint)
                saved_at = time.monotonic()
            advance(1)
    network.eval()
    # What is built next must not depend on whether any step was left to run.
    _seed_torch(data.seed + 1, data.device)


@contextmanager
def _repeatable(device: str) -> Iterator[None]:
    """CUDA's usual kernels sum gradients in no fixed order, so a seed would not repeat a training."""
    if not device.startswith("cuda") or torch.are_deterministic_algorithms_enabled():
        yield
        return
    # A user's language model may have a layer with no such kernel. That is worth a warning, not a failure.
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        # With warn_only, the fused attention kernels keep their free order.
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.use_deterministic_algorithms(False)


def _seed_torch(seed: int, device: str) -> None:
    # torch.manual_seed visits every kind of accelerator, which takes longer than a small step.
    (torch.default_generator.manual_seed if device == "cpu" else torch.manual_seed)(seed)


def _batches(data: TrainingData, schedule: Schedule) -> np.ndarray:
    rng, cases = np.random.default_rng(data.seed), len(data.examples)
    drawn = schedule.steps * schedule.batch_size
    epochs = [rng.permutation(cases) for _ in range(math.ceil(drawn / cases))]
    return np.concatenate(epochs)[:drawn].reshape(schedule.steps, -1)


def _resume(path: Path, state: Mapping[str, Tensor]) -> None:
    with suppress(FileNotFoundError, SafetensorError):
        saved = load_file(path)
        if saved.keys() == state.keys():
            for name, tensor in state.items():
                tensor.copy_(saved[name])
