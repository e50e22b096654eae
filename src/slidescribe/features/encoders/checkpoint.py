"""From what a user names (a row, a hub id or a folder) to weights on disk and how to feed them. Loads no model."""

import difflib
import hashlib
import json
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from slidescribe.errors import SlidescribeError
from slidescribe.features.bag import Provenance
from slidescribe.features.encoders.folders import private_folder
from slidescribe.features.encoders.registry import ENCODERS, IMAGENET, Encoder, Normalisation, Pooling, encoder_named
from slidescribe.files import write_text
from slidescribe.hub import fetch_model, weight_files

LOCAL = "local"
"""The revision of an encoder that came from a folder."""
_COARSEST_CLOCK_S = 2
"""A file that changed since then could change again and keep its times."""
_SAMPLES, _SAMPLE_BYTES = 32, 256


@dataclass(frozen=True)
class Checkpoint:
    encoder: Encoder
    location: str
    """A hub id or an absolute folder, from which a worker on another machine gets the same weights."""
    revision: str
    weights: str
    config: dict[str, Any] = field(default_factory=dict, hash=False)

    @property
    def provenance(self) -> Provenance:
        row = self.encoder
        return Provenance(row.name, self.revision, row.pooling.value, row.mpp, row.tile_px, self.weights)

    def folder(self) -> Path:
        if self.revision == LOCAL and not Path(self.location).is_dir():
            raise SlidescribeError(f"A worker cannot see {self.location}. Put the encoder on a disk that all share.")
        return fetch_model(self.location, self.revision).path

    def weights_gb(self) -> float:
        """The size of its weights' files. That of a registered encoder is not known."""
        return 0 if self.encoder.load else sum(file.stat().st_size for file in weights_in(self.folder())) / 1e9


def weights_in(folder: Path) -> list[Path]:
    return [folder / name for name in weight_files(file.name for file in folder.glob("[!.]*"))]


def find_checkpoint(name: str, like: Provenance | None = None) -> Checkpoint:
    """Download the encoder if need be. Where `like` is of this encoder, its revision is taken, not the newest."""
    if is_folder(name):
        return _from_folder(Path(name).expanduser().resolve(), like)
    row = encoder_named(name)
    if row and row.load:
        return Checkpoint(row, row.name, row.version, hashlib.sha256(f"{row.name} {row.version}".encode()).hexdigest())
    if row is None and (name.count("/") != 1 or name.startswith((".", "/", "~"))):
        close = [known for known in ENCODERS if known.startswith(name.casefold())]
        close = close or difflib.get_close_matches(name.casefold(), ENCODERS, n=1)
        raise SlidescribeError(
            f"The encoder {name} is not a known name, a hub id or a folder. "
            + (f"Did you mean {close[0]}?" if close else "Install its plugin, or see `slidescribe list encoders`.")
        )
    hub_id = row.hub_id if row else name
    pinned = like.revision if like and like.encoder == canonical_name(name) and like.revision != LOCAL else None
    fetched = fetch_model(hub_id, pinned)
    described = _described_by(fetched.path, hub_id)
    return Checkpoint(
        row or described, hub_id, fetched.revision or LOCAL, _digest(fetched.path), read_config(fetched.path)
    )


def is_folder(name: str) -> bool:
    """A row's name means the row, even beside a folder of that name, such as the features' own."""
    folder = Path(name).expanduser()
    return folder.is_dir() and (encoder_named(name) is None or (folder / "config.json").is_file())


def canonical_name(name: str) -> str:
    return row.name if (row := encoder_named(name)) else name


def read_config(folder: Path, name: str = "config.json") -> dict[str, Any]:
    try:
        return dict(json.loads((folder / name).read_bytes()))
    except (OSError, TypeError, ValueError):
        raise SlidescribeError(f"{folder} has no readable {name}. Give a timm or transformers model.") from None


def is_timm(config: dict[str, Any]) -> bool:
    return "architecture" in config


def _from_folder(folder: Path, like: Provenance | None) -> Checkpoint:
    """A copy of a known encoder is fed as its row says. It is known by its name, or by the weights of `like`."""
    described, weights = _described_by(folder, folder.name), _digest(folder)
    known_as = like.encoder if like and like.encoder and like.weights == weights else folder.name
    return Checkpoint(encoder_named(known_as) or described, str(folder), LOCAL, weights, read_config(folder))


def _described_by(folder: Path, name: str) -> Encoder:
    """A row from the model's own files."""
    config = read_config(folder)
    if "AutoModel" in config.get("auto_map", ()):
        raise SlidescribeError(
            f"{name} brings its own Python code, which Slidescribe never runs. "
            "Make its features with TRIDENT or slide2vec, and give those instead of slides."
        )
    if is_timm(config):
        inputs = config.get("pretrained_cfg", config)
        mean, std, size = inputs.get("mean"), inputs.get("std"), inputs.get("input_size", [Encoder.tile_px])[-1]
    else:
        inputs = {} if encoder_named(name) else read_config(folder, "preprocessor_config.json")
        mean, std, size = inputs.get("image_mean"), inputs.get("image_std"), _transformers_size(inputs)
    normalisation = Normalisation(tuple(mean), tuple(std)) if mean and std else IMAGENET
    return Encoder(name, name, "see its card", None, None, Pooling.OWN, normalisation, tile_px=size)


def _transformers_size(inputs: dict[str, Any]) -> int:
    size = (inputs.get("do_center_crop") is not False and inputs.get("crop_size")) or inputs.get("size")
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge")
    return int(size or Encoder.tile_px)


def _digest(folder: Path) -> str:
    if not (files := weights_in(folder)):
        raise SlidescribeError(f"{folder} holds no weights (.safetensors, .bin or .pth). Download the whole model.")
    digests = [*map(_digest_of_file, files)]
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def _digest_of_file(file: Path) -> str:
    """Remembered until the file is touched, so that no command reads gigabytes only to know them again."""
    stat = file.stat()
    state = file.resolve(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, _samples(file, stat.st_size)
    note = private_folder() / f"{hashlib.sha256(repr(state).encode()).hexdigest()[:24]}.sha256"
    with suppress(OSError, ValueError):
        if len(noted := bytes.fromhex(note.read_text())) == hashlib.sha256().digest_size:
            return noted.hex()
    is_settled = time.time() - max(stat.st_mtime, stat.st_ctime) > _COARSEST_CLOCK_S
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    if is_settled:
        with suppress(OSError):
            write_text(note, digest)
    return digest


def _samples(file: Path, size_bytes: int) -> list[bytes]:
    """Two builds of a container's image can give other weights the same path, size and times."""
    samples = []
    with file.open("rb") as stream:
        for number in range(_SAMPLES):
            stream.seek(max(0, size_bytes - _SAMPLE_BYTES) * number // (_SAMPLES - 1))
            samples.append(stream.read(_SAMPLE_BYTES))
    return samples
