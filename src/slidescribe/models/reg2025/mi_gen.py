"""MI-Gen, as TeamTiger and the organisers' baseline ran it: a position-aware encoder and a Transformer decoder."""

from torch import Tensor, nn

from slidescribe.models.nn.decoding import ConstrainedDecoder
from slidescribe.models.nn.mil import Adapters, Tiles
from slidescribe.models.nn.tokenizers import WordTokenizer
from slidescribe.models.nn.transformer import PositionAwareEncoder, TextDecoder
from slidescribe.models.reg2025.base import NetworkSetup, TextGenerator, TrainingStage

_LAYERS = 3


class MiGen(TextGenerator):
    STAGE = TrainingStage("reports", length=6, learning_rate=2e-3)

    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        self.decoder = ConstrainedDecoder(setup.entries, WordTokenizer())
        self.encoder = nn.Sequential(Adapters(setup.widths, setup.hidden), PositionAwareEncoder(setup.hidden, _LAYERS))
        self.write = TextDecoder(setup.hidden, _LAYERS, self.decoder.size, self.decoder.longest)

    def encode(self, tiles: Tiles) -> Tensor:
        encoded: Tensor = self.encoder(tiles)
        return encoded
