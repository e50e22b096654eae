"""Forms with tick boxes, whose unticked options are printed but not stated."""

import re
from itertools import groupby

_EMPTY = r"[\u2610\u25a1]|\[ \]|\( \)|_{3,5}"
_TICKED = r"[\u2611\u2612\u25a0]|\[[xX\u2713\u2714]\]|\([xX\u2713\u2714]\)|_{1,2}[xX]_{1,2}"
_BOX = re.compile(rf"{_EMPTY}|(?P<ticked>{_TICKED})")
_SIGNS_OF_A_FORM = ("\u2610", "\u25a1", "[ ]", "( )", "___")


def with_ticked_options(text: str) -> str:
    """Blank the unticked options of each list that has one option a line, and a tick. No word changes its place."""
    if not any(sign in text for sign in _SIGNS_OF_A_FORM):
        return text
    runs = [(is_a_list, list(lines)) for is_a_list, lines in groupby(text.splitlines(keepends=True), _is_an_option)]
    kept: list[str] = []
    for index, (is_a_list, lines) in enumerate(runs):
        neighbours = [line for _, others in runs[max(0, index - 1) : index + 2] for line in others]
        below = runs[index + 1][1][0] if index + 1 < len(runs) else ""
        # A line of plain words may be the wrapped end of an option.
        is_whole = not below.strip() or ":" in below
        is_read = is_a_list and is_whole and any(map(_is_ticked, lines))
        is_read = is_read and all(_is_an_option(line) or not _BOX.search(line) for line in neighbours)
        kept += map(_as_stated, lines) if is_read else lines
    return "".join(kept)


def has_boxes(text: str) -> bool:
    """Whether boxes are left that matching would take for spaces. A square of one colour alone is a bullet."""
    if text.isascii():
        return False
    return any(box in text for box in "\u2610\u2611\u2612") or ("\u25a1" in text and "\u25a0" in text)


def _is_an_option(line: str) -> bool:
    boxes = list(_BOX.finditer(line := line.strip()))
    return len(boxes) == 1 and ":" not in line and (boxes[0].start() == 0) != (boxes[0].end() == len(line))


def _is_ticked(line: str) -> bool:
    return any(box["ticked"] for box in _BOX.finditer(line))


def _as_stated(line: str) -> str:
    return _BOX.sub(lambda box: " " * len(box[0]), line) if _is_ticked(line) else " " * len(line)
