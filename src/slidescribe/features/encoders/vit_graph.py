"""A vision transformer as an OpenVINO graph that takes one tile, so that no tile can depend on another."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slidescribe.features.encoders.openvino_import import ops, ov
from slidescribe.features.encoders.registry import Pooling
from slidescribe.features.encoders.vit import MID_GREY, Block, Linear, Vit

Node = Any


class Input(Enum):
    """What a layer inside a block is fed, which decides how that is best rounded."""

    STANDARDISED = auto()
    ATTENDED = auto()
    ACTIVATED = auto()


Multiply = Callable[[Node, Linear, Input], Node]


def floats(values: ArrayLike) -> Node:
    return ops.constant(np.asarray(values, np.float32, order="C"))


def integers(*values: int) -> Node:
    return ops.constant(np.array(values, np.int64))


def multiply_floats(tokens: Node, layer: Linear, _: Input | None = None) -> Node:
    return ops.add(ops.matmul(tokens, floats(layer.weight), False, True), floats(layer.bias))


def build_graph(vit: Vit, pooling: Pooling, multiply: Multiply = multiply_floats) -> Any:
    """From (1, side, side, 3) bytes to (1, width). `multiply` builds the matrix products inside the blocks."""
    tile = ops.parameter([1, vit.tile_px, vit.tile_px, 3], np.uint8)
    tokens = ops.concat([floats(vit.class_token[None, None]), multiply_floats(_patches(tile, vit), vit.patches)], 1)
    for block in vit.blocks:
        tokens = ops.add(tokens, _attention(_standardised(tokens, vit), block, vit.heads, multiply))
        hidden = ops.gelu(multiply(_standardised(tokens, vit), block.expand, Input.STANDARDISED), "erf")
        tokens = ops.add(tokens, multiply(hidden, block.contract, Input.ACTIVATED))
    pooled = multiply_floats(_pooled(_standardised(tokens, vit), pooling), vit.output)
    return ov.Model([ops.reshape(pooled, integers(1, -1), False)], [tile])


def _patches(tile: Node, vit: Vit) -> Node:
    per_side, patch_px = vit.tile_px // vit.patch_px, vit.patch_px
    whole = ops.slice(tile, integers(0, 0), integers(*[per_side * patch_px] * 2), integers(1, 1), integers(1, 2))
    grid = ops.reshape(whole, integers(per_side, patch_px, per_side, patch_px * 3), False)
    patches = ops.reshape(ops.transpose(grid, integers(0, 2, 1, 3)), integers(1, per_side**2, -1), False)
    return ops.subtract(ops.convert(patches, "f32"), floats(MID_GREY))


def _standardised(tokens: Node, vit: Vit) -> Node:
    return ops.mvn(tokens, integers(2), True, vit.epsilon, "inside_sqrt")


def _attention(tokens: Node, block: Block, heads: int, multiply: Multiply) -> Node:
    def by_head(layer: Linear) -> Node:
        split = ops.reshape(multiply(tokens, layer, Input.STANDARDISED), integers(0, 0, heads, -1), True)
        return ops.transpose(split, integers(0, 2, 1, 3))

    width = len(block.query.bias)
    query = by_head(block.query.scaled(np.full(width, (width / heads) ** -0.5, np.float32)))
    weights = ops.softmax(ops.matmul(query, by_head(block.key), False, True), 3)
    attended = ops.transpose(ops.matmul(weights, by_head(block.value), False, False), integers(0, 2, 1, 3))
    return multiply(ops.reshape(attended, integers(0, 0, -1), True), block.project, Input.ATTENDED)


def _pooled(tokens: Node, pooling: Pooling) -> Node:
    class_token, patches = ops.variadic_split(tokens, 1, integers(1, -1)).outputs()
    if pooling == Pooling.CLASS_AND_MEAN:
        return ops.concat([class_token, ops.reduce_mean(patches, integers(1), True)], 1)
    return class_token
