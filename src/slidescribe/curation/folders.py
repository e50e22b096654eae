"""The paths of a cohort's files. All in its folder may be shared, and nothing in the private one."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, get_args

from slidescribe.cases.ids import fold
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike

Split = Literal["train", "phase1", "phase2"]
SPLITS: tuple[Split, ...] = get_args(Split)

CASES, CARD, CHECKSUMS = "cases.csv", "DATA_CARD.md", "checksums.sha256"


@dataclass(frozen=True)
class Folders:
    cohort: Path
    private: Path

    @classmethod
    def of(cls, cohort: PathLike, private: PathLike | None = None) -> Self:
        shared = Path(cohort).resolve()
        folders = cls(shared, Path(private).resolve() if private else shared.with_name(f"{shared.name}-private"))
        if lies_in(folders.private, shared) or lies_in(shared, folders.private):
            raise SlidescribeError(f"{private} and {cohort} lie one in the other. Give --private a folder apart.")
        return folders

    @property
    def ledger(self) -> Path:
        return self.private / "ledger.json"

    @property
    def key(self) -> Path:
        return self.private / "key.csv"

    @property
    def questions(self) -> Path:
        return self.private / "questions.csv"

    @property
    def exclusions(self) -> Path:
        return self.private / "exclusions.csv"

    @property
    def work(self) -> Path:
        return self.private / "work"

    def record(self, key: str) -> Path:
        return self.work / f"{_file_name(key)}.json"

    def held(self, key: str) -> Path:
        """The path of a slide's copy while it is not in the cohort."""
        return self.work / f"{_file_name(key)}.tiff"

    def reports(self, split: Split) -> Path:
        return self.cohort / "train.json" if split == "train" else self.private / "references" / f"{split}.json"

    def holds(self, path: Path) -> bool:
        return lies_in(path, self.cohort) or lies_in(path, self.private)

    def claim(self) -> None:
        """Make the private folder, unless either folder holds files that are not this cohort's."""
        if not self.ledger.exists():
            if (self.cohort / CARD).exists():
                raise SlidescribeError(
                    f"{self.cohort} is a cohort, but {self.private} is not its private folder. "
                    "Name that with --private, or choose a new folder."
                )
            for folder in (self.cohort, self.private):
                if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
                    raise SlidescribeError(f"{folder} already holds other files. Choose a new or empty folder.")
        self.private.mkdir(mode=0o700, parents=True, exist_ok=True)


def lies_in(path: PathLike, folder: Path) -> bool:
    """Whether `path` is in `folder`, in any spelling that macOS would take for the same."""
    ancestor = Path(*Path(path).resolve().parts[: len(folder.parts)])
    if fold(str(ancestor)) != fold(str(folder)):
        return False
    return ancestor.samefile(folder) if ancestor.exists() and folder.exists() else ancestor.exists() == folder.exists()


def _file_name(key: str) -> str:
    return hashlib.sha256(os.fsencode(key)).hexdigest()[:24]


def case_table_beside(path: PathLike) -> Path | None:
    """Find the cases.csv of the cohort that `path` is or lies in."""
    place = Path(path).absolute()
    cohorts = (folder for folder in (place, *place.parents[:2]) if (folder / CARD).is_file())
    return next((folder / CASES for folder in cohorts if (folder / CASES).is_file()), None)
