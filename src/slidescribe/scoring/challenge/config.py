"""The TOML file that describes a challenge."""

import math
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, ValidationInfo

from slidescribe.cases.ids import name_some
from slidescribe.errors import SlidescribeError
from slidescribe.reports.toml_files import read_toml
from slidescribe.scoring.official import EMBEDDING_MODEL, ENTITY_MODEL

FORMAT_VERSION = 1
_WEIGHT_TOLERANCE = 0.001


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    assert isinstance(info.context, Path)
    found = info.context / path.expanduser()
    if not found.exists():
        raise ValueError(f"{found} does not exist")
    return found


def _folder_or_name(name: str, info: ValidationInfo) -> str:
    assert isinstance(info.context, Path)
    return str(info.context / name) if (info.context / name).is_dir() else name


File = Annotated[Path, AfterValidator(_beside_config)]
Files = Annotated[tuple[File, ...], BeforeValidator(lambda paths: [paths] if isinstance(paths, str) else paths)]
ModelName = Annotated[str, AfterValidator(_folder_or_name)]


class PhaseConfig(BaseModel, frozen=True, extra="forbid"):
    weight: float = Field(ge=0)
    reference: File


class ChallengeConfig(BaseModel, frozen=True, extra="forbid"):
    format_version: int = FORMAT_VERSION
    title: str = "Leaderboard"
    metric: Literal["official", "clinical"]
    phases: dict[str, PhaseConfig] = Field(min_length=1)
    teams: dict[str, dict[str, Files]] = Field(min_length=1)
    """Each team's submissions by phase, in the order they came."""
    training: Files = ()
    cases: File | None = None
    exclude: File | None = None
    vocabulary: File | None = None
    id_column: str = "id"
    report_column: str = "report"
    entity_model: ModelName = ENTITY_MODEL
    embedding_model: ModelName = EMBEDDING_MODEL


def read_config(path: Path) -> ChallengeConfig:
    """Paths in the file start from its own folder."""
    if not path.is_file():
        raise SlidescribeError(f"{path} is not a file. Give the challenge's TOML file: see docs/leaderboard.md.")
    settings = read_toml(path, "Put text, and names with spaces, in 'single quotes'.")
    if isinstance(version := settings.get("format_version"), int) and version > FORMAT_VERSION:
        raise SlidescribeError(f"{path} has format version {version}, from a newer Slidescribe. Upgrade to read it.")
    try:
        config = ChallengeConfig.model_validate(settings, context=path.parent)
    except ValidationError as error:
        raise SlidescribeError(f"In {path}, {_faults(error)}. docs/leaderboard.md lists the settings.") from None
    _check_phases(config, path)
    return config


def _faults(error: ValidationError) -> str:
    faults = []
    for fault in error.errors():
        setting = ".".join(part for part in fault["loc"] if isinstance(part, str))
        if setting == "metric":
            faults.append('metric must be "official" or "clinical"')
        elif isinstance(fault["input"], dict) and fault["type"] != "missing" and setting.count(".") > 1:
            table, name = setting.split(".", 1)
            faults.append(f'a name with a dot needs quotes, as in [{table}."{name}"]')
        elif fault["type"] == "missing":
            faults.append(f"{setting} is missing")
        elif fault["type"] == "extra_forbidden":
            faults.append(f"{setting} is not a setting")
        else:
            faults.append(f"{setting}: {fault['msg'].removeprefix('Value error, ')}")
    return name_some(faults)


def _check_phases(config: ChallengeConfig, path: Path) -> None:
    total = sum(phase.weight for phase in config.phases.values())
    if not math.isclose(total, 1, abs_tol=_WEIGHT_TOLERANCE):
        raise SlidescribeError(f"In {path}, the phases' weights add up to {total:g}. Make them add up to 1.")
    for team, submissions in config.teams.items():
        if unknown := [phase for phase in submissions if phase not in config.phases]:
            raise SlidescribeError(
                f"In {path}, {team} submits to {unknown[0]!r}, which is no phase. Use {name_some(config.phases)}."
            )
