"""A trained model, stored in two parts: a folder to share, and a private one for what is about single patients."""

import hashlib
import json
import logging
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, rename, writing_folder
from slidescribe.models.adaptation.local import LocalLaboratory
from slidescribe.models.card import HOLDS_NO_CASE, Card
from slidescribe.models.dataset import CohortSummary, FeatureKind
from slidescribe.models.folder import (
    CARD,
    FACTS,
    MANIFEST,
    VOCABULARY,
    check_model_output,
    find_model,
    is_desktop_file,
    is_model,
    member_folder,
    private_beside,
)
from slidescribe.models.recipe import KeepsCases, Recipe
from slidescribe.models.registry import RECIPES
from slidescribe.models.uncertainty.calibration import Calibration
from slidescribe.models.uncertainty.ensemble import Setting
from slidescribe.models.uncertainty.neighbours import NeighbourIndex
from slidescribe.models.uncertainty.ood import MahalanobisDetector
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.run import Versioned

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
_FORMAT_1_CARD_LINE = "It keeps each training case's mean feature vector and diagnosis, with no id, file name or site."


class _ModelManifest(Versioned):
    sha256: dict[str, str]
    """Of every file that loading reads."""
    private: str | None = Field(None, pattern="^[0-9a-f]{64}$")
    """One digest of the whole private part, which ties that to this model."""
    stripped_from: str | None = None
    """The fingerprint that it had in format 1, by which its runs and reviews know it."""

    @property
    def fingerprint(self) -> str:
        return self.stripped_from or hashlib.sha256(self.model_dump_json(exclude_none=True).encode()).hexdigest()


class _Facts(BaseModel):
    members: int
    features: dict[str, FeatureKind]
    calibration: Calibration
    card: Card
    cohort: CohortSummary | None = None
    neighbours_vote: bool = True
    by_setting: dict[Setting, Calibration] = {}
    local: LocalLaboratory | None = None
    """Format 1 has none of those that have a default."""


@dataclass(frozen=True)
class Model:
    members: Sequence[Recipe]
    vocabulary: Vocabulary
    kinds: Mapping[str, FeatureKind]
    """The features that it needs, by source name."""
    cohort: CohortSummary
    detector: MahalanobisDetector
    calibration: Calibration
    card: Card
    neighbours: NeighbourIndex | None
    """None without the private folder."""
    neighbours_vote: bool = False
    """Whether it was calibrated with a vote for the nearest training case, as models of format 1 were."""
    fingerprint: str = ""
    """Of the files that it was loaded from."""
    by_setting: Mapping[Setting, Calibration] = field(default_factory=dict)
    """Those that apply in place of `calibration`, which is for any site and no given organ."""
    local: LocalLaboratory | None = None
    """The one that it was adapted to."""

    def save(self, folder: PathLike) -> None:
        """Write the model and its private part, in place of earlier ones. A folder with other files is refused."""
        _write(self, Path(folder), self.card.for_the_hub().encode())


def load_model(folder: PathLike, device: str = "cpu") -> Model:
    """Load a model, with its private part where that lies beside it. `folder` may be a hub id."""
    folder = find_model(folder)
    manifest = _verified_manifest(folder)
    try:
        facts = _Facts.model_validate_json((folder / FACTS).read_bytes())
        vocabulary = Vocabulary.from_json((folder / VOCABULARY).read_bytes().decode())
        private = folder if manifest.format_version == 1 else _verified_private(folder, manifest)
        members = _load_members(folder, private, facts, vocabulary, device)
        detector, neighbours = MahalanobisDetector.load(folder), NeighbourIndex.load(private) if private else None
        cohort = facts.cohort or _cohort_of_format_1(NeighbourIndex.load(folder))
    except ValidationError as error:
        raise _damaged(folder, f"{error.title.strip('_').lower()}: {error.errors()[0]['msg']}") from error
    except (ValueError, FileNotFoundError, SafetensorError) as error:
        raise _damaged(folder, str(error).splitlines()[0]) from error
    if private == folder:
        log.info("%s holds its training cases' features. Run `slidescribe strip` on it before you share it.", folder)
    return Model(
        members,
        vocabulary,
        facts.features,
        cohort,
        detector,
        facts.calibration,
        facts.card,
        neighbours,
        facts.neighbours_vote,
        manifest.fingerprint,
        facts.by_setting,
        facts.local,
    )


def strip_model(folder: Path) -> bool:
    """Move the training cases of a format 1 model to its private folder. False if it held none."""
    if _verified_manifest(folder).format_version > 1:
        return False
    model = load_model(folder)
    card = (folder / CARD).read_bytes() if (folder / CARD).is_file() else model.card.for_the_hub().encode()
    _write(model, folder, card.replace(_FORMAT_1_CARD_LINE.encode(), HOLDS_NO_CASE.encode()), model.fingerprint)
    return True


def _write(model: Model, folder: Path, card: bytes, stripped_from: str | None = None) -> None:
    """The new private part is written first and the old one removed last, so that a stop between them loses none."""
    check_model_output(folder)
    try:
        replaced = _ModelManifest.model_validate_json((folder / MANIFEST).read_bytes()).private
    except (FileNotFoundError, ValidationError):
        replaced = None
    private = _write_private(model.neighbours, model.members, folder) if model.neighbours else None
    facts = _Facts(
        members=len(model.members),
        features=dict(model.kinds),
        calibration=model.calibration,
        card=model.card,
        cohort=model.cohort,
        neighbours_vote=model.neighbours_vote,
        by_setting=dict(model.by_setting),
        local=model.local,
    )
    with writing_folder(folder) as partial:
        for number, member in enumerate(model.members):
            member_folder(partial, number).mkdir()
            member.save(member_folder(partial, number))
        model.detector.save(partial)
        (partial / VOCABULARY).write_bytes(model.vocabulary.to_json().encode())
        (partial / FACTS).write_bytes(facts.model_dump_json().encode())
        manifest = _ModelManifest(
            format_version=FORMAT_VERSION, sha256=_digests(partial), private=private, stripped_from=stripped_from
        )
        (partial / MANIFEST).write_bytes(manifest.model_dump_json(indent=1, exclude_none=True).encode())
        (partial / CARD).write_bytes(card)
    if replaced and replaced != private:
        shutil.rmtree(_private_part(folder, replaced), ignore_errors=True)


def _write_private(neighbours: NeighbourIndex, members: Sequence[Recipe], folder: Path) -> str:
    """Return its digest, after which it is named."""
    beside = private_beside(folder)
    if beside.is_file():
        raise SlidescribeError(f"{beside} is a file, where the model's private folder goes. Rename it.")
    beside.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=beside) as name:
        scratch = Path(name)
        neighbours.save(scratch)
        for number, member in enumerate(members):
            if isinstance(member, KeepsCases):
                member_folder(scratch, number).mkdir()
                member.save_cases(member_folder(scratch, number))
        digest = _digest_of_all(scratch)
        with writing_folder(_private_part(folder, digest)) as partial:
            for path in list(scratch.iterdir()):
                rename(path, partial / path.name)
    return digest


def _private_part(folder: Path, digest: str) -> Path:
    return private_beside(folder) / f"cases-{digest[:16]}"


def _verified_private(folder: Path, manifest: _ModelManifest) -> Path | None:
    if not manifest.private:
        return None
    part = _private_part(folder, manifest.private)
    try:
        if not part.is_dir():
            return None
        if _digest_of_all(part) == manifest.private:
            return part
        log.warning("%s is not as it was saved, so it is not used.", part)
    except PermissionError:
        log.warning("You may not read %s, so it is not used.", part)
    return None


def _load_members(
    folder: Path, private: Path | None, facts: _Facts, vocabulary: Vocabulary, device: str
) -> list[Recipe]:
    name = facts.card.recipe
    if name not in RECIPES:
        raise SlidescribeError(
            f"The model {folder} needs the recipe {name!r}. Install or register that recipe, or upgrade Slidescribe."
        )
    recipe = RECIPES[name].load()
    if private is None and issubclass(recipe, KeepsCases):
        raise SlidescribeError(
            f"The recipe {name} looks up its training cases, which are about single patients and so lie outside the "
            f"model. Put this model's own private folder at {private_beside(folder)}, or train another recipe."
        )
    members = [recipe.load(member_folder(folder, number), vocabulary, device) for number in range(facts.members)]
    for number, member in enumerate(members):
        if private and isinstance(member, KeepsCases):
            member.load_cases(member_folder(private, number))
    return members


def _cohort_of_format_1(index: NeighbourIndex) -> CohortSummary:
    return CohortSummary.of((index.labels[n] for n in index.label_numbers), float(index.one_row_a_slide.mean()))


def _verified_manifest(folder: Path) -> _ModelManifest:
    if not is_model(folder):
        near = next(filter(is_model, (folder / "model", folder.parent)), None)
        cure = f"Did you mean {near}?" if near else "Make one with `slidescribe train`."
        raise SlidescribeError(f"{folder} is not a model: it has no {MANIFEST}. {cure}")
    text = (folder / MANIFEST).read_bytes()
    try:
        if (version := Versioned.model_validate_json(text).format_version) > FORMAT_VERSION:
            raise SlidescribeError(f"The model {folder} is from a newer Slidescribe (format {version}). Upgrade first.")
        manifest = _ModelManifest.model_validate_json(text)
    except ValidationError as error:
        raise _damaged(folder, f"{MANIFEST} cannot be read") from error
    for name, digest in manifest.sha256.items():
        if not (folder / name).is_file():
            raise _damaged(folder, f"{name} is missing")
        if _sha256(folder / name) != digest:
            raise _damaged(folder, f"{name} is not as it was saved")
    return manifest


def _damaged(folder: Path, cause: str) -> SlidescribeError:
    return SlidescribeError(f"The model {folder} is damaged ({cause}). Copy or train it again.")


def _digests(folder: Path) -> dict[str, str]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and not is_desktop_file(path))
    return {path.relative_to(folder).as_posix(): _sha256(path) for path in files}


def _digest_of_all(folder: Path) -> str:
    return hashlib.sha256(json.dumps(_digests(folder), sort_keys=True).encode()).hexdigest()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
