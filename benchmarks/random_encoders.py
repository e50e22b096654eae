"""Encoders' architectures with random weights, which take as long to run as the real ones."""

import json

import timm
from safetensors.torch import save_file
from transformers import Dinov2Config, Dinov2Model

from slidescribe.features.encoders.registry import ENCODERS
from slidescribe.features.encoders.torch_models import timm_arguments

ARCHITECTURES = {
    "dinov2-small": {"hidden_size": 384, "num_hidden_layers": 12, "num_attention_heads": 6},
    "midnight": {"hidden_size": 1536, "num_hidden_layers": 40, "num_attention_heads": 24, "use_swiglu_ffn": True},
    "kaiko-s16": "vit_small_patch16_224",
    "uni": "vit_large_patch16_224",
    "h-optimus-0": "vit_giant_patch14_reg4_dinov2",
}
_LAYER_SCALE = 0.3


def write_encoder(folder):
    """For the row that the folder is named after."""
    architecture = ARCHITECTURES[folder.name]
    if isinstance(architecture, dict):
        Dinov2Model(Dinov2Config(image_size=518, **architecture)).save_pretrained(folder)
        return
    arguments = {"img_size": 224} | timm_arguments(ENCODERS[folder.name])
    if "init_values" in arguments:
        arguments["init_values"] = _LAYER_SCALE  # At its first value, 1e-5, no block would change anything.
    model = timm.create_model(architecture, **arguments)
    folder.mkdir(parents=True)
    config = {"architecture": architecture, "model_args": {"img_size": 224}, "pretrained_cfg": {}}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
