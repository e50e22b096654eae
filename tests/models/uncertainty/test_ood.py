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

    assert scope.novelty(usual(1)) < 1
    assert scope.novelty(np.vstack([usual(16), foreign])) < 1
    # The mean of these is that of the training tiles.
    assert scope.novelty(np.vstack([foreign, -foreign])) > 2
