"""The methods that `train` offers, a row each. Importing the rows does not load PyTorch."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from slidescribe.errors import SlidescribeError
from slidescribe.models.settings import DEFAULT_RECIPE

if TYPE_CHECKING:
    from slidescribe.models.recipe import Recipe


@dataclass(frozen=True)
class RecipeRow:
    name: str
    implementation: str
    """As "module:Class", in this package."""
    description: str
    licence: str = "Apache-2.0"
    members: int = 1
    """How many of the five folds are held out in turn. Each gives one member of the model."""

    def load(self) -> "type[Recipe]":
        module, name = self.implementation.split(":")
        recipe: type[Recipe] = getattr(import_module(f"{__name__}.{module}"), name)
        return recipe


_ROWS = (
    RecipeRow(
        DEFAULT_RECIPE,
        "default:Default",
        "Fields decoded jointly from attention-pooled tiles, and quantities measured on the tiles",
        members=5,
    ),
)
RECIPES = {row.name: row for row in _ROWS}


def recipe_named(name: str) -> RecipeRow:
    if name not in RECIPES:
        raise SlidescribeError(f"There is no recipe {name}. Choose one of {', '.join(RECIPES)}.")
    return RECIPES[name]
