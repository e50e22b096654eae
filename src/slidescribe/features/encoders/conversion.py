"""From a PyTorch module to an OpenVINO graph. It is the only step on a CPU that needs PyTorch."""

import hashlib
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from slidescribe.features.encoders.drawn_tiles import drawn_tiles
from slidescribe.features.encoders.graph import Graph, floats, kind_of, rewire
from slidescribe.features.encoders.openvino_import import ops, ov, passes
from slidescribe.features.encoders.registry import Encoder
from slidescribe.features.encoders.runtime import ConversionError, in_brief


class _FromBytes(nn.Module):
    def __init__(self, module: nn.Module, encoder: Encoder) -> None:
        super().__init__()
        self.module = module
        self.mean, self.std = 255 * torch.tensor([encoder.normalisation.mean, encoder.normalisation.std])

    def forward(self, tiles: Tensor) -> Tensor:
        features: Tensor = self.module(((tiles.float() - self.mean) / self.std).permute(0, 3, 1, 2))
        return features


@torch.no_grad()
def convert(module: nn.Module, encoder: Encoder) -> Graph:
    """The graph takes one tile, so that no tile can depend on another. It shares the module's memory."""
    tile = torch.from_numpy(drawn_tiles(1, encoder.tile_px))
    try:
        with warnings.catch_warnings(action="ignore"):  # Of shapes taken as fixed, which they are.
            graph = ov.convert_model(_FromBytes(module, encoder).eval(), example_input=tile, input=[*tile.shape])
    except Exception as error:
        raise ConversionError(in_brief(error)) from error
    _fix_shapes(graph)
    manager = passes.Manager()
    manager.register_pass(passes.ConstantFolding())
    manager.run_passes(graph)
    if graph.is_dynamic():
        raise ConversionError("its shapes depend on the tile")
    _spell_out_attention(graph)
    return ov.Model(graph.get_results(), graph.get_parameters())


def _fix_shapes(graph: Graph) -> None:
    """The converter leaves some to be looked up, which would pass for a use of every token."""
    for node in graph.get_ordered_ops():
        if node.get_type_name() == "ShapeOf" and node.get_input_partial_shape(0).is_static:
            shape = ops.constant(np.array([*node.input_value(0).shape], node.get_element_type().to_dtype()))
            rewire(node.output(0).get_target_inputs(), shape.output(0))


def _spell_out_attention(graph: Graph) -> None:
    """As two products and a softmax, OpenVINO fuses it with the transposes around it, which saves a twelfth."""
    for node in graph.get_ordered_ops():
        if node.get_type_name() != "ScaledDotProductAttention" or node.get_attributes()["causal"]:
            continue
        query, key, value, *mask_and_scale = node.input_values()
        if any(kind_of(mask) != "Constant" or mask.get_node().data.any() for mask in mask_and_scale[:1]):
            continue
        scale = mask_and_scale[1] if mask_and_scale[1:] else floats(query.shape[len(query.shape) - 1] ** -0.5)
        weights = ops.softmax(ops.multiply(ops.matmul(query, key, False, True), scale), len(query.shape) - 1)
        rewire(node.output(0).get_target_inputs(), ops.matmul(weights, value, False, False).output(0))


@torch.no_grad()
def features_of(module: nn.Module, encoder: Encoder, tiles: np.ndarray) -> np.ndarray:
    return np.asarray(_FromBytes(module, encoder)(torch.from_numpy(tiles)))


def digest_of(module: nn.Module, encoder: Encoder) -> str:
    """Of a registered module's weights and of what its code makes of them, since either may change under one name."""
    features = features_of(module, encoder, drawn_tiles(1, encoder.tile_px))
    digest = hashlib.sha256(f"{module} {features.shape} {features.mean():.3g} {features.std():.3g}".encode())
    for tensor in module.state_dict().values():
        digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()
