"""The default CPU encoder on tiles in memory, beside a plain PyTorch loop in float32. Both use every core."""

import os
import time

import numpy as np
import torch
from common import DATA, Results, machine
from transformers import AutoModel

from slidescribe.cases.case import Source
from slidescribe.features.encoders.checkpoint import find_checkpoint
from slidescribe.features.encoders.runtime import Precision
from slidescribe.features.encoders.selection import load_runtime
from slidescribe.features.encoders.torch_runtime import TorchRuntime
from slidescribe.slides.slide import open_slide
from slidescribe.slides.survey import TileSpec, survey_slide
from slidescribe.slides.tiles import read_tiles

TILES, BATCH_TILES, REPEATS = 48, 16, 2
EMULATED_TILES = 2

with open_slide(path := DATA / "slides" / "panda.tiff") as slide:
    survey = survey_slide(slide, Source(path.name, path), TileSpec())
    tiles = next(read_tiles(slide, survey.tiles, TileSpec(), TILES)).pixels
batches, threads = np.split(tiles, TILES // BATCH_TILES), os.cpu_count()

checkpoint = find_checkpoint("dinov2-small")
default = load_runtime(checkpoint, "cpu", None, threads)
model, colours = AutoModel.from_pretrained(checkpoint.folder()).eval(), checkpoint.encoder.normalisation
torch.set_num_threads(threads)


@torch.inference_mode()
def plain_loop(batches):
    rows = []
    for batch in batches:
        pixels = (torch.from_numpy(batch) / 255 - torch.tensor(colours.mean)) / torch.tensor(colours.std)
        tokens = model(pixels.permute(0, 3, 1, 2)).last_hidden_state
        rows.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1))
    return torch.cat(rows).numpy()


def error_percent(features, exact):
    return 100 * np.mean(np.linalg.norm(features - exact, axis=1) / np.linalg.norm(exact, axis=1))


ours, plain = f"Slidescribe's default ({default.precision})", "Plain PyTorch loop"
rates, features = {}, {}
for _ in range(REPEATS):
    for name, encode in ((plain, plain_loop), (ours, default.encode)):
        started = time.perf_counter()
        features[name] = encode(batches)
        rates[name] = max(rates.get(name, 0), TILES / (time.perf_counter() - started))

results = Results("Encoding with dinov2-small")
for name, rate in rates.items():
    results.add(f"{name}, tiles/s", rate)
results.add("Times as fast", rates[ours] / rates[plain], at_least=3 if "bf16" in machine() else 1.5)

exact = features[plain]
results.add(f"Features' error in {default.precision}, %", error_percent(features[ours], exact))
few = [tiles[:EMULATED_TILES]]
in_float32 = load_runtime(checkpoint, "cpu", Precision.FLOAT32, threads).encode(few)
results.add("Features' error in float32, %", error_percent(in_float32, exact[:EMULATED_TILES]), at_most=0.01)
for precision in (Precision.FLOAT16, Precision.BFLOAT16):
    emulated = TorchRuntime(checkpoint, "cpu", precision, threads).encode(few)
    name = f"Features' error under autocast to {precision}, on {EMULATED_TILES} tiles, %"
    results.add(name, error_percent(emulated, exact[:EMULATED_TILES]))
results.finish()
