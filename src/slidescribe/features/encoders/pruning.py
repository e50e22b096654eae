"""Dropping the work that pooling throws away: past the last keys and values, only the class token may be needed."""

from collections import defaultdict
from math import prod

from slidescribe.features.encoders.graph import Graph, Node, Value, integers, kind_of
from slidescribe.features.encoders.openvino_import import ops

_ELEMENTWISE = {"Abs", "Add", "Divide", "FakeQuantize", "Gelu", "Maximum", "Multiply", "Subtract", "Swish"}


def prune_unused_tokens(graph: Graph) -> None:
    """Where only the first entry along an axis of a value is ever read, compute only that."""
    read_along: dict[Value, set[int | None]] = defaultdict(set)  # None stands for a reader of the whole.
    pruned: dict[Node, tuple[int, dict[int, int]]] = {}
    for node in reversed(graph.get_ordered_ops()):
        axes = {axis for output in node.outputs() for axis in read_along[output]}
        axis, input_axes = axes.pop() if len(axes) == 1 else None, _gathered_axis(node)
        if not input_axes and axis is not None and (input_axes := _input_axes(node, axis)):
            pruned[node] = axis, input_axes
        for number, value in enumerate(node.input_values()):
            read_along[value].add(input_axes.get(number))
    outputs = {output for node in pruned for output in node.outputs()}
    for node, (axis, input_axes) in pruned.items():
        if node.get_type_name() == "Reshape":
            shape = [1 if number == axis else size for number, size in enumerate(node.output(0).shape)]
            node.input(1).replace_source_output(integers(*shape).output(0))
        for number, input_axis in input_axes.items():
            if (value := node.input_value(number)) not in outputs:
                first = ops.gather(value, integers(0), integers(input_axis))
                node.input(number).replace_source_output(first.output(0))
    graph.validate_nodes_and_infer_types()


def _gathered_axis(node: Node) -> dict[int, int]:
    """As `_input_axes`, for a node that takes the first of many entries."""
    if node.get_type_name() != "Gather" or _constant(node, 1) != [0] or not (axes := _constant(node, 2)):
        return {}
    shape = [*node.input_value(0).shape]
    return {0: axes[0] % len(shape)} if shape[axes[0]] > 1 else {}


def _input_axes(node: Node, axis: int) -> dict[int, int]:
    """By input, the axis whose first entry gives the output's first along `axis`. Empty where entries may mix."""
    kind, shape = node.get_type_name(), [*node.output(0).shape]
    shapes, from_end = [[*value.shape] for value in node.input_values()], axis - len(shape)
    if kind in _ELEMENTWISE:
        return {n: len(s) + from_end for n, s in enumerate(shapes) if len(s) >= -from_end and s[from_end] > 1}
    if kind == "Transpose" and (order := _constant(node, 1)):
        return {0: order[axis]}
    if kind == "Reshape":
        place = prod(shape[:axis]), shape[axis]
        places = [(prod(shapes[0][:number]), size) for number, size in enumerate(shapes[0])]
        return {0: places.index(place)} if place in places else {}
    if not shapes or len(shapes[0]) != len(shape) or shapes[0][axis] != shape[axis]:
        return {}
    if kind == "MatMul":
        is_apart = from_end == -2 and not node.get_attributes()["transpose_a"]
    elif kind == "Convolution":
        is_apart = axis >= 2 and shapes[1][axis] == node.get_strides()[axis - 2] == 1
    elif kind == "Softmax":
        is_apart = node.get_attributes()["axis"] % len(shape) != axis
    else:
        across = _constant(node, 1) if kind in ("MVN", "ReduceMax", "Split", "VariadicSplit") else None
        is_apart = across is not None and axis not in (other % len(shape) for other in across)
    return {0: axis} if is_apart else {}


def _constant(node: Node, number: int) -> list[int] | None:
    value = node.input_value(number)
    return list(value.get_node().data.ravel().tolist()) if kind_of(value) == "Constant" else None
