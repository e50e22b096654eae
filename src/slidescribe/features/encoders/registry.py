"""The encoders that are known by name. To add one, add a row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from slidescribe.errors import SlidescribeError
from slidescribe.plugins import Registry

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Normalisation:
    """Of red, green and blue, on a scale from 0 to 1."""

    mean: Colour
    std: Colour


IMAGENET = Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
HALVES = Normalisation((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
BIOPTIMUS = Normalisation((0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517))


class Pooling(StrEnum):
    CLASS = "cls"
    CLASS_AND_MEAN = "cls+mean"
    """The class token beside the mean of the patch tokens. Register tokens are left out."""
    MEAN = "mean"
    """The mean of the last feature map."""
    OWN = "own"
    """Whatever the model gives its classifier."""


@dataclass(frozen=True)
class Encoder:
    """A timm or transformers model on the hub, or with `load` any code that turns tiles into vectors."""

    name: str
    hub_id: str = ""
    licence: str = "see its card"
    million_parameters: int | None = None
    width: int | None = None
    pooling: Pooling = Pooling.CLASS
    normalisation: Normalisation = IMAGENET
    gated: bool = False
    mpp: float = 0.5
    tile_px: int = 224
    timm_arguments: Mapping[str, object] = field(default_factory=dict, hash=False)
    """What the model's card adds to its config.json. Layers go by their names."""
    timm_architecture: str = field(default="", kw_only=True)
    """Where its config.json may name one that only the owner's package has. `timm_arguments` then say the rest."""
    load: Callable[[str], Callable[[Any], Any]] | None = field(default=None, compare=False, kw_only=True)
    """Takes a device's name, and returns what gives features (B, D): a PyTorch module, from normalised pixels
    (B, 3, side, side), or any other function, from uint8 RGB tiles (B, side, side, 3)."""
    version: str = field(default="1", kw_only=True)
    """Change it whenever `load` gives other features, so that the two kinds are never mixed."""


_CLASS, _BOTH = Pooling.CLASS, Pooling.CLASS_AND_MEAN
_APACHE, _NO_DERIVATIVES, _KAIKO = "Apache-2.0", "CC BY-NC-ND 4.0", "Kaiko non-commercial"

_SWIGLU = {"mlp_layer": "SwiGLUPacked", "act_layer": "SiLU"}
_LAYER_SCALE = {"init_values": 1e-5}
_GIGAPATH_FLASH = {**_SWIGLU, **_LAYER_SCALE, "mlp_ratio": 2048 / 384}
_UNI2 = {
    **_SWIGLU,
    **_LAYER_SCALE,
    "img_size": 224,
    "patch_size": 14,
    "depth": 24,
    "num_heads": 24,
    "embed_dim": 1536,
    "mlp_ratio": 2.66667 * 2,
    "no_embed_class": True,
    "reg_tokens": 8,
}


def _kaiko(size: str, patch_px: int) -> Encoder:
    hub_id = f"1aurent/vit_{size}_patch{patch_px}_224.kaiko_ai_towards_large_pathology_fms"
    million_parameters, width = {"small": (22, 384), "base": (86, 768)}[size]
    return Encoder(f"kaiko-{size[0]}{patch_px}", hub_id, _KAIKO, million_parameters, width, _CLASS, HALVES)


# fmt: off
_ROWS = (
    Encoder("midnight", "kaiko-ai/midnight", "MIT", 1136, 3072, _BOTH, HALVES),
    Encoder("h-optimus-0", "bioptimus/H-optimus-0", _APACHE, 1135, 1536, _CLASS, BIOPTIMUS,
            gated=True, timm_arguments=_LAYER_SCALE),
    Encoder("h-optimus-1", "bioptimus/H-optimus-1", _NO_DERIVATIVES, 1135, 1536, _CLASS, BIOPTIMUS,
            gated=True, timm_arguments=_LAYER_SCALE),
    Encoder("h0-mini", "bioptimus/H0-mini", _NO_DERIVATIVES, 86, 768, _CLASS, BIOPTIMUS,
            gated=True, timm_arguments=_SWIGLU),
    Encoder("uni", "MahmoodLab/UNI", _NO_DERIVATIVES, 303, 1024, gated=True, timm_arguments=_LAYER_SCALE),
    Encoder("uni2-h", "MahmoodLab/UNI2-h", _NO_DERIVATIVES, 681, 1536, gated=True, timm_arguments=_UNI2),
    Encoder("virchow", "paige-ai/Virchow", _APACHE, 631, 2560, _BOTH, gated=True, timm_arguments=_SWIGLU),
    Encoder("virchow2", "paige-ai/Virchow2", _NO_DERIVATIVES, 631, 2560, _BOTH, gated=True, timm_arguments=_SWIGLU),
    Encoder("virchow2-cls", "paige-ai/Virchow2", _NO_DERIVATIVES, 631, 1280, gated=True, timm_arguments=_SWIGLU),
    Encoder("prov-gigapath", "prov-gigapath/prov-gigapath", f"{_APACHE}, research only", 1135, 1536, gated=True),
    Encoder("gigapath-flash", "prov-gigapath/prov-gigapath-flash", f"{_APACHE}, research only", 22, 384, gated=True,
            timm_architecture="vit_small_patch16_224", timm_arguments=_GIGAPATH_FLASH),
    Encoder("phikon-v2", "owkin/phikon-v2", "Owkin non-commercial", 303, 1024),
    *(_kaiko(size, patch_px) for size in ("small", "base") for patch_px in (16, 8)),
    Encoder("dinov2-small", "facebook/dinov2-small", _APACHE, 22, 768, _BOTH),
    Encoder("dinov2-base", "facebook/dinov2-base", _APACHE, 87, 1536, _BOTH),
    # Cut after its third stage, as CLAM and the baselines that followed it have it.
    Encoder("resnet50", "timm/resnet50.tv_in1k", "BSD-3-Clause", 9, 1024, Pooling.MEAN,
            timm_arguments={"features_only": True, "out_indices": (3,)}),
)
# fmt: on

ENCODERS = Registry("encoders", Encoder, {row.name: row for row in _ROWS})


def register_encoder(
    name: str,
    load: Callable[[str], Callable[[Any], Any]],
    *,
    version: str = "1",
    mpp: float = 0.5,
    tile_px: int = 224,
    normalisation: Normalisation = IMAGENET,
) -> None:
    """Offer an encoder of your own under `name`, in this process and in its workers. See `Encoder` for the rest."""
    if not callable(load):
        raise SlidescribeError(f"The encoder {name} needs a function from a device to the encoding function.")
    row = Encoder(name.casefold(), normalisation=normalisation, mpp=mpp, tile_px=tile_px, load=load, version=version)
    ENCODERS.register(name, row)


def encoder_named(name: str) -> Encoder | None:
    """Find it by its name, its hub id, or the last part of that, in any letter case."""
    key = name.casefold()
    for row in _ROWS:
        if key in (row.name, row.hub_id.casefold(), row.hub_id.casefold().partition("/")[2]):
            return row
    # Features record the name by which their encoder is found again, which is its entry point's.
    return replace(ENCODERS[key], name=key) if key in ENCODERS else None
