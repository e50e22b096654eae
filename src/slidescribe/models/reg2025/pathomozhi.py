"""PathoMozhi: as in Flamingo, gated cross-attention after every block lets a frozen language model see the tiles."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from slidescribe.errors import SlidescribeError
from slidescribe.models.nn.decoding import BigramDecoder
from slidescribe.models.nn.language_model import FrozenLanguageModel, required
from slidescribe.models.nn.mil import Adapters, Tiles
from slidescribe.models.nn.tokenizers import SubwordTokenizer
from slidescribe.models.nn.transformer import Attention, feed_forward
from slidescribe.models.reg2025.base import NetworkSetup, TextGenerator, TrainingStage

_GATED_SHARE_OF_DESIGN_1 = 1 / 3


class _GatedCrossAttention(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.attend, self.feed = Attention(width, hidden), feed_forward(width, hidden)
        # Flamingo starts its gates at 0. Gates of 1 with zeroed output layers are also the identity, and learn faster.
        self.gates = nn.Parameter(torch.ones(2))
        for parameter in (*self.attend.out.parameters(), *self.feed[-1].parameters()):
            nn.init.zeros_(parameter)

    def forward(self, states: Tensor, tiles: Tensor) -> Tensor:
        # In units of the states' own size, which differs a hundredfold between models.
        gates = self.gates.tanh() * states.detach().abs().mean(dim=2, keepdim=True)
        states = states + gates[..., :1] * self.attend(states.tanh(), tiles)
        changed: Tensor = states + gates[..., 1:] * self.feed(states.tanh())
        return changed


class _Flamingo(nn.Module):
    """A frozen decoder with gated cross-attention to the tiles after each block, or each of an upper `share`."""

    def __init__(self, language_model: FrozenLanguageModel, hidden: int, share: float = 1) -> None:
        super().__init__()
        self.language_model, config = language_model, language_model.network.config
        blocks = next((part for part in language_model.network.modules() if isinstance(part, nn.ModuleList)), ())
        if not blocks:
            raise SlidescribeError("The recipe pathomozhi needs a language model with a stack of blocks, like GPT-2.")
        self._blocks = list(blocks)[-max(2, round(share * len(blocks))) :]
        self.gates = nn.ModuleList(_GatedCrossAttention(config.hidden_size, hidden) for _ in self._blocks)

    def forward(self, tiles: Tensor, tokens: Tensor) -> Tensor:
        with ExitStack() as hooks:
            for block, gate in zip(self._blocks, self.gates, strict=True):
                hooks.enter_context(block.register_forward_hook(partial(_gated, gate, tiles)))
            ids = self.language_model.ids[tokens]
            logits: Tensor = self.language_model.network(input_ids=ids, use_cache=False).logits
        return logits


def _gated(gate: nn.Module, tiles: Tensor, _block: nn.Module, _given: object, output: Any) -> Any:
    return (gate(output[0], tiles), *output[1:]) if isinstance(output, tuple) else gate(output, tiles)


class PathoMozhi(TextGenerator):
    DESIGN = 2
    STAGE = TrainingStage("reports", length=4, batch_size=16, learning_rate=2e-3, most_tiles=128)

    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        language_model = required(setup.language_model)
        self.decoder = BigramDecoder(setup.entries, SubwordTokenizer(language_model.tokenizer()))
        self.project = nn.Sequential(Adapters(setup.widths, setup.hidden), nn.LayerNorm(setup.hidden))
        frozen = FrozenLanguageModel(language_model.decoder(setup.device, "pathomozhi"), self.decoder.pieces)
        self.write = _Flamingo(frozen, setup.hidden, _GATED_SHARE_OF_DESIGN_1 if setup.config.design == 1 else 1)

    def encode(self, tiles: Tiles) -> Tensor:
        projected: Tensor = self.project(tiles)
        return projected
