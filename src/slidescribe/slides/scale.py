"""A slide's micrometres a pixel. The scale is never guessed: a wrong one silently makes every feature wrong."""

import math
from dataclasses import dataclass
from typing import Literal

from slidescribe.cases.case import Source
from slidescribe.errors import CaseError, SlidescribeError

ScaleSource = Literal["table", "tag", "objective", "option", "reg"]

# The placeholders that writers leave all lie beyond: 300 dpi is 85 µm/px, 96 dpi 265 and 72 dpi 353.
_FINEST_MPP, _COARSEST_MPP = 0.05, 80.0
_PLAUSIBLE = f"between {_FINEST_MPP:g} and {_COARSEST_MPP:g} µm/px (a 20x scan is about 0.5)"
MPP_AT_1X = 10.0
"""Magnification is nominal: 0.5 µm/px is called 20x."""
_REG_PREFIX, _REG_MPP = "PIT_", 0.5
_SAME_WITHIN = 1.1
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


def check_fallback_mpp(mpp: float | None) -> None:
    if mpp is not None and not _plausible(mpp):
        raise SlidescribeError(f"--mpp {mpp:g} is not a slide's scale. Give one {_PLAUSIBLE}.")


def resolve_scale(stated: StatedScale, source: Source, fallback_mpp: float | None) -> Scale:
    """Use the first plausible scale in order of priority, and warn of those that disagree with it."""
    check_fallback_mpp(fallback_mpp)
    if source.mpp is not None and not _plausible(source.mpp):
        raise CaseError(f"The table's mpp of {source.mpp:g} is not a slide's scale. Give one {_PLAUSIBLE}.")
    tagged = stated.mpp_x and math.sqrt(stated.mpp_x * (stated.mpp_y or stated.mpp_x))
    in_order: dict[ScaleSource, float | None] = {
        "table": source.mpp,
        "tag": tagged,
        "objective": stated.objective_power and MPP_AT_1X / stated.objective_power,
        "option": fallback_mpp,
        "reg": _REG_MPP if source.id.startswith(_REG_PREFIX) else None,
    }
    offers = [Scale(round(mpp, 6), name) for name, mpp in in_order.items() if mpp and _plausible(mpp)]
    if not offers:
        problem = (
            f"The file's scale tag ({tagged:.4g} µm/px) is a placeholder" if tagged else "The file states no scale"
        )
        raise CaseError(f"{problem}. Give its micrometres a pixel with --mpp, or in the mpp column of --cases.")

    used, *others = offers
    warnings = [
        f"Read at {used.mpp:.3g} µm/px, from {_SOURCE_NAMES[used.source]}, "
        f"though {_SOURCE_NAMES[other.source]} gives {other.mpp:.3g}."
        for other in others
        if _differ(used.mpp, other.mpp, nominal="objective" in (used.source, other.source))
    ]
    if used.source == "tag" and stated.mpp_x and stated.mpp_y and _differ(stated.mpp_x, stated.mpp_y):
        warnings.append(
            f"The pixels are not square ({stated.mpp_x:.3g} by {stated.mpp_y:.3g} µm), so tiles are distorted."
        )
    return Scale(used.mpp, used.source, tuple(warnings))


def _plausible(mpp: float) -> bool:
    return _FINEST_MPP <= mpp <= _COARSEST_MPP


def _differ(one: float, other: float, nominal: bool = False) -> bool:
    return max(one / other, other / one) > (_NOMINALLY_SAME_WITHIN if nominal else _SAME_WITHIN)
