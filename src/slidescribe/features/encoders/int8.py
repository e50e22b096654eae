"""Any converted encoder's linear layers in 8-bit integers, which CPUs multiply two to four times as fast as float32.

Vision transformers have a few channels a hundred times larger than the rest, and plain rounding erases the rest. Three
known remedies are combined: tokens are rotated so that no channel stands out (as in QuaRot), the other inputs trade
range with their weights (SmoothQuant), and each weight's rounding error is made up for by those not yet rounded (GPTQ).
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidescribe.features.encoders.drawn_tiles import drawn_tiles, faded
from slidescribe.features.encoders.graph import (
    Floats,
    Graph,
    Linear,
    Node,
    ResidualStream,
    Value,
    floats,
    integers,
    kind_of,
    linear_layers,
    residual_streams,
    rewire,
    run_in_stages,
)
from slidescribe.features.encoders.openvino_import import ops, ov
from slidescribe.features.encoders.pruning import prune_unused_tokens

VERSION = 5
"""Raise it with any change to the graph, so that cached ones are made again."""

_CALIBRATION_TILES = 12
_CALIBRATION_STAINS = (1, 0.1, 1, 0.03, 1, 0.3)
"""Fat and faded tissue are nearly bare glass, and excite other channels than a full stain does."""
_GLASS, _MOST_FOLDING_ERROR = 232, 1e-3
_DAMPING = 0.3
"""Far above GPTQ's usual 0.01, because the calibration tiles are only drawn."""
_CHANNELS_A_BLOCK = 64
_MOST_SMOOTHING = 10.0
_STANDARD_DEVIATIONS_KEPT = 4.0
_LEAST_GELU = -0.17
_LEAST_REACH = 1e-6
_BYTE, _SIGNED_BYTE = 255, 127
_STEPS = range(128, _BYTE, 14)
"""Into how many a layer's input range may be cut. The fewest never overflow, and an even count keeps zero exact."""
_LARGEST_PAIR = 2**15 - 1
_SAMPLED_TOKENS, _SAMPLED_OUTPUTS = 64, 256


def quantised(graph: Graph, may_overflow: bool, threads: int) -> Graph:
    """Rewrite a float32 graph. `may_overflow` is what `pairs_overflow` gives on the CPU that will run it."""
    layers = linear_layers(graph)
    streams = residual_streams(layers)
    tiles = faded(drawn_tiles(_CALIBRATION_TILES, graph.input().shape[1]), _CALIBRATION_STAINS)
    products: dict[Linear, Node] = {}
    for inputs in run_in_stages(graph, tiles, [layer.input for layer in layers], threads, "Rounding the encoder"):
        for value, tokens in inputs.items():
            readers = [layer for layer in layers if layer.input == value]
            products |= _rounded_layers(readers, tokens.reshape(-1, tokens.shape[-1]), streams, may_overflow)
    for stream in streams:
        rotation = _rotation_keeping_means([*stream.start.shape][-1])
        folded = _rotated_patches(graph, stream.start, rotation, tiles[:1]) if stream is streams[0] else None
        for value, matrix, ready in ((stream.start, rotation, folded), (stream.end, rotation.T, None)):
            rewire(value.get_target_inputs(), (ready or ops.matmul(value, floats(matrix), False, True)).output(0))
    for layer, product in products.items():
        rewire(layer.output.get_target_inputs(), product.output(0))
    rounded = ov.Model(graph.get_results(), graph.get_parameters())
    prune_unused_tokens(rounded)
    return rounded


@cache
def pairs_overflow() -> bool:
    """A CPU without VNNI adds pairs of products in 16 bits, which full bytes overflow."""
    shape = (1, 4, 64)
    tokens = ops.parameter(shape, np.float32)
    product = _product(tokens, np.full((16, shape[-1]), _SIGNED_BYTE), np.ones(16), np.zeros(16))
    probe = ov.Core().compile_model(ov.Model([product], [tokens]), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return not np.allclose(probe(np.full(shape, _BYTE, np.float32))[0], shape[-1] * _BYTE * _SIGNED_BYTE)


def _rotated_patches(graph: Graph, tokens: Value, rotation: Floats, tile: NDArray[np.uint8]) -> Node | None:
    """The first tokens, rotated, as those of bare glass plus one convolution of the tile's difference from glass.

    In bfloat16 that difference is exact, where normalising, embedding and rotating would each round a pale tile's
    detail away. None unless the tokens are a linear map of patches, after any class and register tokens.
    """
    pixels = graph.get_parameters()[0]
    found = [node for node in ov.Model([tokens], [pixels]).get_ordered_ops() if node.get_type_name() == "Convolution"]
    if len(found) != 1 or len(tokens.shape) != 3 or len(found[0].output(0).shape) != 4:
        return None
    (normalised, kernel), (_, width, rows, columns) = found[0].input_values(), found[0].output(0).shape
    others = tokens.shape[1] - rows * columns
    if others < 0 or width != tokens.shape[2] or normalised.shape[1] != 3 or kind_of(kernel) != "Constant":
        return None

    def exact(value: Value, of: NDArray[np.uint8]) -> Floats:
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
        return np.asarray(ov.Core().compile_model(ov.Model([value], [pixels]), "CPU", settings)(of)[0])

    glass = np.full_like(tile, _GLASS)
    gains = (exact(normalised, glass) - exact(normalised, 0 * glass))[..., :1, :1] / _GLASS
    weights = np.tensordot(rotation, kernel.get_node().data * gains, 1)
    difference = ops.transpose(ops.subtract(ops.convert(pixels, "f32"), floats(_GLASS)), integers(0, 3, 1, 2))
    layout = found[0].get_attributes()
    patches = ops.convolution(
        difference, floats(weights), *(layout[name] for name in ("strides", "pads_begin", "pads_end", "dilations"))
    )
    patches = ops.transpose(ops.reshape(patches, integers(1, width, -1), False), integers(0, 2, 1))
    if others:
        patches = ops.concat([floats(np.zeros((1, others, width))), patches], 1)
    if patches.shape != tokens.shape:
        return None
    of_glass, expected = (exact(tokens, one) @ rotation.T for one in (glass, tile))
    folded = ops.add(patches, floats(of_glass))
    error = np.linalg.norm(exact(folded.output(0), tile) - expected)
    return folded if error <= _MOST_FOLDING_ERROR * np.linalg.norm(expected - of_glass) else None


def _rounded_layers(
    layers: Sequence[Linear], tokens: Floats, streams: Sequence[ResidualStream], may_overflow: bool
) -> dict[Linear, Node]:
    """The layers that share one input, such as an attention's query, key and value."""
    is_rotated = any(layers[0] in stream.readers for stream in streams)
    if is_rotated:
        tokens = tokens @ _rotation_keeping_means(tokens.shape[1]).T
    moments, products = tokens.T @ tokens, {}
    sample = tokens[_spaced(len(tokens), _SAMPLED_TOKENS)] if may_overflow else tokens[:0]
    for layer in layers:
        weight, bias = layer.weight_and_bias()
        if any(layer in stream.writers for stream in streams):
            rotation = _rotation_keeping_means(len(bias))
            weight, bias = rotation @ weight, rotation @ bias
        if is_rotated:
            weight = weight @ _rotation_keeping_means(tokens.shape[1]).T
            products[layer] = _multiply_standardised(layer.input, weight, bias, moments, sample)
        elif kind_of(layer.input) == "Gelu":
            products[layer] = _multiply_activated(layer.input, weight, bias, moments, sample)
        else:
            products[layer] = _multiply_signed(layer.input, weight, bias, moments, sample)
    return products


def _multiply_standardised(tokens: Value, weight: Floats, bias: Floats, moments: Floats, sample: Floats) -> Node:
    """Rotated and standardised, values are close to normal, so one fixed step serves every token."""
    weights, scales = _rounded(weight, moments)
    zero = _best_steps((sample / _STANDARD_DEVIATIONS_KEPT + 1) / 2, weights) // 2
    step = _STANDARD_DEVIATIONS_KEPT / zero
    in_steps = ops.add(ops.multiply(tokens, floats(1 / step)), floats(zero))
    return _product(in_steps, weights, scales * step, bias - zero * step * scales * weights.sum(1))


def _multiply_signed(tokens: Value, weight: Floats, bias: Floats, moments: Floats, sample: Floats) -> Node:
    """Each token has its own range, on both sides of zero."""
    gains, weights, scales = _smoothed(weight, moments)
    zero = _best_steps((_over_largest(sample * gains) + 1) / 2, weights) // 2
    tokens = ops.multiply(tokens, floats(gains))
    reach = _largest(ops.abs(tokens))
    in_steps = ops.add(ops.multiply(tokens, ops.divide(floats(zero), reach)), floats(zero))
    product = _product(in_steps, weights, scales / zero, -scales * weights.sum(1))
    return ops.add(ops.multiply(product, reach), floats(bias))


def _multiply_activated(tokens: Value, weight: Floats, bias: Floats, moments: Floats, sample: Floats) -> Node:
    """Each token has its own range, above GELU's minimum."""
    gains, weights, scales = _smoothed(weight, moments)
    steps = _best_steps(_over_largest((sample - _LEAST_GELU) * gains), weights)
    tokens = ops.multiply(ops.subtract(tokens, floats(_LEAST_GELU)), floats(gains))
    reach = _largest(tokens)
    in_steps = ops.multiply(tokens, ops.divide(floats(steps), reach))
    product = _product(in_steps, weights, scales / steps, np.zeros_like(scales))
    return ops.add(ops.multiply(product, reach), floats(bias + _LEAST_GELU * scales * (weights @ gains)))


def _best_steps(sample: Floats, weights: Floats) -> int:
    """More steps round finer, and overflow more often. Take those with the least error from both.

    `sample` has tokens as shares of their range, from 0 to 1. It is empty for a CPU that never overflows.
    """
    if not len(sample):
        return _STEPS[-1]
    weights = weights[_spaced(len(weights), _SAMPLED_OUTPUTS)]
    input_pairs, weight_pairs = (of[:, : of.shape[1] // 2 * 2].reshape(len(of), -1, 2) for of in (sample, weights))
    outputs, pairs = np.nonzero(np.abs(weight_pairs).sum(axis=2) * _BYTE > _LARGEST_PAIR)
    sums = np.abs(np.einsum("tpi,pi->tp", input_pairs[:, pairs], weight_pairs[outputs, pairs]))
    sums, rounding = sums[sums * _BYTE > _LARGEST_PAIR], len(sample) * np.square(weights).sum() / 12
    return min(_STEPS, key=lambda steps: rounding / steps**2 + np.square((sums - _LARGEST_PAIR / steps).clip(0)).sum())


def _spaced(length: int, count: int) -> NDArray[np.intp]:
    return np.linspace(0, length - 1, min(length, count)).astype(np.intp)


def _over_largest(tokens: Floats) -> Floats:
    return np.asarray(tokens / np.abs(tokens).max(axis=1, keepdims=True, initial=_LEAST_REACH))


def _largest(tokens: Node) -> Node:
    return ops.maximum(ops.reduce_max(tokens, integers(len(tokens.shape) - 1), True), floats(_LEAST_REACH))


def _product(in_steps: Node, weights: NDArray[Any], scales: Floats, bias: Floats) -> Node:
    """Round the tokens to bytes and multiply. On AVX2, OpenVINO does that twice as fast as a 1 x 1 convolution."""
    *leading, channels = in_steps.shape
    rounded = ops.fake_quantize(in_steps, floats(0), floats(_BYTE), floats(0), floats(_BYTE), _BYTE + 1)
    image = ops.transpose(ops.reshape(rounded, integers(1, 1, -1, channels), False), integers(0, 3, 1, 2))
    kernel = ops.convert(ops.constant(np.ascontiguousarray(weights[:, :, None, None], np.int8)), "f32")
    kernel = ops.multiply(kernel, floats(scales[:, None, None, None]))
    product = ops.add(ops.convolution(image, kernel, [1, 1], [0, 0], [0, 0], [1, 1]), floats(bias[None, :, None, None]))
    return ops.reshape(ops.transpose(product, integers(0, 2, 3, 1)), integers(*leading, -1), False)


def _smoothed(weight: Floats, moments: Floats) -> tuple[Floats, Floats, Floats]:
    """Gains that even out the input channels against their weights, then those weights rounded, and their scales."""
    sizes = np.sqrt(np.diag(moments))
    gains = np.sqrt((np.linalg.norm(weight, axis=0) + 1e-12) / (sizes + np.median(sizes) + 1e-12))
    gains = np.clip(gains / np.median(gains), 1 / _MOST_SMOOTHING, _MOST_SMOOTHING)
    return gains, *_rounded(weight / gains, moments * np.outer(gains, gains))


def _rounded(weight: Floats, moments: Floats) -> tuple[Floats, Floats]:
    """Whole-number weights and a scale for each output, for the least error on inputs with these second moments."""
    from scipy.linalg import cholesky  # NumPy's works in float64, which takes a third of all the rounding's time.

    scales = np.maximum(np.abs(weight).max(axis=1), 1e-12) / _SIGNED_BYTE
    damping = (_DAMPING * np.diag(moments).mean() + 1e-12) * np.eye(len(moments), dtype=np.float32)
    factor = cholesky(moments + damping, lower=True)
    feedback = np.ascontiguousarray((factor / np.diag(factor)).T, np.float32)
    exact = np.ascontiguousarray(weight.T / scales, np.float32)
    errors = np.zeros_like(exact)
    for end in range(len(exact), 0, -_CHANNELS_A_BLOCK):
        start = max(0, end - _CHANNELS_A_BLOCK)
        block = exact[start:end] + feedback[start:end, end:] @ errors[end:]
        for channel in reversed(range(start, end)):
            wanted = block[channel - start] + feedback[channel, channel + 1 : end] @ errors[channel + 1 : end]
            errors[channel] = exact[channel] - np.rint(wanted).clip(-_SIGNED_BYTE, _SIGNED_BYTE)
    return np.rint(exact - errors).T, scales


@cache
def _rotation_keeping_means(width: int) -> Floats:
    """Layer norm commutes only with a rotation that keeps (1, ..., 1)."""
    random = np.random.default_rng(0)

    def basis_starting_with_ones() -> Floats:
        basis = np.linalg.qr(np.column_stack([np.ones(width), random.normal(size=(width, width - 1))])).Q
        return np.asarray(basis * np.sign(basis[0]), np.float32)

    return basis_starting_with_ones() @ basis_starting_with_ones().T
