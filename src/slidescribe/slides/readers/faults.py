"""Telling a file that is damaged from one that is sound but unsupported."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from slidescribe.errors import CaseError, raise_if_out_of_memory

CUT_SHORT = "The file is cut short, as by an interrupted copy or download. Copy it again."

_UNSUPPORTED = re.compile(r"unsupported|not (yet )?(supported|implemented)|unimplemented|unrecognized", re.IGNORECASE)


class UnsupportedError(CaseError):
    """Nothing suggests damage, so another copy would not help. The argument says what is unsupported."""

    def __str__(self) -> str:
        return f"{self.args[0]} is unsupported. Export it from the scanner's software as tiled RGB TIFF, SVS or DICOM."


def library_fault(error: Exception) -> CaseError:
    """What a library's refusal to open a file means for the user."""
    raise_if_out_of_memory(error)
    cause = " ".join(str(error).partition("\n")[0].split())
    if isinstance(error, NotImplementedError) or _UNSUPPORTED.search(str(error)):
        return UnsupportedError(f"This variant of the format ({cause})")
    shown = "" if isinstance(error, struct.error) or not cause else f" ({cause})"
    return CaseError(f"The file is cut short or damaged{shown}. Copy it again.")


@contextmanager
def opening(close: Callable[[], None]) -> Iterator[None]:
    """Close the file if the block fails. A damaged header makes a library raise errors of every class."""
    try:
        yield
    except Exception as error:
        close()
        if isinstance(error, CaseError | PermissionError):
            raise
        raise library_fault(error) from error
