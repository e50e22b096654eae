"""The quickest way found to give a flat slide the pyramid that the peers need."""

import pyvips


def write_pyramid(slide, pyramid):
    image = pyvips.Image.tiffload(str(slide), access="sequential")
    # At pyvips's default quality of 75, which is quicker to write than the slide's own.
    image.tiffsave(
        str(pyramid), tile=True, tile_width=256, tile_height=256, pyramid=True, compression="jpeg", bigtiff=True
    )
    return pyramid
