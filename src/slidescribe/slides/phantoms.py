"""Drawn slides with reports that are true by construction, for the demo and for tests. They prove nothing clinical."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tifffile
from numpy.random import Generator

from slidescribe.cases.spreadsheet import write_csv
from slidescribe.files import PathLike, write_text, writing_file
from slidescribe.progress import track
from slidescribe.slides.level import Pixels, resized
from slidescribe.slides.phantom_tissue import GLASS, draw_tissue
from slidescribe.slides.scale import pixels_a_cm
from slidescribe.slides.threads import map_ahead

MPP = 0.5
_TILE_PX = 224
_MARGIN_PX = 160

_PROSTATE = "Prostate, biopsy"
_BIOPSIES = {
    "crypts": ("Colon, colonoscopic biopsy", "Chronic nonspecific inflammation"),
    "adenoma": ("Colon, colonoscopic biopsy", "Tubular adenoma with low grade dysplasia"),
    "ragged glands": ("Colon, colonoscopic biopsy", "Adenocarcinoma, moderately differentiated"),
    "alveoli": ("Lung, biopsy", "No tumor present"),
    "small cells": ("Lung, biopsy", "Small cell carcinoma"),
}
_GRADE_GROUPS = {(3, 3): 1, (3, 4): 2, (4, 3): 3, (4, 4): 4, (5, 5): 5}
_MINOR_SHARE = 0.3
_TUMOR_PERCENTS = range(20, 100, 10)
# Slides take these kinds in turn, so that even a small cohort has each. A pair is a core's Gleason patterns.
_KINDS: tuple[str | tuple[int, int], ...] = (
    *("crypts", (3, 3), "adenoma", "prostate", "ragged glands", (4, 4)),
    *("alveoli", (3, 4), "small cells", (5, 5), (4, 3)),
)


@dataclass(frozen=True)
class Phantom:
    pixels: Pixels
    report: str


@dataclass(frozen=True)
class PhantomCohort:
    """Where the slides' folders and the tables are."""

    train: Path
    test: Path
    train_reports: Path
    test_reports: Path
    cases: Path


def write_phantom_cohort(
    folder: PathLike, *, train: int = 99, test: int = 22, tiles: int = 12, seed: int = 0, uneven_cores: bool = False
) -> PhantomCohort:
    """Draw `train` and `test` slides of about `tiles` tiles each: colon and lung biopsies, and prostate cores.

    A core's tumour volume is the involved share of its length. With `uneven_cores` that is not its share of the area.
    """
    folder = Path(folder)
    cohort = PhantomCohort(*(folder / name for name in ("train", "test", "train.json", "test.json", "cases.csv")))
    paths = [(cohort.train if n < train else cohort.test) / f"PHANTOM_{n + 1:04}.tiff" for n in range(train + test)]

    def write(number: int) -> dict[str, str]:
        phantom = _draw_kind(_KINDS[number % len(_KINDS)], tiles, uneven_cores, np.random.default_rng([seed, number]))
        write_slide(paths[number], phantom.pixels)
        return {"id": paths[number].name, "report": phantom.report}

    reports = list(track(map_ahead(write, range(len(paths)), None), "Drawing phantom slides", len(paths)))
    write_text(cohort.train_reports, json.dumps(reports[:train], indent=1))
    write_text(cohort.test_reports, json.dumps(reports[train:], indent=1))
    rows = ((path.name, f"patient {n + 1}", f"site {n % 2 + 1}") for n, path in enumerate(paths))
    write_csv(cohort.cases, ["id", "patient", "site"], rows)
    return cohort


def write_slide(path: PathLike, pixels: Pixels, mpp: float | None = MPP) -> Path:
    """Write pixels as REG's slides are stored: one level of JPEG tiles. With no `mpp` the file states no scale."""
    with writing_file(Path(path)) as partial:
        tifffile.imwrite(
            partial,
            pixels,
            tile=(256, 256),
            compression="jpeg",
            compressionargs={"level": 90},
            resolution=(pixels_a_cm(mpp),) * 2 if mpp else None,
            resolutionunit="CENTIMETER" if mpp else None,
            metadata=None,
        )
    return Path(path)


def draw_biopsy(style: str = "crypts", size_px: tuple[int, int] = (896, 672), seed: int | Generator = 0) -> Phantom:
    """A rounded fragment of about this width and height, with glass around it. Its size decides the tile count."""
    rng = np.random.default_rng(seed)
    width, height = size_px
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    reach = (0.96 + 0.04 * np.sin(5 * angles + rng.uniform(0, 2 * np.pi))) / np.linalg.norm(directions, 3, axis=1)
    outline = (1 + directions * reach[:, None]) * size_px / 2
    return Phantom(_mounted(draw_tissue(style, width, height, rng), outline, rng), _report(*_BIOPSIES[style]))


def draw_core(
    patterns: tuple[int, int] = (3, 4),
    tumor_percent: int = 50,
    length_px: int = 12 * _TILE_PX,
    widths_px: tuple[int, int] = (_TILE_PX, _TILE_PX),
    seed: int | Generator = 0,
) -> Phantom:
    """A prostate core with one focus along `tumor_percent` of its length. The widths are outside and within it."""
    rng = np.random.default_rng(seed)
    tumor_px = length_px * tumor_percent // 100
    minor_px = int(tumor_px * _MINOR_SHARE)
    before_px = int(rng.integers(length_px - tumor_px + 1))
    styles = ("prostate", f"gleason {patterns[0]}", f"gleason {patterns[1]}", "prostate")
    lengths = (before_px, tumor_px - minor_px, minor_px, length_px - tumor_px - before_px)
    height = max(widths_px)
    tissue = np.hstack([draw_tissue(style, n, height, rng) for style, n in zip(styles, lengths, strict=True) if n])

    x = np.linspace(0, length_px, 200)
    half = np.where((x >= before_px) & (x < before_px + tumor_px), widths_px[1], widths_px[0]) / 2
    upper, lower = (height / 2 + side * (half - rng.uniform(0, 8, len(x))) for side in (-1, 1))
    outline = np.vstack([np.column_stack([x, upper]), np.column_stack([x, lower])[::-1]])
    pixels = np.ascontiguousarray(np.rot90(_mounted(tissue, outline, rng), int(rng.integers(4))))
    return Phantom(pixels, _report(_PROSTATE, _core_diagnosis(patterns, tumor_percent)))


def _draw_kind(kind: str | tuple[int, int], tiles: int, uneven_cores: bool, rng: Generator) -> Phantom:
    if isinstance(kind, str) and kind in _BIOPSIES:
        rows = int(np.sqrt(tiles))
        return draw_biopsy(kind, (round(tiles / rows) * _TILE_PX, rows * _TILE_PX), rng)
    thin, thick = _TILE_PX, 3 * _TILE_PX
    widths = ((thin, thick) if rng.random() < 0.5 else (thick, thin)) if uneven_cores else (thin, thin)
    if isinstance(kind, str):
        return draw_core(tumor_percent=0, length_px=tiles * _TILE_PX, widths_px=widths, seed=rng)
    return draw_core(kind, int(rng.choice(_TUMOR_PERCENTS)), tiles * _TILE_PX, widths, rng)


def _core_diagnosis(patterns: tuple[int, int], tumor_percent: int) -> str:
    if not tumor_percent:
        return "No tumor present"
    first, second = patterns
    pattern_4 = _MINOR_SHARE if second == 4 else 1 - _MINOR_SHARE
    detail = f" (Gleason pattern 4: {pattern_4:.0%})" if first != second else ""
    return (
        f"Acinar adenocarcinoma, Gleason's score {first + second} ({first}+{second}), "
        f"grade group {_GRADE_GROUPS[patterns]}{detail}, tumor volume: {tumor_percent}%"
    )


def _report(header: str, diagnosis: str) -> str:
    return f"{header};\n  {diagnosis}"


def _mounted(tissue: Pixels, outline: np.ndarray, rng: Generator) -> Pixels:
    """The tissue within an outline, mottled, stained a little more or less than the last, and laid on glass."""
    height, width, _ = tissue.shape
    mottle = resized(rng.integers(0, 22, (height // 4, width // 4, 1), np.uint8).repeat(3, axis=2), (width, height))
    strength = rng.uniform(0.85, 1.05)
    stained = cv2.addWeighted(cv2.GaussianBlur(tissue, (3, 3), 0), strength, mottle, -1, 11 + 243 * (1 - strength))
    inside = cv2.fillPoly(np.zeros((height, width), np.uint8), [outline.astype(np.int32)], [1])
    slide = np.tile(np.array(GLASS, np.uint8), (height + 2 * _MARGIN_PX, width + 2 * _MARGIN_PX, 1))
    cv2.copyTo(stained, inside, slide[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX])
    return slide
