"""The one bridge to a pretrained language model, decoder or encoder-decoder. Its own weights never change."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_ATTENTION_LAYERS = ("q", "v", "q_proj", "v_proj", "c_attn", "query_key_value", "qkv_proj")


class _Head(nn.Module):
    """The model's output layer, cut down to the tokens of the training reports, and a learned correction to it."""

    def __init__(self, original: nn.Linear, ids: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(original.weight[ids], requires_grad=False)
        self.correction = nn.Linear(original.in_features, len(ids))
        nn.init.zeros_(self.correction.weight)

    def forward(self, states: Tensor) -> Tensor:
        # A few of a language model's units are a hundred times larger than the rest.
        tamed = functional.rms_norm(states.tanh(), states.shape[-1:])
        logits: Tensor = functional.linear(states, self.weight) + self.correction(tamed)
        return logits


class _LowRank(nn.Module):
    """A learned change of low rank to a frozen layer (LoRA)."""

    def __init__(self, layer: Any, rank: int) -> None:
        super().__init__()
        # GPT-2's layers store their weights the other way round.
        outputs, inputs = layer.weight.shape if isinstance(layer, nn.Linear) else layer.weight.T.shape
        self.down, self.up = nn.Linear(inputs, rank, bias=False), nn.Linear(rank, outputs, bias=False)
        nn.init.zeros_(self.up.weight)
        layer.register_forward_hook(lambda _, given, output: output + self.up(self.down(given[0])))


class Bridge(nn.Module):
    """A `script.Write`."""

    ids: Tensor

    def __init__(self, network: Any, pieces: Sequence[int], rank: int = 0) -> None:
        """`pieces` are the script's. With a `rank`, the model's attention is tuned by adapters of that rank."""
        super().__init__()
        # Not a submodule: it is neither saved nor put into training mode.
        self._frozen, config = (network,), network.config
        end = config.eos_token_id[0] if isinstance(config.eos_token_id, list) else config.eos_token_id
        written = torch.tensor([end, *pieces], device=network.device)
        start = config.decoder_start_token_id if config.is_encoder_decoder else end
        self.register_buffer("ids", torch.tensor([start, *pieces], device=network.device), persistent=False)
        embedded = network.get_input_embeddings()(written)
        self.width, self.spread = embedded.shape[1], float(embedded.std())
        """Those of its embeddings."""
        self.head = _Head(network.get_output_embeddings(), written)
        network.set_output_embeddings(self.head)
        if hasattr(network, "final_logits_bias"):
            network.final_logits_bias = network.final_logits_bias[:, written]
        tuned = [layer for name, layer in network.named_modules() if name.split(".")[-1] in _ATTENTION_LAYERS]
        self.adapters = nn.ModuleList(_LowRank(layer, rank) for layer in tuned if rank)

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

    def __init__(self, width: int, length: int, bridge: Bridge) -> None:
        super().__init__()
        self.length, self.spread = length, bridge.spread
        self.project = nn.Linear(width, length * bridge.width)

    def forward(self, embedding: Tensor) -> Tensor:
        prefix = self.project(embedding).unflatten(1, (self.length, -1))
        return self.spread * functional.rms_norm(prefix, prefix.shape[-1:])
