"""PNG and JPEG pictures, which have no tiles and so are decoded whole."""

from pathlib import Path

import imagecodecs
import numpy as np
from PIL import JpegImagePlugin, PngImagePlugin

from slidescribe.slides import limits
from slidescribe.slides.level import Box, on_white
from slidescribe.slides.readers.faults import opening
from slidescribe.slides.readers.regions import RegionLevel
from slidescribe.slides.readers.samples import to_8_bits, to_rgb, white_level
from slidescribe.slides.scale import StatedScale
from slidescribe.slides.scene import Scene, SlideFile


def open_picture(path: Path, is_png: bool) -> SlideFile:
    """A picture's resolution is that of a screen or printer, so it states no scale."""
    # These classes skip Pillow's own limit on size, which is below ours.
    kind = PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile
    with opening(lambda: None), kind(path) as image:
        pixel_count = image.width * image.height
        limits.require_at_most(limits.CHUNK_PIXELS, pixel_count, "pixels in one picture", "Save it as a tiled TIFF.")
        profile = image.info.get("icc_profile")
        # Pillow would cut a PNG's 16 bits to their upper 8, which a 12-bit camera leaves dark.
        samples = np.atleast_3d(
            np.asarray(imagecodecs.png_decode(path.read_bytes()) if is_png else image.convert("RGB"))
        )
        samples = to_8_bits(samples, white_level([samples[::4, ::4]]))
        pixels = on_white(samples) if samples.shape[2] == 4 else to_rgb(samples)
    whole = Box(0, 0, pixels.shape[1], pixels.shape[0])
    level = RegionLevel(whole[2:], 1, lambda box: pixels[box.within(whole)].copy())
    return SlideFile([Scene([level], StatedScale())], lambda: None, lambda: profile)
