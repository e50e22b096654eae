"""A cohort's private state: every slide that it was given, its pseudonyms and splits, and people's decisions."""

import hashlib
import json
import logging
import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from slidescribe.cases.identity import Fingerprint
from slidescribe.cases.ids import fold, match_key
from slidescribe.cases.parts import split_part
from slidescribe.curation.folders import Split
from slidescribe.curation.slides.outlines import Outline
from slidescribe.curation.slides.schema import ExportJob
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, write_text

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
HOW_TO_START_AGAIN = (
    "A cohort that has not been shared can be started again: run this with all slides, options and withdrawals, "
    "a new folder for -o, and the old questions.csv for --answers."
)

Overrule = Literal["keep", "exclude"]
Numbered = Literal["site", "slide", "case", "patient"]

_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0)?")


def site_key(site: str | None) -> str:
    """What a site is matched by. From one batch to the next, 007 becomes 7 in Excel and 7.0 in pandas."""
    folded = fold(site or "")
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(folded)) else folded


class ScannedSpecimen(BaseModel, frozen=True):
    """A slide, or a piece of one, with what the tables said of it."""

    id: str
    slide: str
    piece: str = ""
    path: str
    fingerprint: Fingerprint | None = None
    """None until its file could be read."""
    outline: Outline = ()
    bad_outline: str | None = None
    """Why the slide's GeoJSON cannot be used."""
    mpp: float | None = None
    fallback_mpp: float | None = None
    case: str | None = None
    accession: str | None = None
    patient: str | None = None
    patient_is_a_case_id: bool = False
    site: str | None = None
    organ: str | None = None
    procedure: str | None = None
    report: str | None = None

    @property
    def key(self) -> str:
        return match_key(self.id)

    @property
    def case_key(self) -> str:
        return match_key(self.case or self.id)

    @property
    def source_digest(self) -> str:
        """Changes with anything that its standard report is read from."""
        whole = self.report and split_part(self.report)[1]
        return hashlib.sha256(json.dumps([whole, self.organ, self.procedure]).encode()).hexdigest()[:16]

    @property
    def job(self) -> ExportJob:
        return ExportJob(self.id, Path(self.path), self.mpp, self.outline, self.fallback_mpp, self.fingerprint)


class Placement(BaseModel, frozen=True):
    name: str
    split: Split
    slide: str
    """The match key of the file that it came from."""

    def path_in(self, cohort: Path) -> Path:
        return cohort / self.split / self.name


class Answer(BaseModel, frozen=True):
    text: str
    """What was asked about."""
    answer: str
    comment: str = ""


class ReportOutcome(BaseModel, frozen=True):
    """What had become of a specimen's report when its ledger was upgraded from format 1."""

    state: Literal["published", "excluded", "waiting", "unknown"]
    source: str
    """The specimen's `source_digest` then."""
    report: str = ""
    questions: tuple[str, ...] = ()
    """The codes of those that it was waiting for."""


class Sheet(BaseModel, frozen=True):
    """What a sheet held when it was last read or written."""

    sha256: str = ""
    cells: dict[str, str] = {}


class Ledger(BaseModel):
    version: int = FORMAT_VERSION
    cohort: str | None = None
    """The path to its cohort's folder from the private one."""
    vocabulary: str | None = None
    crops: str | None = None
    naming: str | None = None
    test_share: float = 0.1
    seed: int = 0
    held_out_sites: list[str] = []
    specimens: dict[str, ScannedSpecimen] = {}
    placements: dict[str, Placement] = {}
    """Kept after an exclusion, since the slide may have been handed out and may come back."""
    numbers: dict[Numbered, dict[str, int]] = {}
    answers: dict[str, Answer] = {}
    overrules: dict[str, Overrule] = {}
    known_sheets: dict[str, Sheet] = {}
    sheets: dict[str, str] = {}
    """Each sheet's size and time, as format 1 noted them. The upgrade empties it."""
    outcomes: dict[str, ReportOutcome] = {}
    answers_at_upgrade: dict[str, str] = {}

    @property
    def given_answers(self) -> dict[str, str]:
        return {code: reply.answer for code, reply in self.answers.items() if reply.answer}

    def update_settings(
        self, test_share: float | None, seed: int | None, vocabulary: PathLike | None, crops: PathLike | None
    ) -> None:
        """A setting that a run leaves out stays as it was."""
        before = self.test_share, self.seed
        self.test_share = self.test_share if test_share is None else test_share
        self.seed = self.seed if seed is None else seed
        if self.placements and (self.test_share, self.seed) != before:
            log.warning(
                "A new --test-share or --seed moves nobody, and places only new patients. %s", HOW_TO_START_AGAIN
            )
        self.vocabulary = str(Path(vocabulary).absolute()) if vocabulary else self.vocabulary
        self.crops = str(Path(crops).absolute()) if crops else self.crops

    def save(self, path: Path) -> None:
        write_text(path, json.dumps(self.model_dump()))


def read_ledger(path: Path) -> Ledger:
    if not path.exists():
        return Ledger()
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > FORMAT_VERSION:
            raise SlidescribeError(f"{path} was written by a later Slidescribe. Upgrade Slidescribe.")
        return Ledger.model_validate(stored)
    except (ValueError, LookupError, TypeError):
        raise SlidescribeError(f"{path} is damaged. Restore it from a backup: it holds the cohort's names.") from None
