"""`embed` on one GPU, with random weights, beside a plain autocast loop that reads with OpenSlide.

The plain loop is handed the tiles' coordinates, and writes nothing. Both times include loading the model.
"""

import argparse
import json
import os
import tempfile
import time
from itertools import repeat, takewhile
from pathlib import Path

import numpy as np
import openslide
import timm
import torch
from common import Results
from safetensors.torch import save_file
from tifffile import TiffWriter
from torchvision.transforms import v2

import slidescribe
from slidescribe.features.encoders.checkpoint import find_checkpoint
from slidescribe.features.encoders.rows import IMAGENET
from slidescribe.features.encoders.runtime import load_runtime
from slidescribe.slides.phantoms import draw_biopsy

ARCHITECTURES = {"S": "vit_small_patch14_dinov2", "L": "vit_large_patch14_dinov2", "g": "vit_giant_patch14_dinov2"}
TILE_PX, PLAIN_BATCH_TILES, IN_MEMORY_S = 224, 128, 10


def write_pyramid(path, pieces_a_side):
    pixels = np.tile(draw_biopsy(size_px=(9 * TILE_PX, 9 * TILE_PX)).pixels, (pieces_a_side, pieces_a_side, 1))
    tags = {"tile": (256, 256), "compression": "jpeg", "resolutionunit": "CENTIMETER", "metadata": None}
    with TiffWriter(path) as tiff:
        for step in (1, 4, 16):
            tiff.write(pixels[::step, ::step], subfiletype=int(step > 1), resolution=(20_000 / step,) * 2, **tags)


def write_encoder(architecture, folder):
    """Returns the floating-point operations that a tile takes."""
    model = timm.create_model(architecture, img_size=TILE_PX, num_classes=0)
    config = {"architecture": architecture, "model_args": {"img_size": TILE_PX}, "pretrained_cfg": {"num_classes": 0}}
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    tokens, weights = model.patch_embed.num_patches + 1, sum(weight.numel() for weight in model.blocks.parameters())
    return 2 * tokens * (weights + 2 * tokens * model.embed_dim * len(model.blocks))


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


@torch.inference_mode()
def plain_loop_s(encoder, slides, coords, device):
    started, on_gpu = time.perf_counter(), device != "cpu"
    model = timm.create_model(f"local-dir:{encoder}", pretrained=True).eval().to(device)
    for slide in slides:
        tiles = PlainTiles(slide, coords)
        loader = torch.utils.data.DataLoader(tiles, PLAIN_BATCH_TILES, num_workers=os.cpu_count(), pin_memory=on_gpu)
        with torch.autocast(torch.device(device).type, torch.float16, enabled=on_gpu):
            torch.cat([model(batch.to(device, non_blocking=True)).cpu() for batch in loader])
    return time.perf_counter() - started


def in_memory_rate(encoder, device):
    runtime = load_runtime(find_checkpoint(str(encoder)), device, None, os.cpu_count(), long_job=True)
    batch = np.random.default_rng(0).integers(256, size=(runtime.batch_tiles, TILE_PX, TILE_PX, 3), dtype=np.uint8)
    runtime.encode([batch])
    started = time.perf_counter()
    tiles = len(runtime.encode(takewhile(lambda _: time.perf_counter() - started < IN_MEMORY_S, repeat(batch))))
    return tiles / (time.perf_counter() - started)


def steady_rate(files):
    """Tiles a second once a quarter of the slides are done, and with them loading and compiling."""
    times = sorted(file.path.stat().st_mtime for file in files)[len(files) // 4 :]
    return files[0].tiles * (len(times) - 1) / (times[-1] - times[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--sizes", nargs="+", choices=ARCHITECTURES, default=[*ARCHITECTURES])
    parser.add_argument("--slides", type=int, default=100, help="embed compiles the model from 100 on")
    parser.add_argument("--pieces", type=int, default=4, help="a slide has this squared pieces of about 80 tiles")
    parser.add_argument("--peak-tflops", type=float, help="the card's dense float16 peak, from its data sheet")
    options = parser.parse_args()
    device = options.device
    results = Results(f"Embedding on {torch.cuda.get_device_name(device) if 'cuda' in device else device}")

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        slides = [scratch / f"{number}.tiff" for number in range(options.slides)]
        write_pyramid(slides[0], options.pieces)
        for slide in slides[1:]:
            slide.hardlink_to(slides[0])
        for size in options.sizes:
            operations = write_encoder(ARCHITECTURES[size], encoder := scratch / f"encoder-{size}")
            started = time.perf_counter()
            files = slidescribe.embed(slides, scratch / f"features-{size}", encoder=str(encoder), device=device)
            ours_s, rate = time.perf_counter() - started, steady_rate(files)
            plain_s = plain_loop_s(encoder, slides, files[0].read().coords.astype(int).tolist(), device)
            results.add(f"ViT-{size}: embed, slides of {files[0].tiles:,} tiles an hour", 3600 * len(slides) / ours_s)
            results.add(f"ViT-{size}: times the plain loop's", plain_s / ours_s, at_least=2)
            results.add(f"ViT-{size}: embed once under way, tiles/s", rate)
            results.add(
                f"ViT-{size}: share of the speed in memory", rate / in_memory_rate(encoder, device), at_least=0.9
            )
            if options.peak_tflops:
                results.add(f"ViT-{size}: share of the card's peak", rate * operations / (options.peak_tflops * 1e12))
            torch.compiler.reset()
            torch.cuda.empty_cache()
    results.finish()


if __name__ == "__main__":
    main()
