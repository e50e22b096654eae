"""Makes a training case look as if it came from another hospital."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

from slidescribe.models.examples import Example

_SITE_SHIFT = 3.5
"""In units of the shift between training sites. That understates it: each site's diagnoses absorb part of its look."""
_NOISE = 0.5
_SHRINKAGE_CASES = 3


class Restainer:
    """Adds one random offset to all of a case's tiles.

    The offset lies mostly along the directions in which hospitals differ on cases with the same report.
    """

    def __init__(self, examples: Sequence[Example], source: str, spread: Tensor) -> None:
        means = np.stack([example.mean_tile[source] for example in examples])
        for alike in _groups([example.report for example in examples]):
            means[alike] -= means[alike].mean(axis=0)
        looks = [
            means[site].sum(axis=0) / (len(site) + _SHRINKAGE_CASES) * (len(site) / len(examples)) ** 0.5
            for site in _groups([example.bags.case.site for example in examples])
        ]
        self._looks, self._spread = torch.from_numpy(np.stack(looks)), spread.cpu()

    def __call__(self, tiles: Tensor) -> Tensor:
        cases, _, width = tiles.shape
        site_shift = torch.randn(cases, len(self._looks)) @ self._looks
        offset = _SITE_SHIFT * site_shift + _NOISE * self._spread * torch.randn(cases, width)
        return tiles + offset[:, None].to(tiles.device)


def _groups(keys: Sequence[Hashable]) -> list[list[int]]:
    members = defaultdict(list)
    for index, key in enumerate(keys):
        members[key].append(index)
    return list(members.values())
