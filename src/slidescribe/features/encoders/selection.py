"""Selecting the encoder (the model's, the user's, or the best that the machine runs), its runtime and precision."""

import logging
import platform

from slidescribe.errors import SlidescribeError, is_out_of_memory
from slidescribe.features.bag import Provenance
from slidescribe.features.compatibility import difference
from slidescribe.features.encoders.checkpoint import LOCAL, Checkpoint, canonical_name, find_checkpoint, is_folder
from slidescribe.features.encoders.devices import CPU, find_devices, memory_gb
from slidescribe.features.encoders.registry import Encoder, encoder_named
from slidescribe.features.encoders.runtime import PluginRuntime, Precision, Runtime, in_brief

log = logging.getLogger(__name__)

_CHECKED_IN_INT8 = {"ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"}
"""Weights that run in int8 unasked: dinov2-small's. They stay here only while benchmarks/precision.py passes."""
_ROOM_FOR_MIDNIGHT_GB = 10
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
    if min(map(memory_gb, find_devices(device))) >= _ROOM_FOR_MIDNIGHT_GB:
        return "midnight"
    log.info(
        "Using dinov2-small, which was not trained on tissue. "
        "Stronger: --encoder h0-mini or kaiko-s16 on a CPU; midnight, uni2-h or virchow2 on a GPU."
    )
    return "dinov2-small"


def load_runtime(
    checkpoint: Checkpoint, device: str, precision: Precision | None, threads: int, *, long_job: bool = False
) -> Runtime:
    """Load the encoder. A failure stops the batch, since no slide is at fault."""
    try:
        if load := checkpoint.encoder.load:
            if precision not in (None, PluginRuntime.precision):
                raise SlidescribeError(f"{checkpoint.encoder.name} chooses its own precision. Leave --precision out.")
            return PluginRuntime(load(device), checkpoint.encoder.tile_px)
        return _load(checkpoint, device, precision or _default_precision(checkpoint, device), threads, long_job)
    except SlidescribeError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise SlidescribeError(
                f"{device} has no memory for {checkpoint.encoder.name}. Free it, or use fewer --workers."
            ) from error
        raise SlidescribeError(
            f"{checkpoint.encoder.name} cannot run as an image encoder on {device} ({in_brief(error)}). "
            "Check its files, or choose another --encoder or --device."
        ) from error


def _default_precision(checkpoint: Checkpoint, device: str) -> Precision:
    if device != CPU:
        # As fast as bfloat16, with an eighth of its rounding error. An overflow fails its slide, and is not silent.
        return Precision.FLOAT16
    on_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return Precision.INT8 if on_x86 and checkpoint.weights in _CHECKED_IN_INT8 else Precision.FLOAT32


def _load(checkpoint: Checkpoint, device: str, precision: Precision, threads: int, long_job: bool) -> Runtime:
    from slidescribe.features.encoders.vit import is_plain_dinov2

    if device == CPU and precision != Precision.FLOAT16 and is_plain_dinov2(checkpoint.folder()):
        from slidescribe.features.encoders.openvino_runtime import OpenVinoRuntime

        return OpenVinoRuntime(checkpoint, precision, threads)
    if precision == Precision.INT8:
        raise SlidescribeError(
            f"int8 is for DINOv2 models on a CPU, not for {checkpoint.encoder.name} on {device}. Leave --precision out."
        )
    from slidescribe.features.encoders.torch_runtime import TorchRuntime

    return TorchRuntime(checkpoint, device, precision, threads, compiled=long_job and device.startswith("cuda"))
