"""Which encoder a run uses: the model's, the one that the user names, or the best that the machine runs."""

import logging

from slidescribe.errors import SlidescribeError
from slidescribe.features.bag import Provenance
from slidescribe.features.compatibility import difference
from slidescribe.features.encoders.checkpoint import LOCAL, Checkpoint, canonical_name, find_checkpoint, is_folder
from slidescribe.features.encoders.devices import find_devices, memory_gb
from slidescribe.features.encoders.rows import Encoder, row_named

log = logging.getLogger(__name__)

_ROOM_FOR_MIDNIGHT_GB = 10
_SMALL_MILLION_PARAMETERS = 100


def is_named(name: str | None, provenance: Provenance) -> bool:
    """Whether `name` asks for nothing else than this, as far as can be told without the weights."""
    return name is None or (not is_folder(name) and canonical_name(name) == provenance.encoder)


def is_small(encoder: Encoder) -> bool:
    return encoder.million_parameters is not None and encoder.million_parameters < _SMALL_MILLION_PARAMETERS


def require_reproducible(pinned: Provenance) -> None:
    """Other tools crop, resize and pool in ways that their files do not note."""
    if not pinned.revision:
        made = f"{pinned.encoder} features from another tool" if pinned.encoder else "features that name no encoder"
        raise SlidescribeError(f"The model was trained on {made}, so it cannot read slides. Give it such features.")


def checkpoint_like(provenance: Provenance, name: str | None) -> Checkpoint:
    """The encoder that made these features. `name` may say where a copy of it is."""
    encoder = str(provenance.encoder)
    if name is None and provenance.revision == LOCAL and row_named(encoder) is None:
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
