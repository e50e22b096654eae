"""A slide that failed may have crashed or hung its reader, so another process tries it before the server does."""

import subprocess
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from slidescribe.errors import CaseError
from slidescribe.slides.slide import open_slide
from slidescribe.web.pyramid import Pyramid

_PATIENCE_S = 60


@lru_cache(maxsize=1024)
def is_safe_to_open(path: Path) -> bool:
    command: list[str | Path] = [sys.executable, "-P", "-m", __name__, path]
    try:
        return subprocess.run(command, capture_output=True, timeout=_PATIENCE_S).returncode == 0
    except subprocess.TimeoutExpired:
        return False


if __name__ == "__main__":
    with suppress(CaseError):  # The server meets the same error, and says it.
        pyramid = Pyramid(open_slide(sys.argv[1]))
        for place in pyramid.overview():
            pyramid.tile(*place)
