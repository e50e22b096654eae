"""Site-shift augmentation and site weights, which keep a network from learning hospitals in place of diagnoses."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

from slidescribe.models.dataset import Example
from slidescribe.models.nn.standardising import Standardiser
from slidescribe.models.tile_store import TileSample

_SITE_SHIFT = 4.5
"""In units of the shift between training sites. That understates it: a site's diagnoses absorb some of it."""
_NOISE = 0.4
_SHRINKAGE_CASES = 3


class SiteShift:
    """Adds one random shift to all of a case's features, as another stain or scanner would.

    The shifts lie mostly along the directions in which hospitals differ on cases with the same report.
    """

    def __init__(self, examples: Sequence[Example], source: str, standardise: Standardiser) -> None:
        self._standardise = standardise
        means = np.stack([example.mean_tile[source] for example in examples])
        for alike in _groups([example.report for example in examples]):
            means[alike] -= means[alike].mean(axis=0)
        sites = _groups([example.bags.case.site for example in examples])
        offsets = torch.from_numpy(
            np.stack([means[site].sum(axis=0) / (len(site) + _SHRINKAGE_CASES) for site in sites])
        )
        # A large site's offset is better known, but the next hospital is no likelier to share it.
        weights = torch.tensor([len(site) ** 0.5 for site in sites])
        self._offsets = offsets / standardise.spread.cpu() * (weights / weights.sum()).sqrt()[:, None]

    def augment(self, sample: TileSample) -> tuple[Tensor, Tensor]:
        """The mean-centred tiles, and their shifted and standardised means, on the network's device."""
        cases, (sites, width), device = len(sample.means), self._offsets.shape, self._standardise.mean.device
        shifts = _SITE_SHIFT * torch.randn(cases, sites) @ self._offsets + _NOISE * torch.randn(cases, width)
        origins = self._standardise(sample.means.to(device)) + shifts.to(device)
        return sample.centred.to(_fastest_format(device)).to(device), origins


def _fastest_format(device: torch.device) -> torch.dtype:
    """bfloat16 is four times as fast on a CPU with units for it, and far slower on any other."""
    has_units = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)
    return torch.bfloat16 if device.type == "cpu" and has_units() else torch.float32


def site_weights(examples: Sequence[Example]) -> dict[Example, float]:
    """Among the cases with one report, a large site's count for less. Their mean is 1, so no report gains weight."""
    cases = Counter((example.report, example.bags.case.site) for example in examples)
    weights = np.array([cases[example.report, example.bags.case.site] ** -0.5 for example in examples])
    for alike in _groups([example.report for example in examples]):
        weights[alike] /= weights[alike].mean()
    return dict(zip(examples, weights.tolist(), strict=True))


def _groups(keys: Sequence[Hashable]) -> list[list[int]]:
    members = defaultdict(list)
    for index, key in enumerate(keys):
        members[key].append(index)
    return list(members.values())
