"""MI-Gen, as TeamTiger and the organisers' baseline ran it: a position-aware encoder and a Transformer decoder."""

from torch import Tensor, nn

from slidescribe.models.parts.adapters import Adapters
from slidescribe.models.parts.method import Course, Setup, Tiles
from slidescribe.models.parts.text.script import Script
from slidescribe.models.parts.text.spelling import Words
from slidescribe.models.parts.text.writer import Writer
from slidescribe.models.parts.transformer import PositionAwareEncoder, TextDecoder

_LAYERS = 3


class MiGen(Writer):
    COURSE = Course("reports", length=6, learning_rate=2e-3)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.script = Script(setup.entries, Words())
        self.encoder = nn.Sequential(Adapters(setup.widths, setup.hidden), PositionAwareEncoder(setup.hidden, _LAYERS))
        self.write = TextDecoder(setup.hidden, _LAYERS, self.script.size, self.script.longest)

    def encode(self, tiles: Tiles) -> Tensor:
        encoded: Tensor = self.encoder(tiles)
        return encoded
