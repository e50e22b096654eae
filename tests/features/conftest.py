import numpy as np
import pytest

from slidescribe.slides.phantom_tissue import draw_tissue


@pytest.fixture(scope="session")
def tiles():
    """Twenty different tiles of drawn tissue."""
    return draw_tissue("crypts", 224, 20 * 224, np.random.default_rng(0)).reshape(20, 224, 224, 3)
