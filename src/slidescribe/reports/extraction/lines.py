"""Line ends, as exports and text recognition leave them."""

import re

_STOP_AFTER_NO_SENTENCE = re.compile(r"[,;:(-]\. |(?i:\b(?:of|for|with|and|or|the|to|by|is|in))\. ")
_STOP_BEFORE_NO_SENTENCE = re.compile(r"[a-z]{3}\. [a-z]")
_STOP_AT_A_LINE_END = re.compile(r"\.(?<!\b\w\.)(?<!\b[12]\d\.)(?!(?<=\b[Nn][Oo]\.) \d)(?!(?<=\b[Nn]os\.) \d) ")
_LONGEST_SHORT_TEXT = 300
"""In a short text one odd stop may be a slip."""


def with_plain_lines(text: str) -> str:
    """End every line with \\n, also where a full stop was put in its place: "negative for. tumor"."""
    text = "\n".join(text.splitlines())
    if "\n" in text or text.islower():
        return text
    odd_stops = _STOP_BEFORE_NO_SENTENCE.finditer(text)
    is_run_on = all(next(odd_stops, None) for _ in range(1 if len(text) > _LONGEST_SHORT_TEXT else 2))
    return _STOP_AT_A_LINE_END.sub(" \n", text) if is_run_on or _STOP_AFTER_NO_SENTENCE.search(text) else text
