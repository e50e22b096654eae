"""Whether two sets of features mean the same."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, replace

from slidescribe.errors import CaseError
from slidescribe.features.bag import Provenance
from slidescribe.features.file import FeatureFile

_SCALE_TOLERANCE = 0.05
_SHORT_REVISION = 10

_OTHER_NAMES = {
    # As TRIDENT, STAMP, slide2vec and AtlasPatch spell them, without punctuation.
    "univ1": "uni",
    "univ2": "uni2h",
    "uni2": "uni2h",
    "virchowv1": "virchow",
    "virchowv2": "virchow2",
    "virchow2cls": "virchow2",
    "provgigapathflash": "gigapathflash",
    "virchowfull": "virchow",
    "gigapath": "provgigapath",
    "midnight12k": "midnight",
    "conchv1": "conch",
    "conch15": "conchv15",
}


def _encoder_key(name: str) -> str:
    without_code_hash = re.sub(r"-[0-9a-f]{8}$", "", name.casefold())
    key = re.sub(r"[\W_]", "", without_code_hash)
    return _OTHER_NAMES.get(key, key)


def _encoder_difference(expected: Provenance, found: Provenance) -> str | None:
    if expected.weights and expected.weights == found.weights:
        return None
    if expected.encoder and found.encoder and _encoder_key(expected.encoder) != _encoder_key(found.encoder):
        return f"encoder {found.encoder}, not {expected.encoder}"
    for ours, theirs in ((expected.revision, found.revision), (expected.weights, found.weights)):
        if ours and theirs and ours != theirs:
            return f"revision {theirs[:_SHORT_REVISION]} of {found.encoder}, not {ours[:_SHORT_REVISION]}"
    return None


def difference(expected: Provenance, found: Provenance) -> str | None:
    """The first thing that both state and that differs, as in "encoder uni, not virchow"."""
    if differs := _encoder_difference(expected, found):
        return differs
    if expected.pooling and found.pooling and expected.pooling != found.pooling:
        return f"pooling {found.pooling}, not {expected.pooling}"
    if expected.mpp and found.mpp and not math.isclose(expected.mpp, found.mpp, rel_tol=_SCALE_TOLERANCE):
        return f"a scale of {found.mpp:.3g} µm/px, not {expected.mpp:.3g}"
    if expected.tile_px and found.tile_px and expected.tile_px != found.tile_px:
        return f"tiles of {found.tile_px} px, not {expected.tile_px}"
    return None


def require_compatible(expected: Provenance, expected_width: int, file: FeatureFile) -> None:
    """Raise CaseError unless the file's features can stand in for the expected ones. A file without tiles can."""
    if not file.tiles:
        return
    if differs := difference(expected, file.provenance):
        raise CaseError(f"{file.path.name} was made with {differs}. Make all features with one encoder and scale.")
    if file.width != expected_width:
        raise CaseError(
            f"{file.path.name} has features of width {file.width}, not {expected_width}. "
            "Make all features with one encoder and pooling."
        )


def commonest_kind(files: Iterable[FeatureFile]) -> tuple[Provenance, int] | None:
    """The provenance and width of most files that have tiles: what a stray file is named against.

    What those files do not state is taken from the commonest that do, or two that differ would both fit.
    """
    kinds = [kind for kind, _ in Counter((file.provenance, file.width) for file in files if file.tiles).most_common()]
    if not kinds:
        return None
    usual, width = kinds[0]
    for other, other_width in kinds[1:]:
        if other_width == width and not difference(usual, other):
            # A revision would say that `embed` made them all, so that the model could read slides.
            stated = {name: value for name, value in asdict(usual).items() if value or name == "revision"}
            usual = replace(other, **stated)
    return usual, width
