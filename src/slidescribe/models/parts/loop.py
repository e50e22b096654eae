"""The one training loop: AdamW with warm-up and cosine decay, repeatable from its seed, and resumable."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from slidescribe.errors import SlidescribeError
from slidescribe.models.examples import Example
from slidescribe.models.parts.weights import learned_state, save_tensors
from slidescribe.models.recipe import Lesson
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


def optimise(network: nn.Module, loss: Loss, lesson: Lesson, schedule: Schedule) -> None:
    """Train the parameters that require gradients on the lesson's examples, and leave `network` ready to predict."""
    network.to(lesson.device).train()
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(parameters, weight_decay=schedule.weight_decay, fused=True)
    checkpoint = lesson.checkpoints / f"{schedule.name}.safetensors" if lesson.checkpoints else None
    done = _resume(checkpoint, network, optimiser) if checkpoint else 0
    batches, saved_at = _batches(lesson, schedule), time.monotonic()

    with stage(f"Learning {schedule.name}", schedule.steps) as advance:
        advance(done)
        for step in range(done, schedule.steps):
            # Each step has its own seed, so a checkpoint needs no generator's state.
            rng = np.random.default_rng([lesson.seed, step])
            _seed_torch(int(rng.integers(2**32)), lesson.device)
            optimiser.param_groups[0]["lr"] = schedule.learning_rate_at(step)
            torch.autograd.backward(loss([lesson.examples[index] for index in batches[step]], rng))
            norm = nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM, foreach=True)
            if not norm.isfinite():
                raise SlidescribeError(f"Learning {schedule.name} diverged. Check the features, or try another --seed.")
            optimiser.step()
            optimiser.zero_grad()
            if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_EVERY_S:
                _save(checkpoint, network, optimiser, step + 1)
                saved_at = time.monotonic()
            advance(1)
    network.eval()
    # What is built next must not depend on whether any step was left to run.
    _seed_torch(lesson.seed + 1, lesson.device)


def _seed_torch(seed: int, device: str) -> None:
    # torch.manual_seed visits every kind of accelerator, which takes longer than a small step.
    (torch.default_generator.manual_seed if device == "cpu" else torch.manual_seed)(seed)


def _batches(lesson: Lesson, schedule: Schedule) -> np.ndarray:
    rng, cases = np.random.default_rng(lesson.seed), len(lesson.examples)
    drawn = schedule.steps * schedule.batch_size
    epochs = [rng.permutation(cases) for _ in range(math.ceil(drawn / cases))]
    return np.concatenate(epochs)[:drawn].reshape(schedule.steps, -1)


def _save(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer, done: int) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in learned_state(network).items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": tensor for name, tensor in moments.items()}
    save_tensors(tensors | {"loop/done": torch.tensor(done)}, path)


def _resume(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer) -> int:
    try:
        tensors = load_file(path)
    except (FileNotFoundError, SafetensorError):
        return 0
    owners: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        owner, name = key.split("/", 1)
        owners[owner][name] = tensor.clone()
    network.load_state_dict(owners.pop("network"), strict=False)
    done = int(owners.pop("loop")["done"])
    optimiser.load_state_dict(optimiser.state_dict() | {"state": {int(index): owners[index] for index in owners}})
    return done
