"""Which unlabelled cases are most worth a label: those that stand for many others that the model doubts."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_MOST_REPRESENTED = 2_000
_LEAST_WEIGHT = 0.5
"""At a new laboratory a sure draft may be wrong too."""


def most_worth_labelling(
    points: NDArray[np.float32], doubts: NDArray[np.float64], patients: Sequence[str], count: int
) -> list[int]:
    """Greedy facility location on the cosines of centred `points`, best first. A patient's next case counts less."""
    points = points - points.mean(axis=0)
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-9)
    some = slice(None, None, 1 + len(points) // _MOST_REPRESENTED)
    gains, weights = (points @ points[some].T).clip(min=0), (_LEAST_WEIGHT + doubts[some]).astype(np.float32)
    chosen: list[int] = []
    taken = Counter[str]()
    for _ in range(min(count, len(points))):
        worth = gains @ weights / [1 + taken[patient] for patient in patients]
        worth[chosen] = -1
        chosen.append(best := int(worth.argmax()))
        taken[patients[best]] += 1
        gains = (gains - gains[best]).clip(min=0)
    return chosen
