"""The TOML files that people write: vocabularies, styles, and a challenge's config."""

import tomllib
from pathlib import Path
from typing import Any

from slidescribe.errors import SlidescribeError
from slidescribe.files import read_text

Tables = dict[str, Any]


def read_toml(path: Path, cure: str) -> Tables:
    try:
        # Text that is pasted from a web page or a word processor brings these.
        return tomllib.loads(read_text(path).replace("\N{NO-BREAK SPACE}", " "))
    except OSError as error:
        raise SlidescribeError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except tomllib.TOMLDecodeError as error:
        raise SlidescribeError(f"{path} is not valid TOML: {error}. {cure}") from error
