"""Make a model of an earlier release fit to share."""

from dataclasses import dataclass
from pathlib import Path

from slidescribe.files import PathLike
from slidescribe.models.folder import private_beside
from slidescribe.workflows.steps.arguments import checking_arguments


@dataclass(frozen=True)
class Stripped:
    model: Path
    private: Path
    changed: bool
    """False where the model held no training cases."""


@checking_arguments
def strip(model: PathLike) -> Stripped:
    """Move what `model` holds about single patients to `<model>-private`. With that beside it, it drafts as before."""
    from slidescribe.models.storage import strip_model

    return Stripped(Path(model), private_beside(model), strip_model(Path(model)))
