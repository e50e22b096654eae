"""A timm or transformers model, from its folder, as a module from normalised pixels to one vector a tile."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from slidescribe.errors import SlidescribeError
from slidescribe.features.encoders.checkpoint import is_timm, read_config, weights_in
from slidescribe.features.encoders.registry import Encoder, Pooling

_NEVER_USED = ("pooler.", "mask_token")


def load_module(folder: Path, encoder: Encoder) -> nn.Module:
    wrapper = _Timm if encoder.timm_architecture or is_timm(read_config(folder)) else _Transformers
    return wrapper(folder, encoder).eval()


def timm_arguments(encoder: Encoder) -> dict[str, Any]:
    from timm.layers.mlp import SwiGLUPacked

    layers: dict[object, object] = {"SwiGLUPacked": SwiGLUPacked, "SiLU": nn.SiLU}
    return {"num_classes": 0} | {name: layers.get(value, value) for name, value in encoder.timm_arguments.items()}


def repeated_blocks(model: nn.Module) -> list[nn.Module]:
    """The longest run of layers of one shape, such as a transformer's blocks. Compiling one compiles them all."""

    def are_alike(layers: nn.Module) -> bool:
        return (
            len({(type(layer), *(weight.shape for weight in layer.parameters())) for layer in layers.children()}) == 1
        )

    runs = (run for run in model.modules() if isinstance(run, nn.Sequential | nn.ModuleList) and are_alike(run))
    return max(([*run.children()] for run in runs), key=len, default=[])


def _pooled_tokens(tokens: Tensor, pooling: Pooling, prefix_tokens: int) -> Tensor:
    if pooling == Pooling.CLASS_AND_MEAN:
        return torch.cat([tokens[:, 0], tokens[:, prefix_tokens:].mean(dim=1)], dim=1)
    return tokens[:, 0]


def _require_whole(encoder: Encoder, missing: Iterable[str]) -> None:
    """Both libraries would go on with random numbers in place of the missing weights."""
    if first := min(missing, default=None):
        raise SlidescribeError(f"The weights of {encoder.name} lack {first}. Download the model again.")


@contextmanager
def _weights_held_once() -> Iterator[None]:
    """timm draws random weights and copies the file's over them. In this block it takes the file's as they are."""
    load_state_dict = nn.Module.load_state_dict

    def without_storage(module: nn.Module, name: str, weight: nn.Parameter) -> Any:
        return nn.Parameter(weight.to("meta"), weight.requires_grad)

    def assign(module: nn.Module, state: dict[str, Tensor], strict: bool = True) -> Any:
        hook.remove()
        return load_state_dict(module, state, strict, assign=True)

    hook = nn.modules.module.register_module_parameter_registration_hook(without_storage)
    with hook, patch.object(nn.Module, "load_state_dict", assign):
        yield


class _Timm(nn.Module):
    def __init__(self, folder: Path, encoder: Encoder) -> None:
        import timm

        super().__init__()
        self.pooling = encoder.pooling
        name, arguments = encoder.timm_architecture or f"local-dir:{folder}", timm_arguments(encoder)
        if encoder.timm_architecture:
            arguments["pretrained_cfg"] = {"file": str(weights_in(folder)[0])}
        with _weights_held_once():
            self.model: Any = timm.create_model(name, pretrained=True, **arguments).float()
        _require_whole(encoder, (name for name, weight in self.model.named_parameters() if weight.is_meta))

    def forward(self, pixels: Tensor) -> Any:
        if self.pooling == Pooling.MEAN:
            return self.model(pixels)[-1].mean(dim=(2, 3))
        if self.pooling != Pooling.OWN:
            return _pooled_tokens(self.model.forward_features(pixels), self.pooling, self.model.num_prefix_tokens)
        output = self.model(pixels)
        # A transformer that is set not to pool gives its tokens.
        return output[:, 0] if output.ndim == 3 else output


class _Transformers(nn.Module):
    def __init__(self, folder: Path, encoder: Encoder) -> None:
        import transformers

        super().__init__()
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        model, loading = transformers.AutoModel.from_pretrained(
            folder, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
        _require_whole(encoder, (key for key in loading["missing_keys"] if not any(p in key for p in _NEVER_USED)))
        self.model, self.pooling = getattr(model, "vision_model", model), encoder.pooling
        self.model.config.mask_ratio = 0  # A masked autoencoder would hide most of each tile.
        self.prefix_tokens = 1 + getattr(self.model.config, "num_register_tokens", 0)
        self.has_class_token = any(name.endswith("cls_token") for name, _ in self.model.named_parameters())

    def forward(self, pixels: Tensor) -> Any:
        output = self.model(pixel_values=pixels)
        if self.has_class_token:
            return _pooled_tokens(output.last_hidden_state, self.pooling, self.prefix_tokens)
        return output.pooler_output.flatten(1)
