"""The two folders where what is worked out about an encoder is kept."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from slidescribe.parallel.worker import temporary_folder
from slidescribe.progress import stage

_POLL_S = 5


def private_folder() -> Path:
    """The cache that only this user can read. Where there can be none, it lasts as long as the process."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "slidescribe")
    folder = Path(os.environ.get("SLIDESCRIBE_CACHE") or usual).expanduser() / "encoders"
    return folder if is_writable(folder, mode=0o700) else temporary_folder()


def shared_folder() -> Path:
    """Beside the hub's downloads, which a laboratory often shares."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE, "slidescribe", "encoders")


def is_writable(folder: Path, mode: int = 0o777) -> bool:
    with suppress(OSError):
        folder.mkdir(mode, parents=True, exist_ok=True)
    return folder.is_dir() and os.access(folder, os.W_OK)


@contextmanager
def taking_turns(target: Path) -> Iterator[None]:
    """Wait for whoever else is making `target`. A worker that waited in silence would count as hung."""
    lock = FileLock(target.with_name(f"{target.name}.lock"), mode=0o666)  # A shared cache has other users.
    with stage("Preparing the encoder") as advance:
        while not lock.is_locked:
            with suppress(Timeout):
                lock.acquire(timeout=_POLL_S)
            advance(0)
    try:
        yield
    finally:
        lock.release()
