"""The one training loop: AdamW with warm-up and cosine decay, repeatable from its seed, and resumable."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from slidescribe.errors import SlidescribeError
from slidescribe.models.dataset import Example
from slidescribe.models.nn.weights import learned_state, save_tensors
from slidescribe.models.recipe import TrainingData
from slidescribe.progress import stage

Loss = Callable[[Sequence[Example], np.random.Generator], Tensor]
"""The loss of a batch. All its randomness comes from this generator or from PyTorch's."""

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


def optimise(network: nn.Module, loss: Loss, data: TrainingData, schedule: Schedule) -> None:
    """Train the parameters that require gradients on the training data, and leave `network` ready to predict."""
    network.to(data.device).train()
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(parameters, weight_decay=schedule.weight_decay, fused=True)
    checkpoint = data.checkpoints and data.checkpoints / f"{schedule.name}.safetensors"
    done = _resume(checkpoint, network, optimiser) if checkpoint else 0
    batches, saved_at = _batches(data, schedule), time.monotonic()

    with _repeatable(data.device), stage(f"Learning {schedule.name}", schedule.steps) as advance:
        advance(done)
        for step in range(done, schedule.steps):
            # Each step has its own seed, so a checkpoint needs no generator's state.
            rng = np.random.default_rng([data.seed, step])
            _seed_torch(int(rng.integers(2**32)), data.device)
            _set_gradients(parameters, loss([data.examples[n] for n in batches[step]], rng))
            optimiser.param_groups[0]["lr"] = schedule.learning_rate_at(step)
            optimiser.step()
            if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_EVERY_S:
                _save_checkpoint(checkpoint, network, optimiser)
                saved_at = time.monotonic()
            advance(1)
    network.eval().zero_grad()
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


def _set_gradients(parameters: Sequence[Tensor], loss: Tensor) -> None:
    """Clip them by their norm. A parameter that the batch did not use gets zeros, so that its weight decay goes on."""
    gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    norm = nn.utils.get_total_norm(gradients)
    if not norm.isfinite():
        raise SlidescribeError("Training diverged. Check the features for extreme values, or try another --seed.")
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = (gradient / (norm / _MAX_GRADIENT_NORM).clamp(min=1)).contiguous()


def _save_checkpoint(path: Path, network: nn.Module, optimiser: torch.optim.AdamW) -> None:
    states = optimiser.state_dict()["state"]
    save_tensors(learned_state(network) | {f"{n}/{key}": states[n][key] for n in states for key in states[n]}, path)


def _resume(path: Path, network: nn.Module, optimiser: torch.optim.AdamW) -> int:
    """Load the checkpoint, if there is a whole one, and return the steps that it has done."""
    try:
        saved, state = load_file(path), optimiser.state_dict()
        weights = {name: saved[name] for name in learned_state(network)}
        for n in state["param_groups"][0]["params"]:
            state["state"][n] = {key: saved[f"{n}/{key}"] for key in ("step", "exp_avg", "exp_avg_sq")}
    except (FileNotFoundError, SafetensorError, KeyError):
        return 0
    network.load_state_dict(weights, strict=False)
    optimiser.load_state_dict(state)
    return int(saved["0/step"])
