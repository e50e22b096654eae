"""A process that works on one slide at a time, so that a crash or a hang costs that slide alone."""

import atexit
import ctypes
import faulthandler
import gc
import logging
import mmap
import multiprocessing.resource_tracker
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from importlib import import_module
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TypeVar

import psutil

from slidescribe import progress
from slidescribe.cases.case import Source
from slidescribe.errors import DISK_FULL, CaseError, SlidescribeError, is_disk_full, is_out_of_memory
from slidescribe.parallel.loky_import import FORKS_HAVE_NO_LEAK_CHECK, NO_LEAK_CHECK, loky
from slidescribe.results import Row

Result = TypeVar("Result")
Task = Callable[[Source], Result]

TRIES = 2
MAX_SILENCE_S = 1200.0
_POLL_S = 0.5
_HEARTBEAT_BYTES = 16
_OBJECTS_BETWEEN_COLLECTIONS = 2000
_IDLE_S = 120
"""A process on a cluster then exits, and frees its GPU."""
_THREAD_POOL_SIZES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
_ENVIRONMENT = {
    "PYTHONFAULTHANDLER": "",  # A crash is reported as the slide's failure, so a stack dump would only be noise.
    **NO_LEAK_CHECK,
    "OPENBLAS_THREAD_TIMEOUT": "4",  # As they start, NumPy's idle threads would spin on the cores that read.
    # Where glibc's own tuning ends up. Until then it returns each decoded block's pages, and faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
}
_MALLOPT = {-1: "MALLOC_TRIM_THRESHOLD_", -3: "MALLOC_MMAP_THRESHOLD_"}
_OUT_OF_MEMORY = "ran out of memory. Give the job more, or use fewer --workers"


@dataclass(frozen=True)
class Failure:
    id: str
    reason: str

    def as_row(self) -> Row:
        return {"id": self.id, "status": "failed", "reason": self.reason}


@dataclass(frozen=True)
class Worker:
    """What one process may use of its machine."""

    threads: int
    device: str | None = None
    """None leaves the choice to the task."""


_this_worker: Worker | None = None
_own_folder: Path | None = None


def current_worker() -> Worker:
    """Return what this process may use. Outside a worker process, that is the whole machine."""
    return _this_worker or Worker(loky.cpu_count())


def temporary_folder() -> Path:
    """It lasts as long as this process. A worker is killed at the end, so its parent removes the worker's."""
    global _own_folder
    if _own_folder is None:
        _own_folder = Path(tempfile.mkdtemp(prefix="slidescribe-"))
        atexit.register(shutil.rmtree, _own_folder, ignore_errors=True)
    return _own_folder


class _WorkerLostError(Exception):
    """The process died or hung, which may not be the slide's fault."""


class WorkerProcess:
    """The parent's side. The process starts on first use, and again after it is lost.

    Loky, unlike multiprocessing, starts it without running the user's script again.
    """

    def __init__(self, worker: Worker, max_silence_s: float = MAX_SILENCE_S) -> None:
        self.worker, self.max_silence_s = worker, max_silence_s
        self._executor: loky.ProcessPoolExecutor | None = None
        self._environment = dict.fromkeys(_THREAD_POOL_SIZES, str(worker.threads)) | _ENVIRONMENT
        self._closed = self._is_forked = False
        self._lock = threading.Lock()
        self._folder = tempfile.TemporaryDirectory(prefix="slidescribe-", ignore_cleanup_errors=True)
        # Shared with the process: how many signs of life it gave, and the share of its slide that is done.
        self._heartbeat_file = Path(self._folder.name, "heartbeat")
        self._heartbeat_file.write_bytes(bytes(_HEARTBEAT_BYTES))
        self._heartbeat = _mapped(self._heartbeat_file)

    @property
    def share_done(self) -> float:
        return float(self._heartbeat[1])

    def fork_if_safe(self, modules: Sequence[str] = ()) -> None:
        """Start now, as a copy of this process, if that has one thread. That saves starting Python again.

        The copy imports `modules` while it waits for its first slide.
        """
        if can_fork():
            executor = self._started(multiprocessing.get_context("fork"))
            with sigint_blocked():
                executor.submit(_adopt_environment, self._environment)
                executor.submit(_import_all, modules)

    def run(self, task: Task[Result], source: Source) -> Result | Failure:
        for _ in range(TRIES):
            try:
                return self._try(task, source)
            except _WorkerLostError as error:
                self._kill()
                reason = f"Tried {TRIES} times, and the process {error}."
            finally:
                self._heartbeat[1] = 0
        return Failure(source.id, reason)

    def close(self) -> None:
        self._closed = True
        self._kill()
        # Windows cannot remove a file that is mapped.
        self._heartbeat = memoryview(bytearray(_HEARTBEAT_BYTES)).cast("d")
        self._folder.cleanup()

    def _try(self, task: Task[Result], source: Source) -> Result | Failure:
        try:
            executor = self._started()
            with nullcontext() if self._is_forked else ctrl_c_blocked():
                future = executor.submit(_work, self.worker, task, source)
            beats, heard_at = self._heartbeat[0], time.monotonic()
            while not wait([future], _POLL_S).done:
                if self._heartbeat[0] != beats:
                    beats, heard_at = self._heartbeat[0], time.monotonic()
                if self._closed or time.monotonic() - heard_at > self.max_silence_s:
                    raise _WorkerLostError(f"hung for {self.max_silence_s:.0f} s. Check the file and its storage")
            outcome: tuple[Result | Failure, list[tuple[int, str]]] = future.result()
        except MemoryError:
            raise _WorkerLostError(_OUT_OF_MEMORY) from None
        except loky.process_executor.ShutdownExecutorError:
            raise _WorkerLostError("was stopped") from None
        except loky.process_executor.TerminatedWorkerError as error:
            raise _WorkerLostError(_cause_of_death(str(error))) from None
        except loky.BrokenProcessPool as error:
            cause = str(error.__cause__ or error).strip('"\n').rpartition("\n")[2]
            raise SlidescribeError(f"A worker process cannot load its job ({cause}). Reinstall Slidescribe.") from error
        result, log = outcome
        for level, message in log:
            logging.getLogger(__name__).log(level, message)
        return result

    def _started(self, context: object = None) -> loky.ProcessPoolExecutor:
        with self._lock:
            if self._closed:
                raise _WorkerLostError("was stopped")
            self._is_forked = self._is_forked if self._executor else context is not None
            self._executor = self._executor or loky.ProcessPoolExecutor(
                max_workers=1,
                context=context,
                initializer=_become_worker,
                initargs=(self._heartbeat_file, os.getpid()),
                timeout=None if context else _IDLE_S,  # Its successor would be forked among threads.
                env=self._environment,
            )
            return self._executor

    def _kill(self) -> None:
        with self._lock:
            if self._executor:
                self._executor.shutdown(kill_workers=True)
            self._executor = None


def can_fork() -> bool:
    """Whether a worker can safely start as a copy of this process."""
    is_alone = psutil.Process().num_threads() == 1 and not multiprocessing.parent_process()  # Loky nests no fork.
    return sys.platform == "linux" and is_alone and "numpy" not in sys.modules and FORKS_HAVE_NO_LEAK_CHECK


@contextmanager
def ctrl_c_blocked() -> Iterator[None]:
    """Start processes in this block. Ctrl-C reaches the whole process group, and is the parent's to handle."""
    if sys.platform == "win32":
        yield
        return
    # Each of these helper processes would lift the block as it starts.
    loky.backend.resource_tracker.ensure_running()
    multiprocessing.resource_tracker.ensure_running()
    with sigint_blocked():
        yield


@contextmanager
def sigint_blocked() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _mapped(path: Path) -> "memoryview[float]":
    """Not through NumPy, which the parent would wait for before it starts its first worker."""
    with path.open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("d")


def _cause_of_death(loky_message: str) -> str:
    name = match[0] if (match := re.search(r"SIG[A-Z]+(?=\(-\d+\))", loky_message)) else "an abrupt exit"
    if name == "SIGKILL":
        return f"was killed, most likely because it {_OUT_OF_MEMORY}"
    return f"crashed with {name}. The file is probably damaged: copy or scan it again"


def serve_parent(parent_pid: int) -> None:
    """Leave Ctrl-C to the parent, and exit when it does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows cannot block it.
    threading.Thread(target=_exit_with_parent, args=[parent_pid], daemon=True).start()


def _become_worker(heartbeat_file: Path, parent_pid: int) -> None:
    global _own_folder
    _own_folder = heartbeat_file.parent
    serve_parent(parent_pid)
    heartbeat = _mapped(heartbeat_file)

    @contextmanager
    def tell_parent(label: str, total: float | None) -> Iterator[progress.Advance]:
        def advance(steps: float, /, detail: str = "") -> None:
            heartbeat[0] += 1
            heartbeat[1] = min(1, heartbeat[1] + steps / total) if total else heartbeat[1]

        advance(0)
        yield advance

    progress.listener.set(tell_parent)


def _adopt_environment(environment: dict[str, str]) -> None:
    """A forked process is past the point where the C library and Python read theirs."""
    os.environ.update(environment)
    faulthandler.disable()
    with suppress(AttributeError):  # musl has no mallopt.
        for parameter, name in _MALLOPT.items():
            ctypes.CDLL(None).mallopt(parameter, int(environment[name]))


def _import_all(modules: Sequence[str]) -> None:
    for module in modules:
        import_module(module)


def _exit_with_parent(parent_pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_S)
    os._exit(1)


def _work(worker: Worker, task: Task[Result], source: Source) -> tuple[Result | Failure, list[tuple[int, str]]]:
    """The task's result, and what it logged on the way."""
    global _this_worker
    _this_worker = worker
    logger, log = logging.getLogger("slidescribe"), BufferingHandler(capacity=1000)
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = [log], False
    result = _result_or_failure(task, source)
    # A forked worker inherits the parent's seldom collection. That suits its imports, but closed slides would pile up.
    gc.set_threshold(min(gc.get_threshold()[0], _OBJECTS_BETWEEN_COLLECTIONS))
    return result, [(record.levelno, record.getMessage()) for record in log.buffer]


def _result_or_failure(task: Task[Result], source: Source) -> Result | Failure:
    try:
        return task(source)
    except CaseError as error:
        return Failure(source.id, str(error))
    except (SlidescribeError, MemoryError):
        raise
    except Exception as error:
        if is_disk_full(error):
            raise SlidescribeError(DISK_FULL) from None
        if is_out_of_memory(error):
            raise MemoryError from None
        return Failure(source.id, f"{type(error).__name__}: {error}")
