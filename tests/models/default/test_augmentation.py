import numpy as np
import torch

from slidescribe.features.case_bags import MAIN
from slidescribe.models.dataset import prepare
from slidescribe.models.default.augmentation import SiteShift
from slidescribe.models.nn.standardising import Standardiser
from slidescribe.models.tile_store import TileStore
from slidescribe.reports.vocabulary import load_vocabulary

WIDTH, BY_SITE, BY_DIAGNOSIS = 6, 0, 1


def test_cases_are_moved_as_hospitals_differ_and_not_as_diagnoses_do(lab):
    cases = []
    for number in range(40):
        site, is_cancer = number % 2, number // 2 % 2
        tiles = np.zeros((4, WIDTH))
        tiles[:, [BY_SITE, BY_DIAGNOSIS]] = site, 5 * is_cancer
        report = "Lung, biopsy; " + ("Small cell carcinoma" if is_cancer else "No tumor present")
        cases.append(lab.stored(tiles, f"restained-{number}", report=report, site=str(site)))
    examples = prepare(cases, load_vocabulary()).examples
    sample = TileStore().sample(examples * 20, 4, np.random.default_rng(0))

    torch.manual_seed(0)
    _, origins = SiteShift(examples, MAIN, Standardiser(WIDTH)).augment(sample)
    shifts = origins - sample.means
    assert shifts.mean(dim=0).abs().max() < 0.3
    assert shifts[:, BY_SITE].std() > 3 * shifts[:, BY_DIAGNOSIS].std() > 0
