"""Every per-slide job runs through here: in local processes, or on a Dask cluster."""

import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from slidescribe import plugins, progress
from slidescribe.cases.case import Source
from slidescribe.errors import SlidescribeError
from slidescribe.parallel.worker import (
    MAX_SILENCE_S,
    Failure,
    Result,
    Task,
    Worker,
    WorkerProcess,
    current_worker,
)

__all__ = ["Failure", "Machine", "current_worker", "head_start", "map_slides"]

MAX_DEFAULT_WORKERS = 8
_TICK_S = 0.5

_started_early: list[WorkerProcess] = []


@dataclass(frozen=True)
class Machine:
    device: str | None = None
    workers: int | None = None
    scheduler: str | None = None
    max_silence_s: float = MAX_SILENCE_S
    """A task that tells no progress for this long counts as hung."""

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise SlidescribeError(f"--workers is {self.workers}. Give 1 or more.")


class Pool(Protocol):
    def submit(self, task: Task[Result], source: Source) -> Future[Result | Failure]: ...

    def shares_done(self) -> dict[Source, float]:
        """How far along the slides now being worked on are, where that is known."""

    def close(self) -> None: ...


def map_slides(
    task: Task[Result], sources: Sequence[Source], machine: Machine, label: str, devices: Sequence[str] = ()
) -> Iterator[tuple[Source, Result | Failure]]:
    """Yield each source with its result, as they finish. Big slides go first, so that none is left running alone.

    `task` must be picklable. Its CaseError fails one slide, and any other SlidescribeError stops the batch.
    Local workers take turns at `devices`, and by default there is one for each.
    """
    if not sources:
        return
    task = partial(_with_plugins, dict(plugins.registered), task)
    sizes = {source: _size_bytes(source) for source in sources}
    with closing(_open_pool(machine, list(sizes.values()), devices)) as pool:
        futures = {pool.submit(task, source): source for source in sorted(sizes, key=sizes.__getitem__, reverse=True)}
        finished: SimpleQueue[Future[Result | Failure]] = SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        with progress.stage(label, sum(sizes.values())) as advance:
            shown = _ByteProgress(sizes, advance)
            while futures:
                shown.show(pool.shares_done())
                with suppress(Empty):
                    future = finished.get(timeout=_TICK_S)
                    source, result = futures.pop(future), future.result()
                    shown.count(source, failed=isinstance(result, Failure))
                    yield source, result


@contextmanager
def head_start(*modules: str) -> Iterator[None]:
    """Start a worker that imports `modules` on another core while this process gets ready. Do so before NumPy loads.

    A job in this block that needs one worker takes it.
    """
    with closing(WorkerProcess(current_worker())) as process:
        if process.worker.threads > 1:
            process.fork_if_safe(modules)
        _started_early.append(process)
        try:
            yield
        finally:
            _started_early.clear()


def _with_plugins(registered: Mapping[str, dict[str, Any]], task: Task[Result], source: Source) -> Result:
    plugins.registered.update(registered)
    return task(source)


def _size_bytes(source: Source) -> int:
    try:
        return max(1, source.path.stat().st_size)
    except OSError:
        return 1


def _open_pool(machine: Machine, sizes_bytes: Sequence[int], devices: Sequence[str]) -> Pool:
    if machine.scheduler:
        from slidescribe.parallel.cluster import ClusterPool

        return ClusterPool(machine.scheduler, machine.device, machine.max_silence_s)
    cores = current_worker().threads
    # Processes share cores better than threads do, but only while each has a few slides' worth of work.
    kept_busy = sum(sizes_bytes) // (2 * max(sizes_bytes))
    count = machine.workers or len(devices) or max(1, min(cores, kept_busy, MAX_DEFAULT_WORKERS))
    count = min(count, len(sizes_bytes))
    turns: Sequence[str | None] = devices or [machine.device]
    workers = [Worker(max(1, cores // count), turns[number % len(turns)]) for number in range(count)]
    if early := _started_early and _started_early.pop():
        if count == 1:
            early.worker, early.max_silence_s = workers[0], machine.max_silence_s
            return _LocalPool([early])
        early.close()  # Its libraries have taken threads for every core.
    return _LocalPool([WorkerProcess(worker, machine.max_silence_s) for worker in workers])


class _LocalPool:
    def __init__(self, processes: Sequence[WorkerProcess]) -> None:
        self._processes, self._is_new = processes, True
        self._threads = ThreadPoolExecutor(len(processes))
        self._busy: dict[Source, WorkerProcess] = {}
        self._idle: SimpleQueue[WorkerProcess] = SimpleQueue()
        for process in processes:
            self._idle.put(process)

    def submit(self, task: Task[Result], source: Source) -> Future[Result | Failure]:
        if self._is_new:  # Not on opening, when Ctrl-C would leave the process unclosed.
            self._is_new = False
            self._processes[0].fork_if_safe()
        return self._threads.submit(self._run, task, source)

    def _run(self, task: Task[Result], source: Source) -> Result | Failure:
        self._busy[source] = process = self._idle.get()
        try:
            return process.run(task, source)
        finally:
            self._idle.put(self._busy.pop(source))

    def shares_done(self) -> dict[Source, float]:
        return {source: process.share_done for source, process in self._busy.copy().items()}

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in self._processes:
            process.close()
        self._threads.shutdown()


class _ByteProgress:
    """Progress by bytes, which foretells the time left better than a count of slides does."""

    def __init__(self, sizes_bytes: dict[Source, int], advance: progress.Advance) -> None:
        self._sizes_bytes, self._advance = sizes_bytes, advance
        self._started = time.monotonic()
        self._done = self._failed = self._done_bytes = 0
        self._shown_bytes = 0.0

    def count(self, source: Source, failed: bool) -> None:
        self._done += 1
        self._failed += failed
        self._done_bytes += self._sizes_bytes[source]

    def show(self, shares_done: dict[Source, float]) -> None:
        now_bytes = self._done_bytes + sum(share * self._sizes_bytes[source] for source, share in shares_done.items())
        detail = f"{self._done:,} of {len(self._sizes_bytes):,}"
        if self._done:
            detail += f", {self._done * 3600 / (time.monotonic() - self._started):,.0f} an hour"
        if self._failed:
            detail += f", {self._failed:,} failed"
        self._advance(max(0, now_bytes - self._shown_bytes), detail)
        self._shown_bytes = max(self._shown_bytes, now_bytes)
