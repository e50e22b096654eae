"""Encoders and training on one GPU. Give `--device cpu` to `training` for the figures to set beside them."""

import argparse
import hashlib
import json
import os
import tempfile
import time
from itertools import repeat, takewhile
from pathlib import Path

import h5py
import numpy as np
import openslide
import torch
from common import DATA, Results, generated
from random_encoders import ARCHITECTURES, write_encoder
from tifffile import TiffWriter
from torchvision.transforms import v2

import slidescribe
from slidescribe.cases.case import Source
from slidescribe.features.encoders.checkpoint import find_checkpoint
from slidescribe.features.encoders.drawn_tiles import drawn_tiles
from slidescribe.features.encoders.precision import DRAWN_TILES, TOLERANCE, deviation
from slidescribe.features.encoders.registry import IMAGENET
from slidescribe.features.encoders.runtime import Precision
from slidescribe.features.encoders.selection import load_runtime
from slidescribe.features.encoders.torch_models import load_module
from slidescribe.features.encoders.torch_runtime import TorchBackend
from slidescribe.slides.phantoms import draw_biopsy
from slidescribe.slides.slide import open_slide
from slidescribe.slides.survey import TileSpec, survey_slide
from slidescribe.slides.tiles import read_tiles

TILE_PX, PIECES_A_SIDE = 224, 4
PLAIN_BATCH_TILES, PLAIN_SLIDES, IN_MEMORY_S = 128, 3, 4
WIDE_CASES, WIDE_BAG = 100, (512, 1536)
DRAFTED_CASES = 40


def write_pyramid(path):
    """A slide that is nearly all tissue, so that decoding and encoding are all the work."""
    pixels = np.tile(draw_biopsy(size_px=(9 * TILE_PX, 9 * TILE_PX)).pixels, (PIECES_A_SIDE, PIECES_A_SIDE, 1))
    tags = {"tile": (256, 256), "compression": "jpeg", "resolutionunit": "CENTIMETER", "metadata": None}
    with TiffWriter(path) as tiff:
        for step in (1, 4, 16):
            tiff.write(pixels[::step, ::step], subfiletype=int(step > 1), resolution=(20_000 / step,) * 2, **tags)
    return path


class PlainTiles(torch.utils.data.Dataset):
    transform = v2.Compose(
        [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(IMAGENET.mean, IMAGENET.std)]
    )

    def __init__(self, path, coords):
        self.path, self.coords, self.slide = path, coords, None

    def __len__(self):
        return len(self.coords)

    def __getitem__(self, index):
        self.slide = self.slide or openslide.OpenSlide(self.path)
        return self.transform(self.slide.read_region(self.coords[index], 0, (TILE_PX, TILE_PX)).convert("RGB"))


def plain_loop(checkpoint, device):
    model = load_module(checkpoint.folder(), checkpoint.encoder).to(device)

    @torch.inference_mode()
    def encode(batches):
        with torch.autocast("cuda", torch.float16):
            return torch.cat([model(batch.to(device, non_blocking=True)) for batch in batches]).cpu()

    return encode


def plain_rate(encode, slide, coords):
    """Tiles a second with a DataLoader for each slide. It is handed the coordinates, and writes nothing."""
    options = {"num_workers": min(8, os.cpu_count()), "pin_memory": True}
    started = time.perf_counter()
    for _ in range(PLAIN_SLIDES):
        encode(torch.utils.data.DataLoader(PlainTiles(slide, coords), PLAIN_BATCH_TILES, **options))
    return PLAIN_SLIDES * len(coords) / (time.perf_counter() - started)


def in_memory_rate(encode, batch):
    encode([batch])
    started = time.perf_counter()
    tiles = len(encode(takewhile(lambda _: time.perf_counter() - started < IN_MEMORY_S, repeat(batch))))
    return tiles / (time.perf_counter() - started)


def steady_rate(files):
    """Tiles a second over the middle slides, when every worker has loaded and compiled and none has run dry."""
    times = sorted(file.path.stat().st_mtime for file in files)[len(files) // 4 : -len(files) // 10]
    return files[0].tiles * (len(times) - 1) / (times[-1] - times[0])


def embedding(options, results, scratch):
    """`embed` with random weights, beside its encoder on tiles in memory and beside a plain autocast loop."""
    device, pyramid = options.device, write_pyramid(scratch / "pyramid.tiff")
    originals = [pyramid, *([generated("odd") / "large.tiff"] if options.large else [])]
    for name in options.encoders:
        with torch.device(device):
            write_encoder(folder := scratch / name)
        checkpoint, embedded = find_checkpoint(str(folder)), {}
        for original in originals:
            (slides := scratch / f"{name}-{original.stem}").mkdir()
            for number in range(options.slides):
                (slides / f"{number}.tiff").symlink_to(original)
            started = time.perf_counter()
            embedded[original] = slidescribe.embed(
                slides, f"{slides}-features", encoder=str(folder), device=device, workers=options.workers
            )
            results.add(f"{name}, {original.name}: embed, all slides, s", time.perf_counter() - started)

        plain = plain_loop(checkpoint, device)
        pixels = torch.randn(PLAIN_BATCH_TILES, 3, TILE_PX, TILE_PX, device=device)
        results.add(f"{name} in memory: plain loop, tiles/s", in_memory_rate(plain, pixels))
        runtime = load_runtime(checkpoint, device, Precision.FLOAT16, threads=2, long_job=True)
        batch = np.random.default_rng(0).integers(256, size=(runtime.batch_tiles, TILE_PX, TILE_PX, 3), dtype=np.uint8)
        results.add(f"{name} in memory: Slidescribe, tiles/s", bare := in_memory_rate(runtime.encode, batch))
        for original, files in embedded.items():
            label, coords = f"{name}, {original.name}", files[0].read().coords.astype(int).tolist()
            results.add(f"{label}: embed once under way, tiles/s of {len(coords):,}", rate := steady_rate(files))
            results.add(f"{label}: share of the speed in memory", rate / bare, at_least=0.9)
            results.add(f"{label}: plain loop, tiles/s", peer := plain_rate(plain, original, coords))
            results.add(f"{label}: times the plain loop's", rate / peer, at_least=2)
        del plain, runtime
        torch.compiler.reset()
        torch.cuda.empty_cache()


def precision(options, results, _):
    """dinov2-small's real weights on a real slide, in each precision, beside float32 on the CPU."""
    with open_slide(path := DATA / "slides" / "panda.tiff") as slide:
        survey = survey_slide(slide, Source(path.name, path), TileSpec())
        tiles = next(read_tiles(slide, survey.tiles, TileSpec(), len(survey.tiles))).pixels
    checkpoint = find_checkpoint("dinov2-small")
    on_cpu = TorchBackend(checkpoint, "cpu", os.cpu_count())
    exact, drawn = map(on_cpu.exact_features, (tiles, drawn_tiles(DRAWN_TILES, TILE_PX)))
    runs = [
        (Precision.FLOAT32, False),
        (Precision.FLOAT16, False),
        (Precision.FLOAT16, True),
        (Precision.BFLOAT16, False),
    ]
    for kind, compiled in runs:
        runtime = TorchBackend(checkpoint, options.device, threads=2, compiled=compiled).runtime(kind)
        rows = np.resize(np.arange(len(tiles)), -(-len(tiles) // runtime.batch_tiles) * runtime.batch_tiles)
        share = deviation(runtime.encode([tiles[rows]])[: len(tiles)], exact, drawn)
        label = f"{kind}{', compiled' * compiled}, {len(tiles)} tiles"
        results.add(f"{label}: deviation, %", 100 * share, at_most=100 * TOLERANCE)


def write_wide_cohort(folder, reports):
    """Random bags of the size that a pathology encoder gives, under some of tcga7's reports."""
    entries, rng = json.loads(reports.read_text()), np.random.default_rng(0)
    entries = entries[:: len(entries) // WIDE_CASES][:WIDE_CASES]
    folder.mkdir()
    for entry in entries:
        with h5py.File(folder / f"{Path(entry['id']).stem}.h5", "w") as file:
            file["features"] = rng.standard_normal(WIDE_BAG, np.float32)
    return folder


def training(options, results, scratch):
    """`train` on tcga7. Two runs that print the same digest made the same weights."""
    data = DATA / "tcga7"
    features, reports, cases = data / "features", data / "train.json", data / "cases.csv"
    if options.wide:
        features = write_wide_cohort(scratch / "wide", reports)
    for choice in options.recipes:
        recipe, _, language_model = choice.partition("=")
        model, started = scratch / recipe, time.perf_counter()
        settings = {"recipe": recipe, "language_model": language_model or None, "device": options.device}
        held_out = slidescribe.train(features, reports, model, cases=cases, **settings).held_out
        seconds = time.perf_counter() - started
        digest = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(model.glob("*/weights.safetensors")))))
        results.add(f"{recipe}: training of the weights {digest.hexdigest()[:8]}, s", seconds)
        results.add(f"{recipe}: exact on held-out patients", held_out.means["exact"].value)
        if options.device != "cpu":
            files = sorted(features.iterdir())
            files = files[:: len(files) // DRAFTED_CASES][:DRAFTED_CASES]
            here, on_cpu = (slidescribe.report(files, model, device=device) for device in (options.device, "cpu"))
            same = sum(one.report == other.report for one, other in zip(here, on_cpu, strict=True))
            results.add(f"{recipe}: drafts of {len(here)} that a CPU words the same", same, at_least=len(here))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    commands, parts = parser.add_subparsers(required=True), {}
    for part in (embedding, precision, training):
        parts[part] = commands.add_parser(part.__name__, help=part.__doc__)
        parts[part].set_defaults(part=part)
    parts[embedding].add_argument(
        "--encoders", nargs="+", choices=ARCHITECTURES, default=["dinov2-small", "uni", "midnight"]
    )
    parts[embedding].add_argument("--slides", type=int, default=100, help="embed compiles the model from 100 on")
    parts[embedding].add_argument("--workers", type=int)
    parts[embedding].add_argument("--large", action="store_true", help="also on large.tiff, which is mostly glass")
    parts[training].add_argument("recipes", nargs="+", metavar="RECIPE[=LANGUAGE_MODEL]")
    parts[training].add_argument("--wide", action="store_true", help="on random bags of 512 by 1,536 instead")
    options = parser.parse_args()
    hardware = torch.cuda.get_device_name(options.device) if "cuda" in options.device else options.device
    results = Results(f"{options.part.__name__.capitalize()} on {hardware}, PyTorch {torch.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        options.part(options, results, Path(scratch))
    results.finish()


if __name__ == "__main__":
    main()
