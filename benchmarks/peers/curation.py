"""pyvips writes a pyramid. It runs in the peers' own environment: see tiling-requirements.txt.

usage: curation.py SLIDE PYRAMID
"""

import sys

import pyvips

# At pyvips's default quality of 75, which is quicker to write than the slide's own.
pyvips.Image.tiffload(sys.argv[1], access="sequential").tiffsave(
    sys.argv[2], tile=True, tile_width=256, tile_height=256, pyramid=True, compression="jpeg", bigtiff=True
)
