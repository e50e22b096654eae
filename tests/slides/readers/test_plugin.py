"""A reader from outside the package."""

import numpy as np
import pytest

import slidescribe
from slidescribe import plugins
from slidescribe.cases.ids import match_key
from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.slides.level import Box
from slidescribe.slides.readers.plugin import SlideReader, register_reader
from slidescribe.slides.slide import open_slide


@pytest.fixture
def reader():
    class ArrayReader(SlideReader):
        suffixes = (".scan", ".kfb")

        def __init__(self, path):
            full = np.load(path)
            self.levels = [full, full[::4, ::4]]
            self.level_sizes_px = [level.shape[1::-1] for level in self.levels]
            self.mpp = 0.5

        def read(self, level, left, top, width, height):
            return self.levels[level][top : top + height, left : left + width]

    register_reader("arrays", ArrayReader)
    yield ArrayReader
    plugins.registered["readers"].clear()
    match_key.cache_clear()


def write(path, pixels):
    with path.open("wb") as file:
        np.save(file, pixels)
    return path


def test_its_files_are_found_matched_and_read_in_workers(reader, biopsy, clean, tmp_path):
    for name in ("a.scan", "b.KFB"):
        write(tmp_path / name, biopsy)
    (tmp_path / "c.scan").write_text("broken")
    *sound, broken = slidescribe.inspect(tmp_path, workers=1)
    assert [one.tissue_mm2 for one in sound] == pytest.approx([clean.tissue_mm2] * 2, rel=0.05)
    assert (broken.status, "The reader ArrayReader failed" in broken.reason) == ("failed", True)
    assert match_key("A.scan") == match_key("a")


def test_it_is_asked_only_for_what_lies_inside(reader, biopsy, tmp_path):
    with open_slide(write(tmp_path / "a.scan", biopsy)) as slide:
        assert (slide.mpp, slide.levels[1].downsample) == (0.5, 4)
        pixels = slide.read_region(-100, 1000, 200, 200, (200, 200))
    assert np.array_equal(pixels[:24, 100:], biopsy[1000:, :100])
    assert (pixels[24:] == 255).all()


def test_none_is_damage_and_a_wrong_shape_is_the_readers_fault(reader, biopsy, tmp_path):
    with open_slide(write(tmp_path / "a.scan", biopsy)) as slide:
        reader.read = lambda *_: None
        assert slide.read(Box(0, 0, 9, 9), (9, 9)).unreadable == [Box(0, 0, 9, 9)]
        reader.read = lambda *_: biopsy
        with pytest.raises(CaseError, match="ArrayReader failed"):
            slide.read(Box(0, 0, 9, 9), (9, 9))


@pytest.mark.parametrize("suffixes", [(), ".scan", ("scan",), (".scan.gz",)])
def test_suffixes_that_would_match_nothing_are_refused(suffixes, reader):
    reader.suffixes = suffixes
    with pytest.raises(SlidescribeError, match="endings"):
        register_reader("arrays", reader)
