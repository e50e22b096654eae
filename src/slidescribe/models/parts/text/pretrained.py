"""A recipe's language model: finding it, loading it, and keeping hold of it in a saved model."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import BaseModel

from slidescribe.errors import SlidescribeError
from slidescribe.hub import fetch_model
from slidescribe.models.parts.weights import save_tensors
from slidescribe.progress import stage

_PIN, _COPY = "language-model.json", "language-model"
_COPIED_SUFFIXES = (".json", ".txt", ".model", ".jinja", ".safetensors")
_PICKLES = "pytorch_model*"


class _Pin(BaseModel):
    name: str
    revision: str


@dataclass(frozen=True)
class Pretrained:
    name: str
    folder: Path
    revision: str | None
    """The hub's commit, or None for a folder of the user's."""

    @classmethod
    def named(cls, name: str, revision: str | None = None) -> Self:
        found = fetch_model(name, revision)
        return cls(name, found.path, found.revision)

    @classmethod
    def kept_in(cls, folder: Path) -> Self | None:
        if (folder / _PIN).is_file():
            pin = _Pin.model_validate_json((folder / _PIN).read_bytes())
            return cls.named(pin.name, pin.revision)
        return cls.named(str(folder / _COPY)) if (folder / _COPY).is_dir() else None

    def keep_in(self, folder: Path) -> None:
        """Pin a hub model. Copy a folder: its path would name its owner, and lead nowhere on another machine."""
        if self.revision:
            (folder / _PIN).write_bytes(_Pin(name=self.name, revision=self.revision).model_dump_json().encode())
            return
        copy = folder / _COPY
        copy.mkdir()
        for file in self.folder.iterdir():
            if file.suffix in _COPIED_SUFFIXES and not file.match(_PICKLES):
                shutil.copyfile(file, copy / file.name)
        if not any(copy.glob("*.safetensors")):
            shards = (torch.load(file, "cpu", weights_only=True) for file in self.folder.glob(f"{_PICKLES}.bin"))
            save_tensors({name: t for shard in shards for name, t in shard.items()}, copy / "model.safetensors")

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        with self._loading():
            return AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)

    def network(self, device: str) -> Any:
        """A model that writes text, frozen and without dropout."""
        from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

        with self._loading():
            config = AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
            kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
            loaded: Any = kind.from_pretrained(self.folder, trust_remote_code=False, output_loading_info=True)
        network, notes = loaded
        if notes["missing_keys"]:
            raise SlidescribeError(f"{self.name} has no weights for writing text. Give a model such as GPT-2 or T5.")
        return network.float().requires_grad_(False).to(device).eval()

    @contextmanager
    def _loading(self) -> Iterator[None]:
        from transformers.utils import logging

        logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        try:
            with stage(f"Loading {self.name}"):
                yield
        except (OSError, ValueError, ImportError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise SlidescribeError(
                f"{self.name} cannot be loaded ({cause}). Check that it is a whole language model."
            ) from error


def required(language_model: Pretrained | None) -> Pretrained:
    if language_model is None:
        raise SlidescribeError("This recipe needs a language model. Name one with --language-model.")
    return language_model
