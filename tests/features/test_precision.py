"""The fast path on a CPU, and its choice of precision. The models are registered modules with random weights."""

import gc
import itertools
import json
import os
import platform
import subprocess
import sys
import weakref

import cv2
import numpy as np
import pytest
import timm
import torch
from timm.layers import SwiGLUPacked

from slidescribe import Normalisation
from slidescribe.features.encoders import cache, folders, graph, int8, openvino_runtime, precision
from slidescribe.features.encoders.checkpoint import Checkpoint, find_checkpoint
from slidescribe.features.encoders.converted import ConvertedEncoder
from slidescribe.features.encoders.drawn_tiles import drawn_tiles, faded
from slidescribe.features.encoders.openvino_import import ov
from slidescribe.features.encoders.openvino_runtime import has_bfloat16_units
from slidescribe.features.encoders.pruning import prune_unused_tokens
from slidescribe.features.encoders.registry import Encoder
from slidescribe.features.encoders.runtime import Precision
from slidescribe.features.encoders.selection import load_runtime

SIDE_PX, WIDTH = 64, 96
UNCHANGED = Normalisation((0, 0, 0), (1, 1, 1))
on_x86 = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="int8 is chosen on x86")


@pytest.fixture(autouse=True)
def caches(tmp_path, monkeypatch):
    monkeypatch.setenv("SLIDESCRIBE_CACHE", str(tmp_path / "private"))
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "shared"))
    monkeypatch.setattr(openvino_runtime, "_LEAST_BYTES_WORTH_ROUNDING", 0)


@pytest.fixture
def small(tiles):
    return tiles[:, :SIDE_PX, :SIDE_PX].copy()


def vit(**more):
    torch.manual_seed(0)
    shape = {"img_size": SIDE_PX, "embed_dim": WIDTH, "depth": 2, "num_heads": 2, "global_pool": "avg"}
    return timm.create_model("vit_tiny_patch16_224", num_classes=0, **shape | more).eval()


def registered(module):
    row = Encoder("mine", tile_px=SIDE_PX, normalisation=UNCHANGED, load=lambda _: module)
    return Checkpoint(row, "mine", "1", "weights")


@torch.no_grad()
def exact(module, tiles):
    return module(torch.from_numpy(tiles).permute(0, 3, 1, 2) / 255).numpy()


def error(features, expected):
    return np.linalg.norm(features - expected) / np.linalg.norm(expected - expected.mean(axis=0))


@torch.no_grad()
def with_outliers(times):
    """Two channels of every token are far larger than the rest, which the layer norms' gains then restore."""
    model = vit()
    model.pos_embed[..., [3, 40]] = torch.tensor([times, -times]) / 4
    for norm in (layer for layer in model.modules() if isinstance(layer, torch.nn.LayerNorm)):
        norm.weight.fill_(times / WIDTH**0.5)[[3, 40]] = 0
    return model


@on_x86
@pytest.mark.parametrize("more", [{}, {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU, "init_values": 0.5}])
def test_a_registered_module_runs_in_int8_and_the_choice_is_kept(more, small, tmp_path, monkeypatch):
    module = vit(**more)
    runtime = load_runtime(registered(module), "cpu", None, threads=1)
    assert runtime.encode([]).shape == (0, WIDTH)
    features = runtime.encode([small[:1], small[1:]])
    assert runtime.precision == Precision.INT8
    assert 1e-3 < error(features, exact(module, small)) < 0.2

    monkeypatch.setattr(precision, "_choose", None)
    assert np.array_equal(load_runtime(registered(module), "cpu", None, threads=1).encode([small]), features)
    assert not (tmp_path / "shared").exists()


@on_x86
def test_int8_bears_outliers_and_is_refused_where_they_are_too_large(small, tmp_path):
    chosen = []
    for times in (20, 3000):
        module = with_outliers(times)
        runtime = load_runtime(registered(module), "cpu", None, threads=1)
        assert error(runtime.encode([small]), exact(module, small)) < 0.3
        chosen.append(runtime.precision)
    assert chosen[0] == Precision.INT8 != chosen[1]
    forced = load_runtime(registered(module), "cpu", Precision.INT8, threads=1)
    assert error(forced.encode([small]), exact(module, small)) > 0.5
    assert {json.loads(path.read_bytes())["precision"] for path in tmp_path.rglob("*.json")} == {*chosen}


@on_x86
def test_a_graph_that_cannot_be_rounded_takes_the_next_precision(small, monkeypatch, caplog):
    def refuse(*_):
        raise RuntimeError("no such kernel")

    monkeypatch.setattr("slidescribe.features.encoders.int8.quantised", refuse)
    runtime = load_runtime(registered(module := vit()), "cpu", None, threads=1)
    assert error(runtime.encode([small]), exact(module, small)) < 0.2
    assert runtime.precision != Precision.INT8
    assert "cannot run in int8 (no such kernel)" in caplog.text


@on_x86
def test_dinov2_small_stays_within_the_tolerance_on_faded_fat(shared_data):
    """It is the palest tissue that passes for adequate, and this encoder is not checked on any slide."""
    checkpoint = find_checkpoint("dinov2-small")
    rounded, whole = (load_runtime(checkpoint, "cpu", one, threads=1) for one in (None, Precision.FLOAT32))
    assert rounded.precision == Precision.INT8
    drawn = whole.encode([drawn_tiles(precision.DRAWN_TILES, 224)])
    for name, strength in itertools.product(("RM2N", "WWYW"), (0.2, 0.5)):
        fat = cv2.imread(str(shared_data / "scanners" / "gtex_fat" / f"GTEX-{name}.jpg"))[:448, :896, ::-1]
        pale = faded(fat.reshape(2, 224, 4, 224, 3).swapaxes(1, 2).reshape(8, 224, 224, 3), [strength])
        assert precision.deviation(rounded.encode([pale]), whole.encode([pale]), drawn) < precision.TOLERANCE


@on_x86
@pytest.mark.parametrize(
    ("more", "is_folded"),
    [({}, True), ({"reg_tokens": 2}, True), ({"class_token": False}, True), ({"pre_norm": True}, False)],
)
def test_patches_are_embedded_and_rotated_in_one_step_where_that_is_linear(more, is_folded, small):
    module = vit(**more)
    rounded = ConvertedEncoder(registered(module), 1, module).graph(Precision.INT8)
    kinds = [node.get_type_name() for node in rounded.get_ordered_ops()]
    assert ("MatMul" not in kinds[: kinds.index("FakeQuantize")]) == is_folded
    assert error(run(rounded, small), exact(module, small)) < 0.2


@on_x86
def test_faint_tiles_run_in_float32_unless_they_are_few(small):
    checkpoint = registered(module := vit())
    runtime = load_runtime(checkpoint, "cpu", None, threads=1)
    runtime.encode([small])
    assert runtime.precision == Precision.INT8
    stained = drawn_tiles(16, SIDE_PX)
    stained[:, ::2] //= 2
    for later in (runtime, load_runtime(checkpoint, "cpu", None, threads=1)):
        for faint, in_float32 in (([5], []), ([1, 4, 5, 11, 12, 15], [1, 4, 5, 11, 12, 15]), (range(16), range(16))):
            tiles = stained.copy()
            tiles[faint] = faded(tiles[faint], [0.05])
            errors = np.abs(later.encode([tiles[:8], tiles[:0], tiles[8:]]) - exact(module, tiles)).max(axis=1)
            assert np.flatnonzero(errors < 1e-4).tolist() == list(in_float32)


def test_a_cpu_that_is_limited_to_avx2_is_another_kind_and_has_no_bfloat16(monkeypatch):
    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA", raising=False)
    unlimited = cache.cpu_kind()
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "avx2")
    assert cache.cpu_kind() != unlimited
    assert not has_bfloat16_units()


def test_a_large_constant_in_the_features_hides_no_error():
    tissue, drawn, noise = np.random.default_rng(0).normal(size=(3, 200, 16))
    assert precision.deviation(tissue + 1000 + noise / 2, tissue + 1000, drawn + 1000) == pytest.approx(0.5, abs=0.03)


def test_a_convolutional_network_is_not_called_int8(small):
    module = timm.create_model("test_resnet", num_classes=0).eval()
    runtime = load_runtime(registered(module), "cpu", None, threads=1)
    assert error(runtime.encode([small]), exact(module, small)) < 0.3
    assert runtime.precision in (Precision.FLOAT32, *[Precision.BFLOAT16] * has_bfloat16_units())


@pytest.mark.parametrize(("block", "streams"), [("Block", [(4, 4)]), ("ResPostBlock", [])])
def test_stages_give_what_the_whole_does_and_only_a_stream_read_through_norms_is_rotated(
    block, streams, small, monkeypatch
):
    monkeypatch.setattr(graph, "_STAGE_BYTES", 1)
    module = vit(block_fn=getattr(timm.models.vision_transformer, block))
    encoder = ConvertedEncoder(registered(module), 1, module)
    whole = encoder.graph(Precision.FLOAT32)
    found = graph.residual_streams(graph.linear_layers(whole))
    assert [(len(stream.readers), len(stream.writers)) for stream in found] == streams
    assert error(encoder.exact_features(small), exact(module, small)) < 1e-3
    assert error(load_runtime(encoder.checkpoint, "cpu", Precision.INT8, 1).encode([small]), exact(module, small)) < 0.2


def run(converted, tiles):
    model = ov.Core().compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1})
    return np.concatenate([model(tile[None])[0] for tile in tiles])


def rows_multiplied(converted):
    products = (node for node in converted.get_ordered_ops() if node.get_type_name() in ("MatMul", "Convolution"))
    return [node.output(0).shape[3 if node.get_type_name() == "Convolution" else -2] for node in products]


class FirstOf(torch.nn.Module):
    """Takes the first token after `mix`, which needs the others."""

    def __init__(self, mix):
        super().__init__()
        self.mix = mix

    def forward(self, pixels):
        return self.mix(pixels[:, 0] * 3)[:, 0]


@pytest.mark.parametrize(
    ("module", "products_pruned"),
    [
        (vit(global_pool="token"), 5),
        (vit(global_pool="token", mlp_layer=SwiGLUPacked, act_layer=torch.nn.SiLU, reg_tokens=2), 5),
        (vit(), 0),
        (FirstOf(lambda tokens: tokens.softmax(1)), 0),
        (FirstOf(lambda tokens: tokens - tokens.amax(1, keepdim=True)), 0),
        (FirstOf(lambda tokens: tokens.transpose(1, 2) * tokens), 0),
        (FirstOf(lambda tokens: (tokens + 1).reshape(len(tokens), 32, -1)), 0),
        (FirstOf(lambda tokens: torch.nn.functional.layer_norm(tokens, (SIDE_PX, SIDE_PX))), 0),
    ],
)
def test_pruning_spares_the_last_blocks_other_tokens_and_changes_no_feature(module, products_pruned, small):
    converted = ConvertedEncoder(registered(module), 1, module).graph(Precision.FLOAT32)
    before = rows_multiplied(converted).count(1)
    prune_unused_tokens(converted)
    assert rows_multiplied(converted).count(1) - before == products_pruned
    np.testing.assert_allclose(run(converted, small[:3]), exact(module, small[:3]), atol=1e-4)


ON_AVX2 = """
import sys
import numpy as np
from slidescribe.features.encoders import int8
from slidescribe.features.encoders.openvino_import import ov
assert int8.pairs_overflow()
model = ov.Core().compile_model("model.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
np.save("features.npy", np.concatenate([model(tile[None])[0] for tile in np.load("tiles.npy")]))
"""


@on_x86
@pytest.mark.parametrize("block", ["Block", "ResPostBlock"])
@torch.no_grad()
def test_dense_activations_and_weights_do_not_overflow_on_avx2(block, small, tmp_path):
    module = vit(block_fn=getattr(timm.models.vision_transformer, block))
    for mlp in (one.mlp for one in module.blocks):
        mlp.fc1.bias.fill_(2)
        mlp.fc2.weight.copy_(mlp.fc2.weight.sign() / 50)
    module.blocks[-1].mlp.fc2.weight[:] = module.blocks[-1].mlp.fc2.weight[:, :1].clone() / 10
    np.save(tmp_path / "tiles.npy", small)
    errors = {}
    for may_overflow in (True, False):
        whole = ConvertedEncoder(registered(module), 1, module).graph(Precision.FLOAT32)
        ov.save_model(int8.quantised(whole, may_overflow, 1), tmp_path / "model.xml", compress_to_fp16=False)
        limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
        subprocess.run([sys.executable, "-c", ON_AVX2], cwd=tmp_path, env=limited, check=True)
        errors[may_overflow] = error(np.load(tmp_path / "features.npy"), exact(module, small))
    assert errors[True] < 0.2 < 0.5 < errors[False]


class Brightest(torch.nn.Module):
    def __init__(self, power=1):
        super().__init__()
        self.power = power

    def forward(self, pixels):
        return pixels.amax(dim=(2, 3)) ** self.power


class ThroughNumpy(torch.nn.Module):
    def forward(self, pixels):
        return pixels.mean(dim=(2, 3)) + float(pixels.numpy().std()) * (len(pixels) == 1)


def test_a_module_that_changes_under_one_name_is_converted_again(small):
    for module in (Brightest(), Brightest(power=3)):
        features = load_runtime(registered(module), "cpu", Precision.FLOAT32, threads=1).encode([small])
        np.testing.assert_allclose(features, exact(module, small), atol=1e-5)


def test_a_module_that_a_graph_cannot_follow_runs_in_pytorch_and_says_so(small, caplog):
    features = load_runtime(registered(ThroughNumpy()), "cpu", None, threads=1).encode([small])
    np.testing.assert_allclose(features, exact(ThroughNumpy(), small), atol=1e-5)
    assert "runs in PyTorch" in caplog.text


@on_x86
def test_nothing_in_the_shared_cache_depends_on_the_slide(small, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "folder", lambda _: tmp_path)
    monkeypatch.setattr("slidescribe.features.encoders.torch_models.load_module", lambda *_: vit())
    from_the_hub, contents = Checkpoint(Encoder("tiny", tile_px=SIDE_PX), "lab/tiny", "c" * 40, "weights"), []
    for user, slide in (("one", small[:8]), ("other", 255 - small[8:])):
        monkeypatch.setenv("SLIDESCRIBE_CACHE", str(tmp_path / user))
        monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / f"shared-by-{user}"))
        load_runtime(from_the_hub, "cpu", None, threads=1).encode([slide])
        files = sorted(path for path in folders.shared_folder().rglob("*.*") if path.suffix != ".lock")
        assert [path.name for path in files] == ["model.bin", "model.xml"] * 2
        contents.append([path.read_bytes() for path in files if path.suffix == ".bin"])
        assert folders.private_folder().stat().st_mode & 0o077 == 0
    assert contents[0] == contents[1]


def test_the_module_is_freed_as_soon_as_it_is_converted(tmp_path, monkeypatch):
    def load(*_):
        loaded.append(weakref.ref((module := vit()).pos_embed))
        return module

    monkeypatch.setattr(Checkpoint, "folder", lambda _: tmp_path)
    monkeypatch.setattr("slidescribe.features.encoders.torch_models.load_module", load)
    checkpoint, loaded = Checkpoint(Encoder("tiny", tile_px=SIDE_PX), "lab/tiny", "c" * 40, "weights"), []
    gc.disable()
    try:
        ConvertedEncoder(checkpoint, threads=1).graph(Precision.FLOAT32)
        assert [weights() for weights in loaded] == [None]
    finally:
        gc.enable()


def test_without_any_cache_that_can_be_written_it_still_runs(small, tmp_path):
    (tmp_path / "private").touch()
    assert load_runtime(registered(Brightest()), "cpu", None, threads=1).encode([small]).shape == (len(small), 3)
