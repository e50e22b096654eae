"""A DINOv2 vision transformer as plain matrices, read without PyTorch.

Whatever is linear is folded into the matrix next to it: the colours' normalisation, the gain and shift of each layer
norm, and layer scale. What is left to compute is matrix products, attention, GELU and bare standardisation.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file

from slidescribe.features.encoders.checkpoint import read_config
from slidescribe.features.encoders.registry import Encoder

Floats = NDArray[np.floating[Any]]

MID_GREY = 128
"""Subtracted from the pixels first, so that reduced precision loses nothing to a large offset."""

_WEIGHTS = "model.safetensors"
_FIRST_QUERY_BIAS = "encoder.layer.0.attention.attention.query.bias"


@dataclass(frozen=True)
class Linear:
    weight: Floats
    """(outputs, inputs)"""
    bias: Floats

    def after(self, norm: "Linear") -> "Linear":
        """This layer with a layer norm's gain and shift, which are vectors, taken in."""
        return Linear(self.weight * norm.weight, self.bias + self.weight @ norm.bias)

    def scaled(self, gains: Floats) -> "Linear":
        return Linear(self.weight * gains[:, None], self.bias * gains)

    def reading(self, rotation: Floats) -> "Linear":
        return Linear(self.weight @ rotation.T, self.bias)

    def writing(self, rotation: Floats) -> "Linear":
        return Linear(rotation @ self.weight, self.bias @ rotation.T)


@dataclass(frozen=True)
class Block:
    query: Linear
    key: Linear
    value: Linear
    project: Linear
    expand: Linear
    contract: Linear

    def rotated(self, rotation: Floats) -> "Block":
        query, key, value, expand = (one.reading(rotation) for one in (self.query, self.key, self.value, self.expand))
        return Block(query, key, value, self.project.writing(rotation), expand, self.contract.writing(rotation))


@dataclass(frozen=True)
class Vit:
    tile_px: int
    patch_px: int
    heads: int
    epsilon: float
    patches: Linear
    """Its bias has a row for each patch: the position embedding."""
    class_token: Floats
    blocks: tuple[Block, ...]
    output: Linear

    def rotated(self, rotation: Floats) -> Self:
        """The same function with its tokens in another basis. Layer norm needs a rotation that keeps (1, ..., 1)."""
        return replace(
            self,
            patches=self.patches.writing(rotation),
            class_token=rotation @ self.class_token,
            blocks=tuple(block.rotated(rotation) for block in self.blocks),
            output=self.output.reading(rotation),
        )


def is_plain_dinov2(folder: Path) -> bool:
    config = read_config(folder)
    if config.get("model_type") != "dinov2" or config.get("use_swiglu_ffn") or config.get("hidden_act") != "gelu":
        return False
    if not (folder / _WEIGHTS).is_file():
        return False
    with safe_open(folder / _WEIGHTS, "numpy") as file:
        names = file.keys()
        return _FIRST_QUERY_BIAS in names and bool(file.get_slice(_FIRST_QUERY_BIAS).get_dtype() == "F32")


def read_dinov2(folder: Path, encoder: Encoder) -> Vit:
    config, tensors = read_config(folder), load_file(folder / _WEIGHTS)
    positions = tensors["embeddings.position_embeddings"][0]
    patches, final_norm = _patches(tensors, encoder), _layer(tensors, "layernorm")
    per_side = encoder.tile_px // config["patch_size"]
    return Vit(
        tile_px=encoder.tile_px,
        patch_px=config["patch_size"],
        heads=config["num_attention_heads"],
        epsilon=config["layer_norm_eps"],
        patches=Linear(patches.weight, patches.bias + _resampled(positions[1:], per_side)),
        class_token=tensors["embeddings.cls_token"].ravel() + positions[0],
        blocks=tuple(_block(tensors, f"encoder.layer.{number}") for number in range(config["num_hidden_layers"])),
        output=Linear(np.diag(final_norm.weight), final_norm.bias),
    )


def _layer(tensors: Mapping[str, Floats], name: str) -> Linear:
    return Linear(tensors[f"{name}.weight"], tensors[f"{name}.bias"])


def _block(tensors: Mapping[str, Floats], block: str) -> Block:
    def layer(name: str) -> Linear:
        return _layer(tensors, f"{block}.{name}")

    return Block(
        query=layer("attention.attention.query").after(layer("norm1")),
        key=layer("attention.attention.key").after(layer("norm1")),
        value=layer("attention.attention.value").after(layer("norm1")),
        project=layer("attention.output.dense").scaled(tensors[f"{block}.layer_scale1.lambda1"]),
        expand=layer("mlp.fc1").after(layer("norm2")),
        contract=layer("mlp.fc2").scaled(tensors[f"{block}.layer_scale2.lambda1"]),
    )


def _patches(tensors: Mapping[str, Floats], encoder: Encoder) -> Linear:
    """The patch convolution as a matrix over a patch's bytes (row, column, colour), less mid grey."""
    convolution = _layer(tensors, "embeddings.patch_embeddings.projection")
    width, _, rows, columns = convolution.weight.shape
    mean, std = (np.tile(colour, rows * columns) for colour in (encoder.normalisation.mean, encoder.normalisation.std))
    matrix = Linear(convolution.weight.transpose(0, 2, 3, 1).reshape(width, -1), convolution.bias)
    return matrix.after(Linear(1 / (255 * std), (MID_GREY / 255 - mean) / std))


def _resampled(positions: Floats, per_side: int) -> Floats:
    """OpenCV's bicubic kernel is PyTorch's."""
    stored = round(len(positions) ** 0.5)
    planes = np.ascontiguousarray(positions.T).reshape(-1, stored, stored)
    return np.stack([cv2.resize(p, (per_side, per_side), interpolation=cv2.INTER_CUBIC).ravel() for p in planes], 1)
