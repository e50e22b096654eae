"""Slidescribe drafts structured pathology reports from whole-slide images. For research, not for diagnosis.

Each command is a function of the same name here. Every name loads on first use, so importing the package is instant.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from slidescribe.errors import SlidescribeError

if TYPE_CHECKING:
    from slidescribe.features.encoders.registry import Encoder, Normalisation, register_encoder
    from slidescribe.models.recipe import Candidate, Prediction, Query, Recipe, TrainingData
    from slidescribe.models.registry import RecipeRow, register_recipe
    from slidescribe.reports.extraction.pipeline import using_stages
    from slidescribe.reports.parsing import parse
    from slidescribe.reports.render import render
    from slidescribe.reports.report import Finding, Report
    from slidescribe.runs.draft import Draft
    from slidescribe.slides.readers.plugin import SlideReader, register_reader
    from slidescribe.slides.slide import Slide, open_slide
    from slidescribe.workflows.adapt import adapt
    from slidescribe.workflows.compare import compare
    from slidescribe.workflows.curate import curate
    from slidescribe.workflows.demo import demo
    from slidescribe.workflows.embed import embed
    from slidescribe.workflows.export import export
    from slidescribe.workflows.inspect import inspect
    from slidescribe.workflows.leaderboard import leaderboard
    from slidescribe.workflows.lint import lint
    from slidescribe.workflows.list import list
    from slidescribe.workflows.load_model import LoadedModel, load_model
    from slidescribe.workflows.report import report
    from slidescribe.workflows.review import review
    from slidescribe.workflows.score import score
    from slidescribe.workflows.strip import strip
    from slidescribe.workflows.style import style
    from slidescribe.workflows.suggest import suggest
    from slidescribe.workflows.train import train

    __version__: str

__all__ = [
    "Candidate",
    "Draft",
    "Encoder",
    "Finding",
    "LoadedModel",
    "Normalisation",
    "Prediction",
    "Query",
    "Recipe",
    "RecipeRow",
    "Report",
    "Slide",
    "SlideReader",
    "SlidescribeError",
    "TrainingData",
    "__version__",
    "adapt",
    "compare",
    "curate",
    "demo",
    "embed",
    "export",
    "inspect",
    "leaderboard",
    "lint",
    "list",
    "load_model",
    "open_slide",
    "parse",
    "register_encoder",
    "register_reader",
    "register_recipe",
    "render",
    "report",
    "review",
    "score",
    "strip",
    "style",
    "suggest",
    "train",
    "using_stages",
]
_MODULES = {
    "features.encoders.registry": ("Encoder", "Normalisation", "register_encoder"),
    "models.recipe": ("Candidate", "Prediction", "Query", "Recipe", "TrainingData"),
    "models.registry": ("RecipeRow", "register_recipe"),
    "reports.extraction.pipeline": ("using_stages",),
    "reports.parsing": ("parse",),
    "reports.render": ("render",),
    "reports.report": ("Finding", "Report"),
    "runs.draft": ("Draft",),
    "slides.readers.plugin": ("SlideReader", "register_reader"),
    "slides.slide": ("Slide", "open_slide"),
    "workflows.load_model": ("LoadedModel",),
}
"""Where each name is defined, if not in the module of that name in `workflows`."""


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'slidescribe' has no attribute {name!r}")
    if name == "__version__":
        return import_module("importlib.metadata").version("slidescribe")
    module = next((module for module, names in _MODULES.items() if name in names), f"workflows.{name}")
    return getattr(import_module(f"slidescribe.{module}"), name)


def __dir__() -> Sequence[str]:
    return __all__
