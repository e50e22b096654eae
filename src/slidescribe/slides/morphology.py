"""OpenCV's operations on masks, with sizes in pixels that need not be whole."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def disc(width_px: float) -> NDArray[np.uint8]:
    """Of odd width, so that it has a centre, and never a single pixel."""
    side = max(3, int(width_px / 2) * 2 + 1)
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)), np.uint8)


def morph(mask: Mask, operation: int, width_px: float) -> Mask:
    return cv2.morphologyEx(mask.view(np.uint8), operation, disc(width_px)).view(np.bool_) if mask.any() else mask


def label_parts(mask: Mask, connectivity: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The number of each pixel's connected part, 0 outside the mask, and each part's area in pixels."""
    _, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=connectivity)
    return np.asarray(labels, np.int32), np.bincount(labels.ravel()).astype(np.int32)


def connected_parts(mask: Mask) -> Iterator[tuple[tuple[slice, slice], Mask]]:
    """Each connected part: where its bounding box lies, and the part within it."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for label, (left, top, width, height, _) in enumerate(stats[1:].tolist(), 1):
        where = slice(top, top + height), slice(left, left + width)
        yield where, labels[where] == label


def close_wide_gaps(mask: Mask, width_px: float) -> Mask:
    """Closing with a disc, by distance transforms, whose cost does not grow with its width."""
    if not mask.any():
        return mask
    radius, margin = width_px / 2, int(width_px / 2) + 2

    def is_far_from(other: Mask) -> Mask:
        return np.asarray(cv2.distanceTransform((~other).view(np.uint8), cv2.DIST_L2, 5) > radius)

    return is_far_from(is_far_from(np.pad(mask, margin)))[margin:-margin, margin:-margin] | mask
