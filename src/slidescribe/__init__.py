"""Slidescribe drafts structured pathology reports from whole-slide images. For research, not for diagnosis.

Each command is a function of the same name here. They load on first use, so importing the package costs nothing.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from slidescribe.errors import SlidescribeError

if TYPE_CHECKING:
    from slidescribe.reports.extraction.pipeline import using_stages
    from slidescribe.workflows.compare import compare
    from slidescribe.workflows.curate import curate
    from slidescribe.workflows.demo import demo
    from slidescribe.workflows.embed import embed
    from slidescribe.workflows.export import export
    from slidescribe.workflows.inspect import inspect
    from slidescribe.workflows.leaderboard import leaderboard
    from slidescribe.workflows.lint import lint
    from slidescribe.workflows.list import list
    from slidescribe.workflows.report import report
    from slidescribe.workflows.review import review
    from slidescribe.workflows.score import score
    from slidescribe.workflows.strip import strip
    from slidescribe.workflows.style import style
    from slidescribe.workflows.train import train

__all__ = [
    "SlidescribeError",
    "compare",
    "curate",
    "demo",
    "embed",
    "export",
    "inspect",
    "leaderboard",
    "lint",
    "list",
    "report",
    "review",
    "score",
    "strip",
    "style",
    "train",
    "using_stages",
]
_OTHER_HOMES = {"using_stages": "reports.extraction.pipeline"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'slidescribe' has no attribute {name!r}")
    home = _OTHER_HOMES.get(name, f"workflows.{name}")
    return getattr(import_module(f"slidescribe.{home}"), name)


def __dir__() -> Sequence[str]:
    return __all__
