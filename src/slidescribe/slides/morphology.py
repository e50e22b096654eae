"""OpenCV's operations on masks, with sizes in pixels that need not be whole."""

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
