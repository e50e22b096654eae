"""The whole slide at low power, read without ever holding it at full size."""

import math
from dataclasses import dataclass

from slidescribe.progress import stage
from slidescribe.slides.level import Box, Pixels, Region, blank, shrunk
from slidescribe.slides.slide import Slide
from slidescribe.slides.stain import is_dark_field
from slidescribe.slides.threads import map_ahead

# About a nucleus a pixel: the smallest fragments and the walls of fat cells still show.
_WANTED_MPP = 8.0
_MOST_PIXELS = 64_000_000
_LEAST_RINGING_SCALE = 0.6
_LEAST_BLOCK_PX = (1024, 32)


@dataclass(frozen=True)
class Overview:
    pixels: Pixels
    downsample: int
    mpp: float
    unreadable: list[Box]
    """In level-0 pixels."""
    has_ringing: bool
    """Whether it is a stored pyramid level, whose JPEG ringing has not been averaged away by shrinking."""
    scenes: list[Box]
    """In the overview's pixels."""

    @property
    def is_dark_field(self) -> bool:
        """The white between the scenes has no say."""
        return all(is_dark_field(self.pixels[scene.slices]) for scene in self.scenes)


def read_overview(slide: Slide, slide_mpp: float, threads: int | None = None) -> Overview:
    downsample: int = 2 ** max(0, round(math.log2(_WANTED_MPP / slide_mpp)))
    while math.prod(slide.size_px) / downsample**2 > _MOST_PIXELS:
        downsample *= 2
    whole = Box(0, 0, *shrunk(slide.size_px, downsample))
    blocks = whole.cells(*_block_px(slide, downsample))

    def read(block: Box) -> Region:
        return slide.read(block.scaled(downsample), (block.width, block.height))

    pixels, unreadable = blank(whole.width, whole.height), []
    with stage("Looking over the slide") as advance:
        for block, region in zip(blocks, map_ahead(read, blocks, threads), strict=True):
            pixels[block.within(whole)] = region.pixels
            unreadable += region.unreadable
            advance(1)
    has_ringing = slide.level_for(downsample).downsample > max(1, _LEAST_RINGING_SCALE * downsample)
    scenes = [Box(*shrunk(box[:2], downsample), *shrunk(box[2:], downsample)) for box in slide.scene_boxes]
    return Overview(pixels, downsample, slide_mpp * downsample, unreadable, has_ringing, scenes)


def _block_px(slide: Slide, downsample: int) -> list[int]:
    """A width and height in the overview that hold whole stored chunks, so that none is decoded twice."""
    level = slide.level_for(downsample)
    chunk = (side * level.downsample / downsample for side in level.chunk_px)
    return [
        round(side * 2 ** max(0, math.ceil(math.log2(least / side))))
        for side, least in zip(chunk, _LEAST_BLOCK_PX, strict=True)
    ]
