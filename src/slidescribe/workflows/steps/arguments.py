"""What a shell and Typer do for the command line, done for callers in Python."""

import inspect
import os
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, Paths

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def checking_paths(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Expand ~ in each argument that is annotated as a path or paths, and refuse what is neither."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            if parameter.annotation == Paths:
                bound.arguments[name] = _paths(name, value, required=parameter.default is parameter.empty)
            elif parameter.annotation in (PathLike, PathLike | None) and value is not parameter.default:
                bound.arguments[name] = _path(name, value)
        return function(*bound.args, **bound.kwargs)

    return call


def _paths(name: str, value: object, required: bool) -> list[Path]:
    paths = [
        _path(name, one) for one in (value if isinstance(value, Iterable) and not isinstance(value, str) else [value])
    ]
    if required and not paths:
        raise SlidescribeError(f"`{name}` is empty. Give at least one path.")
    return paths


def _path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise SlidescribeError(f"`{name}` takes paths of files or folders, and got a {type(value).__name__}.")
    return Path(os.path.expanduser(value))  # noqa: PTH111  Path's own raises for "~$book.xlsx", as no user has that name.
