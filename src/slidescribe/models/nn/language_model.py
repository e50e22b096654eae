"""A recipe's pretrained language model: its files, and the frozen network with its learned head and adapters."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional

from slidescribe.errors import SlidescribeError
from slidescribe.hub import fetch_model
from slidescribe.models.nn.weights import save_tensors
from slidescribe.progress import stage

_PIN, _COPY = "language-model.json", "language-model"
_COPIED_SUFFIXES = (".json", ".txt", ".model", ".jinja", ".safetensors")
_PICKLES = "pytorch_model*"
_ATTENTION_LAYERS = ("q", "v", "q_proj", "v_proj", "c_attn", "query_key_value", "qkv_proj")


class _Pin(BaseModel):
    name: str
    revision: str


@dataclass(frozen=True)
class LanguageModelFiles:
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

    def decoder(self, device: str, recipe: str) -> Any:
        """The network, for a recipe that cannot use an encoder-decoder."""
        network = self.network(device)
        if network.config.is_encoder_decoder:
            raise SlidescribeError(f"The recipe {recipe} needs a language model that is a decoder alone, like GPT-2.")
        return network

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


def required(language_model: LanguageModelFiles | None) -> LanguageModelFiles:
    if language_model is None:
        raise SlidescribeError("This recipe needs a language model. Name one with --language-model.")
    return language_model


def start_and_end(network: Any) -> tuple[int, int]:
    """The ids of the tokens with which it begins and ends a text."""
    config = network.config
    end = config.eos_token_id[0] if isinstance(config.eos_token_id, list) else config.eos_token_id
    return config.decoder_start_token_id if config.is_encoder_decoder else end, end


def bounded(states: Tensor) -> Tensor:
    """A language model's states, fit for a small layer to read: a few of its units are a hundred times the rest."""
    return functional.rms_norm(states.tanh(), states.shape[-1:])


class _ReducedHead(nn.Module):
    """The model's output layer, cut down to the tokens of the training reports, and a learned correction to it."""

    def __init__(self, original: nn.Linear, ids: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(original.weight[ids], requires_grad=False)
        self.correction = nn.Linear(original.in_features, len(ids))
        nn.init.zeros_(self.correction.weight)

    def forward(self, states: Tensor) -> Tensor:
        logits: Tensor = functional.linear(states, self.weight) + self.correction(bounded(states))
        return logits


class _LoraAdapter(nn.Module):
    """A learned change of low rank to a frozen layer (LoRA)."""

    def __init__(self, layer: Any, rank: int) -> None:
        super().__init__()
        # GPT-2's layers store their weights the other way round.
        outputs, inputs = layer.weight.shape if isinstance(layer, nn.Linear) else layer.weight.T.shape
        self.down, self.up = nn.Linear(inputs, rank, bias=False), nn.Linear(rank, outputs, bias=False)
        nn.init.zeros_(self.up.weight)
        layer.register_forward_hook(lambda _, given, output: output + self.up(self.down(given[0])))


class FrozenLanguageModel(nn.Module):
    """A decoder or encoder-decoder as a `NextTokenLogits`. Its own weights never change."""

    ids: Tensor

    def __init__(self, network: Any, pieces: Sequence[int], rank: int = 0) -> None:
        """It writes only `pieces`. With a `rank`, its attention is tuned by adapters of that rank."""
        super().__init__()
        # Not a submodule: it is neither saved nor put into training mode.
        self._frozen = (network,)
        start, end = start_and_end(network)
        written = torch.tensor([end, *pieces], device=network.device)
        self.register_buffer("ids", torch.tensor([start, *pieces], device=network.device), persistent=False)
        embedded = network.get_input_embeddings()(written)
        self.width, self.spread = embedded.shape[1], float(embedded.std())
        """Those of its embeddings."""
        self.head = _ReducedHead(network.get_output_embeddings(), written)
        network.set_output_embeddings(self.head)
        if hasattr(network, "final_logits_bias"):
            network.final_logits_bias = network.final_logits_bias[:, written]
        tuned = [layer for name, layer in network.named_modules() if name.split(".")[-1] in _ATTENTION_LAYERS]
        self.adapters = nn.ModuleList(_LoraAdapter(layer, rank) for layer in tuned if rank)

    @property
    def network(self) -> Any:
        return self._frozen[0]

    def embed(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.network.get_input_embeddings()(ids)
        return embedded

    def context(self, prefix: Tensor) -> Tensor:
        """From embeddings that the model is to read before it writes. An encoder reads them here, once."""
        if self.network.config.is_encoder_decoder:
            prefix = self.network.get_encoder()(inputs_embeds=prefix).last_hidden_state
        return prefix

    def forward(self, context: Tensor, tokens: Tensor) -> Tensor:
        if self.network.config.is_encoder_decoder:
            given = {"encoder_outputs": (context,), "decoder_input_ids": self.ids[tokens]}
        else:
            given = {"inputs_embeds": torch.cat([context, self.embed(self.ids[tokens])], dim=1)}
        logits: Tensor = self.network(**given, use_cache=False).logits
        return logits[:, -tokens.shape[1] :]


class VisualPrefix(nn.Module):
    """From a case's embedding to a few vectors that look to a language model like its own words."""

    def __init__(self, width: int, length: int, language_model: FrozenLanguageModel) -> None:
        super().__init__()
        self.length, self.spread = length, language_model.spread
        self.project = nn.Linear(width, length * language_model.width)

    def forward(self, embedding: Tensor) -> Tensor:
        prefix = self.project(embedding).unflatten(1, (self.length, -1))
        return self.spread * functional.rms_norm(prefix, prefix.shape[-1:])
