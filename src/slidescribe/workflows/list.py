"""What there is to choose from."""

from collections.abc import Sequence

from slidescribe.errors import SlidescribeError
from slidescribe.features.encoders.registry import ENCODERS, Encoder
from slidescribe.models.registry import RECIPES, RecipeRow


def list(kind: str) -> Sequence[Encoder] | Sequence[RecipeRow]:
    """The rows of `"encoders"` or of `"recipes"`, each with its licence."""
    match kind.casefold():
        case "encoders":
            return tuple(ENCODERS.values())
        case "recipes":
            return tuple(RECIPES.values())
    raise SlidescribeError(f"There is no list of {kind}. Choose encoders or recipes.")
