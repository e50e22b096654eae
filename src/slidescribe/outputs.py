"""The one rule for where an output may go, and what it may replace.

It never lies in a model's folder, and never replaces an input. Without --overwrite it replaces only what would not be
lost: the same work, as Slidescribe left it.
"""

import filecmp
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, writing_file

_IN_EVERY_MODEL = ("model.json", "facts.json")  # Other programs write a model.json too.
_CHECKSUMS = ".slidescribe-checksums"


def check_output(
    output: PathLike | None,
    loss: str | None = None,
    overwrite: bool | None = None,
    inputs: Iterable[PathLike | None] = (),
    new_model: Path | None = None,
) -> None:
    """Raise SlidescribeError unless `output` may be written.

    `loss` says what writing it would destroy, as in "holds a model". `overwrite` is None where it would not help.
    """
    if output is None:
        return
    place = Path(output).resolve()
    for folder in (place, *place.parents):
        if (new_model and folder == new_model.resolve()) or holds_model(folder):
            raise SlidescribeError(
                f"{output} would put the names of cases into the model folder {folder}. Choose one outside it."
            )
    if is_among(place, inputs):
        loss, overwrite = "is one of the inputs", None
    check_loss(output, loss, overwrite)


def check_loss(output: PathLike, loss: str | None, overwrite: bool | None = None) -> None:
    """Raise SlidescribeError if writing `output` would destroy something, unless `overwrite` allows it."""
    if loss and not overwrite:
        raise SlidescribeError(
            f"{output} {loss}. Choose another name{'' if overwrite is None else ', or add --overwrite'}."
        )


def holds_model(folder: Path) -> bool:
    return all((folder / name).is_file() for name in _IN_EVERY_MODEL)


def is_among(path: Path, others: Iterable[PathLike | None]) -> bool:
    return path.exists() and any(Path(other).exists() and path.samefile(other) for other in others if other)


@dataclass(frozen=True)
class OutputFiles:
    """Files that a person may edit or mistake for their own. A hidden file in the folder keeps their checksums."""

    folder: Path
    origin: Sequence[object]
    """What they are made from. A file of another origin is not replaced."""
    overwrite: bool = False
    inputs: Sequence[PathLike | None] = ()

    @property
    def has_checksums(self) -> bool:
        return bool(self._origins)

    def loss(self, name: str) -> str | None:
        """What replacing the file would destroy, if anything."""
        path = self.folder / name
        if not path.exists() or not path.stat().st_size:
            return None
        origin = self._origins.get(_checksum(path, name)) if path.is_file() else None
        if origin is None:
            return "was edited or is not Slidescribe's, and may be the only copy of its data"
        return None if origin == self._origin else "was made from another source, or with other options"

    def check(self, *names: str) -> None:
        for name in names:
            check_output(self.folder / name, self.loss(name), self.overwrite, self.inputs)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a temporary path, which becomes the file if the block succeeds and the rule allows it."""
        path = self.folder / name
        check_output(path, inputs=self.inputs)
        with writing_file(path) as new:
            yield new
            if not (path.is_file() and filecmp.cmp(path, new, shallow=False)):
                self.check(name)
            if self._origins.get(checksum := _checksum(new, name)) != self._origin:
                self._origins[checksum] = self._origin
                # Appended, so that two commands can share the folder.
                with (self.folder / _CHECKSUMS).open("a") as file:
                    file.write(f"{checksum} {self._origin}\n")

    @cached_property
    def _origin(self) -> str:
        return hashlib.sha256(ascii([str(part) for part in self.origin]).encode()).hexdigest()

    @cached_property
    def _origins(self) -> dict[str, str]:
        return read_digest_pairs(self.folder / _CHECKSUMS)


def read_digest_pairs(path: Path) -> dict[str, str]:
    """Read a file of two SHA-256 digests a line. A line that was cut short is ignored."""
    return dict(re.findall(r"(\w{64}) (\w{64})\n", path.read_text("latin-1"))) if path.is_file() else {}


def _checksum(path: Path, name: str) -> str:
    """Hash a file's name and content. The name counts, since a copy that somebody made under another is theirs."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(os.fsencode(name))).hexdigest()
