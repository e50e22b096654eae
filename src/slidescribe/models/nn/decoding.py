"""Autoregressive decoding over the tokens of the training reports: its loss, its n-gram masks, and its search."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Generic

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from slidescribe.models.nn.heads import ReportClass
from slidescribe.models.nn.search import BEAM_WIDTH, END, Tokens, likeliest_first
from slidescribe.models.nn.tokenizers import Piece, Tokenizer
from slidescribe.models.recipe import Candidate
from slidescribe.reports.report import Report

NextTokenLogits = Callable[[Tensor, Tensor], Tensor]
"""From a context for each row, and (rows, length) tokens that begin with END, to each position's logits of the next."""

_ROOM_TO_OVERRUN = 1.25
_MOST_PADDING = 1.5
_CACHED_MASKS = 2**16


class TokenMask:
    """Which of `size` tokens may follow each prefix, and the search among the texts that they make."""

    def __init__(self, size: int, longest: int) -> None:
        self.size, self.longest = size, longest
        self._forbidden = lru_cache(_CACHED_MASKS)(self._mask)
        self._masks: dict[Tokens, Tensor] = {}

    def allowed(self, start: Tokens) -> Iterable[int]:
        """Subclasses allow fewer."""
        return range(self.size)

    def guess(self, start: Tokens) -> Tokens:
        """A prefix, and how it may well go on. It changes the cost of a search, and never the result."""
        return start

    def along(self, text: Tokens) -> Tensor:
        """(positions, size): the forbidden tokens, up to the last position with a choice. The rest adds no loss."""
        if text not in self._masks:
            last = next((length for length in range(len(text), 0, -1) if self._is_open(text[:length])), 0)
            self._masks[text] = torch.from_numpy(np.stack([self._forbidden(text[:n]) for n in range(last + 1)]))
        return self._masks[text]

    def likeliest(self, write: NextTokenLogits, context: Tensor, width: int) -> Iterator[tuple[Tokens, float]]:
        """Beam search for one case. The network is asked only where there is a choice."""
        logits: dict[Tokens, Tensor] = {}

        def next_token(start: Tokens) -> np.ndarray:
            if len(start) > self.longest:
                return np.zeros(1)
            if not self._is_open(start):
                return np.where(self._forbidden(start), 0.0, 1.0)
            if start not in logits:
                # One pass gives the logits all along a text, so a good guess at the rest saves a pass for each token.
                text = self.guess(start)
                along = write(context, torch.tensor([(END, *text)], device=context.device))[0].cpu()
                logits.update((text[:length], along[length]) for length in range(len(start), len(text) + 1))
            forbidden = torch.from_numpy(self._forbidden(start))
            return logits[start].masked_fill(forbidden, -torch.inf).softmax(dim=0).numpy()

        return likeliest_first(next_token, width)

    def _is_open(self, start: Tokens) -> bool:
        return self.size - int(np.count_nonzero(self._forbidden(start))) > 1

    def _mask(self, start: Tokens) -> np.ndarray:
        forbidden = np.ones(self.size, bool)
        forbidden[list(self.allowed(start))] = False
        return forbidden


class Choices(TokenMask):
    """Allows only the given texts."""

    def __init__(self, size: int, texts: Sequence[Tokens]) -> None:
        super().__init__(size, max(map(len, texts)))
        self.texts = texts

    def allowed(self, start: Tokens) -> Iterable[int]:
        return {(*text, END)[len(start)] for text in self.texts if text[: len(start)] == start}


def masked_loss(write: NextTokenLogits, context: Tensor, texts: Sequence[Tokens], masks: Sequence[Tensor]) -> Tensor:
    """The mean negative log probability of the texts, given a context and `TokenMask.along` for each."""
    losses = []
    for rows in _length_buckets([len(mask) for mask in masks]):
        forbidden = pad_sequence([masks[row] for row in rows], batch_first=True).to(context.device)
        length = forbidden.shape[1]
        given = _padded([(END, *texts[row]) for row in rows], length, END).to(context.device)
        wanted = _padded([(*texts[row], END)[: len(masks[row])] for row in rows], length, -1).to(context.device)
        logits = write(context[rows], given).masked_fill(forbidden, -torch.inf)
        losses.append(
            functional.cross_entropy(logits.flatten(0, 1), wanted.flatten(), ignore_index=-1, reduction="sum")
        )
    return torch.stack(losses).sum() / len(texts)


class ConstrainedDecoder(TokenMask, Generic[Piece]):
    """A network writes only the pieces that training reports have, which keeps its output layer small."""

    def __init__(
        self, entries: Sequence[ReportClass], tokenizer: Tokenizer[Piece], further: Iterable[Piece] = ()
    ) -> None:
        self.tokenizer: Tokenizer[Piece] = tokenizer
        encoded = [tokenizer.encode(entry) for entry in entries]
        self.pieces: list[Piece] = sorted({*further, *(piece for pieces in encoded for piece in pieces)})
        """Token n is `pieces[n - 1]`."""
        self.numbers: dict[Piece, int] = {piece: number for number, piece in enumerate(self.pieces, 1)}
        super().__init__(len(self.pieces) + 1, round(_ROOM_TO_OVERRUN * max(map(len, encoded))))
        self.tokens: dict[Report, Tokens] = {}
        self._reports: dict[Tokens, Report] = {}
        for entry, pieces in zip(entries, encoded, strict=True):
            tokens = self.tokens[entry.report] = tuple(self.numbers[piece] for piece in pieces)
            self._reports.setdefault(tokens, entry.report)

    def guess(self, start: Tokens) -> Tokens:
        text = self._commonest.get(start)
        return start if text is None else text[: len(self.along(text)) - 1]

    @cached_property
    def _commonest(self) -> dict[Tokens, Tokens]:
        """The first training text that has each prefix."""
        return {text[:length]: text for text in reversed(self._reports) for length in range(len(text) + 1)}

    def loss(self, write: NextTokenLogits, context: Tensor, reports: Sequence[Report]) -> Tensor:
        texts = [self.tokens[report] for report in reports]
        return masked_loss(write, context, texts, [self.along(text) for text in texts])

    def search(self, write: NextTokenLogits, context: Tensor, width: int = BEAM_WIDTH) -> list[Candidate]:
        """A text that training had is given as its report."""
        found = self.likeliest(write, context, width)
        return [Candidate(self._reports.get(text) or self.decode(text), chance) for text, chance in found]

    def decode(self, tokens: Tokens) -> Report | str:
        return self.tokenizer.decode([self.pieces[token - 1] for token in tokens])


class NgramDecoder(ConstrainedDecoder[Piece]):
    """Allows only the 4-grams that training reports have."""

    ORDER = 4

    def allowed(self, start: Tokens) -> Iterable[int]:
        return self._followers.get((END, *start)[1 - self.ORDER :]) or [END]

    @cached_property
    def _followers(self) -> dict[Tokens, set[int]]:
        followers = defaultdict(set)
        for tokens in self._reports:
            for position, token in enumerate((*tokens, END)):
                followers[(END, *tokens[:position])[1 - self.ORDER :]].add(token)
        return followers


class BigramDecoder(NgramDecoder[Piece]):
    """Allows only the bigrams of training reports, so that a frozen model need not learn their spelling."""

    ORDER = 2


def _padded(rows: Sequence[Tokens], length: int, padding: int) -> Tensor:
    return torch.tensor([(*row, *[padding] * length)[:length] for row in rows])


def _length_buckets(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Groups of rows that waste little on padding."""
    group: list[int] = []
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        if group and lengths[group[0]] > _MOST_PADDING * lengths[row]:
            yield group
            group = []
        group.append(row)
    yield group
