"""Which files an output may replace unasked. A slip in its name must not cost somebody their own table."""

import filecmp
import re
from pathlib import Path

from slidescribe.errors import SlidescribeError

_OPENING_BYTES = 2**18


def refuse_to_replace(target: Path, mark: bytes | None, new: Path | None = None) -> None:
    """Allow only an earlier output, whose opening has the pattern `mark`, or a file that is the same as `new`."""
    if not target.is_file():
        return
    with target.open("rb") as file:
        opening = file.read(_OPENING_BYTES)
    if not opening or (mark and re.search(mark, opening)) or (new and filecmp.cmp(target, new, shallow=False)):
        return
    raise SlidescribeError(f"{target} exists, and may be the only copy of its data. Give another name, or --overwrite.")
