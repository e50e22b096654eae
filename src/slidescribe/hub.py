"""Getting pretrained models: the only reason that Slidescribe ever goes online.

Models are downloaded here and then loaded from their folder. Given a hub id instead, transformers would add a session
id to each request, and could ask the hub to convert the weights and open a pull request with them.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from slidescribe.errors import SlidescribeError
from slidescribe.progress import stage

_CONFIG = "config.json"
# Never *.py: a model's own code is neither fetched nor run.
_SETTINGS_AND_TOKENIZER = ("*.json", "*.txt", "*.model", "*.jinja")
_WEIGHTS_BY_PREFERENCE = ("model*.safetensors", "*.safetensors", "pytorch_model*.bin", "*.pth", "*.bin")
_SHARD = re.compile(r"-of-(?P<count>\d+)\.")


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    revision: str | None
    """The hub's commit, or None for a folder of the user's."""


def turn_telemetry_off() -> None:
    """Call before using huggingface_hub, transformers or timm. It also holds for hf-xet, and for child processes."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    # The variable is read once, on import, which the user's program may have done already.
    if constants := sys.modules.get("huggingface_hub.constants"):
        vars(constants)["HF_HUB_DISABLE_TELEMETRY"] = True


def fetch_model(name: str, revision: str | None = None) -> ModelFolder:
    """Find a model by folder or hub id. One that was downloaded before is used without going online."""
    turn_telemetry_off()
    if (folder := Path(name).expanduser()).is_dir():
        return ModelFolder(folder, None)

    def choose(files: Sequence[str]) -> list[str]:
        files = [file for file in files if "/" not in file]
        if not (weights := weight_files(files)):
            raise SlidescribeError(f"{name} has no PyTorch weights. Choose another model.")
        # The weights come last, so that a download that is cut off does not pass for a model.
        return [*matching(files, *_SETTINGS_AND_TOKENIZER), *weights]

    folder = fetch_files(name, revision, _CONFIG, choose, _has_all_weights)
    return ModelFolder(folder, revision=folder.name)


def fetch_files(
    name: str,
    revision: str | None,
    first: str,
    choose: Callable[[Sequence[str]], Sequence[str]],
    is_whole: Callable[[Path], bool],
) -> Path:
    """The folder with a repository's file `first`, and those that `choose` picks from all its files' names."""
    turn_telemetry_off()
    cached = _cached(name, revision, first, is_whole)
    try:
        return cached if cached and _receipt(cached).exists() else _download(name, revision, first, choose)
    except SlidescribeError:
        if cached is None:
            raise
        return cached  # Another program put it there, as for a cluster that has no connection.


def has_access(name: str) -> bool:
    """Whether a gated model is here or can be downloaded. The hub is asked only for a user who is logged in."""
    turn_telemetry_off()
    import huggingface_hub as hub

    if _cached(name, None, _CONFIG, _has_all_weights):
        return True
    if not (token := hub.get_token()):
        return False
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(name, _CONFIG), token=token)
    except Exception:  # Refused, or out of reach. Each release of the client has errors of its own for that.
        return False
    return True


def how_to_get_access(name: str) -> str:
    return f"Accept its terms at https://huggingface.co/{name}, then run `hf auth login`."


def weight_files(names: Iterable[str]) -> list[str]:
    """Of a model's files, one set of weights: many models hold theirs in several formats."""
    names = sorted(names)
    return next(filter(None, (matching(names, pattern) for pattern in _WEIGHTS_BY_PREFERENCE)), [])


def matching(names: Iterable[str], *patterns: str) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def _receipt(folder: Path) -> Path:
    """Marks a finished download: the hub's cache cannot tell it from one that holds only some of the files."""
    return folder.parents[1] / f"slidescribe-{folder.name}"


def _cached(name: str, revision: str | None, first: str, is_whole: Callable[[Path], bool]) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        file = try_to_load_from_cache(name, first, revision=revision)
    except ValueError:
        return None
    return Path(file).parent if isinstance(file, str) and is_whole(Path(file).parent) else None


def _has_all_weights(folder: Path) -> bool:
    weights = weight_files(file.name for file in folder.iterdir())
    shards = weights and _SHARD.search(weights[0])
    return len(weights) >= (int(shards["count"]) if shards else 1)


def _download(name: str, revision: str | None, first: str, choose: Callable[[Sequence[str]], Sequence[str]]) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.errors import GatedRepoError, HFValidationError

    try:
        with stage(f"Downloading {name}"):
            folder = Path(hub.hf_hub_download(name, first, revision=revision)).parent
            for file in choose(hub.list_repo_files(name, revision=folder.name)):
                hub.hf_hub_download(name, file, revision=folder.name)
            _receipt(folder).touch()
    except HFValidationError:
        raise SlidescribeError(f"{name} is neither a folder nor a hub id such as owner/model.") from None
    except GatedRepoError:
        raise SlidescribeError(f"{name} is gated. {how_to_get_access(name)}") from None
    except SlidescribeError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise SlidescribeError(
            f"Could not download {name} ({cause}). Check the name and the connection, "
            f"or run `hf download {name} --local-dir DIR` elsewhere and give that folder."
        ) from error
    return folder
