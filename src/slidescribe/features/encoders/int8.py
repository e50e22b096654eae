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

from slidescribe.features.encoders.drawn_tiles import drawn_tiles
from slidescribe.features.encoders.graph import (
    Floats,
    Graph,
    Linear,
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

Node = Any

VERSION = 3
"""Raise it with any change to the graph, so that cached ones are made again."""

_CALIBRATION_TILES = 12
_DAMPING = 0.3
"""Far above GPTQ's usual 0.01, because the calibration tiles are only drawn."""
_CHANNELS_A_BLOCK = 64
_MOST_SMOOTHING = 10.0
_STANDARD_DEVIATIONS_KEPT = 4.0
_LEAST_GELU = -0.17
_BYTE, _SIGNED_BYTE = 255, 127
_STEPS_THAT_NEVER_OVERFLOW = 64
_STEPS_WITHOUT_VNNI = 96
"""Half a byte would never overflow, but rounding to it costs more than the rare overflows of this do."""


def quantised(graph: Graph, input_steps: int, threads: int) -> Graph:
    """Rewrite a float32 graph. `input_steps` is what `usable_input_steps` gives on the CPU that will run it."""
    layers = linear_layers(graph)
    streams = residual_streams(layers)
    if not streams and input_steps < _SIGNED_BYTE:
        input_steps = _STEPS_THAT_NEVER_OVERFLOW  # Tokens that are not rotated are lopsided, and would overflow often.
    tiles = drawn_tiles(_CALIBRATION_TILES, graph.input().shape[1])
    products: dict[Linear, Node] = {}
    for inputs in run_in_stages(graph, tiles, [layer.input for layer in layers], threads, "Rounding the encoder"):
        for value, tokens in inputs.items():
            readers = [layer for layer in layers if layer.input == value]
            products |= _rounded_layers(readers, tokens.reshape(-1, tokens.shape[-1]), streams, input_steps)
    for stream in streams:
        rotation = _rotation_keeping_means([*stream.start.shape][-1])
        for value, matrix in ((stream.start, rotation), (stream.end, rotation.T)):
            rewire(value.get_target_inputs(), ops.matmul(value, floats(matrix), False, True).output(0))
    for layer, product in products.items():
        rewire(layer.output.get_target_inputs(), product.output(0))
    return ov.Model(graph.get_results(), graph.get_parameters())


@cache
def usable_input_steps() -> int:
    """Steps on either side of zero. A CPU without VNNI adds pairs of products in 16 bits, which full bytes overflow."""
    shape = (1, 4, 64)
    tokens = ops.parameter(shape, np.float32)
    product = _product(tokens, np.full((16, shape[-1]), _SIGNED_BYTE), np.ones(16), np.zeros(16))
    probe = ov.Core().compile_model(ov.Model([product], [tokens]), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    exact = np.allclose(probe(np.full(shape, _BYTE, np.float32))[0], shape[-1] * _BYTE * _SIGNED_BYTE)
    return _SIGNED_BYTE if exact else _STEPS_WITHOUT_VNNI


def _rounded_layers(
    layers: Sequence[Linear], tokens: Floats, streams: Sequence[ResidualStream], steps: int
) -> dict[Linear, Node]:
    """The layers that share one input, such as an attention's query, key and value."""
    is_rotated = any(layers[0] in stream.readers for stream in streams)
    if is_rotated:
        tokens = tokens @ _rotation_keeping_means(tokens.shape[1]).T
    moments, products = tokens.T @ tokens, {}
    for layer in layers:
        weight, bias = layer.weight_and_bias()
        if any(layer in stream.writers for stream in streams):
            rotation = _rotation_keeping_means(len(bias))
            weight, bias = rotation @ weight, rotation @ bias
        if is_rotated:
            weight = weight @ _rotation_keeping_means(tokens.shape[1]).T
            products[layer] = _multiply_standardised(layer.input, weight, bias, moments, steps)
        elif kind_of(layer.input) == "Gelu":
            products[layer] = _multiply_activated(layer.input, weight, bias, moments, steps)
        else:
            products[layer] = _multiply_signed(layer.input, weight, bias, moments, steps)
    return products


def _multiply_standardised(tokens: Value, weight: Floats, bias: Floats, moments: Floats, steps: int) -> Node:
    """Rotated and standardised, values are close to normal, so one fixed step serves every token."""
    step = _STANDARD_DEVIATIONS_KEPT / steps
    weights, scales = _rounded(weight, moments)
    in_steps = ops.add(ops.multiply(tokens, floats(1 / step)), floats(steps))
    return _product(in_steps, weights, scales * step, bias - steps * step * scales * weights.sum(1))


def _multiply_signed(tokens: Value, weight: Floats, bias: Floats, moments: Floats, steps: int) -> Node:
    """Each token has its own range, on both sides of zero."""
    gains, weights, scales = _smoothed(weight, moments)
    tokens = ops.multiply(tokens, floats(gains))
    reach = _largest(ops.abs(tokens))
    in_steps = ops.add(ops.multiply(tokens, ops.divide(floats(steps), reach)), floats(steps))
    product = _product(in_steps, weights, scales / steps, -scales * weights.sum(1))
    return ops.add(ops.multiply(product, reach), floats(bias))


def _multiply_activated(tokens: Value, weight: Floats, bias: Floats, moments: Floats, steps: int) -> Node:
    """Each token has its own range, above GELU's minimum. So few values are large that pairs do not overflow."""
    top = 2 * steps if steps == _STEPS_THAT_NEVER_OVERFLOW else _BYTE
    gains, weights, scales = _smoothed(weight, moments)
    tokens = ops.multiply(ops.subtract(tokens, floats(_LEAST_GELU)), floats(gains))
    reach = _largest(tokens)
    in_steps = ops.multiply(tokens, ops.divide(floats(top), reach))
    product = _product(in_steps, weights, scales / top, np.zeros_like(scales))
    return ops.add(ops.multiply(product, reach), floats(bias + _LEAST_GELU * scales * (weights @ gains)))


def _largest(tokens: Node) -> Node:
    return ops.maximum(ops.reduce_max(tokens, integers(len(tokens.shape) - 1), True), floats(1e-6))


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
    scales = np.maximum(np.abs(weight).max(axis=1), 1e-12) / _SIGNED_BYTE
    damping = (_DAMPING * np.diag(moments).mean() + 1e-12) * np.eye(len(moments), dtype=np.float32)
    factor = np.linalg.cholesky(moments + damping)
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
