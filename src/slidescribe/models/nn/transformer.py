"""Attention, the Transformer block, the one text decoder, and the position-aware encoder. Tensors are batch first."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

MOST_TILES = 1024
"""What an encoder with self-attention reads of a case, since its cost grows with the square."""
_HEADS = 4
_EMBEDDING_SPREAD = 0.3


class Attention(nn.Module):
    def __init__(self, width: int, context_width: int | None = None) -> None:
        super().__init__()
        inner = context_width or width
        self.norm = nn.LayerNorm(width)
        self.query, self.key_value = nn.Linear(width, inner), nn.Linear(inner, 2 * inner)
        self.out = nn.Linear(inner, width)

    def forward(self, states: Tensor, context: Tensor | None = None, causal: bool = False) -> Tensor:
        """What to add to `states`. Without a context they attend to each other."""
        states = self.norm(states)
        key, value = self.key_value(states if context is None else context).chunk(2, dim=2)
        query, key, value = (t.unflatten(2, (_HEADS, -1)).transpose(1, 2) for t in (self.query(states), key, value))
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=causal)
        change: Tensor = self.out(attended.transpose(1, 2).flatten(2))
        return change


def feed_forward(width: int, inner: int) -> nn.Sequential:
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, inner), nn.ReLU(), nn.Linear(inner, width))


class TransformerBlock(nn.Module):
    """A decoder's block is causal, and also attends to a context."""

    def __init__(self, width: int, decodes: bool = False) -> None:
        super().__init__()
        self.attend, self.feed = Attention(width), feed_forward(width, 2 * width)
        self.cross_attend = Attention(width) if decodes else None

    def forward(self, states: Tensor, context: Tensor | None = None) -> Tensor:
        states = states + self.attend(states, causal=self.cross_attend is not None)
        if self.cross_attend is not None:
            states = states + self.cross_attend(states, context)
        changed: Tensor = states + self.feed(states)
        return changed


class TextDecoder(nn.Module):
    """A Transformer decoder as a `NextTokenLogits`. The embedded words pass through `enrich` first."""

    def __init__(self, width: int, layers: int, tokens: int, longest: int, enrich: nn.Module | None = None) -> None:
        super().__init__()
        self.words = nn.Parameter(_EMBEDDING_SPREAD * torch.randn(tokens, width))
        self.positions = nn.Parameter(_EMBEDDING_SPREAD * torch.randn(longest + 1, width))
        self.enrich = enrich or nn.Identity()
        self.blocks = nn.ModuleList(TransformerBlock(width, decodes=True) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, tokens))

    def embed(self, tokens: Tensor) -> Tensor:
        return functional.embedding(tokens, self.words)

    def forward(self, context: Tensor, tokens: Tensor) -> Tensor:
        states = self.enrich(self.embed(tokens) + self.positions[: tokens.shape[1]])
        for block in self.blocks:
            states = block(states, context)
        logits: Tensor = self.head(states)
        return logits


class PositionAware(nn.Module):
    """Convolutions of three sizes over the tiles, laid on a square in their stored order. It needs no coordinates."""

    _KERNELS = (7, 5, 3)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.kernels = nn.ParameterList(torch.zeros(width, 1, size, size) for size in self._KERNELS)

    def forward(self, states: Tensor) -> Tensor:
        cases, count, width = states.shape
        side, largest = math.ceil(count**0.5), max(self._KERNELS)
        square = torch.cat([states, states], dim=1)[:, : side**2].view(cases, side, side, width).permute(0, 3, 1, 2)
        # The sum of the convolutions is one convolution with the sum of their kernels.
        kernel = torch.stack([functional.pad(k, [(largest - k.shape[2]) // 2] * 4) for k in self.kernels]).sum(dim=0)
        mixed = functional.conv2d(square, kernel / largest, padding=largest // 2, groups=width)
        return states + mixed.flatten(2).transpose(1, 2)[:, :count]


class PositionAwareEncoder(nn.Module):
    """WsiCaption's encoder: a position-aware module reads each layer's output, and their results are added up."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(TransformerBlock(width) for _ in range(layers))
        self.positions = nn.ModuleList(PositionAware(width) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, states: Tensor) -> Tensor:
        total = torch.zeros_like(states)
        for block, position_aware in zip(self.blocks, self.positions, strict=True):
            states = block(states)
            total = total + position_aware(states)
        encoded: Tensor = self.norm(total)
        return encoded
