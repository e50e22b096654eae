"""The folder beside a model for files that name patients. A person's edits there are never written over."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, write_text

log = logging.getLogger(__name__)

_CHECKSUMS = ".checksums.json"


def private_beside(output: PathLike) -> Path:
    folder = Path(output).resolve()
    return folder.with_name(f"{folder.name}-private")


@dataclass(frozen=True)
class PrivateFolder:
    path: Path
    inputs: Sequence[PathLike | None]
    """The files that this run reads."""

    def write(self, name: str, writer: Callable[[Path], None]) -> Path:
        """Write under `name`, or under the first numbered name that holds nobody's work."""
        if self.path.is_file():
            raise SlidescribeError(f"{self.path} is a file, where the label sheet's folder goes. Rename it.")
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        checksums, wanted = self._checksums(), self.path / name
        for number in count(1):
            path = wanted.with_stem(f"{wanted.stem}-{number}") if number > 1 else wanted
            if not path.exists():
                writer(path)
                break
            if any(Path(given).exists() and path.samefile(given) for given in self.inputs if given):
                log.info("%s is an input, so it is kept, and the new one has another name.", path)
            elif not path.is_file() or checksums.get(path.name) != _checksum(path):
                log.warning("%s was edited, so it is kept. This run was not given it, and does not use it.", path)
            elif _replaced(path, writer):
                break
        write_text(self.path / _CHECKSUMS, json.dumps(checksums | {path.name: _checksum(path)}))
        return path

    def _checksums(self) -> dict[str, str]:
        """Of each file as it was written. Without them, every file counts as edited."""
        try:
            return dict(json.loads((self.path / _CHECKSUMS).read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            return {}


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _replaced(path: Path, writer: Callable[[Path], None]) -> bool:
    try:
        writer(path)
    except PermissionError:  # Windows locks a file that is open in a spreadsheet.
        log.warning("%s is open in another program, so it is kept.", path)
        return False
    return True
