"""A picture of what a survey found on one slide."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from slidescribe.files import writing_file
from slidescribe.slides.level import Box, Pixels, resized
from slidescribe.slides.quality import TileQuality
from slidescribe.slides.slide import Slide
from slidescribe.slides.stain import Colour
from slidescribe.slides.survey import Survey
from slidescribe.slides.tissue import Kind

_GREEN, _ORANGE, _BLUE, _RED, _BLACK = (0, 140, 70), (235, 130, 0), (0, 130, 230), (215, 30, 30), (20, 20, 20)
LEGEND = {"tissue": _BLACK, "tile": _GREEN, "blurred tile": _ORANGE, "ink or mark": _BLUE, "unreadable": _RED}
STATUS_COLOURS = {"ok": _BLACK, "inadequate": _ORANGE, "failed": _RED}
_OVERLAY_PX = 2000


def draw_overlay(slide: Slide, survey: Survey, qualities: Sequence[TileQuality]) -> Image.Image:
    shrink = min(1, _OVERLAY_PX / max(slide.size_px))
    covered = Box(0, 0, *survey.overview.pixels.shape[1::-1]).scaled(survey.overview.downsample)
    size = covered.scaled(shrink)[2:]
    is_small = size[0] > survey.overview.pixels.shape[1]
    picture = slide.read(covered, size).pixels if is_small else resized(survey.overview.pixels, size).copy()

    for kind, colour in ((Kind.MARK, _BLUE), (Kind.TISSUE, _BLACK)):
        mask = resized(survey.tissue.mask(kind).view(np.uint8) * np.uint8(255), size) > 127
        outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, outlines, -1, colour, 2)
    for box, quality in zip(survey.tiles.boxes(), qualities, strict=True):
        _outline(
            picture, box.scaled(shrink), _RED if quality.unreadable_share else _ORANGE if quality.is_blurred else _GREEN
        )
    for box in survey.overview.unreadable:
        shown = box.scaled(shrink)
        picture[shown.top : shown.bottom, shown.left : shown.right] = _RED
    return Image.fromarray(picture)


def _outline(picture: Pixels, box: Box, colour: Colour) -> None:
    cv2.rectangle(picture, box[:2], box[2:], colour, thickness=1 + box.width // 40)


def save_picture(picture: Image.Image, path: Path) -> None:
    with writing_file(path) as partial:
        picture.save(partial, compress_level=1)
