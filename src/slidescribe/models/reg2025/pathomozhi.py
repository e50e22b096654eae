"""PathoMozhi: as in Flamingo, gated cross-attention between a frozen language model's blocks lets it see the tiles."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from slidescribe.errors import SlidescribeError
from slidescribe.models.nn.decoding import BigramDecoder
from slidescribe.models.nn.language_model import FrozenLanguageModel, required
from slidescribe.models.nn.mil import Adapters, Tiles
from slidescribe.models.nn.search import END, Tokens
from slidescribe.models.nn.tokenizers import SubwordTokenizer
from slidescribe.models.nn.transformer import Attention, feed_forward
from slidescribe.models.reg2025.base import NetworkSetup, TextGenerator, TrainingStage

_SEEING_SHARE = 1 / 3
_CACHED_TEXTS = 1024


class _GatedCrossAttention(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.attend, self.feed = Attention(width, hidden), feed_forward(width, hidden)
        # Flamingo's gates start shut. Open ones onto silent layers change as little, and learn in far fewer steps.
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
    """Only the upper blocks see the tiles, so the lower ones read a text once, however many cases have it."""

    def __init__(self, language_model: FrozenLanguageModel, hidden: int) -> None:
        super().__init__()
        self.language_model, config = language_model, language_model.network.config
        stacks = [module for module in language_model.network.modules() if isinstance(module, nn.ModuleList)]
        if config.is_encoder_decoder or not stacks or len(stacks[0]) < 2:
            raise SlidescribeError("The recipe pathomozhi needs a language model that is a decoder alone, like GPT-2.")
        self._stack, blocks = (stacks[0],), list(stacks[0])
        gates = max(2, round(_SEEING_SHARE * len(blocks)))
        self._lower, self._upper = blocks[: 1 - gates], blocks[1 - gates :]
        self.gates = nn.ModuleList(_GatedCrossAttention(config.hidden_size, hidden) for _ in range(gates))
        self._read = lru_cache(_CACHED_TEXTS)(self._read_blind)

    def forward(self, tiles: Tensor, tokens: Tensor) -> Tensor:
        texts = [self._read((END, *filter(None, row))) for row in tokens.tolist()]
        states = torch.stack([functional.pad(text, (0, 0, 0, tokens.shape[1] - len(text))) for text in texts])
        hooks = [self._upper[0].register_forward_pre_hook(lambda _, given: (self.gates[0](states, tiles), *given[1:]))]
        for block, gate in zip(self._upper, self.gates[1:], strict=True):
            hooks.append(block.register_forward_hook(partial(_seeing, gate, tiles)))
        with self._running(self._upper, hooks):
            return self._run(tokens)

    def _read_blind(self, text: Tokens) -> Tensor:
        outputs = []
        hook = self._lower[-1].register_forward_hook(lambda _, given, output: outputs.append(_states_in(output)))
        with self._running(self._lower, [hook]), torch.no_grad():
            self._run(torch.tensor([text], device=self.language_model.ids.device))
        return outputs[0][0]

    def _run(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.language_model.network(input_ids=self.language_model.ids[tokens], use_cache=False).logits
        return logits

    @contextmanager
    def _running(self, blocks: Sequence[nn.Module], hooks: Sequence[Any]) -> Iterator[None]:
        del self._stack[0][:]
        self._stack[0].extend(blocks)
        try:
            yield
        finally:
            for hook in hooks:
                hook.remove()


def _states_in(output: Tensor | tuple[Tensor, ...]) -> Tensor:
    return output[0] if isinstance(output, tuple) else output


def _seeing(gate: nn.Module, tiles: Tensor, _block: nn.Module, _given: object, output: Any) -> Any:
    states = gate(_states_in(output), tiles)
    return (states, *output[1:]) if isinstance(output, tuple) else states


class PathoMozhi(TextGenerator):
    STAGE = TrainingStage("reports", length=6, batch_size=16, learning_rate=2e-3, most_tiles=128)

    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        language_model = required(setup.language_model)
        self.decoder = BigramDecoder(setup.entries, SubwordTokenizer(language_model.tokenizer()))
        self.project = nn.Sequential(Adapters(setup.widths, setup.hidden), nn.LayerNorm(setup.hidden))
        self.write = _Flamingo(
            FrozenLanguageModel(language_model.network(setup.device), self.decoder.pieces), setup.hidden
        )

    def encode(self, tiles: Tiles) -> Tensor:
        projected: Tensor = self.project(tiles)
        return projected
