"""What runs an encoder. A GPU's faults are played by a CPU model that raises what CUDA would."""

import functools
import hashlib
import json
import os
import shutil
import subprocess
import sys
import weakref
from copy import deepcopy

import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file

from slidescribe.errors import SlidescribeError
from slidescribe.features.encoders.checkpoint import find_checkpoint
from slidescribe.features.encoders.precision import checked_runtime
from slidescribe.features.encoders.runtime import Precision
from slidescribe.features.encoders.selection import load_runtime
from slidescribe.features.encoders.torch_runtime import TorchBackend, TorchRuntime

COLOURS = {"image_mean": [0.2, 0.4, 0.6], "image_std": [0.5, 0.3, 0.1]}
SMALL = {"hidden_size": 64, "num_hidden_layers": 3, "num_attention_heads": 2, "image_size": 224, "patch_size": 32}


def saved(model, folder):
    model.eval().save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": {"shortest_edge": 224}, **COLOURS}))
    return find_checkpoint(str(folder))


def normalised(tiles):
    mean, std = torch.tensor([*COLOURS.values()])
    return ((torch.from_numpy(tiles) / 255 - mean) / std).permute(0, 3, 1, 2)


def relative_error(features, exact):
    return np.linalg.norm(features - exact) / np.linalg.norm(exact)


@pytest.fixture(scope="module")
def vit():
    torch.manual_seed(0)
    return transformers.Dinov2Model(transformers.Dinov2Config(**SMALL, initializer_range=0.08))


@pytest.fixture(scope="module")
def checkpoint(vit, tmp_path_factory):
    return saved(vit, tmp_path_factory.mktemp("vit"))


@pytest.fixture(scope="module")
def exact(vit, checkpoint, tiles):
    with torch.no_grad():
        return vit(normalised(tiles)).last_hidden_state[:, 0].numpy()


def torch_runtime(checkpoint, precision=Precision.FLOAT32, **options):
    return TorchBackend(checkpoint, "cpu", threads=1, **options).runtime(precision)


def failing(runtime, message, most_tiles=0):
    def check(_, inputs):
        if len(inputs[0]) > most_tiles:
            raise RuntimeError(message)

    runtime._model.register_forward_pre_hook(check)
    return runtime


def test_float32_is_exact_and_tiles_keep_their_order(checkpoint, tiles, exact):
    for runtime in (load_runtime(checkpoint, "cpu", Precision.FLOAT32, threads=2), torch_runtime(checkpoint)):
        assert runtime.precision == Precision.FLOAT32
        assert relative_error(runtime.encode([tiles[:1], tiles[1:18], tiles[18:]]), exact) < 1e-4
        assert runtime.encode([]).shape == (0, 64)


def test_int8_is_close_and_the_same_from_its_cache_or_a_damaged_one(checkpoint, tiles, exact, tmp_path, monkeypatch):
    def encode():
        return load_runtime(checkpoint, "cpu", Precision.INT8, threads=1).encode([tiles])

    monkeypatch.setenv("SLIDESCRIBE_CACHE", str(tmp_path))
    first, cached = encode(), encode()
    for file in [*tmp_path.rglob("model.bin"), *tmp_path.rglob("*.blob")]:
        whole = file.read_bytes()
        file.unlink()
        file.write_bytes(whole[:1000])
    assert 1e-3 < relative_error(first, exact) < 0.06
    assert np.array_equal(first, cached)
    assert relative_error(encode(), first) < 0.01


FROM_THE_CACHE = """
import importlib, sys
from slidescribe.workflows.steps.head_start import EMBEDDER_MODULES
from slidescribe.features.encoders.checkpoint import find_checkpoint
from slidescribe.features.encoders.selection import load_runtime
for module in EMBEDDER_MODULES:
    importlib.import_module(module)
assert {"openvino", "cv2", "h5py"} <= sys.modules.keys()
assert load_runtime(find_checkpoint(sys.argv[1]), "cpu", "int8", 1).width == 64
assert not {"torch", "scipy"} & sys.modules.keys()
"""


def test_a_converted_encoder_starts_on_what_a_worker_loads_ahead_and_without_pytorch(checkpoint):
    load_runtime(checkpoint, "cpu", Precision.INT8, threads=1)
    subprocess.run([sys.executable, "-c", FROM_THE_CACHE, checkpoint.location], check=True)


def test_bfloat16_is_used_and_never_only_claimed(checkpoint, tiles, exact):
    runtime = load_runtime(checkpoint, "cpu", Precision.BFLOAT16, threads=1)
    assert 1e-4 < relative_error(runtime.encode([tiles]), exact) < 0.06


@pytest.mark.parametrize("precision", [Precision.BFLOAT16, Precision.FLOAT16])
def test_half_precision_is_plain_autocast(precision, vit, checkpoint, tiles):
    with torch.no_grad(), torch.autocast("cpu", getattr(torch, precision)):
        expected = vit(normalised(tiles[:2])).last_hidden_state[:, 0].numpy()
    np.testing.assert_allclose(torch_runtime(checkpoint, precision).encode([tiles[:2]]), expected, atol=0.02)


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", id="a_gpu")])
@pytest.mark.parametrize(("times", "expected"), [(1, Precision.FLOAT16), (1e7, Precision.BFLOAT16)])
def test_half_precision_is_checked_and_one_that_overflows_is_passed_over(
    device, times, expected, vit, tiles, exact, tmp_path, request, monkeypatch
):
    """The values of one layer are scaled up, and the next layer scales them back."""
    device, model = request.getfixturevalue(device) if device == "gpu" else device, deepcopy(vit)
    *_, value, output = (one for one in model.encoder.layer[1].attention.modules() if isinstance(one, torch.nn.Linear))
    with torch.no_grad():
        value.weight *= times
        output.weight /= times
    checkpoint = saved(model, tmp_path)
    runtime = checked_runtime(TorchBackend(checkpoint, device, threads=1))
    assert runtime.encode([]).shape == (0, 64)
    features = runtime.encode([tiles[:3], tiles[3:]])
    assert runtime.precision == expected
    assert 1e-4 < relative_error(features, exact) < 0.06

    monkeypatch.setattr(TorchBackend, "exact_features", None)
    again = checked_runtime(TorchBackend(checkpoint, device, threads=1))
    np.testing.assert_array_equal(again.encode([tiles[:3], tiles[3:]]), features)


def test_the_next_precision_is_tried_without_the_compiler(checkpoint, tiles, exact, monkeypatch):
    def broken_compiler(*_):
        raise RuntimeError("Failed to find C compiler.")

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=broken_compiler))
    backend = TorchBackend(checkpoint, "cpu", threads=1, compiled=True)
    backend.runtime(Precision.FLOAT16)
    assert relative_error(backend.runtime(Precision.FLOAT32).encode([tiles]), exact) < 1e-4


def test_the_exact_weights_are_let_go_before_the_first_slide_is_encoded(checkpoint, tiles, tmp_path, monkeypatch):
    def batches():
        yield tiles[:2]
        assert held() is None
        yield tiles[2:4]

    monkeypatch.setenv("SLIDESCRIBE_CACHE", str(tmp_path))
    backend = TorchBackend(checkpoint, "cpu", threads=1)
    runtime, held = checked_runtime(backend), weakref.ref(backend)
    del backend
    assert len(runtime.encode(batches())) == 4


def test_a_module_without_kernels_for_a_cpu_is_checked_on_its_gpu(checkpoint, tiles, exact, monkeypatch):
    def on_a_played_gpu(encoder, module, device, *others):
        if device == "cpu":
            raise NotImplementedError("No operator found")
        return TorchRuntime(encoder, module, "cpu", *others)

    monkeypatch.setattr("slidescribe.features.encoders.torch_runtime.TorchRuntime", on_a_played_gpu)
    assert relative_error(TorchBackend(checkpoint, "cuda:0", threads=1).exact_features(tiles), exact) < 1e-4
    with pytest.raises(SlidescribeError, match=r"No operator found.*Give --precision float16"):
        TorchBackend(checkpoint, "cpu", threads=1).exact_features(tiles)


@pytest.mark.parametrize("message", ["CUDA out of memory.", "MPS backend out of memory", "CUBLAS_STATUS_ALLOC_FAILED"])
def test_running_out_of_memory_shrinks_the_batch(message, checkpoint, tiles, exact):
    runtime = failing(torch_runtime(checkpoint), message, most_tiles=3)
    assert relative_error(runtime.encode([tiles]), exact) < 1e-4
    assert runtime.batch_tiles == 2


@pytest.mark.parametrize("compiled", [False, True])
def test_a_gpu_that_is_really_full_shrinks_the_batch(compiled, gpu, only_room_for, checkpoint, tiles, exact):
    torch.compiler.reset()
    runtime = TorchBackend(checkpoint, gpu, threads=1, compiled=compiled).runtime(Precision.FLOAT32)
    usual, rows = runtime.batch_tiles, np.arange(300) % len(tiles)
    with only_room_for(40e6):
        features = runtime.encode([tiles[rows]])
    assert relative_error(features, exact[rows]) < 1e-3
    assert runtime.batch_tiles < usual


@pytest.mark.parametrize(
    ("message", "cure"), [("CUDA out of memory.", "fewer --workers"), ("CUDA error: launch failure", "Run this again")]
)
def test_a_failed_device_stops_the_batch_and_blames_no_slide(message, cure, checkpoint, tiles):
    with pytest.raises(SlidescribeError, match=cure) as caught:
        failing(torch_runtime(checkpoint), message).encode([tiles])
    assert caught.type is SlidescribeError


def test_a_device_too_full_for_the_weights_does_not_blame_their_files(checkpoint, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(torch.nn.Module, "to", full)
    with pytest.raises(SlidescribeError, match=r"has no memory for .* fewer --workers"):
        load_runtime(checkpoint, "cpu", Precision.FLOAT16, threads=1)


def test_a_fault_that_shows_only_as_features_come_back_blames_no_slide(checkpoint, tiles, monkeypatch):
    class Lost:
        device, is_cuda = "cuda:0", True

        def to(self, *_, **__):
            raise RuntimeError("CUDA error: an illegal memory access was encountered")

    runtime = torch_runtime(checkpoint)
    monkeypatch.setattr(runtime, "_forward", lambda _: Lost())
    with pytest.raises(SlidescribeError, match="Run this again"):
        runtime.encode([tiles])


@pytest.mark.parametrize("fault", [None, OSError("no C compiler"), RuntimeError("CUDA out of memory.")])
def test_one_block_is_compiled_for_one_shape(fault, checkpoint, tiles, exact, monkeypatch):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        if fault:
            raise fault
        return graph.forward

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=backend))
    assert relative_error(torch_runtime(checkpoint, compiled=True).encode([tiles[:11], tiles[11:]]), exact) < 1e-4
    assert len(graphs) == 1


@torch.no_grad()
def test_any_transformers_model_gives_its_own_pooling(tiles, tmp_path):
    model = transformers.ResNetModel(transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]))
    features = load_runtime(saved(model, tmp_path), "cpu", None, threads=1).encode([tiles[:2]])
    np.testing.assert_allclose(features, model(normalised(tiles[:2])).pooler_output.flatten(1), atol=1e-4)


@torch.no_grad()
def test_any_timm_model_is_fed_as_its_own_files_say(tiles, tmp_path):
    inputs = {"mean": COLOURS["image_mean"], "std": COLOURS["image_std"], "input_size": [3, 96, 96], "classifier": "fc"}
    model = timm.create_model("test_resnet").eval()
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "test_resnet", "pretrained_cfg": inputs}))
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    checkpoint, small = find_checkpoint(str(tmp_path)), tiles[:2, :96, :96].copy()
    expected = model.forward_head(model.forward_features(normalised(small)), pre_logits=True)
    np.testing.assert_allclose(load_runtime(checkpoint, "cpu", None, 1).encode([small]), expected, atol=1e-4)
    assert checkpoint.provenance.tile_px == 96


@pytest.mark.parametrize("stray", ["optimizer.safetensors", "._model.safetensors"])
def test_a_copy_is_known_by_the_weights_that_are_loaded(stray, checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint.folder(), tmp_path / "copy")
    (folder / stray).write_bytes(b"other")
    assert find_checkpoint(str(folder)).weights == checkpoint.weights


def test_weights_are_read_once_and_again_after_any_change(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr("slidescribe.features.encoders.checkpoint._COARSEST_CLOCK_S", -1)
    folder = shutil.copytree(checkpoint.folder(), tmp_path / "copy")
    assert find_checkpoint(str(folder)).weights == checkpoint.weights
    with monkeypatch.context() as unread:
        unread.delattr("hashlib.file_digest")
        assert find_checkpoint(str(folder)).weights == checkpoint.weights

    file = folder / "model.safetensors"
    before, changed = file.stat(), file.read_bytes()[:-4] + b"\1\2\3\4"
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_bytes(changed)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert find_checkpoint(str(folder)).weights == hashlib.sha256(changed).hexdigest()


def test_other_weights_with_the_same_path_size_and_times_are_told_apart(checkpoint, vit, tmp_path, monkeypatch):
    monkeypatch.setattr("slidescribe.features.encoders.checkpoint._COARSEST_CLOCK_S", -1)
    file, tuned = saved(vit, tmp_path).folder() / "model.safetensors", deepcopy(vit)
    frozen, stat = file.stat(), type(file).stat
    monkeypatch.setattr(type(file), "stat", lambda path, **options: frozen if path == file else stat(path, **options))
    with torch.no_grad():
        for weight in tuned.encoder.layer[-1].parameters():
            weight += 0.01
    assert saved(tuned, tmp_path).weights == hashlib.sha256(file.read_bytes()).hexdigest() != checkpoint.weights


def brings_code(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "model.Model"}}))


def lacks_a_layer(folder):
    tensors = load_file(folder / "model.safetensors")
    save_file({name: t.clone() for name, t in tensors.items() if "layer.2" not in name}, folder / "other.safetensors")
    (folder / "other.safetensors").replace(folder / "model.safetensors")


@pytest.mark.parametrize("precision", [Precision.FLOAT32, Precision.FLOAT16])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (brings_code, "never runs"),
        (lacks_a_layer, "layer.2"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"version https://git-lfs"), "cannot run"),
        (lambda folder: (folder / "model.safetensors").unlink(), "no weights"),
        (lambda folder: (folder / "config.json").write_text("{"), "config.json"),
    ],
)
def test_an_unfit_model_is_refused(spoil, cause, precision, checkpoint, tmp_path):
    spoil(folder := shutil.copytree(checkpoint.folder(), tmp_path / "copy"))
    with pytest.raises(SlidescribeError, match=cause):
        load_runtime(find_checkpoint(str(folder)), "cpu", precision, threads=1)


def test_a_misspelt_name_gets_a_guess():
    with pytest.raises(SlidescribeError, match="Did you mean virchow2"):
        find_checkpoint("virchov2")
