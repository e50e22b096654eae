"""What lies in a model's folder, and what may not. Importing this does not load PyTorch."""

from pathlib import Path

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike

MANIFEST, CARD = "model.json", "README.md"
FACTS, VOCABULARY = "facts.json", "vocabulary.json"
LABELS, MEMORY, SCOPE = "labels.json", "memory.safetensors", "scope.safetensors"
_LEFT_BY_DESKTOPS = (".DS_Store", "._*", "Thumbs.db", "desktop.ini")


def member_folder(folder: Path, number: int) -> Path:
    return folder / f"member-{number + 1}"


def is_model(folder: PathLike) -> bool:
    return Path(folder, MANIFEST).is_file()


def refuse_other_files(folder: Path) -> None:
    """Saving replaces the whole folder, so it may hold nothing but a model."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise SlidescribeError(f"{folder} is a file. Give a new folder for the model.")
    ours = {MANIFEST, CARD, FACTS, VOCABULARY, LABELS, MEMORY, SCOPE} if is_model(folder) else set()
    for path in sorted(folder.iterdir()):
        if not (path.name in ours or (ours and path.match("member-*")) or any(map(path.match, _LEFT_BY_DESKTOPS))):
            raise SlidescribeError(f"{folder} holds {path.name}, which is no part of a model. Choose another folder.")


def refuse_inside_model(*outputs: PathLike | None, unsaved: Path | None = None) -> None:
    """A model's folder is shared, and replaced as a whole, so nothing that names cases is written into one."""
    for output in filter(None, outputs):
        place = Path(output).resolve()
        for folder in (place, *place.parents):
            # Other programs write a model.json too.
            if (unsaved and folder == unsaved.resolve()) or (is_model(folder) and (folder / LABELS).exists()):
                raise SlidescribeError(
                    f"{output} would put the names of cases into the model folder {folder}. Choose one outside it."
                )
