"""The errors that Slidescribe raises on purpose."""

import errno

DISK_FULL = "The disk is full. Make room and run this again: finished work is kept."


class SlidescribeError(Exception):
    """The call or its input is wrong. The message is one line that names the cause and the cure."""


class CaseError(SlidescribeError):
    """One slide or feature file cannot be used. A batch lists it as failed and goes on."""


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
