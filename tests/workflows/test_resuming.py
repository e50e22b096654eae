"""Long runs get killed, fill disks and meet broken files. What they resume to must equal an undisturbed run."""

import contextlib
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import psutil
import pytest
from distributed import LocalCluster

import slidescribe

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def contents(folder):
    def arrays(path):
        with h5py.File(path) as file:
            return file["features"][()].tobytes(), file["coords"][()].tobytes()

    return {path.name: arrays(path) for path in folder.iterdir() if path.name not in (".lock", ".slide-hashes")}


def start(*arguments):
    command = [Path(sys.executable).with_name("slidescribe"), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, f"it ended too soon: {process.stderr.read()}"
        assert time.monotonic() < deadline
        time.sleep(0.002)


def start_embedding(arguments, folder, until_files):
    process = start(*arguments, "-o", folder)
    wait_until(lambda: len(list(folder.glob("PHANTOM*.h5"))) >= until_files, process)
    return process


@pytest.fixture(scope="module")
def embed(phantoms, tiny_encoder):
    return ["embed", phantoms.train, "--encoder", tiny_encoder, "--workers", 2]


@pytest.fixture(scope="module")
def undisturbed(phantoms, tiny_encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    slidescribe.embed(phantoms.train, folder, encoder=str(tiny_encoder), workers=1)
    return contents(folder)


def test_killing_the_main_process_loses_nothing(cli, embed, undisturbed, tmp_path):
    for files in sorted(random.Random(0).sample(range(1, 25), 3)):
        with start_embedding(embed, tmp_path, files) as process:
            process.kill()
    cli(*embed, "-o", tmp_path)
    assert contents(tmp_path) == undisturbed


def test_killing_a_worker_loses_nothing(embed, undisturbed, tmp_path):
    with start_embedding(embed, tmp_path, random.Random(1).randrange(1, 20)) as process:
        next(child for child in psutil.Process(process.pid).children() if "--pipe" in child.cmdline()).kill()
        assert process.wait(120) == 0
    assert contents(tmp_path) == undisturbed


def test_ctrl_c_stops_cleanly(cli, embed, undisturbed, tmp_path):
    with start_embedding(embed, tmp_path, 3) as process:
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    assert (process.returncode, "Traceback" in said, "run the same command" in said) == (130, False, True)
    cli(*embed, "-o", tmp_path)
    assert contents(tmp_path) == undisturbed


def test_two_runs_on_one_folder(embed, undisturbed, tmp_path):
    with start(*embed, "-o", tmp_path) as one, start(*embed, "-o", tmp_path) as other:
        assert (one.wait(120), other.wait(120)) == (0, 0)
    assert contents(tmp_path) == undisturbed


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    with contextlib.suppress(FileNotFoundError):
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], capture_output=True)
    if not disk.is_mount():
        pytest.skip("mounting a small disk needs root on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_stops_cleanly(cli, embed, undisturbed, small_disk):
    (small_disk / "ballast").write_bytes(bytes(2**21 - 100_000))
    assert "disk is full" in cli(*embed, "-o", small_disk / "features", code=2).stderr
    assert 0 < len(list(small_disk.glob("features/PHANTOM*.h5"))) < len(undisturbed)
    (small_disk / "ballast").unlink()
    cli(*embed, "-o", small_disk / "features")
    assert contents(small_disk / "features") == undisturbed


def test_a_cluster_with_broken_files_gives_the_single_process_result(
    cli, phantoms, tiny_encoder, undisturbed, tmp_path
):
    slides = shutil.copytree(phantoms.train, tmp_path / "slides")
    (slides / "empty.svs").touch()
    (slides / "noise.tiff").write_bytes(b"II*\0" + random.Random(2).randbytes(5000))
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        options = ["--encoder", tiny_encoder, "--scheduler", cluster.scheduler_address]
        result = cli("embed", "slides", "-o", "features", *options, cwd=tmp_path, code=1)
    assert "44 ok, 2 failed" in result.stdout
    assert contents(tmp_path / "features") == undisturbed


def test_a_killed_training_resumes_to_the_same_model(cli, feature_cohort, tmp_path):
    train = ["train", feature_cohort / "train", feature_cohort / "train.json", "-o"]
    with start(*train, tmp_path / "model") as process:
        wait_until(lambda: any(tmp_path.glob(".model-unfinished/*/member-2")), process)
        process.kill()
    assert not (tmp_path / "model").exists()
    cli(*train, tmp_path / "model")
    cli(*train, tmp_path / "undisturbed")  # By the command too, since the count of threads changes the last bits.
    assert (tmp_path / "model" / "model.json").read_text() == (tmp_path / "undisturbed" / "model.json").read_text()
