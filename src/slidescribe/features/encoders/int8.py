"""A vision transformer in 8-bit integers, which CPUs multiply two to four times as fast as float32.

DINOv2 has a few channels a hundred times larger than the rest, and plain rounding erases the rest. Three known remedies
are combined: tokens are rotated so that no channel stands out (as in QuaRot), the other inputs trade range with their
weights (SmoothQuant), and each weight's rounding error is made up for by those not yet rounded (GPTQ).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidescribe.features.encoders.openvino_import import ops, ov
from slidescribe.features.encoders.registry import Pooling
from slidescribe.features.encoders.vit import Floats, Linear, Vit
from slidescribe.features.encoders.vit_graph import Input, Node, build_graph, floats, integers, multiply_floats

VERSION = 1
"""Raise it with any change to the graph, so that cached ones are made again."""

_CALIBRATION_TILES = 12
_DAMPING = 0.3
"""Far above GPTQ's usual 0.01, because the calibration tiles are only drawn."""
_MOST_SMOOTHING = 10.0
_STANDARD_DEVIATIONS_KEPT = 4.0
_LEAST_GELU = -0.17
_BYTE, _SIGNED_BYTE = 255, 127
_HAEMATOXYLIN, _EOSIN = (0.65, 0.70, 0.29), (0.12, 0.90, 0.30)


def build_int8_graph(vit: Vit, pooling: Pooling, input_steps: int) -> Any:
    """`input_steps` is what `usable_input_steps` gives on the CPU that will run the graph."""
    vit = vit.rotated(_rotation_keeping_means(len(vit.class_token)))
    moments = iter(_input_moments(vit, pooling))

    def multiply(tokens: Node, layer: Linear, kind: Input) -> Node:
        if kind == Input.STANDARDISED:
            return _multiply_standardised(tokens, layer, next(moments), input_steps)
        if kind == Input.ATTENDED:
            return _multiply_attended(tokens, layer, next(moments), input_steps)
        return _multiply_activated(tokens, layer, next(moments))

    return build_graph(vit, pooling, multiply)


def usable_input_steps(core: Any) -> int:
    """Steps on either side of zero. A CPU without VNNI adds pairs of products in 16 bits, which full bytes overflow."""
    shape = (1, 4, 64)
    tokens = ops.parameter(shape, np.float32)
    product = _product(tokens, np.full((16, shape[-1]), _SIGNED_BYTE), np.ones(16), np.zeros(16))
    probe = core.compile_model(ov.Model([product], [tokens]), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    exact = np.allclose(probe(np.full(shape, _BYTE, np.float32))[0], shape[-1] * _BYTE * _SIGNED_BYTE)
    return _SIGNED_BYTE if exact else _SIGNED_BYTE // 2


def _multiply_standardised(tokens: Node, layer: Linear, moments: Floats, steps: int) -> Node:
    """Rotated and standardised, values are close to normal, so one fixed step serves every token."""
    step = _STANDARD_DEVIATIONS_KEPT / steps
    weights, scales = _rounded(layer.weight, moments)
    in_steps = ops.add(ops.multiply(tokens, floats(1 / step)), floats(steps))
    return _product(in_steps, weights, scales * step, layer.bias - steps * step * scales * weights.sum(1))


def _multiply_attended(tokens: Node, layer: Linear, moments: Floats, steps: int) -> Node:
    """Each token has its own range, on both sides of zero."""
    gains, weights, scales = _smoothed(layer, moments)
    tokens = ops.multiply(tokens, floats(gains))
    reach = _largest(ops.abs(tokens))
    in_steps = ops.add(ops.multiply(tokens, ops.divide(floats(steps), reach)), floats(steps))
    product = _product(in_steps, weights, scales / steps, -scales * weights.sum(1))
    return ops.add(ops.multiply(product, reach), floats(layer.bias))


def _multiply_activated(tokens: Node, layer: Linear, moments: Floats) -> Node:
    """Each token has its own range, above GELU's minimum. So few values are large that pairs do not overflow."""
    gains, weights, scales = _smoothed(layer, moments)
    tokens = ops.multiply(ops.subtract(tokens, floats(_LEAST_GELU)), floats(gains))
    reach = _largest(tokens)
    in_steps = ops.multiply(tokens, ops.divide(floats(_BYTE), reach))
    product = _product(in_steps, weights, scales / _BYTE, np.zeros_like(scales))
    return ops.add(ops.multiply(product, reach), floats(layer.bias + _LEAST_GELU * scales * (weights @ gains)))


def _largest(tokens: Node) -> Node:
    return ops.maximum(ops.reduce_max(tokens, integers(2), True), floats(1e-6))


def _product(in_steps: Node, weights: NDArray[Any], scales: Floats, bias: Floats) -> Node:
    """Round the tokens to bytes and multiply. On AVX2, OpenVINO does that twice as fast as a 1 x 1 convolution."""
    rounded = ops.fake_quantize(in_steps, floats(0), floats(_BYTE), floats(0), floats(_BYTE), _BYTE + 1)
    image = ops.transpose(ops.unsqueeze(rounded, integers(1)), integers(0, 3, 1, 2))
    kernel = ops.convert(ops.constant(np.ascontiguousarray(weights[:, :, None, None], np.int8)), "f32")
    kernel = ops.multiply(kernel, floats(scales[:, None, None, None]))
    product = ops.add(ops.convolution(image, kernel, [1, 1], [0, 0], [0, 0], [1, 1]), floats(bias[None, :, None, None]))
    return ops.squeeze(ops.transpose(product, integers(0, 2, 3, 1)), integers(1))


def _smoothed(layer: Linear, moments: Floats) -> tuple[Floats, Floats, Floats]:
    """Gains that even out the input channels against their weights, then those weights rounded, and their scales."""
    sizes = np.sqrt(np.diag(moments))
    gains = np.sqrt(np.linalg.norm(layer.weight, axis=0) / (sizes + np.median(sizes)))
    gains = np.clip(gains / np.median(gains), 1 / _MOST_SMOOTHING, _MOST_SMOOTHING)
    return gains, *_rounded(layer.weight / gains, moments * np.outer(gains, gains))


def _rounded(weight: Floats, moments: Floats) -> tuple[Floats, Floats]:
    """Whole-number weights and a scale for each output, for the least error on inputs with these second moments."""
    scales = np.maximum(np.abs(weight).max(axis=1), 1e-12) / _SIGNED_BYTE
    factor = np.linalg.cholesky(moments + _DAMPING * np.diag(moments).mean() * np.eye(len(moments)))
    feedback = np.ascontiguousarray((factor / np.diag(factor)).T, np.float32)
    exact = np.ascontiguousarray(weight.T / scales, np.float32)
    errors = np.zeros_like(exact)
    for channel in reversed(range(len(exact))):
        wanted = exact[channel] + feedback[channel, channel + 1 :] @ errors[channel + 1 :]
        errors[channel] = exact[channel] - np.rint(wanted).clip(-_SIGNED_BYTE, _SIGNED_BYTE)
    return np.rint(exact - errors).T, scales


def _rotation_keeping_means(width: int) -> Floats:
    random = np.random.default_rng(0)

    def basis_starting_with_ones() -> Floats:
        basis = np.linalg.qr(np.column_stack([np.ones(width), random.normal(size=(width, width - 1))])).Q
        return np.asarray(basis * np.sign(basis[0]), np.float32)

    return basis_starting_with_ones() @ basis_starting_with_ones().T


def _input_moments(vit: Vit, pooling: Pooling) -> list[Floats]:
    """The second moments of what each layer is fed, in the order in which `build_graph` comes to the layers."""
    inputs: list[Node] = []

    def multiply(tokens: Node, layer: Linear, kind: Input) -> Node:
        inputs.append(tokens)
        return multiply_floats(tokens, layer)

    tile = build_graph(vit, pooling, multiply).get_parameters()
    distinct = list(dict.fromkeys(inputs))
    model = ov.Core().compile_model(ov.Model(distinct, tile), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    sums: dict[Node, Any] = dict.fromkeys(distinct, 0)
    for pixels in _drawn_tiles(vit.tile_px):
        for node, (tokens,) in zip(distinct, model(pixels[None]).to_tuple(), strict=True):
            sums[node] += tokens.T @ tokens
    return [sums[node] for node in inputs]


def _drawn_tiles(side_px: int) -> Iterator[NDArray[np.uint8]]:
    """Clouds of noise with the colours and grain of H&E. They keep patients' tissue out of the cached model."""
    random = np.random.default_rng(0)
    frequencies = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side_px)] * 2))

    def cloud(grain_px: float) -> Floats:
        spectrum = np.fft.fft2(random.normal(size=frequencies.shape)) / (1 + (frequencies * grain_px) ** 2) ** 1.5
        values = np.fft.ifft2(spectrum).real
        return np.asarray((values - values.mean()) / values.std())

    between = random.uniform
    for _ in range(_CALIBRATION_TILES):
        tissue = np.clip(2 * (cloud(between(20, 120)) + between(0, 2.5)), 0, 1)
        nuclei = np.clip(3 * (cloud(between(8, 25)) + 0.6 * cloud(80) - between(0.3, 1.6)), 0, 1)
        haematoxylin = tissue * (between(0.05, 0.4) + nuclei * between(0.6, 1.6)) * np.exp(0.25 * cloud(4))
        eosin = tissue * between(0.3, 1) * np.exp(0.35 * cloud(between(4, 15)))
        density = np.multiply.outer(haematoxylin, _HAEMATOXYLIN) + np.multiply.outer(eosin, _EOSIN)
        light = between(230, 255) * np.exp(-density) + random.normal(0, 2, density.shape)
        yield light.clip(0, 255).astype(np.uint8)
