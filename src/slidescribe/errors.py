"""The errors that Slidescribe raises on purpose."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

DISK_FULL = "The disk is full. Make room and run this again: finished work is kept."
OUT_OF_MEMORY = "Reading it ran out of memory. Give the job more, or use fewer --workers."

# The codecs, HDF5, OpenCV, PyTorch and CUDA each raise a class of their own, so only the words tell.
_NO_MEMORY = re.compile(
    r"(out of|not enough|insufficient|allocate) memory|memory alloc\w* (fail|error)|_ALLOC_FAILED|bad_alloc"
    r"|(?-i:MEM_ERROR|OUT_?OF_?MEMORY)|failed to map segment|can't start new thread",
    re.IGNORECASE,
)


class SlidescribeError(Exception):
    """The call or its input is wrong. The message is one line that names the cause and the cure."""


class CaseError(SlidescribeError):
    """One slide or feature file cannot be used. A batch lists it as failed and goes on."""


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    return _NO_MEMORY.search(str(error)) is not None


@contextmanager
def naming_out_of_memory(work: str, device: str) -> Iterator[None]:
    """Where a model's work runs out of memory in this block, raise an error that says so."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        cure = "Give the job more" if device == "cpu" else "Free the GPU or give --device cpu"
        raise SlidescribeError(f"{work} ran out of memory on {device}. {cure}, and run this again.") from error


def raise_if_out_of_memory(error: BaseException) -> None:
    """Call this before blaming a file for a library's error."""
    if is_out_of_memory(error):
        raise CaseError(OUT_OF_MEMORY) from error
