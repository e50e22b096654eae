"""Selecting the encoder (the model's, the user's, or the best that the machine runs), its runtime and precision."""

import logging
import sys
from typing import Any, cast

from slidescribe.errors import SlidescribeError
from slidescribe.features.bag import Provenance
from slidescribe.features.compatibility import difference
from slidescribe.features.encoders.checkpoint import LOCAL, Checkpoint, canonical_name, find_checkpoint, is_folder
from slidescribe.features.encoders.devices import CPU, find_devices, memory_gb
from slidescribe.features.encoders.precision import EncoderBackend, checked_runtime
from slidescribe.features.encoders.registry import ENCODERS, Encoder, encoder_named
from slidescribe.features.encoders.runtime import ConversionError, PluginRuntime, Precision, Runtime, loading
from slidescribe.hub import has_access, how_to_get_access

log = logging.getLogger(__name__)

_LARGE_DEFAULTS, _SMALL_DEFAULTS = ("virchow2", "midnight"), ("h0-mini", "dinov2-small")
"""The best one, which is gated, and an open one. docs/encoders.md has the evidence."""
_ROOM_FOR_LARGE_ENCODERS_GB = 10
_SMALL_MILLION_PARAMETERS = 100


def is_named(name: str | None, provenance: Provenance) -> bool:
    """Whether `name` asks for nothing else than this, as far as can be told without the weights."""
    return name is None or (not is_folder(name) and canonical_name(name) == provenance.encoder)


def is_small(encoder: Encoder) -> bool:
    return encoder.million_parameters is not None and encoder.million_parameters < _SMALL_MILLION_PARAMETERS


def require_reproducible(pinned: Provenance) -> None:
    """Raise unless `embed` made the features: other tools crop, resize and pool in ways that they do not record."""
    if not pinned.revision:
        made = f"{pinned.encoder} features from another tool" if pinned.encoder else "features that name no encoder"
        raise SlidescribeError(f"The model was trained on {made}, so it cannot read slides. Give it such features.")


def checkpoint_like(provenance: Provenance, name: str | None) -> Checkpoint:
    """The encoder that made these features. `name` may say where a copy of it is."""
    encoder = str(provenance.encoder)
    if name is None and provenance.revision == LOCAL and encoder_named(encoder) is None:
        raise SlidescribeError(f"The encoder {encoder} came from a folder. Give that folder with --encoder.")
    if name is not None and not is_folder(name) and not is_named(name, provenance):
        raise SlidescribeError(f"The model was trained on features of {encoder}, not {name}. Leave --encoder out.")
    checkpoint = find_checkpoint(name or encoder, provenance)
    if differs := difference(provenance, checkpoint.provenance):
        raise SlidescribeError(
            f"The features would be made with {differs} as before. Give the earlier encoder's folder with --encoder."
        )
    return checkpoint


def default_encoder(device: str | None) -> str:
    """The best that the machine has room for, and that the user has access to."""
    has_room = min(map(memory_gb, find_devices(device))) >= _ROOM_FOR_LARGE_ENCODERS_GB
    best, without_access = (ENCODERS[name] for name in (_LARGE_DEFAULTS if has_room else _SMALL_DEFAULTS))
    if has_access(best.hub_id):
        log.info("Using %s, under its licence: %s.", best.name, best.licence)
        return best.name
    log.info(
        "Using %s%s. The stronger %s is used once you have access. %s",
        *(without_access.name, "" if has_room else ", which was not trained on tissue", best.name),
        how_to_get_access(best.hub_id),
    )
    return without_access.name


def load_runtime(
    checkpoint: Checkpoint, device: str, precision: Precision | None, threads: int, *, long_job: bool = False
) -> Runtime:
    """Load the encoder. Without `precision`, it chooses one by the first tiles that it is given."""
    row = checkpoint.encoder
    with loading(row.name, device):
        module = row.load(device) if row.load else None
        if module is not None and not _is_torch_module(module):
            if precision not in (None, PluginRuntime.precision):
                raise SlidescribeError(f"{row.name} chooses its own precision. Leave --precision out.")
            return PluginRuntime(module, row.tile_px)
        if module is not None:
            module = cast(Any, module).float().eval()
        if device == CPU and (runtime := _converted_runtime(checkpoint, module, precision, threads)):
            return runtime
        if precision == Precision.INT8:
            raise SlidescribeError(f"{row.name} cannot run in int8 on {device}. Leave --precision out.")
        from slidescribe.features.encoders.torch_runtime import TorchBackend

        compiled = long_job and device.startswith("cuda")
        backend = TorchBackend(checkpoint, device, threads, compiled=compiled, module=module)
        return _runtime_of(backend, precision or (Precision.FLOAT32 if device == CPU else None))


def _runtime_of(backend: EncoderBackend, precision: Precision | None) -> Runtime:
    return backend.runtime(precision) if precision else checked_runtime(backend)


def _is_torch_module(loaded: object) -> bool:
    return "torch" in sys.modules and isinstance(loaded, sys.modules["torch"].nn.Module)


def _converted_runtime(
    checkpoint: Checkpoint, module: Any, precision: Precision | None, threads: int
) -> Runtime | None:
    """None where only PyTorch can run it."""
    from slidescribe.features.encoders.converted import ConvertedEncoder
    from slidescribe.features.encoders.openvino_runtime import OpenVinoBackend, has_bfloat16_units

    if precision == Precision.FLOAT16 or (precision == Precision.BFLOAT16 and not has_bfloat16_units()):
        return None
    try:
        return _runtime_of(OpenVinoBackend(ConvertedEncoder(checkpoint, threads, module)), precision)
    except ConversionError as error:
        log.warning("%s cannot be converted (%s), so it runs in PyTorch, slowly.", checkpoint.encoder.name, error)
        return None
