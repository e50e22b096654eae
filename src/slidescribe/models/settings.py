"""What a caller may choose about training. Importing it does not load PyTorch."""

from dataclasses import dataclass
from pathlib import Path

DEFAULT_RECIPE = "default"


@dataclass(frozen=True)
class TrainSettings:
    recipe: str = DEFAULT_RECIPE
    seed: int = 0
    device: str = "cpu"
    checkpoints: Path | None = None
    """Where unfinished work is kept, so that the same training continues it. The caller removes it afterwards."""
    language_model: str | None = None
    """For a recipe that uses one, in place of its own default."""
