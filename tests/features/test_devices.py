"""Which GPUs are used, and by how many workers. PyTorch's answers about them are made up."""

from types import SimpleNamespace
from uuid import uuid4

import pytest
import torch

from slidescribe.errors import SlidescribeError
from slidescribe.features.encoders import devices, selection
from slidescribe.parallel import memory


@pytest.fixture
def gpus(monkeypatch, tmp_path):
    def install(*free_gb, total_gb=80, capability=(9, 0), host_gb=500, built_for="13.0"):
        names = [f"cuda:{number}" for number in range(len(free_gb))]
        facts = {name: SimpleNamespace(total_memory=total_gb * 1e9, uuid=uuid4()) for name in names}
        answers = {
            "is_available": lambda: bool(names),
            "device_count": lambda: len(names),
            "get_device_properties": facts.__getitem__,
            "get_device_capability": lambda _: capability,
            "get_arch_list": lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"],
            "mem_get_info": lambda name: (free_gb[names.index(name)] * 1e9, total_gb * 1e9),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        monkeypatch.setattr(torch.version, "cuda", built_for)
        monkeypatch.setattr(devices, "available_gb", lambda: host_gb)

    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(devices, "_driver_cuda_version", lambda: "12.2")
    monkeypatch.setattr(devices, "_claims", [])
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    devices._warn_once.cache_clear()
    return install


@pytest.mark.parametrize(
    ("free_gb", "cores", "host_gb", "expected"),
    [
        ([80], 16, 500, "000"),
        ([80] * 4, 16, 500, "01230123"),
        ([80, 80], 2, 500, "01"),
        ([6], 16, 500, "0"),
        ([9, 80], 16, 500, "1011"),
        ([1, 20], 16, 500, "11"),
        ([1, 2], 16, 500, "1"),
        ([80, 80], 16, 16, "01"),
        ([80, 80], 16, 4, "0"),
    ],
)
def test_workers_are_counted_by_free_memory_on_the_gpus_and_the_host(free_gb, cores, host_gb, expected, gpus):
    gpus(*free_gb, host_gb=host_gb)
    assert devices.workers_for(devices.find_devices("cuda"), cores, 4.5) == [f"cuda:{number}" for number in expected]
    with pytest.raises(SlidescribeError, match="Choose from: cuda:0"):
        devices.find_devices("cuda:7")


def test_workers_that_were_dealt_no_gpu_spread_over_them(gpus):
    gpus(80, 80)
    assert [devices.claim_device(["cuda:0", "cuda:1"]) for _ in range(4)] == ["cuda:0", "cuda:1"] * 2


@pytest.mark.parametrize(
    ("free_gb", "settings", "cause"),
    [
        ([], {"built_for": None}, "built without CUDA"),
        ([], {}, "built for CUDA 13.0, and the driver runs up to CUDA 12.2"),
        ([16], {"capability": (7, 0)}, "compute capability 7.5"),
    ],
)
def test_a_gpu_that_pytorch_cannot_use_is_named_with_the_cure(free_gb, settings, cause, gpus, caplog):
    gpus(*free_gb, **settings)
    assert devices.find_devices(None) == devices.find_devices(None) == ["cpu"]
    [warning] = caplog.messages
    assert cause in warning
    with pytest.raises(SlidescribeError, match=f"{cause}.*pytorch.org"):
        devices.find_devices("cuda")


def test_a_driver_without_a_gpu_is_no_cause_for_a_warning(gpus, monkeypatch, caplog):
    gpus()
    monkeypatch.setattr(devices, "_driver_cuda_version", lambda: None)
    assert (devices.find_devices(None), caplog.text) == (["cpu"], "")


@pytest.mark.parametrize(
    ("total_gb", "with_access", "without", "page"),
    [(80, "virchow2", "midnight", "paige-ai/Virchow2"), (6, "h0-mini", "dinov2-small", "bioptimus/H0-mini")],
)
def test_the_default_is_the_best_that_fits_and_is_allowed(
    total_gb, with_access, without, page, gpus, monkeypatch, caplog
):
    gpus(total_gb, total_gb=total_gb)
    caplog.set_level("INFO", "slidescribe")
    monkeypatch.setattr(selection, "has_access", lambda name: name == page)
    assert selection.default_encoder(None) == with_access
    monkeypatch.setattr(selection, "has_access", lambda _: False)
    assert selection.default_encoder(None) == without
    assert f"huggingface.co/{page}" in caplog.text


@pytest.mark.parametrize(
    ("line", "file"), [("0::", "job/memory.max"), ("4:memory:", "memory/job/memory.limit_in_bytes")]
)
def test_a_jobs_limit_counts_as_the_hosts_memory(line, file, tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text(f"3:cpu:/other\n{line}/job/step\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.available_gb() == 0.001
