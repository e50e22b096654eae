"""Slides on a Dask cluster. Each Dask thread drives a worker process of ours, so a bad slide never takes Dask down."""

import logging
import multiprocessing
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from importlib.metadata import PackageNotFoundError, distributions, version
from itertools import count
from typing import Any

from slidescribe.cases.case import Source
from slidescribe.errors import SlidescribeError
from slidescribe.parallel.worker import Failure, Result, Task, Worker, WorkerProcess, current_worker

try:
    import cloudpickle
    import distributed
except ImportError:
    raise SlidescribeError('--scheduler needs Dask. In the checkout, run: pip install ".[cluster]"') from None

log = logging.getLogger(__name__)

CONNECT_TIMEOUT_S = 10

_thread_state = threading.local()


class ClusterPool:
    def __init__(self, address: str, device: str | None, max_silence_s: float) -> None:
        try:
            self._client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise SlidescribeError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None
        self._device, self._max_silence_s = device, max_silence_s
        self._order = count()
        self._pending: set[distributed.Future[Any]] = set()
        self._version = version("slidescribe")
        if not self._client.nthreads():
            log.info("The scheduler at %s has no workers yet. Waiting for them.", address)

    def submit(self, task: Task[Result], source: Source) -> Future[Result | Failure]:
        # The cluster's processes have working directories of their own.
        absolute = replace(source, path=source.path.absolute())
        job = _only_with_version(
            self._version, partial(_run_in_process, task, absolute, self._device, self._max_silence_s)
        )
        remote = self._client.submit(job, pure=False, priority=-next(self._order))
        local: Future[Result | Failure] = Future()

        def forward_result(done: "distributed.Future[Result | Failure]") -> None:
            self._pending.discard(done)
            try:
                local.set_result(done.result())
            except distributed.KilledWorker:
                local.set_result(
                    Failure(source.id, "Every Dask worker that took it was lost. Give the jobs more memory.")
                )
            except PackageNotFoundError as error:
                local.set_exception(
                    SlidescribeError(f"Install Slidescribe {self._version} on the Dask worker {error.name}.")
                )
            except SlidescribeError as error:
                local.set_exception(error)
            except BaseException as error:
                local.set_exception(
                    SlidescribeError(f"The Dask cluster failed ({error!r}). Mend it and run this again.")
                )

        self._pending.add(remote)
        remote.add_done_callback(forward_result)
        return local

    def shares_done(self) -> dict[Source, float]:
        return {}

    def close(self) -> None:
        self._client.close()


def _only_with_version(ours: str, job: Callable[[], Result]) -> Callable[[], Result]:
    """Workers may join at any time, and one that cannot unpickle a task dies of it. So each task asks first."""
    pickled = cloudpickle.dumps(job)

    # A nested function travels as code, so this one runs where Slidescribe is not installed.
    def slidescribe_slide() -> Any:
        if next((one.version for one in distributions(name="slidescribe")), None) != ours:
            raise PackageNotFoundError(distributed.get_worker().address)
        return cloudpickle.loads(pickled)()

    return slidescribe_slide


def _run_in_process(task: Task[Result], source: Source, device: str | None, max_silence_s: float) -> Result | Failure:
    """Runs on the cluster. The process outlives the slide, so that its encoder loads once."""
    settings = device, max_silence_s
    if getattr(_thread_state, "settings", None) != settings:
        # Dask marks its workers as daemons, which may have no children. Ours exit with their parent.
        multiprocessing.current_process().daemon = False
        if earlier := getattr(_thread_state, "process", None):
            earlier.close()
        threads = max(1, current_worker().threads // distributed.get_worker().state.nthreads)
        _thread_state.process, _thread_state.settings = WorkerProcess(Worker(threads, device), max_silence_s), settings
    process: WorkerProcess = _thread_state.process
    return process.run(task, source)
