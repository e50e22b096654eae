"""The training reports as tokens: the loss of a network that writes them, and the search for what it would write."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Generic

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from slidescribe.models.nn.heads import ReportClass
from slidescribe.models.nn.search import BEAM_WIDTH, END, Tokens, beam_search
from slidescribe.models.nn.tokenizers import Piece, Tokenizer
from slidescribe.models.recipe import Candidate
from slidescribe.reports.report import Report

NextTokenLogits = Callable[[Tensor, Tensor], Tensor]
"""From a context for each row, and (rows, length) tokens that begin with END, to each position's logits of the next."""

_ROOM_TO_OVERRUN = 1.25
_MOST_PADDING = 1.5
_CACHED_MASKS = 2**16


class ConstrainedDecoder(Generic[Piece]):
    """A network writes only the pieces that training reports have, which keeps its output layer small."""

    def __init__(
        self, entries: Sequence[ReportClass], tokenizer: Tokenizer[Piece], further: Iterable[Piece] = ()
    ) -> None:
        self.tokenizer: Tokenizer[Piece] = tokenizer
        spelled = [tokenizer.encode(entry) for entry in entries]
        self.pieces: list[Piece] = sorted({*further, *(piece for pieces in spelled for piece in pieces)})
        """Token n is `pieces[n - 1]`."""
        self.numbers: dict[Piece, int] = {piece: number for number, piece in enumerate(self.pieces, 1)}
        self.size = len(self.pieces) + 1
        self.tokens: dict[Report, Tokens] = {}
        self._reports: dict[Tokens, Report] = {}
        self._seen: dict[Tokens, Counter[int]] = defaultdict(Counter)
        for entry, pieces in zip(entries, spelled, strict=True):
            tokens = self.tokens[entry.report] = tuple(self.numbers[piece] for piece in pieces)
            self._reports.setdefault(tokens, entry.report)
            for position, token in enumerate((*tokens, END)):
                for context in set(_contexts(tokens[:position])):
                    self._seen[context][token] += entry.cases
        self.longest = round(_ROOM_TO_OVERRUN * max(map(len, spelled)))
        self._likeliest = {context: seen.most_common(1)[0][0] for context, seen in self._seen.items()}
        self._forbidden = lru_cache(_CACHED_MASKS)(self._mask)
        self._masks: dict[Tokens, Tensor] = {}

    def allowed(self, start: Tokens) -> Iterable[int]:
        """The tokens that may follow a beginning. Here any may."""
        return range(self.size)

    def loss(self, write: NextTokenLogits, context: Tensor, reports: Sequence[Report]) -> Tensor:
        """The mean negative log probability of the reports, given a context for each."""
        texts, losses = [self.tokens[report] for report in reports], []
        masks = [self._masks_along(text) for text in texts]
        for rows in _of_like_length([len(mask) for mask in masks]):
            forbidden = pad_sequence([masks[row] for row in rows], batch_first=True).to(context.device)
            length = forbidden.shape[1]
            given = _padded([(END, *texts[row]) for row in rows], length, END).to(context.device)
            wanted = _padded([(*texts[row], END)[: len(masks[row])] for row in rows], length, -1).to(context.device)
            logits = write(context[rows], given).masked_fill(forbidden, -torch.inf)
            losses.append(
                functional.cross_entropy(logits.flatten(0, 1), wanted.flatten(), ignore_index=-1, reduction="sum")
            )
        return torch.stack(losses).sum() / len(reports)

    def search(self, write: NextTokenLogits, context: Tensor, width: int = BEAM_WIDTH) -> list[Candidate]:
        """Beam search for one case. A text that training had is given as its report.

        Reports are formulaic, so each pass reads a guess at the rest of the text, and the search needs another only
        where the network departs from the guess. The result is that of a pass for each token.
        """
        chances: dict[Tokens, np.ndarray] = {}

        def following(starts: Sequence[Tokens]) -> list[np.ndarray]:
            if guesses := [self._guess(start) for start in starts if start not in chances and self._is_open(start)]:
                given = _padded([(END, *guess) for guess in guesses], 1 + max(map(len, guesses)), END)
                logits = write(context.expand(len(guesses), *context.shape[1:]), given.to(context.device)).cpu()
                for guess, row in zip(guesses, logits, strict=True):
                    beginnings = [guess[:length] for length in range(len(guess) + 1)]
                    forbidden = torch.from_numpy(np.stack([self._forbidden(start) for start in beginnings]))
                    along = row[: len(beginnings)].masked_fill(forbidden, -torch.inf).softmax(dim=1).numpy()
                    chances.update(zip(beginnings, along, strict=True))
            return [chances[start] if self._is_open(start) else 1.0 - self._forbidden(start) for start in starts]

        found = beam_search(following, self.longest, width)
        return [Candidate(self._reports.get(text) or self.decode(text), chance) for text, chance in found.items()]

    def decode(self, tokens: Tokens) -> Report | str:
        return self.tokenizer.decode([self.pieces[token - 1] for token in tokens])

    def _guess(self, start: Tokens) -> Tokens:
        """How training reports most often go on. The first token is too uncertain to guess beyond."""
        guess = start
        while guess and len(guess) < self.longest:
            token = next((self._likeliest[c] for c in _contexts(guess) if c in self._likeliest), END)
            if token == END:
                break
            guess += (token,)
        return guess[: max(len(start), self._last_open(guess))]

    def _is_open(self, start: Tokens) -> bool:
        return self.size - int(np.count_nonzero(self._forbidden(start))) > 1

    def _last_open(self, text: Tokens) -> int:
        """No network need read further than this: all that follows is forced."""
        return next((length for length in range(len(text), 0, -1) if self._is_open(text[:length])), 0)

    def _mask(self, start: Tokens) -> np.ndarray:
        forbidden = np.ones(self.size, bool)
        forbidden[list(self.allowed(start))] = False
        return forbidden

    def _masks_along(self, text: Tokens) -> Tensor:
        if text not in self._masks:
            masks = [self._forbidden(text[:length]) for length in range(self._last_open(text) + 1)]
            self._masks[text] = torch.from_numpy(np.stack(masks))
        return self._masks[text]


class NgramDecoder(ConstrainedDecoder[Piece]):
    """Allows only the 4-grams that training reports have."""

    ORDER = 4

    def allowed(self, start: Tokens) -> Iterable[int]:
        return self._seen.get((END, *start)[1 - self.ORDER :]) or [END]


class BigramDecoder(NgramDecoder[Piece]):
    """Allows only the pairs of tokens that they have, so that a frozen model's few steps are not spent on spelling."""

    ORDER = 2


def _contexts(start: Tokens) -> list[Tokens]:
    """The whole of a beginning, and then ever shorter ends of it."""
    whole = (END, *start)
    return [whole, *(whole[1 - decoder.ORDER :] for decoder in (NgramDecoder, BigramDecoder))]


def _padded(rows: Sequence[Tokens], length: int, padding: int) -> Tensor:
    return torch.tensor([(*row, *[padding] * length)[:length] for row in rows])


def _of_like_length(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Groups of rows that waste little on padding."""
    group: list[int] = []
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        if group and lengths[group[0]] > _MOST_PADDING * lengths[row]:
            yield group
            group = []
        group.append(row)
    yield group
