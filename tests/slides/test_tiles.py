import cv2
import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from slidescribe.slides.tiles import Tiler

DOWNSAMPLE = 16
rectangles = st.tuples(st.integers(0, 110), st.integers(0, 70), st.integers(3, 50), st.integers(3, 50))


@settings(max_examples=150)
@given(st.lists(rectangles, min_size=1, max_size=6), st.sampled_from([112, 224, 230, 448]))
@example([(0, 0, 3, 29)], 224)
@example([(0, 0, 3, 3), (0, 28, 3, 3)], 448)
def test_every_fragment_is_tiled_and_no_tissue_twice(fragments, side_px):
    tissue = np.zeros((80, 120), bool)
    for left, top, width, height in fragments:
        tissue[top : top + height, left : left + width] = True
    tiles = Tiler((120 * DOWNSAMPLE, 80 * DOWNSAMPLE), DOWNSAMPLE, side_px, 0.25).place(tissue)

    times_tiled = np.zeros((80 * DOWNSAMPLE, 120 * DOWNSAMPLE), np.uint8)
    for left, top, right, bottom in tiles.boxes():
        times_tiled[top:bottom, left:right] += 1
    at_centres = times_tiled[DOWNSAMPLE // 2 :: DOWNSAMPLE, DOWNSAMPLE // 2 :: DOWNSAMPLE]
    count, labels = cv2.connectedComponents(tissue.view(np.uint8))
    assert tiles.coords.min() >= 0
    assert at_centres[tissue].max() == 1
    assert all(at_centres[labels == label].mean() >= 0.5 for label in range(1, count))


def test_the_grid_follows_the_tissue():
    tissue = np.zeros((100, 100), bool)
    tissue[9:37, 20:62] = True
    tiles = Tiler((1600, 1600), DOWNSAMPLE, 224, 0.25).place(tissue)
    assert tiles.coords.tolist() == [[x, y] for y in (144, 368) for x in (320, 544, 768)]
    assert (tiles.tissue_share == 1).all()
