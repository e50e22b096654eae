"""What lies in a model's folder, and what may not. Importing this does not load PyTorch."""

import json
import re
from pathlib import Path

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike
from slidescribe.hub import fetch_files, matching
from slidescribe.outputs import check_loss

MANIFEST, CARD = "model.json", "README.md"
FACTS, VOCABULARY, DETECTOR = "facts.json", "vocabulary.json", "scope.safetensors"
MEMBER_CONFIG, MEMBER_WEIGHTS = "shape.json", "weights.safetensors"
LABELS, INDEX = "labels.json", "memory.safetensors"
NAME_LISTS = {"identities": "identities.json", "sites": "sites.json", "adapted_on": "adapted-on.json"}
"""The files of the private part. Format 1 kept the first two in the model."""
_HUB_ID = re.compile(r"(?P<name>(?P<owner>\w[\w.-]*)/\w[\w.-]*)(@(?P<revision>\w[\w.-]*))?", re.ASCII)
_FETCHED = (CARD, "*.json", "*.safetensors", "member-*/*")
_LEFT_BY_DESKTOPS = (".DS_Store", "._*", "Thumbs.db", "desktop.ini")


def member_folder(folder: Path, number: int) -> Path:
    return folder / f"member-{number + 1}"


def private_beside(output: PathLike) -> Path:
    """The folder for all that is about single patients."""
    folder = Path(output).resolve()
    return folder.with_name(f"{folder.name}-private")


def is_model(folder: PathLike) -> bool:
    return Path(folder, MANIFEST).is_file()


def find_model(model: PathLike) -> Path:
    """The folder itself, or the download of `owner/name` or `owner/name@revision` from the Hugging Face hub.

    A path into a folder that exists is never looked up, so that a mistyped one cannot bring a stranger's model.
    """
    hub_id = _HUB_ID.fullmatch(Path(model).as_posix())
    if not hub_id or Path(hub_id["owner"]).exists():
        return Path(model)
    try:
        return fetch_files(
            hub_id["name"], hub_id["revision"], MANIFEST, lambda files: matching(files, *_FETCHED), _is_whole
        )
    except SlidescribeError as error:
        raise SlidescribeError(f"{model} is not a folder here. {error}") from error


def _is_whole(folder: Path) -> bool:
    try:
        return all((folder / name).is_file() for name in json.loads((folder / MANIFEST).read_bytes())["sha256"])
    except (ValueError, KeyError, TypeError):
        return False


def is_desktop_file(path: Path) -> bool:
    return any(map(path.match, _LEFT_BY_DESKTOPS))


def check_model_output(folder: Path, loss: str | None = None, overwrite: bool = False) -> None:
    """Saving replaces the whole folder, so it may hold nothing but a model. `loss` describes that model, if any."""
    if not folder.exists():
        return
    check_loss(folder, None if folder.is_dir() else "is a file")
    check_loss(folder, loss if is_model(folder) else None, overwrite)
    ours = {MANIFEST, CARD, FACTS, VOCABULARY, DETECTOR, LABELS, INDEX} if is_model(folder) else set()
    for path in sorted(folder.iterdir()):
        if not (path.name in ours or (ours and path.match("member-*")) or is_desktop_file(path)):
            check_loss(folder, f"holds {path.name}, which is no part of a model")
