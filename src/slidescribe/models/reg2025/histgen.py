"""HistGen, as IUCompPath and the organisers' baseline ran it: a local-global encoder and a cross-modal memory."""

import math

import torch
from torch import Tensor, nn

from slidescribe.models.nn.decoding import ConstrainedDecoder
from slidescribe.models.nn.mil import Abmil, Adapters, Tiles
from slidescribe.models.nn.tokenizers import WordTokenizer
from slidescribe.models.nn.transformer import Attention, TextDecoder, TransformerBlock
from slidescribe.models.reg2025.base import NetworkSetup, TextGenerator, TrainingStage

_DECODER_LAYERS = 3
_MEMORY_SLOTS = 64


class _LocalGlobal(nn.Module):
    """Tiles attend within their region, regions attend to each other, and each region is then pooled to one state."""

    def __init__(self, hidden: int, region_tiles: int) -> None:
        super().__init__()
        self.region_tiles = region_tiles
        self.region_token = nn.Parameter(torch.zeros(1, 1, hidden))
        self.local, self.across = TransformerBlock(hidden), TransformerBlock(hidden)
        self.pool, self.norm = Abmil(hidden), nn.LayerNorm(hidden)

    def forward(self, states: Tensor) -> Tensor:
        cases, count, hidden = states.shape
        filled = math.ceil(count / self.region_tiles) * self.region_tiles
        regions = states[:, torch.arange(filled) % count].reshape(-1, self.region_tiles, hidden)
        regions = self.local(torch.cat([self.region_token.expand(len(regions), -1, -1), regions], dim=1))
        tokens = self.across(regions[:, 0].view(cases, -1, hidden)).view(-1, 1, hidden)
        regions = self.local(torch.cat([tokens, regions[:, 1:]], dim=1))
        pooled: Tensor = self.norm(self.pool(regions))
        return pooled.view(cases, -1, hidden)


class _CrossModalContext(nn.Module):
    """One learned memory that regions and words both attend to, which draws the two into one space."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.memory = nn.Parameter(torch.randn(1, _MEMORY_SLOTS, hidden))
        self.cross_attend = Attention(hidden)

    def forward(self, states: Tensor) -> Tensor:
        response: Tensor = self.cross_attend(states.flatten(0, 1)[None], self.memory)
        return states + response.view_as(states)


class HistGen(TextGenerator):
    STAGE = TrainingStage("reports", length=6, learning_rate=2e-3)

    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        hidden, region_tiles = setup.hidden, math.ceil(sum(setup.config.tile_counts.values()) ** 0.5)
        context = _CrossModalContext(hidden)
        self.decoder = ConstrainedDecoder(setup.entries, WordTokenizer())
        self.encoder = nn.Sequential(Adapters(setup.widths, hidden), _LocalGlobal(hidden, region_tiles), context)
        self.write = TextDecoder(hidden, _DECODER_LAYERS, self.decoder.size, self.decoder.longest, enrich=context)

    def encode(self, tiles: Tiles) -> Tensor:
        encoded: Tensor = self.encoder(tiles)
        return encoded
