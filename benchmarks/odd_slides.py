"""One real biopsy in the forms that laboratories' files take: each must give the clean file's tissue, or its fault."""

import numpy as np
from common import Results, generated

import slidescribe
from slidescribe.slides.slide import open_slide

SAME = ("clean.v2 é.TIF", "striped", "forty_x", "black_margin", "transparent", "pen", "ycbcr_tagged_rgb")
UNSCALED = ("no_scale", "placeholder_scale")
AREAS = dict.fromkeys([*SAME, *UNSCALED, "one_bad_tile"], 1) | {"pale_beside_dark": 2, "large": 24}
FAULTS = dict.fromkeys(UNSCALED, ("failed", "--mpp")) | {
    "blank": ("inadequate", "no tissue"),
    "truncated": ("failed", "cut short"),
}

odd, results = generated("odd"), Results("Odd slides")


def path_of(name):
    return odd / (name if "." in name else f"{name}.tiff")


def inspected(name, mpp=None):
    return slidescribe.inspect(path_of(name), mpp=mpp)[0]


def tissue_pixels(name):
    with open_slide(path_of(name)) as slide:
        return slide.read_region(700, 1900, 500, 500, (500, 500)).astype(int)


clean_mm2 = inspected("clean").tissue_mm2
for name, times in AREAS.items():
    found = inspected(name, mpp=0.5 if name in UNSCALED else None)
    ratio = found.tissue_mm2 / clean_mm2 if found.status == "ok" else 0
    results.add(f"{name}: tissue over the clean file's", ratio, at_least=0.9 * times, at_most=1.1 * times)
results.add("fragment: tissue, mm²", inspected("fragment").tissue_mm2, at_least=0.054, at_most=0.066)
results.add("one_bad_tile: area said to be lost, mm²", inspected("one_bad_tile").unreadable_mm2, at_least=0.016)
difference = np.abs(tissue_pixels("ycbcr_tagged_rgb") - tissue_pixels("clean")).max()
results.add("ycbcr_tagged_rgb: largest difference in colour", difference, at_most=0)
named = [
    (found := inspected(name)).status == status and cause in found.reason for name, (status, cause) in FAULTS.items()
]
results.add("Unfit files given their status and cause", sum(named), at_least=len(FAULTS))
results.finish()
