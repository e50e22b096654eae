"""A trained model, and its folder of safetensors and JSON."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, writing_folder
from slidescribe.models.card import Card
from slidescribe.models.dataset import FeatureKind
from slidescribe.models.folder import CARD, FACTS, MANIFEST, VOCABULARY, check_model_output, is_model, member_folder
from slidescribe.models.recipe import Recipe
from slidescribe.models.registry import RECIPES
from slidescribe.models.uncertainty.calibration import Calibration
from slidescribe.models.uncertainty.neighbours import NeighbourIndex
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.run import Versioned

FORMAT_VERSION = 1


class _Manifest(Versioned):
    sha256: dict[str, str]
    """Of every file that loading reads."""


class _Facts(BaseModel):
    members: int
    features: dict[str, FeatureKind]
    calibration: Calibration
    card: Card


@dataclass(frozen=True)
class Model:
    members: Sequence[Recipe]
    vocabulary: Vocabulary
    kinds: Mapping[str, FeatureKind]
    """The features that it needs, by source name."""
    memory: NeighbourIndex
    calibration: Calibration
    card: Card
    fingerprint: str = ""
    """Of the files that it was loaded from."""

    def save(self, folder: PathLike) -> None:
        """Write the model, in place of an earlier one. A folder that holds anything else is refused."""
        folder = Path(folder)
        check_model_output(folder)
        facts = _Facts(
            members=len(self.members), features=dict(self.kinds), calibration=self.calibration, card=self.card
        )
        with writing_folder(folder) as partial:
            for number, member in enumerate(self.members):
                member_folder(partial, number).mkdir()
                member.save(member_folder(partial, number))
            self.memory.save(partial)
            (partial / VOCABULARY).write_bytes(self.vocabulary.to_json().encode())
            (partial / FACTS).write_bytes(facts.model_dump_json().encode())
            files = sorted(path for path in partial.rglob("*") if path.is_file())
            digests = {path.relative_to(partial).as_posix(): _sha256(path) for path in files}
            manifest = _Manifest(format_version=FORMAT_VERSION, sha256=digests)
            (partial / MANIFEST).write_bytes(manifest.model_dump_json(indent=1).encode())
            (partial / CARD).write_bytes(self.card.markdown().encode())


def load_model(folder: PathLike, device: str = "cpu") -> Model:
    folder = Path(folder)
    if not is_model(folder):
        near = next(filter(is_model, (folder / "model", folder.parent)), None)
        cure = f"Did you mean {near}?" if near else "Make one with `slidescribe train`."
        raise SlidescribeError(f"{folder} is not a model: it has no {MANIFEST}. {cure}")
    try:
        manifest = _verified_manifest(folder)
        facts = _Facts.model_validate_json((folder / FACTS).read_bytes())
        if facts.card.recipe not in RECIPES:
            raise SlidescribeError(
                f"The model {folder} needs the recipe {facts.card.recipe!r}. "
                "Install or register that recipe, or upgrade Slidescribe."
            )
        vocabulary = Vocabulary.from_json((folder / VOCABULARY).read_bytes().decode())
        recipe = RECIPES[facts.card.recipe].load()
        members = [recipe.load(member_folder(folder, number), vocabulary, device) for number in range(facts.members)]
        memory = NeighbourIndex.load(folder)
    except ValidationError as error:
        raise _damaged(folder, f"{error.title.strip('_').lower()}: {error.errors()[0]['msg']}") from error
    except (ValueError, FileNotFoundError, SafetensorError) as error:
        raise _damaged(folder, str(error).splitlines()[0]) from error
    fingerprint = hashlib.sha256(manifest.model_dump_json().encode()).hexdigest()
    return Model(members, vocabulary, facts.features, memory, facts.calibration, facts.card, fingerprint)


def _verified_manifest(folder: Path) -> _Manifest:
    text = (folder / MANIFEST).read_bytes()
    try:
        if (version := Versioned.model_validate_json(text).format_version) > FORMAT_VERSION:
            raise SlidescribeError(f"The model {folder} is from a newer Slidescribe (format {version}). Upgrade first.")
        manifest = _Manifest.model_validate_json(text)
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


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
