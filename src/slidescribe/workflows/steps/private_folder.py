"""The folder beside a model for files that name patients. A person's edits there are never written over."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike
from slidescribe.outputs import OutputFiles, is_among

log = logging.getLogger(__name__)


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
        files, wanted = OutputFiles(self.path, ["private"]), self.path / name
        for number in count(1):
            path = wanted.with_stem(f"{wanted.stem}-{number}") if number > 1 else wanted
            if is_among(path, self.inputs):
                log.info("%s is an input, so it is kept, and the new one has another name.", path)
            elif files.loss(path.name):
                log.warning("%s was edited, so it is kept. This run was not given it, and does not use it.", path)
            elif _written(files, path, writer):
                break
        return path


def _written(files: OutputFiles, path: Path, writer: Callable[[Path], None]) -> bool:
    try:
        with files.writing(path.name) as new:
            writer(new)
    except PermissionError:  # Windows locks a file that is open in a spreadsheet.
        if not path.exists():
            raise
        log.warning("%s is open in another program, so it is kept.", path)
        return False
    return True
