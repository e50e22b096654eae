"""Each row loads its published architecture and feeds it as its card says. The weights are random."""

import json
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from timm.layers import SwiGLUPacked
from transformers import Dinov2Config, Dinov2Model

from slidescribe.errors import SlidescribeError
from slidescribe.features.compatibility import difference
from slidescribe.features.encoders.checkpoint import Checkpoint, find_checkpoint
from slidescribe.features.encoders.converted import ConvertedEncoder
from slidescribe.features.encoders.graph import linear_layers, residual_streams
from slidescribe.features.encoders.pruning import prune_unused_tokens
from slidescribe.features.encoders.registry import ENCODERS, encoder_named
from slidescribe.features.encoders.runtime import Precision
from slidescribe.features.encoders.selection import load_runtime
from slidescribe.features.encoders.torch_runtime import TorchBackend, TorchRuntime

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HALVES = (0.5,) * 3, (0.5,) * 3
BIOPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
SWIGLU = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}
SCALED = {"init_values": 1e-5}
SMALL_WIDTH = 48


class Card(NamedTuple):
    architecture: str
    config: dict
    """What its config.json holds."""
    call: dict
    """What its card passes to timm besides."""
    colours: tuple = IMAGENET
    first_patch: int | None = None
    """Where the tokens start that are averaged beside the class token."""


def dinov2(width, depth, heads, patch_px=14, **more):
    sizes = {"hidden_size": width, "num_hidden_layers": depth, "num_attention_heads": heads, "patch_size": patch_px}
    return {"image_size": 518, **sizes, **more}


VIRCHOW = {"img_size": 224, "mlp_ratio": 5.3375, "global_pool": "", "dynamic_img_size": True, **SCALED}
UNI2 = {"depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 5.33334, "no_embed_class": True, "reg_tokens": 8}
OPTIMUS = Card("vit_giant_patch14_reg4_dinov2", {"img_size": 224}, SCALED, BIOPTIMUS)
CARDS = {
    "midnight": Card("dinov2", dinov2(1536, 40, 24, use_swiglu_ffn=True), {}, HALVES, 1),
    "h-optimus-0": OPTIMUS,
    "h-optimus-1": OPTIMUS,
    "h0-mini": Card("vit_base_patch14_reg4_dinov2", {"img_size": 224, "mlp_ratio": 5.33334}, SWIGLU, BIOPTIMUS),
    "uni": Card("vit_large_patch16_224", {}, SCALED),
    "uni2-h": Card("vit_giant_patch14_224", {}, UNI2 | SCALED | SWIGLU),
    "virchow": Card("vit_huge_patch14_224", VIRCHOW, SWIGLU, first_patch=1),
    "virchow2": Card("vit_huge_patch14_224", VIRCHOW | {"reg_tokens": 4}, SWIGLU, first_patch=5),
    "virchow2-cls": Card("vit_huge_patch14_224", VIRCHOW | {"reg_tokens": 4}, SWIGLU),
    "gigapath-flash": Card("vit_small_patch16_224", {}, {"mlp_ratio": 2048 / 384} | SCALED | SWIGLU),
    "prov-gigapath": Card("vit_giant_patch14_dinov2", {"img_size": 224, "patch_size": 16, "mlp_ratio": 5.33334}, {}),
    "phikon-v2": Card("dinov2", dinov2(1024, 24, 16, 16, image_size=224), {}),
    **{
        f"kaiko-{size[0]}{px}": Card(f"vit_{size}_patch{px}_224", {}, {}, HALVES)
        for size in ("small", "base")
        for px in (16, 8)
    },
    "dinov2-small": Card("dinov2", dinov2(384, 12, 6), {}, first_patch=1),
    "dinov2-base": Card("dinov2", dinov2(768, 12, 12), {}, first_patch=1),
}


def build(card, small):
    """The model, its config.json, and the arguments that shrank it."""
    if card.architecture == "dinov2":
        shrunk = {"hidden_size": SMALL_WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2} if small else {}
        config = Dinov2Config(**card.config | shrunk)
        return Dinov2Model(config).eval(), config.to_dict(), {}
    shrunk = {"embed_dim": SMALL_WIDTH, "depth": 1, "num_heads": 2} if small else {}
    model = timm.create_model(card.architecture, **card.config | card.call | shrunk, num_classes=0, weight_init="skip")
    return model.eval(), timm_config(card.architecture, card.config, input_size=[3, 224, 224]), shrunk


def timm_config(architecture, arguments, **described):
    return {"architecture": architecture, "model_args": arguments, "pretrained_cfg": described}


def save(model, config, folder):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    return find_checkpoint(str(folder))


def normalised(tiles, colours):
    mean, std = torch.tensor(colours)
    return ((torch.from_numpy(tiles) / 255 - mean) / std).permute(0, 3, 1, 2)


@torch.no_grad()
def small_copy(name, folder):
    """A row's model with random weights, and its checkpoint. A transformer has one narrow block."""
    torch.manual_seed(0)
    if name == "resnet50":
        model = timm.create_model("resnet50").eval()
        return model, save(model, timm_config("resnet50", {}, classifier="fc"), folder / name)
    model, config, shrunk = build(CARDS[name], small=True)
    for weight in model.parameters():
        weight.normal_(0, 0.2)
    if name == "gigapath-flash":
        config["architecture"] = "gigapath_tile_enc_dinov2s"  # Which only its owner's package gives timm.
    checkpoint, row = save(model, config, folder / name), ENCODERS[name]
    assert checkpoint.encoder == row
    return model, replace(checkpoint, encoder=replace(row, timm_arguments={**row.timm_arguments, **shrunk}))


@pytest.mark.parametrize("name", [name for name in ENCODERS if name != "resnet50"])
@torch.no_grad()
def test_a_row_gives_what_its_card_does(name, tiles, tmp_path):
    card, row = CARDS[name], ENCODERS[name]
    model, checkpoint = small_copy(name, tmp_path)
    runtime = load_runtime(checkpoint, "cpu", Precision.FLOAT32, threads=1)
    features = runtime.encode([tiles[:2]])
    assert not isinstance(runtime, TorchRuntime)

    pixels = normalised(tiles[:2], card.colours)
    tokens = model(pixels).last_hidden_state if card.architecture == "dinov2" else model.forward_features(pixels)
    pooled = [tokens[:, 0], *([tokens[:, card.first_patch :].mean(1)] if card.first_patch else [])]
    np.testing.assert_allclose(features, torch.cat(pooled, 1), atol=1e-4)

    # What int8's accuracy and speed rest on: tokens that can be rotated, and a last block that spares unused ones.
    graph = ConvertedEncoder(checkpoint, threads=1).graph(Precision.FLOAT32)
    assert [len(stream.writers) for stream in residual_streams(linear_layers(graph))] == [2]
    last_output = linear_layers(graph)[-1].output
    prune_unused_tokens(graph)
    assert (last_output.shape[1] == 1) == (card.first_patch is None)

    with torch.device("meta"):
        weights = [*build(card, small=False)[0].parameters()]
    assert sum(weight.numel() for weight in weights) / 1e6 == pytest.approx(row.million_parameters, abs=1)
    assert len(pooled) * weights[0].shape[-1] == row.width


def test_a_timm_model_that_lacks_a_weight_is_refused(tmp_path):
    model, checkpoint = small_copy("resnet50", tmp_path)
    weights = {name: weight for name, weight in model.state_dict().items() if name != "layer2.0.conv1.weight"}
    save_file(weights, checkpoint.folder() / "model.safetensors")
    with pytest.raises(SlidescribeError, match=r"lack layer2\.0\.conv1"):
        load_runtime(find_checkpoint(checkpoint.location), "cpu", None, threads=1)


def test_virchow2s_two_poolings_are_never_mixed():
    both, alone = (Checkpoint(ENCODERS[name], "", "1", "same").provenance for name in ("virchow2", "virchow2-cls"))
    assert difference(both, alone) == "pooling cls, not cls+mean"
    assert encoder_named("paige-ai/Virchow2").name == "virchow2"


@torch.no_grad()
def test_resnet50_is_cut_after_its_third_stage(tiles, tmp_path):
    model, checkpoint = small_copy("resnet50", tmp_path)
    features = load_runtime(checkpoint, "cpu", Precision.FLOAT32, threads=1).encode([tiles[:1]])
    stages = torch.nn.Sequential(*[*model.children()][:7])
    np.testing.assert_allclose(features, stages(normalised(tiles[:1], IMAGENET)).mean((2, 3)), atol=1e-4)
    assert features.shape == (1, ENCODERS["resnet50"].width)


@pytest.mark.parametrize("name", ENCODERS)
def test_a_gpu_gives_what_a_cpu_does(name, gpu, tiles, tmp_path, caplog):
    def error(precision, **options):
        runtime = load_runtime(checkpoint, gpu, precision, threads=1, **options)
        rows = np.arange(2 * runtime.batch_tiles + 3) % len(exact)
        return np.linalg.norm(runtime.encode([tiles[rows]]) - exact[rows]) / np.linalg.norm(exact[rows])

    torch.compiler.reset()
    caplog.set_level("INFO", "slidescribe")
    _, checkpoint = small_copy(name, tmp_path)
    exact = TorchBackend(checkpoint, "cpu", threads=1).exact_features(tiles[:7])
    assert error(Precision.BFLOAT16) < 0.05
    assert error(Precision.FLOAT16) < 0.005
    assert error(None, long_job=True) < 0.005
    assert "uncompiled" not in caplog.text
    assert error(Precision.FLOAT32) < 2e-5
