import errno
import logging
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import loky
import psutil
import pytest
from distributed import LocalCluster

from slidescribe import progress
from slidescribe.cases.case import Source
from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.parallel.map_slides import Failure, Machine, current_worker, map_slides
from slidescribe.parallel.worker import Worker, WorkerProcess

# Worker processes cannot import a test module.
cloudpickle.register_pickle_by_value(sys.modules[__name__])

ON_THIS_MACHINE = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def obey(source):
    """Do what the slide's name says."""
    match source.id:
        case "crash":
            os.abort()
        case "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        case "killed_once" if not source.path.with_suffix(".seen").exists():
            source.path.with_suffix(".seen").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        case "greedy":
            bytearray(2**60)
        case "growing":
            os.ballast = b"x" * 400_000_000
            time.sleep(1.1)  # Loky looks at a worker's memory once a second.
        case "hang":
            time.sleep(600)
        case "slow":
            for _ in progress.track(range(12), "Slowly", 12):
                time.sleep(0.5)
        case "damaged":
            raise CaseError("The file is cut short.")
        case "bug":
            raise KeyError("level")
        case "full":
            raise OSError(errno.ENOSPC, "No space left on device")
        case "talk":
            logging.getLogger("slidescribe.slides").warning("100% odd")
    return source.path.read_text(), os.getpid(), current_worker().device


def sources(folder, *names):
    for name in names:
        (folder / name).write_text(name)
    return [Source(name, folder / name) for name in names]


def run(inputs, machine, **options):
    task = loky.wrap_non_picklable_objects(obey)
    return {source.id: result for source, result in map_slides(task, inputs, machine, "Testing", **options)}


@pytest.fixture(scope="module")
def scheduler():
    with LocalCluster(n_workers=2, threads_per_worker=1, **ON_THIS_MACHINE) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(params=["local", "dask"])
def two_workers(request):
    return Machine(workers=2) if request.param == "local" else Machine(scheduler=request.getfixturevalue("scheduler"))


def test_a_bad_slide_costs_only_itself(tmp_path, two_workers):
    causes = {"crash": "SIGABRT", "killed": "memory", "greedy": "memory", "damaged": "cut short", "bug": "KeyError"}
    results = run(sources(tmp_path, "a", *causes, "killed_once", "b"), two_workers)
    assert [results[id][0] for id in ("a", "killed_once", "b")] == ["a", "killed_once", "b"]
    for id, cause in causes.items():
        assert cause in results[id].reason


def test_processes_are_reused(tmp_path, two_workers):
    results = run(sources(tmp_path, *"abcdefgh"), two_workers)
    assert [results[id][0] for id in "abcdefgh"] == list("abcdefgh")
    assert len({pid for _, pid, _ in results.values()} - {os.getpid()}) in (1, 2)


def test_a_worker_that_grows_keeps_what_it_has_loaded(tmp_path):
    results = run(sources(tmp_path, "the largest, first", "growing", "last"), Machine(workers=1))
    assert len({pid for _, pid, _ in results.values()}) == 1


def test_a_job_that_cannot_be_loaded_blames_no_slide(tmp_path):
    class Unloadable:
        def __reduce__(self):
            return __import__, ("a_missing_library",)

    with pytest.raises(SlidescribeError, match=r"cannot load its job \(.*a_missing_library"):
        list(map_slides(Unloadable(), sources(tmp_path, "a"), Machine(), "Testing"))


def test_a_full_disk_stops_the_batch(tmp_path, two_workers):
    with pytest.raises(SlidescribeError, match="disk is full"):
        run(sources(tmp_path, "full", "a"), two_workers)


def test_silence_is_a_hang_and_slow_progress_is_not(tmp_path):
    results = run(sources(tmp_path, "hang", "slow"), Machine(workers=2, max_silence_s=4))
    assert isinstance(results["hang"], Failure)
    assert "hung" in results["hang"].reason
    assert results["slow"][0] == "slow"


def test_big_slides_go_first(tmp_path):
    assert list(run(sources(tmp_path, "a", "ccc", "bb"), Machine(workers=1))) == ["ccc", "bb", "a"]


def test_each_device_gets_a_worker(tmp_path):
    results = run(sources(tmp_path, *"abcd"), Machine(), devices=["cuda:0", "cuda:1"])
    assert {device for _, _, device in results.values()} == {"cuda:0", "cuda:1"}


def test_a_workers_warnings_reach_the_caller(tmp_path, caplog):
    run(sources(tmp_path, "talk"), Machine())
    assert caplog.messages == ["100% odd"]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_a_script_with_no_main_guard(tmp_path, stop):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, pathlib, time\n"
        "from slidescribe.cases.case import Source\n"
        "from slidescribe.parallel.map_slides import Machine, map_slides\n"
        "def task(source): print(os.getpid(), flush=True); time.sleep(600)\n"
        "list(map_slides(task, [Source('a', pathlib.Path('a'))], Machine(), 'Testing'))\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.send_signal(stop)
        parent.wait(30)
    deadline = time.monotonic() + 30
    while (alive := worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not alive


def test_a_dask_worker_that_joins_late_with_another_version_is_named(tmp_path):
    (tmp_path / "slidescribe-0.0.1.dist-info").mkdir()
    (tmp_path / "slidescribe-0.0.1.dist-info" / "METADATA").write_text("Name: slidescribe\nVersion: 0.0.1\n")
    (tmp_path / "slidescribe.py").write_text("raise ImportError")
    with (
        ThreadPoolExecutor() as threads,
        LocalCluster(n_workers=0, **ON_THIS_MACHINE) as cluster,
    ):
        mapping = threads.submit(run, sources(tmp_path, "a"), Machine(scheduler=cluster.scheduler_address))
        while not cluster.scheduler.tasks and not mapping.done():
            time.sleep(0.05)
        command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--no-nanny", "--no-dashboard"]
        with subprocess.Popen([*command, "--host", "127.0.0.1"], cwd=tmp_path) as worker:
            try:
                assert re.match(r"Install Slidescribe \S+ on the Dask worker tcp://", str(mapping.exception(60)))
            finally:
                worker.kill()


def test_a_wrong_scheduler_address_is_one_error():
    with pytest.raises(SlidescribeError, match="No Dask scheduler answers"):
        run([Source("a", Path("a"))], Machine(scheduler="nonsense://"))


def test_closing_a_process_at_work_is_no_error(tmp_path):
    def work(source):
        source.path.touch()
        time.sleep(600)

    process, source = WorkerProcess(Worker(threads=1)), Source("a", tmp_path / "started")
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(process.run, work, source)
        while not (source.path.exists() or result.done()):
            time.sleep(0.01)
        process.close()
        assert "was stopped" in result.result().reason


FORKING = """
import gc, os, sys
from pathlib import Path
from slidescribe.cases.case import Source
from slidescribe.parallel.map_slides import Machine, map_slides

gc.set_threshold(100_000)
sources = [Source(name, Path(name)) for name in "ab"]
task = lambda _: (os.getpid(), gc.get_threshold()[0])
(_, (worker, inherited)), (_, (_, later)) = map_slides(task, sources, Machine(workers=1), "")
assert worker != os.getpid() and inherited == 100_000 and later <= 2000, (inherited, later)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")
def test_a_forked_worker_does_not_let_closed_slides_pile_up():
    subprocess.run([sys.executable, "-c", FORKING], check=True)


HEAD_START = """
import os, sys, time
from pathlib import Path
import psutil
from slidescribe.cases.case import Source
from slidescribe.parallel import worker
from slidescribe.parallel.map_slides import Machine, current_worker, head_start, map_slides

def task(source):
    os.ballast = b"x" * 400_000_000
    time.sleep(1.1)  # Loky looks at a worker's memory once a second.
    return os.getpid(), "colorsys" in sys.modules, current_worker()

worker.loky.cpu_count, workers = lambda: 4, int(sys.argv[1])
with head_start("colorsys"):
    [early] = psutil.Process().children()
    sources = [Source(name, Path(name)) for name in "ab"]
    results = {result for _, result in map_slides(task, sources, Machine("cuda:1", workers), "")}
assert not early.is_running() and "LOKY_MAX_MEMORY_LEAK_SIZE" not in os.environ
if workers == 1:
    assert results == {(early.pid, True, worker.Worker(4, "cuda:1"))}, results
else:
    assert {(pid == early.pid, share) for pid, _, share in results} == {(False, worker.Worker(2, "cuda:1"))}, results
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")
@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_worker_with_a_head_start_serves_a_whole_job_that_needs_one(workers):
    subprocess.run([sys.executable, "-c", HEAD_START, workers], check=True)


def test_a_workers_temporary_folder_goes_with_it():
    def task(_):
        from slidescribe.parallel.worker import temporary_folder

        (file := temporary_folder() / "converted").touch()
        return file

    [(_, file)] = map_slides(task, [Source("a", Path("a"))], Machine(), "")
    assert not file.parent.exists()
