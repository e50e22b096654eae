"""The overlays of a batch, side by side."""

import io
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from slidescribe.slides.overlay import LEGEND, STATUS_COLOURS, save_picture

_COLUMNS, _ROWS = 6, 8
_THUMBNAIL_PX, _GAP_PX, _FONT_PX, _LINE_PX = 300, 16, 13, 17
_CAPTION_LINES, _CAPTION_CHARACTERS = 5, 40


class Card(NamedTuple):
    """One slide on a contact sheet."""

    id: str
    status: str
    caption: str
    thumbnail: bytes | None


def thumbnail_of(picture: Image.Image) -> bytes:
    """A small JPEG, so that those of a whole cohort fit in memory."""
    small, file = picture.copy(), io.BytesIO()
    small.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
    small.save(file, "JPEG", quality=90)
    return file.getvalue()


def write_contact_sheets(cards: Sequence[Card], folder: Path) -> None:
    """Write contact-sheet.png, and contact-sheet-2.png onwards as needed. Slides with a fault come first."""
    import matplotlib

    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), _FONT_PX)
    cards = sorted(cards, key=lambda card: card.status == "ok")
    per_sheet = _COLUMNS * _ROWS
    for start in range(0, len(cards), per_sheet):
        suffix = f"-{start // per_sheet + 1}" if start else ""
        save_picture(_draw_sheet(cards[start : start + per_sheet], font), folder / f"contact-sheet{suffix}.png")


def _draw_sheet(cards: Sequence[Card], font: ImageFont.FreeTypeFont) -> Image.Image:
    width, height = _THUMBNAIL_PX + _GAP_PX, _THUMBNAIL_PX + _CAPTION_LINES * _LINE_PX + _GAP_PX
    header = _LINE_PX + 2 * _GAP_PX
    columns, rows = min(_COLUMNS, max(2, len(cards))), -(-len(cards) // _COLUMNS)
    sheet = Image.new("RGB", (_GAP_PX + columns * width, header + rows * height), "white")
    draw = ImageDraw.Draw(sheet)
    left = _GAP_PX
    for meaning, colour in LEGEND.items():
        draw.text((left, _GAP_PX), f"■ {meaning}", colour, font)
        left += int(font.getlength(f"■ {meaning}")) + _GAP_PX
    for number, card in enumerate(cards):
        left, top = _GAP_PX + number % _COLUMNS * width, header + number // _COLUMNS * height
        draw.rectangle((left, top, left + _THUMBNAIL_PX - 1, top + _THUMBNAIL_PX - 1), "gainsboro")
        if card.thumbnail:
            small = Image.open(io.BytesIO(card.thumbnail))
            sheet.paste(small, (left + (_THUMBNAIL_PX - small.width) // 2, top + (_THUMBNAIL_PX - small.height) // 2))
        lines = [line for text in (card.id, card.caption) for line in textwrap.wrap(text, _CAPTION_CHARACTERS)]
        for row, line in enumerate(lines[:_CAPTION_LINES]):
            draw.text((left, top + _THUMBNAIL_PX + 2 + row * _LINE_PX), line, STATUS_COLOURS[card.status], font)
    return sheet
