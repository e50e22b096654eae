"""One real biopsy and real fat, as scanners and converters store them, through inspect, embed, the viewer and curate.

usage: scanners.py [ENCODER]      by default dinov2-small

The viewer is the review page's own server. Each slide is curated alone, since they are all copies of one.
"""

import logging
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import httpx
import numpy as np
import simplejpeg
from common import DATA, Results, generated

import slidescribe
from slidescribe.cases.ids import PICTURE_SUFFIXES
from slidescribe.features.discovery import find_inputs, open_features
from slidescribe.slides.discovery import find_slides
from slidescribe.web.pyramid import TILE_PX

BIOPSY_MM2, FAT_MM2, WSIC_MM2 = 0.267, 1.028, 0.63
SAME = (
    "base.tiff bioformats_jpeg2000.ome.tif twelve_bits.ome.tif channels_in_two_planes.ome.tif z_stack.ome.tif "
    "dicom_ybr_full dicom_ycbcr_tagged_rgb dicom_padded_levels ventana_left.bif leica_versa.scn zeiss_jpeg_xr.czi "
    "mixed_folder/plain.tiff mixed_folder/akoya.qptiff"
)
UNSCALED = ("scale_ten_times_too_fine.tiff", "picture.png", "photo.jpg")
REPORT = "Colon, biopsy;\n  Hyperplastic polyp"
SHOWN_AT, DARKER_THAN_GLASS = 4, 200


@dataclass(frozen=True)
class Expected:
    path: Path
    area_mm2: float
    looks_like: Path | None = None
    """A plain file with the same pixels at its origin."""


def shown(paths, links):
    """Each slide as the viewer's tiles give it, or its top left corner where it is large."""
    links.mkdir()
    for path in paths:
        (links / path.name).symlink_to(path)
    with (
        closing(slidescribe.review(links, port=0, mpp=0.5)) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False, timeout=60) as client,
    ):
        client.get(server.url).raise_for_status()
        return {source.id: stitched(client, source) for source in find_slides(links)}


def stitched(client, source):
    def tile(column, row):
        place = {"slide": source.id, "downsample": SHOWN_AT, "column": column, "row": row}
        return simplejpeg.decode_jpeg(client.get("/api/tile", params=place).raise_for_status().content)

    with slidescribe.open_slide(source.path) as slide:
        columns, rows = (range(min(4, -(-side // SHOWN_AT // TILE_PX))) for side in slide.size_px)
    return np.vstack([np.hstack([tile(column, row) for column in columns]) for row in rows])


def small(path):
    with slidescribe.open_slide(path) as slide:
        width, height = (side // SHOWN_AT for side in slide.size_px)
        return slide.read_region(0, 0, width * SHOWN_AT, height * SHOWN_AT, (width, height))


def difference(pixels, reference):
    """The mean difference in colour over the stained pixels, in levels of 255."""
    height, width = map(min, pixels.shape[:2], reference.shape[:2])
    one, other = (cv2.blur(image[:height, :width], (3, 3)).astype(int) for image in (pixels, reference))
    return np.abs(one - other)[other[..., 1] < DARKER_THAN_GLASS].mean()


def share_in_tiles(file, pixels):
    """Of the stained pixels."""
    covered, side = np.zeros(pixels.shape[:2], bool), file.record.side_px // SHOWN_AT
    for x, y in (file.read().coords // SHOWN_AT).astype(int).tolist():
        covered[max(0, y) : y + side, max(0, x) : x + side] = True
    return covered[pixels[..., 1] < DARKER_THAN_GLASS].mean()


def curated(source, folder):
    return slidescribe.curate(source.path, {source.id: REPORT}, folder / source.id, mpp=0.5, test_share=0)


def measure(expected, work):
    """Each figure, for each slide."""
    paths, figures = [one.path for one in expected], {}
    sources = find_slides(paths)
    inspections = {one.id: one for one in slidescribe.inspect(paths, mpp=0.5)}
    files = {one.id: one for one in slidescribe.embed(paths, work / "features", encoder=encoder, mpp=0.5)}
    # A search takes pictures only where there are no slides.
    pictures = [path for path in paths if path.suffix in PICTURE_SUFFIXES]
    seen = shown(pictures, work / "pictures") | shown(set(paths) - set(pictures), work / "slides")
    for one, source in zip(expected, sources, strict=True):
        inspection, file, cohort = inspections[source.id], files[source.id], curated(source, work)
        member, reference = cohort.members[source.id], small(one.looks_like or source.path)
        figures[source.id] = {
            "inspect": (inspection.status == "ok") * inspection.tissue_mm2 / one.area_mm2,
            "embed": (file.status == "ok") * file.record.tissue_mm2 / one.area_mm2,
            "curate": member.export.tissue_mm2 / one.area_mm2,
            "tiled": share_in_tiles(file, small(source.path)),
            "viewer colour": difference(seen[source.id], reference),
            "copy colour": difference(small(cohort.folders.cohort / member.split / member.name), reference),
        }
    return figures


def add_range(title, figures, key, **bounds):
    for word, pick in (("least", min), ("most", max)):
        if f"at_{word}" in bounds:
            id = pick(figures, key=lambda id: figures[id][key])
            results.add(f"{title}, {word} ({id})", figures[id][key], **{f"at_{word}": bounds[f"at_{word}"]})


def causes(path, work):
    """What inspect, embed and curate each say of a slide that is unfit."""
    (source,) = find_slides(path)
    cohort = slidescribe.curate(source.path, {source.id: REPORT}, work / f"unfit {source.id}")
    told = slidescribe.inspect(path), slidescribe.embed(path, work / "unfit", encoder=encoder), cohort.exclusions
    return [one.reason or "" for (one,) in told]


logging.getLogger("slidescribe").setLevel(logging.ERROR)
encoder = sys.argv[1] if sys.argv[1:] else "dinov2-small"
made, real, results = generated("scanners"), DATA / "scanners", Results("Scanners' and converters' files")
base = made / "base.tiff"
biopsies = [Expected(made / name, BIOPSY_MM2, base) for name in (*SAME.split(), *UNSCALED)]
biopsies += [
    Expected(made / "two_scenes.ome.tif", 2 * BIOPSY_MM2, base),
    Expected(real / "wsic_dicom_ybr_full", WSIC_MM2),
]
fat = [Expected(path, FAT_MM2) for path in sorted(made.glob("fat_*"))]
unfit = {made / name: "--mpp" for name in UNSCALED} | {
    made / "mixed_folder" / "olympus.vsi": "only an overview",
    made / "mixed_folder" / "philips.isyntax": "cut short",
    real / "highdicom_jpegls": "no tissue",
}

with tempfile.TemporaryDirectory() as folder:
    figures = measure(biopsies + fat, Path(folder))
    named = [all(cause in told for told in causes(path, Path(folder))) for path, cause in unfit.items()]

results.add("Slides through all four", len(figures))
of_fat = {id: row for id, row in figures.items() if id.startswith("fat_")}
for command in ("inspect", "embed", "curate"):
    others = {id: row for id, row in figures.items() if id not in of_fat}
    add_range(f"{command}: tissue over the right area", others, command, at_least=0.9, at_most=1.1)
    add_range(f"{command}: share of the fat", of_fat, command, at_least=0.85, at_most=1.1)
add_range("embed: share of the stained pixels in tiles", figures, "tiled", at_least=0.85)
add_range("viewer: difference in colour", figures, "viewer colour", at_most=8)
add_range("curate: difference in colour", figures, "copy colour", at_most=8)
results.add("Unfit files given their cause by inspect, embed and curate", sum(named), at_least=len(unfit))
results.add("mixed_folder: files found", len(find_slides(made / "mixed_folder")), at_least=4)
twins = [small(real / f"bfconvert_{name}.ome.tiff").astype(int) for name in ("jpeg2000", "zlib_reference")]
results.add("bfconvert_jpeg2000: largest difference from its twin", np.abs(twins[0] - twins[1]).max(), at_most=1)
for name in ("features_batch_of_one", "features_slideflow"):
    (source,) = find_inputs(made / name).sources
    results.add(f"{name}: tiles of its one case", len(open_features(source).read().features), at_least=12, at_most=12)
results.finish()
