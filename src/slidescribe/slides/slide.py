"""Opening a slide of any format."""

from pathlib import Path
from typing import Self

from slidescribe.errors import CaseError, raise_if_out_of_memory
from slidescribe.files import PathLike
from slidescribe.slides.level import Box
from slidescribe.slides.montage import montage
from slidescribe.slides.readers.dispatch import open_file
from slidescribe.slides.readers.faults import UnsupportedError
from slidescribe.slides.scene import Scene, SlideFile


class Slide(Scene):
    """An open slide, which threads may share. Close it, or use it in a `with` statement.

    Positions are level-0 pixels from the top-left corner. A file's scenes lie side by side, the largest at the origin.
    """

    def __init__(self, file: SlideFile) -> None:
        whole, self.scene_boxes = montage(file.scenes)
        super().__init__(whole.levels, whole.stated_scale)
        self._file = file
        self.is_first_plane = all(scene.is_first_plane for scene in file.scenes)
        self.origin_px = file.origin_px
        """Where the scanned area starts. In MIRAX and Leica files QuPath counts from there, and we do not."""
        several = [f"The file holds {len(file.scenes)} scenes, which are read side by side."] if file.scenes[1:] else []
        self.warnings = (*several, *file.warnings)

    @property
    def mpp(self) -> float | None:
        """Micrometres a level-0 pixel. None where the file states no scale, or one that cannot be true."""
        return self.stated_scale.mpp

    def scene_at(self, box: Box) -> int:
        """The number of the scene that holds most of `box`."""
        areas = [box.clipped_to(scene).area for scene in self.scene_boxes]
        return areas.index(max(areas))

    def colour_profile(self) -> bytes | None:
        """The file's ICC profile, which reads do not apply."""
        return self._file.colour_profile()

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Slide(size_px={self.size_px}, mpp={self.mpp}, levels={len(self.levels)})"


def open_slide(path: PathLike) -> Slide:
    """Open a slide of any format. Raises SlidescribeError, with the cause and the cure, where that cannot be done."""
    path = Path(path)
    try:
        if path.suffix.lower() == ".zarr" and path.is_dir():
            raise UnsupportedError("The OME-Zarr format (.zarr)")
        if path.is_dir():
            raise CaseError(f"{path} is a folder. Give one slide's file, or any file of a DICOM series.")
        if not path.is_file():
            raise CaseError(f"There is no such file: {path}. Check the path.")
        if not path.stat().st_size:
            raise CaseError("The file is empty. Copy it again.")
        file = open_file(path)
    except OSError as error:
        raise_if_out_of_memory(error)
        raise CaseError(f"{path} cannot be read: {error.strerror or error}.") from error
    try:
        return Slide(file)
    except CaseError:
        file.close()
        raise
