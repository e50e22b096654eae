"""Whether a slide is fit to report on, and what a reader of its draft should know."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from slidescribe.slides.quality import TileQuality

_LEAST_TISSUE_MM2, _SCANT_TISSUE_MM2 = 0.005, 0.1
_MOST_BLURRED_SHARE, _NOTABLY_BLURRED_SHARE = 0.75, 0.25
_LEAST_STAIN, _PALE_STAIN = 0.15, 0.3
_LEAST_HE_SHARE = 0.4
_MOST_UNREADABLE_SHARE = 0.5
_NOTABLE_MARKS_MM2 = 0.1
# How many times coarser than the encoder's scale a scan may be.
_MOST_ENLARGEMENT, _NOTABLE_ENLARGEMENT = 2.5, 1.3


@dataclass(frozen=True)
class Screening:
    """What was measured on a slide, and what follows from it."""

    mpp: float
    wanted_mpp: float
    is_dark_field: bool
    tissue_mm2: float
    marks_mm2: float
    unreadable_mm2: float
    sample: Sequence[TileQuality] = ()

    @property
    def is_too_coarse(self) -> bool:
        return self.mpp > _MOST_ENLARGEMENT * self.wanted_mpp

    @property
    def reason(self) -> str | None:
        """Why the slide is inadequate, if it is."""
        if self.is_dark_field:
            return "Not H&E: the image is dark, as fluorescence and label masks are."
        if self.is_too_coarse:
            return f"Too coarse to read: the scan has {self.mpp:.3g} µm/px, and tiles need {self.wanted_mpp:g}."
        if self.unreadable_mm2 > self.tissue_mm2:
            return f"Too much is unreadable: {self._damage}, beside {self.tissue_mm2:.2g} mm² of tissue."
        if not self.tissue_mm2 and self.marks_mm2 >= _NOTABLE_MARKS_MM2:
            return "There is no tissue with the colours of H&E: only ink, other marks, or a stain that is not H&E."
        if not self.tissue_mm2:
            return "There is no tissue on the slide."
        if self.tissue_mm2 < _LEAST_TISSUE_MM2:
            return f"Too little tissue: {self.tissue_mm2:.2g} mm², and the least is {_LEAST_TISSUE_MM2:g}."
        return self._fault_in_sample

    @property
    def warnings(self) -> list[str]:
        found = [f"Part of the slide is unreadable and was left out: {self._damage}."] if self.unreadable_mm2 else []
        if self.reason:
            return found
        if not self.unreadable_mm2 and (damaged := sum(tile.unreadable_share > 0 for tile in self.sample)):
            found.append(
                f"Part of the slide is unreadable at full size, in {damaged} of the {len(self.sample)} tiles tried."
            )
        if self.tissue_mm2 < _SCANT_TISSUE_MM2:
            found.append(f"Tissue is scant: {self.tissue_mm2:.2g} mm².")
        if self._blurred_share > _NOTABLY_BLURRED_SHARE:
            found.append(f"About {self._blurred_share:.0%} of the tissue is out of focus.")
        if self._stain < _PALE_STAIN:
            found.append("The stain is pale.")
        if self.marks_mm2 >= _NOTABLE_MARKS_MM2:
            found.append(
                f"Left out {self.marks_mm2:.2f} mm² of ink, margins or other marks, with any tissue under them."
            )
        if self.mpp > _NOTABLE_ENLARGEMENT * self.wanted_mpp:
            found.append(
                f"The scan has {self.mpp:.3g} µm/px, so tiles are enlarged to {self.wanted_mpp:g} and lack detail."
            )
        return found

    @property
    def _fault_in_sample(self) -> str | None:
        if (lost := fmean(tile.unreadable_share for tile in self.sample)) > _MOST_UNREADABLE_SHARE:
            return f"Too much is unreadable: about {lost:.0%} of the tissue is damaged in the file."
        if self._stain < _LEAST_STAIN:
            return "Poorly stained: the tissue is too faint to read."
        if _among_the_better(tile.he_share for tile in self._readable) < _LEAST_HE_SHARE:
            return "Not H&E: most of the tissue has other colours than haematoxylin and eosin give together."
        if self._blurred_share > _MOST_BLURRED_SHARE:
            return f"Out of focus: about {self._blurred_share:.0%} of the tissue is blurred."
        return None

    @property
    def _readable(self) -> list[TileQuality]:
        return [tile for tile in self.sample if tile.unreadable_share <= _MOST_UNREADABLE_SHARE]

    @property
    def _stain(self) -> float:
        return _among_the_better(tile.stain for tile in self._readable)

    @property
    def _blurred_share(self) -> float:
        return fmean(tile.is_blurred for tile in self._readable)

    @property
    def _damage(self) -> str:
        return f"{self.unreadable_mm2:.3f} mm² is damaged in the file"


def _among_the_better(values: Iterable[float]) -> float:
    """The median of the upper half. On any slide some tiles are fat, mucin or nothing but nuclei."""
    ordered = sorted(values)
    return median(ordered[len(ordered) // 2 :])
