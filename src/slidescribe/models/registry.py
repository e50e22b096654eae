"""The recipes that `train` offers, and its settings. Importing this does not load PyTorch."""

import re
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from slidescribe.cases.ids import fold
from slidescribe.errors import SlidescribeError
from slidescribe.plugins import Registry

if TYPE_CHECKING:
    from slidescribe.models.recipe import Recipe

FOLDS = 5
NO_LANGUAGE_MODEL = "none"
BASELINES = ("constant", "nearest-neighbour")
DEFAULT_RECIPE = "default"
_REG = "slidescribe.models.reg2025"


@dataclass(frozen=True)
class RecipeRow:
    name: str
    implementation: "str | type[Recipe]"
    """The class, or "package.module:Class", which is imported only when the recipe is used."""
    description: str = ""
    team: str | None = None
    """The REG 2025 team whose method this reimplements."""
    encoders: str | None = None
    """Those that the team used. A recipe takes any features."""
    language_model: str | None = None
    """The hub id of the one that the team used, or of an open one that does its job."""
    works_without_language_model: bool = False
    licence: str = "Apache-2.0"
    members: int = 1
    """How many of the five folds are held out in turn. Each gives one member of the model."""
    language_model_is_small: bool = False
    """If so, `compare` downloads it without being asked."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", self.name):  # `compare` makes a folder of it.
            raise SlidescribeError(f"{self.name!r} cannot name a recipe. Use lower-case letters, digits, - and _.")
        if not 1 <= self.members <= FOLDS:
            raise SlidescribeError(f"The recipe {self.name} has {self.members} members. Give it 1 to {FOLDS}.")

    def load(self) -> "type[Recipe]":
        if not isinstance(self.implementation, str):
            return self.implementation
        module, name = self.implementation.split(":")
        recipe: type[Recipe] = getattr(import_module(module), name)
        return recipe

    def language_model_for(self, choice: str | None) -> str | None:
        """The language model to train with, given what the user chose, if anything."""
        if not choice:
            return self.language_model
        if choice.casefold() == NO_LANGUAGE_MODEL:
            if self.language_model and not self.works_without_language_model:
                raise SlidescribeError(f"The recipe {self.name} needs a language model. Give a hub id or a folder.")
            return None
        if not self.language_model:
            raise SlidescribeError(f"The recipe {self.name} uses no language model. Leave out --language-model.")
        return choice


_ROWS = (
    RecipeRow(
        DEFAULT_RECIPE,
        "slidescribe.models.default.recipe:Default",
        "Fields decoded jointly from attention-pooled tiles, and quantities measured on the tiles",
        members=5,
    ),
    RecipeRow(
        "icgi",
        f"{_REG}.icgi:Icgi",
        "Eight-head ABMIL, organ and procedure classifiers, and a decoder masked to the n-grams of training",
        team="ICGI",
        encoders="H-optimus-1",
    ),
    RecipeRow(
        "tree-of-experts",
        f"{_REG}.tree_of_experts:TreeOfExperts",
        "An MLP expert at each node of the report tree, trained with noisy feature mixup",
        team="ICL_PathReport",
        encoders="Virchow, PRISM",
    ),
    RecipeRow(
        "imagine",
        f"{_REG}.imagine:Imagine",
        "Fused feature sources, concept priors from text, a position-aware encoder-decoder, and perturbed runs",
        team="IMAGINE Lab",
        encoders="CONCH, TITAN, GECKO",
        language_model="sentence-transformers/all-MiniLM-L6-v2",
        works_without_language_model=True,
        language_model_is_small=True,
    ),
    RecipeRow(
        "adct",
        f"{_REG}.adct:Adct",
        "ABMIL to a codebook for each organ, whose labels a tuned language model puts into words",
        team="ADCT",
        encoders="CONCH, HistoEncoder",
        language_model="google/flan-t5-base",
        works_without_language_model=True,
    ),
    RecipeRow(
        "histgen",
        f"{_REG}.histgen:HistGen",
        "A local-global hierarchical encoder, a cross-modal context memory, and a three-layer decoder",
        team="IUCompPath",
        encoders="UNI2, H-optimus-1",
    ),
    RecipeRow(
        "mi-gen",
        f"{_REG}.mi_gen:MiGen",
        "A Transformer encoder with position-aware modules, and a Transformer decoder",
        team="TeamTiger",
        encoders="UNI2",
    ),
    RecipeRow(
        "medinsight",
        f"{_REG}.medinsight:MedInsight",
        "A six-layer decoder on a frozen language model's states; Sentence-BERT snaps its text to a training report",
        team="MedInsight-ViseurAI",
        encoders="UNI",
        language_model="microsoft/biogpt",
    ),
    RecipeRow(
        "pathomozhi",
        f"{_REG}.pathomozhi:PathoMozhi",
        "A frozen language model with gated cross-attention to 128 sampled tiles after every block",
        team="PathoMozhi",
        encoders="CONCH",
        language_model="microsoft/BioGPT-Large",
    ),
    RecipeRow(
        "rag",
        f"{_REG}.rag:Rag",
        "A language model writes from the reports of the neighbours in a contrastive space, up to the similarity gap",
        team="MTS_REG_2025",
        encoders="Prov-GigaPath",
        language_model="Qwen/Qwen3-8B",
        works_without_language_model=True,
    ),
    RecipeRow(
        "mpath",
        f"{_REG}.mpath:MPath",
        "A frozen language model with a visual prefix, and auxiliary heads for organ, sample and finding",
        team="NW-TIA",
        encoders="CONCH, TITAN",
        language_model="GanjinZero/biobart-base",
    ),
    RecipeRow(
        "vqa",
        f"{_REG}.vqa:Vqa",
        "A language model that sees the slide answers one question a field, and a template assembles the answers",
        team="REG_Path",
        encoders="CONCH",
        language_model="Qwen/Qwen2.5-7B-Instruct",
    ),
    RecipeRow(
        BASELINES[0],
        f"{_REG}.baselines:Constant",
        "A baseline: the commonest training report, for every case",
        members=5,
    ),
    RecipeRow(
        BASELINES[1], f"{_REG}.baselines:NearestNeighbour", "A baseline: the 15 nearest training cases vote", members=5
    ),
)
RECIPES = Registry("recipes", RecipeRow, {row.name: row for row in _ROWS})


def register_recipe(
    name: str, recipe: "type[Recipe] | str", *, description: str = "", members: int = 1, licence: str = "unstated"
) -> None:
    """Offer a class that follows the `Recipe` protocol to `train` and `compare`, and let its models be loaded.

    `members`, from 1 to 5, is the size of its ensemble. A package does the same for every process with a `RecipeRow`
    under the entry-point group `slidescribe.recipes`.
    """
    RECIPES.register(name, RecipeRow(name.casefold(), recipe, description, licence=licence, members=members))


def recipe_named(name: str) -> RecipeRow:
    if row := RECIPES.get(fold(name)):
        # A model records the name by which its recipe is found again, which is its entry point's.
        return replace(row, name=fold(name))
    raise SlidescribeError(f"There is no recipe {name}. Choose one of {', '.join(RECIPES)}.")


@dataclass(frozen=True)
class TrainSettings:
    recipe: str = DEFAULT_RECIPE
    seed: int = 0
    device: str = "cpu"
    checkpoints: Path | None = None
    """Where unfinished work is kept, so that the same training continues it. The caller removes it afterwards."""
    language_model: str | None = None
    """For a recipe that uses one, in place of its own default."""
    members: int | None = None
    """In place of the recipe's own number, so that recipes can be compared on equal terms."""
