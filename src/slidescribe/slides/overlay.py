"""Pictures for quality control: each slide's tissue and tiles outlined, and contact sheets of a batch."""

import io
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from slidescribe.files import writing_file
from slidescribe.slides.level import Box, Pixels, resized
from slidescribe.slides.quality import TileQuality
from slidescribe.slides.slide import Slide
from slidescribe.slides.stain import Colour
from slidescribe.slides.survey import Survey
from slidescribe.slides.tissue import PixelClass

_GREEN, _ORANGE, _BLUE, _RED, _BLACK = (0, 140, 70), (235, 130, 0), (0, 130, 230), (215, 30, 30), (20, 20, 20)
LEGEND = {"tissue": _BLACK, "tile": _GREEN, "blurred tile": _ORANGE, "ink or mark": _BLUE, "unreadable": _RED}
STATUS_COLOURS = {"ok": _BLACK, "inadequate": _ORANGE, "failed": _RED}
_OVERLAY_PX = 2000

_COLUMNS, _ROWS = 6, 8
_THUMBNAIL_PX, _GAP_PX, _FONT_PX, _LINE_PX = 300, 16, 13, 17
_CAPTION_LINES, _CAPTION_CHARACTERS = 5, 40


def draw_overlay(slide: Slide, survey: Survey, qualities: Sequence[TileQuality]) -> Image.Image:
    shrink = min(1, _OVERLAY_PX / max(slide.size_px))
    covered = Box(0, 0, *survey.overview.pixels.shape[1::-1]).scaled(survey.overview.downsample)
    size = covered.scaled(shrink)[2:]
    is_small = size[0] > survey.overview.pixels.shape[1]
    picture = slide.read(covered, size).pixels if is_small else resized(survey.overview.pixels, size).copy()

    for kind, colour in ((PixelClass.ARTEFACT, _BLUE), (PixelClass.TISSUE, _BLACK)):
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


class Thumbnail(NamedTuple):
    """One slide on a contact sheet."""

    id: str
    status: str
    caption: str
    jpeg: bytes | None


def thumbnail_of(picture: Image.Image) -> bytes:
    """A small JPEG, so that those of a whole cohort fit in memory."""
    small, file = picture.copy(), io.BytesIO()
    small.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
    small.save(file, "JPEG", quality=90)
    return file.getvalue()


def write_contact_sheets(thumbnails: Sequence[Thumbnail], folder: Path) -> None:
    """Write contact-sheet.png, and contact-sheet-2.png onwards as needed. Slides with a fault come first."""
    import matplotlib

    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), _FONT_PX)
    thumbnails = sorted(thumbnails, key=lambda thumbnail: thumbnail.status == "ok")
    per_sheet = _COLUMNS * _ROWS
    for start in range(0, len(thumbnails), per_sheet):
        suffix = f"-{start // per_sheet + 1}" if start else ""
        save_picture(_draw_sheet(thumbnails[start : start + per_sheet], font), folder / f"contact-sheet{suffix}.png")


def _draw_sheet(thumbnails: Sequence[Thumbnail], font: ImageFont.FreeTypeFont) -> Image.Image:
    width, height = _THUMBNAIL_PX + _GAP_PX, _THUMBNAIL_PX + _CAPTION_LINES * _LINE_PX + _GAP_PX
    header = _LINE_PX + 2 * _GAP_PX
    columns, rows = min(_COLUMNS, max(2, len(thumbnails))), -(-len(thumbnails) // _COLUMNS)
    sheet = Image.new("RGB", (_GAP_PX + columns * width, header + rows * height), "white")
    draw = ImageDraw.Draw(sheet)
    left = _GAP_PX
    for meaning, colour in LEGEND.items():
        draw.text((left, _GAP_PX), f"■ {meaning}", colour, font)
        left += int(font.getlength(f"■ {meaning}")) + _GAP_PX
    for number, thumbnail in enumerate(thumbnails):
        left, top = _GAP_PX + number % _COLUMNS * width, header + number // _COLUMNS * height
        draw.rectangle((left, top, left + _THUMBNAIL_PX - 1, top + _THUMBNAIL_PX - 1), "gainsboro")
        if thumbnail.jpeg:
            small = Image.open(io.BytesIO(thumbnail.jpeg))
            sheet.paste(small, (left + (_THUMBNAIL_PX - small.width) // 2, top + (_THUMBNAIL_PX - small.height) // 2))
        lines = [
            line for text in (thumbnail.id, thumbnail.caption) for line in textwrap.wrap(text, _CAPTION_CHARACTERS)
        ]
        for row, line in enumerate(lines[:_CAPTION_LINES]):
            draw.text((left, top + _THUMBNAIL_PX + 2 + row * _LINE_PX), line, STATUS_COLOURS[thumbnail.status], font)
    return sheet
