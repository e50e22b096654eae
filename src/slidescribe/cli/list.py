from typing import Annotated, Literal

from typer import Argument

from slidescribe.cli.output import print_table, print_text


def command(kind: Annotated[Literal["encoders", "recipes"], Argument(case_sensitive=False)]) -> None:
    """List the encoders or the recipes, with their licences."""
    # Two tables each, or a terminal would break the hub ids.
    if kind == "encoders":
        _print_encoders()
    else:
        _print_recipes()


def _print_encoders() -> None:
    from slidescribe.features.encoders.registry import ENCODERS

    rows = ENCODERS.values()
    print_table(
        ["Encoder", "Million parameters", "Width", "Licence", "Access"],
        ([row.name, row.million_parameters, row.width, row.licence, "gated" if row.gated else "open"] for row in rows),
    )
    print_text()
    print_table(["Encoder", "Hub id"], ([row.name, row.hub_id] for row in rows if row.hub_id))
    print_text("--encoder also takes any timm or transformers model, by hub id or folder.")


def _print_recipes() -> None:
    from slidescribe.models.registry import RECIPES

    print_table(["Recipe", "Method", "Licence"], ([row.name, row.description, row.licence] for row in RECIPES.values()))
    print_text()
    print_table(
        ["Recipe", "Team", "Its encoders", "Language model"],
        ([row.name, row.team, row.encoders, row.language_model] for row in RECIPES.values() if row.team),
    )
    print_text("Every recipe takes any features. --language-model names another language model.")
