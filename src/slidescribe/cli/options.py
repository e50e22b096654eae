"""Options that mean the same in every command that takes them."""

import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from slidescribe.errors import SlidescribeError
from slidescribe.workflows.steps.arguments import with_options_listed

Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is in the way of the output.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Style = Annotated[
    Path | None, Option(metavar="NAME_OR_FILE", help="How reports are worded: cap, rcpath, reg, or a style file.")
]
LanguageModel = Annotated[
    str | None, Option(metavar="NAME", help="A hub id or a folder, in place of a recipe's own language model.")
]

_TABLES = "Tables"
Cases = Annotated[
    Path | None,
    Option(
        metavar="TABLE",
        help="A table of ids with any of case, accession, part, stain, patient, site, organ, procedure and mpp.",
        rich_help_panel=_TABLES,
    ),
]
Exclude = Annotated[
    Path | None, Option(metavar="IDS", help="Slides, accessions or patients to leave out.", rich_help_panel=_TABLES)
]
IdColumn = Annotated[str, Option(metavar="NAME", help="The column that holds ids.", rich_help_panel=_TABLES)]
ReportColumn = Annotated[str, Option(metavar="NAME", help="The column that holds reports.", rich_help_panel=_TABLES)]
Naming = Annotated[
    str | None,
    Option(
        metavar="PATTERN",
        help="How slides are named, such as '{accession}_{part}*', where that is unclear. With none, no name is read.",
        rich_help_panel=_TABLES,
    ),
]
Vocabulary = Annotated[
    Path | None, Option(metavar="FILE", help="Your own terms, added to the built-in ones.", rich_help_panel=_TABLES)
]

_SLIDES = "Slides and features"
Mpp = Annotated[
    float | None,
    Option(metavar="SCALE", help="Micrometres a pixel, for slides that do not state it.", rich_help_panel=_SLIDES),
]
Encoder = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="One of `list encoders`, a hub id or a folder. By default a model's own, else the best that this "
        "machine has room for and you have access to.",
        rich_help_panel=_SLIDES,
    ),
]
Features = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="Where features made on the way are kept and reused. By default beside the output.",
        rich_help_panel=_SLIDES,
    ),
]
Also = Annotated[
    list[str] | None, Option(metavar="NAME=DIR", help="A further feature source.", rich_help_panel=_SLIDES)
]

_OFFICIAL = "The official score"
Official = Annotated[
    bool, Option("--official", help="Use KEY, EMB and the REG ranking score.", rich_help_panel=_OFFICIAL)
]
EntityModel = Annotated[
    str | None,
    Option(metavar="NAME", help="A spaCy model or its folder, for en_core_sci_lg.", rich_help_panel=_OFFICIAL),
]
EmbeddingModel = Annotated[
    str | None,
    Option(metavar="NAME", help="A hub id or a folder, for Llama3-OpenBioLLM-8B.", rich_help_panel=_OFFICIAL),
]

_MACHINE = "Machine"
Device = Annotated[
    str | None, Option(metavar="NAME", help="cpu, cuda, cuda:1 or mps. By default the best.", rich_help_panel=_MACHINE)
]
Precision = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="float32, bfloat16, float16 or int8. By default the fastest that is known to be safe.",
        rich_help_panel=_MACHINE,
    ),
]
Workers = Annotated[
    int | None, Option(metavar="N", min=1, help="How many slides to work on at once.", rich_help_panel=_MACHINE)
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler to send slides to.", rich_help_panel=_MACHINE)
]


def with_shared(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each key of its `**shared`: `id_column` gets `IdColumn`, above."""

    @wraps(command)
    def call(**given: Any) -> None:
        command(**given | ({"also": _named_folders(given["also"])} if "also" in given else {}))

    by_key = {re.sub(r"\B(?=[A-Z])", "_", name).lower(): option for name, option in globals().items()}
    call.__signature__ = signature = with_options_listed(command, by_key)  # type: ignore[attr-defined]
    call.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    return call


def _named_folders(also: list[str] | None) -> dict[str, Path]:
    folders: dict[str, Path] = {}
    for pair in also or ():
        name, _, folder = pair.partition("=")
        if not name or not folder or name in folders:
            raise SlidescribeError(f"--also {pair} is not NAME=DIR with a name of its own, such as prism=features/.")
        folders[name] = Path(folder)
    return folders
