"""A slide's micrometres a pixel. The scale is never guessed: a wrong one silently makes every feature wrong."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from slidescribe.cases.case import Source
from slidescribe.errors import CaseError, SlidescribeError

ScaleSource = Literal["table", "tag", "objective", "option", "reg"]

# The placeholders that writers leave all lie beyond: 300 dpi is 85 µm/px, 96 dpi 265 and 72 dpi 353.
_FINEST_MPP, _COARSEST_MPP = 0.05, 80.0
_UM_AN_INCH, _PRINTERS_DPI = 25_400, (350, 360, 400, 600, 720, 1200, 2400)
# A 100x oil objective gives about 0.08 µm/px.
_FINEST_SCANNER_MPP = 0.07
# The usual glass is 76 mm long. Whole mounts are longer, but nobody scans them this coarsely.
_FINEST_OVERVIEW_MPP, _LONGEST_GLASS_UM = 2.0, 100_000
_PLAUSIBLE = f"between {_FINEST_MPP:g} and {_COARSEST_MPP:g} µm/px (a 20x scan is about 0.5)"
MPP_AT_1X = 10.0
"""Magnification is nominal: 0.5 µm/px is called 20x."""
_REG_PREFIX, _REG_MPP = "PIT_", 0.5
_SAME_WITHIN, _WHOLE_WITHIN = 1.1, 0.01
# Scanners' "20x" runs from about 0.35 to 0.6 µm/px.
_NOMINALLY_SAME_WITHIN = 1.5
_SOURCE_NAMES: dict[ScaleSource, str] = {
    "table": "the table's mpp column",
    "tag": "the file's tag",
    "objective": "the objective power",
    "option": "--mpp",
    "reg": "the scale of REG slides",
}


@dataclass(frozen=True)
class StatedScale:
    """The scale in a file's metadata, plausible or not."""

    mpp_x: float | None = None
    mpp_y: float | None = None
    objective_power: float | None = None
    longest_side_px: int = 0

    @property
    def tagged(self) -> float | None:
        return self.mpp_x and math.sqrt(self.mpp_x * (self.mpp_y or self.mpp_x))

    @property
    def offers(self) -> dict[ScaleSource, float]:
        """The scales that can be true of the image, the better first."""
        stated: dict[ScaleSource, float | None] = {
            "tag": self.tagged,
            "objective": self.objective_power and MPP_AT_1X / self.objective_power,
        }
        return {source: round(mpp, 6) for source, mpp in stated.items() if mpp and not self.fault_in(mpp)}

    @property
    def mpp(self) -> float | None:
        return next(iter(self.offers.values()), None)

    def fault_in(self, mpp: float) -> str | None:
        """Why a scale that the file states cannot be true."""
        if mpp > _COARSEST_MPP or any(math.isclose(mpp * dpi, _UM_AN_INCH, rel_tol=1e-4) for dpi in _PRINTERS_DPI):
            return "is a placeholder"
        if mpp < _FINEST_SCANNER_MPP:
            return "is finer than any scanner's"
        if mpp > _FINEST_OVERVIEW_MPP and mpp * self.longest_side_px > _LONGEST_GLASS_UM:
            return "would make the image longer than a glass slide"
        return None


@dataclass(frozen=True)
class Scale:
    mpp: float
    source: ScaleSource
    warnings: tuple[str, ...] = ()


def number_in(text: str | None) -> float | None:
    """The positive number in a metadata field. Scanners in some countries write a decimal comma."""
    try:
        number = float((text or "").replace(",", "."))
    except ValueError:
        return None
    return number if 0 < number < math.inf else None


def whole_if_close(factor: float) -> float:
    """A ratio of two stated scales, which are rounded decimals."""
    return round(factor) if math.isclose(factor, round(factor), rel_tol=_WHOLE_WITHIN) else factor


def check_fallback_mpp(mpp: float | None) -> None:
    if mpp is not None and not _plausible(mpp):
        raise SlidescribeError(f"--mpp {mpp:g} is not a slide's scale. Give one {_PLAUSIBLE}.")


def resolve_scale(stated: StatedScale, source: Source, fallback_mpp: float | None) -> Scale:
    """Use the first plausible scale in order of priority, and warn of those that disagree with it."""
    check_fallback_mpp(fallback_mpp)
    if source.mpp is not None and not _plausible(source.mpp):
        raise CaseError(f"The table's mpp of {source.mpp:g} is not a slide's scale. Give one {_PLAUSIBLE}.")
    in_order: dict[ScaleSource, float | None] = {
        "table": source.mpp,
        **stated.offers,
        "option": fallback_mpp,
        "reg": _REG_MPP if source.id.startswith(_REG_PREFIX) else None,
    }
    offers = [Scale(round(mpp, 6), name) for name, mpp in in_order.items() if mpp and _plausible(mpp)]
    fault = stated.tagged and stated.fault_in(stated.tagged)
    problem = f"The file's scale tag ({stated.tagged:.4g} µm/px) {fault}" if fault else "The file states no scale"
    if not offers:
        raise CaseError(f"{problem}. Give its micrometres a pixel with --mpp, or in the mpp column of --cases.")

    used, *others = offers
    warnings = [
        f"Read at {used.mpp:.3g} µm/px, from {_SOURCE_NAMES[used.source]}, "
        f"though {_SOURCE_NAMES[other.source]} gives {other.mpp:.3g}."
        for other in others
        if _differ(used.mpp, other.mpp, nominal="objective" in (used.source, other.source))
    ]
    if fault and "placeholder" not in fault and used.source != "table":
        warnings.append(f"{problem}, so it was read at {used.mpp:.3g} µm/px, from {_SOURCE_NAMES[used.source]}.")
    if used.source == "tag" and stated.mpp_x and stated.mpp_y and _differ(stated.mpp_x, stated.mpp_y):
        warnings.append(
            f"The pixels are not square ({stated.mpp_x:.3g} by {stated.mpp_y:.3g} µm), so tiles are distorted."
        )
    return Scale(used.mpp, used.source, tuple(warnings))


def _plausible(mpp: float) -> bool:
    return _FINEST_MPP <= mpp <= _COARSEST_MPP


def _differ(one: float, other: float, nominal: bool = False) -> bool:
    return max(one / other, other / one) > (_NOMINALLY_SAME_WITHIN if nominal else _SAME_WITHIN)


def pixels_a_cm(mpp: float) -> tuple[int, int]:
    """As a ratio of 32-bit numbers. Given a float, tifffile before 2026.2.24 is off in the sixth digit."""
    pixels = Fraction(10_000 / mpp)
    return pixels.limit_denominator(2**31 // (int(pixels) + 1)).as_integer_ratio()
