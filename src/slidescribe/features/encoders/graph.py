"""Reading a converted encoder's graph: its linear layers and residual streams, and running it a stage at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slidescribe.features.encoders.openvino_import import ops, ov
from slidescribe.progress import track

Floats = NDArray[np.floating[Any]]
Graph = Any
"""An OpenVINO model from one tile, (1, side, side, 3) bytes, to its features, (1, width)."""
Node = Any
Value = Any
"""A node's output."""

_STAGE_BYTES = 100e6


@dataclass(frozen=True, eq=False)
class Linear:
    """A product with a matrix, together with the gains and shifts before and after it, such as a layer norm's."""

    input: Value
    output: Value
    matrix: Floats
    """(outputs, inputs). It is a view of the graph's file, and takes no memory."""
    before: Sequence[Value]
    """The results of the gains and shifts between `input` and the product, the last one first."""
    after: Sequence[Value]

    def weight_and_bias(self) -> tuple[Floats, Floats]:
        weight = self.matrix
        bias: Floats = np.zeros(len(weight), np.float32)
        for step in self.before:
            _, vector = _vector_operands(step)
            weight, bias = (weight, bias + weight @ vector) if kind_of(step) == "Add" else (weight * vector, bias)
        for step in self.after:
            _, vector = _vector_operands(step)
            weight, bias = (
                (weight, bias + vector) if kind_of(step) == "Add" else (weight * vector[:, None], bias * vector)
            )
        return weight, bias


@dataclass(frozen=True)
class ResidualStream:
    """Tokens that only linear layers add to, and that only linear layers read, through a layer norm."""

    start: Value
    end: Value
    readers: Sequence[Linear]
    writers: Sequence[Linear]


def floats(values: ArrayLike) -> Any:
    return ops.constant(np.asarray(values, np.float32, order="C"))


def integers(*values: int) -> Any:
    return ops.constant(np.array(values, np.int64))


def kind_of(value: Value) -> str:
    return str(value.get_node().get_type_name())


def weight_bytes(nodes: Iterable[Any]) -> int:
    return sum(node.get_byte_size() for node in nodes if node.get_type_name() == "Constant")


def rewire(inputs: Iterable[Any], source: Value) -> None:
    for one in inputs:
        one.replace_source_output(source)


def linear_layers(graph: Graph) -> list[Linear]:
    """Those that act on many tokens, in the order in which they run."""
    layers = []
    for node in graph.get_ordered_ops():
        if node.get_type_name() != "MatMul" or node.get_attributes() != {"transpose_a": False, "transpose_b": True}:
            continue
        (first, matrix), last, before, after = node.input_values(), node.output(0), [], []
        if kind_of(matrix) != "Constant" or len(matrix.shape) != 2 or np.prod([*first.shape][:-1]) == 1:
            continue
        while _is_gain_or_shift(first):
            before.append(first)
            first, _ = _vector_operands(first)
        while len(following := _consumers(last)) == 1 and _is_gain_or_shift(following[0]):
            after.append(last := following[0])
        layers.append(Linear(first, last, matrix.get_node().data, before, after))
    # Of two layers in a row, each would claim what lies between them.
    claimed = {step for layer in layers for step in layer.after}
    return [layer for layer in layers if claimed.isdisjoint(layer.before)]


def residual_streams(layers: Sequence[Linear]) -> list[ResidualStream]:
    streams: list[ResidualStream] = []
    for writer in layers:
        total, *others = _consumers(writer.output)
        if others or kind_of(total) != "Add":
            continue
        tokens = next((value for value in total.get_node().input_values() if value != writer.output), total)
        norms = [value for value in _consumers(tokens) if value != total]
        readers = [layer for layer in layers if layer.input in norms]
        if (
            tokens.shape == writer.output.shape
            and len(norms) == 1
            and _is_layer_norm(norms[0])
            and _count_readers(norms[0]) == len(readers)
        ):
            so_far = streams.pop() if streams and streams[-1].end == tokens else ResidualStream(tokens, tokens, (), ())
            streams.append(ResidualStream(so_far.start, total, (*so_far.readers, *readers), (*so_far.writers, writer)))
    return streams


def run_in_stages(
    graph: Graph, tiles: NDArray[np.uint8], wanted: Sequence[Value], threads: int, label: str
) -> Iterator[Mapping[Value, Floats]]:
    """Yield the wanted values in float32, for all tiles together, a few at a time.

    A compiled graph holds a copy of its weights, so only one stage is compiled at a time.
    """
    core, start, fed = ov.Core(), graph.get_parameters()[0].output(0), list(tiles[:, None])
    stages = [*_stages(graph)]
    for computed in track(stages, label, len(stages)):
        end, parameter, consumers = (
            computed[-1],
            ops.parameter(start.shape, start.element_type),
            start.get_target_inputs(),
        )
        outputs = [*(value for value in computed[:-1] if value in wanted), end]
        rewire(consumers, parameter.output(0))
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        stage = core.compile_model(ov.Model(outputs, [parameter]), "CPU", settings)
        rewire(consumers, start)
        results = dict(zip(outputs, zip(*(stage(one).to_tuple() for one in fed), strict=True), strict=True))
        start, fed = end, list(results[end])
        yield {value: np.concatenate(arrays) for value, arrays in results.items() if value in wanted}


def _stages(graph: Graph) -> Iterator[list[Value]]:
    """What each stage computes from the tile. It ends on the only value that later stages need."""
    tile = graph.get_parameters()[0].output(0)
    uses_left, stage, size_bytes = {tile: len(tile.get_target_inputs())}, [], 0
    for node in graph.get_ordered_ops():
        size_bytes += weight_bytes([node])
        used = [value for value in node.input_values() if value in uses_left]
        if not used or node.get_type_name() == "Result":
            continue
        for value in used:
            uses_left[value] -= 1
        uses_left |= {value: len(value.get_target_inputs()) for value in node.outputs()}
        uses_left = {value: uses for value, uses in uses_left.items() if uses}
        stage += node.outputs()
        if size_bytes >= _STAGE_BYTES and [*uses_left] == stage[-1:]:
            yield stage
            stage, size_bytes = [], 0
    if stage:
        yield stage


def _consumers(value: Value) -> list[Value]:
    return [one.get_node().output(0) for one in value.get_target_inputs()]


def _count_readers(value: Value) -> int:
    return sum(_count_readers(one) if _is_gain_or_shift(one) else 1 for one in _consumers(value))


def _is_layer_norm(value: Value) -> bool:
    """Whether it standardises each token across its channels."""
    if kind_of(value) != "MVN" or not value.get_node().get_attributes()["normalize_variance"]:
        return False
    return value.get_node().input_value(1).get_node().data.ravel().tolist() in ([-1], [len(value.shape) - 1])


def _is_gain_or_shift(value: Value) -> bool:
    if kind_of(value) not in ("Add", "Multiply"):
        return False
    other, constant = _constant_last(value)
    channels = [*other.shape][-1:]
    return kind_of(constant) == "Constant" and [*constant.shape][-1:] == channels == [np.prod([*constant.shape])]


def _vector_operands(gain_or_shift: Value) -> tuple[Value, Floats]:
    other, constant = _constant_last(gain_or_shift)
    return other, constant.get_node().data.ravel()


def _constant_last(value: Value) -> list[Value]:
    return sorted(value.get_node().input_values(), key=lambda operand: kind_of(operand) == "Constant")
