import numpy as np
import pytest
import simplejpeg
import tifffile

from slidescribe.slides.slide import open_slide
from slidescribe.web import pyramid as module
from slidescribe.web.pyramid import Pyramid


def whole_level(pyramid, downsample):
    columns, rows = pyramid.tile_counts(downsample)
    tiles = [[simplejpeg.decode_jpeg(pyramid.tile(downsample, x, y)) for x in range(columns)] for y in range(rows)]
    return np.vstack([np.hstack(row) for row in tiles]).astype(float)


@pytest.mark.parametrize("layout", [{"tile": (256, 256)}, {"tile": (512, 512)}, {"rowsperstrip": 32}])
def test_every_level_shows_the_slide_whether_read_or_put_together(tmp_path, monkeypatch, layout):
    # So a small slide is handled as a gigapixel one is.
    monkeypatch.setattr(module, "_MAX_PIXELS_PER_READ", 512**2)
    monkeypatch.setattr(module, "_MAX_OVERVIEW_TILES", 2)
    y, x = np.mgrid[:1104, :2120]
    pixels = np.dstack([x // 9, y // 5, (x + y) // 13]).astype(np.uint8)
    tifffile.imwrite(tmp_path / "slide.tiff", pixels, compression="zlib", compressionargs={"level": 1}, **layout)

    pyramid = Pyramid(open_slide(tmp_path / "slide.tiff"))
    assert pyramid.coarsest == 8
    for downsample in (8, 4, 2, 1):
        middle = downsample // 2
        assert np.abs(whole_level(pyramid, downsample) - pixels[middle::downsample, middle::downsample]).max() < 9


def test_the_overview_of_a_slide_with_a_label_and_a_macro_image_is_its_tissue(shared_data):
    path = shared_data / "slides" / "CMU-1-Small-Region.svs"
    pyramid = Pyramid(open_slide(path))
    overview, tissue = whole_level(pyramid, pyramid.coarsest), tifffile.imread(path, key=0)[8::16, 8::16]
    assert overview.shape == (186, 139, 3)
    assert np.corrcoef(overview[:185].ravel(), tissue.ravel())[0, 1] > 0.8
