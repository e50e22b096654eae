"""Saving and loading a recipe's network. Frozen parameters, such as a pretrained model's, are not stored."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel
from safetensors.torch import load_file, save
from torch import Tensor, nn

from slidescribe.files import writing_file
from slidescribe.models.folder import MEMBER_CONFIG, MEMBER_WEIGHTS
from slidescribe.reports.vocabulary import Vocabulary

_CASES_MODULE = "neighbours."
"""The one whose tensors have a row for each training case."""
_STORED_NAMES = {"cross_attend": "consult", "language_model": "bridge"}
"""Modules whose keys in a weights file are spelled otherwise than their attributes."""


def learned_state(network: nn.Module) -> dict[str, Tensor]:
    frozen = {name for name, value in network.named_parameters(remove_duplicate=False) if not value.requires_grad}
    return {name: tensor for name, tensor in network.state_dict().items() if name not in frozen}


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    # Copies, because safetensors refuses tied weights. Python writes the bytes, so that a full disk is an OSError.
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    with writing_file(path) as partial:
        partial.write_bytes(save(copies))


class StoredNetwork(nn.Module, ABC):
    """A network that is built from its config alone, so that the config as JSON and the weights restore it."""

    CONFIG: ClassVar[type[BaseModel]]
    config: Any

    @classmethod
    @abstractmethod
    def build(cls, config: Any, folder: Path, vocabulary: Vocabulary, device: str) -> Self: ...

    def save(self, folder: Path) -> None:
        (folder / MEMBER_CONFIG).write_bytes(self.config.model_dump_json(exclude_defaults=True).encode())
        self._save_weights(folder, of_cases=False)

    @classmethod
    def load(cls, folder: Path, vocabulary: Vocabulary, device: str) -> Self:
        network = cls.build(
            cls.CONFIG.model_validate_json((folder / MEMBER_CONFIG).read_bytes()), folder, vocabulary, device
        )
        network._load_weights(folder, of_cases=False)
        return network.to(device).eval()

    def _save_weights(self, folder: Path, of_cases: bool) -> None:
        state = _part(learned_state(self), of_cases)
        save_tensors({_stored_key(name): tensor for name, tensor in state.items()}, folder / MEMBER_WEIGHTS)

    def _load_weights(self, folder: Path, of_cases: bool) -> None:
        tensors = _part(load_file(folder / MEMBER_WEIGHTS), of_cases)
        names = {_stored_key(name): name for name in _part(learned_state(self), of_cases)}
        if tensors.keys() != names.keys():
            raise ValueError(f"{MEMBER_WEIGHTS} holds the weights of another network")
        self.load_state_dict({name: tensors[key] for key, name in names.items()}, strict=False)


def _part(tensors: Mapping[str, Tensor], of_cases: bool) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in tensors.items() if name.startswith(_CASES_MODULE) == of_cases}


def _stored_key(name: str) -> str:
    return ".".join(_STORED_NAMES.get(part, part) for part in name.split("."))
