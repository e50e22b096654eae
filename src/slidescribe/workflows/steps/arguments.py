"""The options that commands share, and the checks on arguments that a shell and Typer make on the command line."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypedDict, TypeVar, get_args, overload

from slidescribe.cases.memory_tables import Table, TableList, as_rows, holding, is_row
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, Paths
from slidescribe.garbage import collecting_seldom
from slidescribe.results import Tabular

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


_DEFAULTS: dict[str, Any] = {"id_column": "id", "report_column": "report", "overwrite": False, "seed": 0}


class SlideOptions(TypedDict, total=False):
    cases: Table | None
    exclude: Table | None
    id_column: str
    naming: str | None
    mpp: float | None
    workers: int | None
    scheduler: str | None


class EmbedOptions(SlideOptions, total=False):
    overwrite: bool
    encoder: str | None
    device: str | None
    precision: str | None


class InputOptions(EmbedOptions, total=False):
    features: PathLike | None
    also: Mapping[str, PathLike] | None


class TrainingOptions(InputOptions, total=False):
    seed: int
    vocabulary: PathLike | None
    report_column: str


def with_options_listed(
    function: Callable[..., Any], annotations: Mapping[str, object] | None = None
) -> inspect.Signature:
    """Return the signature with `**options: Unpack[...]` spelled out. `annotations` replace those options' own."""
    signature = inspect.signature(function)
    *parameters, last = signature.parameters.values()
    if last.kind is not last.VAR_KEYWORD:
        return signature
    for name, own in get_args(last.annotation)[0].__annotations__.items():
        annotation = annotations[name] if annotations else own
        parameters.append(
            inspect.Parameter(name, last.KEYWORD_ONLY, default=_DEFAULTS.get(name), annotation=annotation)
        )
    return signature.replace(parameters=parameters)


def checking_arguments(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Turn each argument that is annotated as a path or a table into a Path, with ~ expanded, and fill in defaults."""
    signature = with_options_listed(function)

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        bound = signature.bind(*args, **kwargs)
        columns = [bound.arguments.get(name) or _DEFAULTS[name] for name in ("id_column", "report_column")]
        held: dict[Path, list[Any]] = {}

        def table(name: str, value: object) -> Path:
            if isinstance(value, str | os.PathLike):
                return _path(name, value)
            held[path := Path(f"<{name}>")] = as_rows(name, value, *columns)
            return path

        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            if value is parameter.default:
                continue
            if parameter.annotation == Paths:
                bound.arguments[name] = _paths(name, value, required=parameter.default is parameter.empty)
            elif parameter.annotation in (PathLike, PathLike | None):
                bound.arguments[name] = _path(name, value)
            elif parameter.annotation == TableList:
                each = _each_table(value, columns[0])
                names = [name] if len(each) == 1 else [f"{name} {number + 1}" for number in range(len(each))]
                bound.arguments[name] = _paths(name, [*map(table, names, each)], parameter.default is parameter.empty)
            elif parameter.annotation in (Table, Table | None):
                bound.arguments[name] = table(name, value)
        bound.apply_defaults()
        with holding(held), collecting_seldom():
            return function(*bound.args, **bound.kwargs)

    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def _each_table(value: object, id_column: str) -> list[object]:
    if not isinstance(value, Iterable) or isinstance(value, str | Mapping | Tabular) or hasattr(value, "to_dict"):
        return [value]
    items = list(value)
    return [items] if items and is_row(items[0], id_column) else items


@overload
def path_of(table: Table) -> Path: ...
@overload
def path_of(table: Table | None) -> Path | None: ...
def path_of(table: Table | None) -> Path | None:
    """A table's path, which is all that is left of it inside a function that has `checking_arguments`."""
    assert isinstance(table, Path | None)
    return table


def paths_of(tables: TableList) -> list[Path]:
    assert isinstance(tables, Iterable)
    return [path_of(table) for table in tables]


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
