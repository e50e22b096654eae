import numpy as np

from slidescribe.models.dataset import prepare
from slidescribe.models.tile_store import TileStore
from slidescribe.models.uncertainty.ood import MahalanobisDetector
from slidescribe.reports.vocabulary import load_vocabulary

WIDTH, LOOKS = 300, 12


def test_tiles_are_judged_one_by_one_and_a_few_odd_ones_do_not_count(lab):
    rng = np.random.default_rng(0)
    looks = rng.normal(size=(LOOKS, WIDTH))

    def usual(tiles):
        return (rng.normal(size=(tiles, LOOKS)) @ looks + 0.3 * rng.normal(size=(tiles, WIDTH))).astype("f4")

    cases = [lab.stored(usual(16), f"scope-{n}", report="Lung, biopsy; No tumor present") for n in range(60)]
    scope = MahalanobisDetector.of(prepare(cases, load_vocabulary()).examples, TileStore())
    foreign = 3 * rng.standard_normal((8, WIDTH), "f4")

    assert scope.locate(usual(1)).novelty < 1
    assert scope.locate(np.vstack([usual(16), foreign])).novelty < 1
    # The mean of these is that of the training tiles.
    assert scope.locate(np.vstack([foreign, -foreign])).novelty > 2

    # A stain that moves all tiles a little hardly makes one novel, and shows in their mean, however few they are.
    stain = 0.25 * rng.standard_normal(WIDTH, "f4")
    own, stained = ([scope.locate(usual(tiles) + by) for tiles in (8, 16, 200)] for by in (0, stain))
    assert max(one.shift_from(scope.centres) for one in own) < min(one.shift_from(scope.centres) for one in stained) / 2
