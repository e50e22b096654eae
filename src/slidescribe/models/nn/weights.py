"""A network's weights as safetensors. Frozen parameters, such as a pretrained model's, are not stored."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor, nn

from slidescribe.files import writing_file

_STORED_NAMES = {"proportions": "gauge", "cross_attend": "consult", "language_model": "bridge"}
"""Modules whose keys in a weights file are spelled otherwise than their attributes."""


def learned_state(network: nn.Module) -> dict[str, Tensor]:
    frozen = {name for name, value in network.named_parameters(remove_duplicate=False) if not value.requires_grad}
    return {name: tensor for name, tensor in network.state_dict().items() if name not in frozen}


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    # Copies, because safetensors refuses tied weights. Python writes the bytes, so that a full disk is an OSError.
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    with writing_file(path) as partial:
        partial.write_bytes(save(copies))


def save_weights(network: nn.Module, path: Path) -> None:
    save_tensors({_stored_key(name): tensor for name, tensor in learned_state(network).items()}, path)


def load_weights(network: nn.Module, path: Path, device: str) -> None:
    """Load what `save_weights` wrote, and leave `network` ready to predict."""
    tensors, names = load_file(path), {_stored_key(name): name for name in learned_state(network)}
    if tensors.keys() != names.keys():
        raise ValueError(f"{path.name} holds the weights of another network")
    network.load_state_dict({name: tensors[key] for key, name in names.items()}, strict=False)
    network.to(device).eval()


def _stored_key(name: str) -> str:
    return ".".join(_STORED_NAMES.get(part, part) for part in name.split("."))
