"""Reading the text that people save, and writing files and folders so that a reader never sees half of one."""

import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from slidescribe.errors import SlidescribeError

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

_PARTIAL = ".partial-"
_RENAME_WAITS_S = (0.02, 0.1, 0.3, 1, 2, 4) if sys.platform == "win32" else ()
_NFS_WAITS_S = (0.1, 0.4, 1.5, 3, *[5] * 14)


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def read_text(path: Path) -> str:
    """Text in one of the encodings that editors and spreadsheets save."""
    data = path.read_bytes()
    # Detection is slow, and takes the noise of scanned text for a wrong encoding. Only UTF-16 has zero bytes.
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    from charset_normalizer import from_bytes

    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], preemptive_behaviour=False).best()
    if text is None:
        raise SlidescribeError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    return str(text)


def rename(source: Path, target: Path) -> None:
    """Replace `target`. Windows refuses while either is open, as a new file is in a virus scanner or an indexer."""
    for wait_s in _RENAME_WAITS_S:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(wait_s)
    source.replace(target)


def wait_for(path: Path) -> None:
    """Wait for a file that a worker has written. NFS remembers for up to a minute that it was not there."""
    for wait_s in _NFS_WAITS_S:
        if path.exists():
            return
        with suppress(OSError), os.scandir(path.parent) as entries:  # Opening the folder makes NFS ask again.
            next(entries, None)
        time.sleep(wait_s)
    raise SlidescribeError(f"A worker wrote {path}, but it is not here. Put the output on a disk that all share.")


def _hidden_beside(target: Path) -> Path:
    # The suffix is kept because some writers choose their format by it.
    return target.with_name(f"{_PARTIAL}{secrets.token_hex(6)}{target.suffix}")


@contextmanager
def writing_file(target: Path) -> Iterator[Path]:
    """Yield a temporary path, which becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = _hidden_beside(target)
    try:
        yield partial
        rename(partial, target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def writing_folder(target: Path) -> Iterator[Path]:
    """Yield an empty temporary folder, which replaces `target`, and all in it, if the block succeeds."""
    target = target.resolve()
    partial, previous = _hidden_beside(target), _hidden_beside(target)
    partial.mkdir(parents=True)
    try:
        yield partial
        if target.exists():
            rename(target, previous)
        rename(partial, target)
        shutil.rmtree(previous, ignore_errors=True)
    finally:
        if previous.exists() and not target.exists():
            rename(previous, target)
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def alone(lock_file: Path, busy_message: str) -> Iterator[None]:
    """Hold a lock for the block, or refuse at once. The system frees it if the process is killed."""
    from filelock import FileLock, Timeout

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise SlidescribeError(busy_message) from None
    with lock:
        yield


def remove_partial_files(folder: Path) -> None:
    """Clear up after a killed writer. The caller holds the lock that all writers of this folder take."""
    for path in folder.glob(f"{_PARTIAL}*"):
        if path.is_file():
            path.unlink()


def write_text(target: Path, text: str) -> None:
    with writing_file(target) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def readable(text: str) -> str:
    """Return a file name as valid text. Bytes that are not UTF-8 are read as Windows-1252."""
    if text.isascii():
        return text
    return re.sub(
        "[\udc80-\udcff]+", lambda run: run[0].encode(errors="surrogateescape").decode("cp1252", "replace"), text
    )
