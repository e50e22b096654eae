"""The peers' fastest route from a slide to tiles. It runs in their own environment: see tiling-requirements.txt.

usage: tiling.py SLIDE MIN_TISSUE_SHARE [PYRAMID]      with PYRAMID, pyvips first writes one there, and hs2p tiles that
"""

import sys
from pathlib import Path

import hs2p

slide, min_tissue_share = Path(sys.argv[1]), float(sys.argv[2])
if sys.argv[3:]:
    from pyramid import write_pyramid

    slide = write_pyramid(slide, Path(sys.argv[3]))

result = hs2p.tile_slide(
    hs2p.SlideSpec(sample_id=slide.stem, image_path=slide),
    tiling=hs2p.TilingConfig(
        requested_spacing_um=0.5, requested_tile_size_px=224, tolerance=0.05, overlap=0, backend="openslide"
    ),
    segmentation=hs2p.SegmentationConfig(method="hsv"),
    masks=hs2p.MaskSamplingConfig(
        pixel_mapping={"background": 0, "tissue": 1}, min_coverage={"tissue": min_tissue_share}
    ),
)
print(len(result.x))
