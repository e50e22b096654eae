"""A network's weights as safetensors. Frozen parameters, such as a pretrained model's, are not stored."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor, nn

from slidescribe.files import writing_file


def learned_state(network: nn.Module) -> dict[str, Tensor]:
    frozen = {name for name, value in network.named_parameters(remove_duplicate=False) if not value.requires_grad}
    return {name: tensor for name, tensor in network.state_dict().items() if name not in frozen}


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    # Copies, because safetensors refuses tied weights. Python writes the bytes, so that a full disk is an OSError.
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    with writing_file(path) as partial:
        partial.write_bytes(save(copies))


def save_weights(network: nn.Module, path: Path) -> None:
    save_tensors(learned_state(network), path)


def load_weights(network: nn.Module, path: Path, device: str) -> None:
    """Load what `save_weights` wrote, and leave `network` ready to predict."""
    tensors = load_file(path)
    if tensors.keys() != learned_state(network).keys():
        raise ValueError(f"{path.name} holds the weights of another network")
    network.load_state_dict(tensors, strict=False)
    network.to(device).eval()
