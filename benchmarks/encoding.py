"""Encoders on a CPU, with default options, beside a plain PyTorch loop in float32. Both use every core.

To imitate AVX2 alone, set ONEDNN_MAX_CPU_ISA=AVX2, MKL_ENABLE_INSTRUCTIONS=AVX2 and ATEN_CPU_CAPABILITY=avx2.
On an AMD CPU the loop's matrix products use AVX2 with or without them.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import DATA, SCRATCH, SLIDESCRIBE, Results, generated, timed
from random_encoders import write_encoder

import slidescribe
from slidescribe.cases.case import Source
from slidescribe.features.discovery import find_feature_files, open_features
from slidescribe.features.encoders import int8
from slidescribe.features.encoders.checkpoint import find_checkpoint
from slidescribe.features.encoders.selection import load_runtime
from slidescribe.features.encoders.torch_models import load_module
from slidescribe.slides.slide import open_slide
from slidescribe.slides.survey import TileSpec, survey_slide
from slidescribe.slides.tiles import read_tiles

VIT_B = "google/vit-base-patch16-224"
RANDOM = {"vit-s16": "kaiko-s16", "vit-l16": "uni", "vit-g14": "h-optimus-0"}
"""The rows that stand for each architecture, with random weights."""
SMALL_SLIDE = DATA / "slides" / "PIT_06_00633_01.tiff"
BATCH_TILES, REPEATS, LEAST_S = 16, 2, 1.5


def named(name):
    if name in RANDOM and not (SCRATCH / RANDOM[name]).exists():
        write_encoder(SCRATCH / RANDOM[name])
    return str(SCRATCH / RANDOM[name]) if name in RANDOM else name


def real_tiles():
    with open_slide(path := DATA / "slides" / "panda.tiff") as slide:
        survey = survey_slide(slide, Source(path.name, path), TileSpec())
        return next(read_tiles(slide, survey.tiles, TileSpec(), BATCH_TILES)).pixels


def plain_loop(checkpoint):
    model, colours = load_module(checkpoint.folder(), checkpoint.encoder), checkpoint.encoder.normalisation
    torch.set_num_threads(os.cpu_count())

    @torch.inference_mode()
    def encode(batches):
        pixels = ((torch.from_numpy(b) / 255 - torch.tensor(colours.mean)) / torch.tensor(colours.std) for b in batches)
        return torch.cat([model(batch.permute(0, 3, 1, 2)) for batch in pixels]).numpy()

    return encode


def rate(encode, tiles):
    started, done = time.perf_counter(), 0
    while time.perf_counter() - started < LEAST_S:
        done += len(encode([tiles]))
    return done / (time.perf_counter() - started)


def prepare(options, _):
    """Only convert the encoders, and choose their precision, which happens once on a machine."""
    for name in options.encoders:
        load_runtime(find_checkpoint(named(name)), "cpu", None, os.cpu_count()).encode([real_tiles()[:8]])


def speed(options, results):
    """On real tiles in memory."""
    tiles, has_vnni = real_tiles(), not int8.pairs_overflow()
    for name in options.encoders:
        checkpoint = find_checkpoint(named(name))
        runtime, plain = load_runtime(checkpoint, "cpu", None, os.cpu_count()), plain_loop(checkpoint)
        features, exact = runtime.encode([tiles])[:4], plain([tiles[:4]])
        ours, theirs = np.max([(rate(runtime.encode, tiles), rate(plain, tiles)) for _ in range(REPEATS)], axis=0)
        results.add(f"{name}: plain loop, tiles/s", theirs)
        results.add(f"{name}: {runtime.precision}, tiles/s", ours)
        results.add(f"{name}: times as fast", ours / theirs, at_least=5 if has_vnni else 2)
        results.add(f"{name}: features' error, %", 100 * np.linalg.norm(features - exact) / np.linalg.norm(exact))


def slides(_, results):
    """The whole command: a ViT-B on large.tiff beside the loop's rate in memory, and the default on one small slide."""
    small, plain, tiles = SMALL_SLIDE, plain_loop(find_checkpoint(VIT_B)), real_tiles()
    with tempfile.TemporaryDirectory() as scratch:

        def embed(slide, encoder, output):
            run = timed(SLIDESCRIBE, "embed", slide, "-o", Path(scratch, output), "--encoder", encoder)
            return run, open_features(*find_feature_files(Path(scratch, output))).tiles

        for number, encoder in enumerate((VIT_B, "dinov2-small")):
            slidescribe.embed(small, Path(scratch, f"first-{number}"), encoder=encoder)
        run, count = min((embed(small, "dinov2-small", f"small-{n}") for n in range(5)), key=lambda r: r[0].seconds)
        results.add(f"dinov2-small, a slide of {count} tiles, s", run.seconds, at_most=1.5)
        before, (run, count) = rate(plain, tiles), embed(generated("odd") / "large.tiff", VIT_B, "large")
    results.add(f"{VIT_B}, large.tiff of {count} tiles, s", run.seconds)
    results.add("its memory, MB", run.peak_mb)
    results.add("plain loop in memory, tiles/s", theirs := max(before, rate(plain, tiles)))
    results.add("times the loop's rate", count / run.seconds / theirs, at_least=4)


def drafting(options, results):
    """`report` on one small slide, from start to exit, once the encoder is converted."""
    with tempfile.TemporaryDirectory() as scratch:
        outputs = (Path(scratch, f"run-{number}") for number in range(6))
        _, *runs = (timed(SLIDESCRIBE, "report", SMALL_SLIDE, "-m", options.model, "-o", run) for run in outputs)
    results.add("`report` on one small slide, median, s", np.median([run.seconds for run in runs]), at_most=1.5)


def memory(_, results):
    """The first use of a ViT-g: converting it, rounding it and checking it. It needs 12 GB of disk."""
    folder = Path(named("vit-g14"))
    with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch:
        os.environ["SLIDESCRIBE_CACHE"] = scratch
        run = timed(SLIDESCRIBE, "embed", SMALL_SLIDE, "-o", Path(scratch, "features"), "--encoder", folder)
        file = open_features(*find_feature_files(Path(scratch, "features")))
    results.add(f"ViT-g, first use, ending in {file.record.precision}, s", run.seconds)
    results.add("its weights, MB", weights_mb := 1000 * find_checkpoint(str(folder)).weights_gb())
    results.add("memory of all processes, mapped files included, MB", run.peak_mb)
    results.add("times the weights", run.peak_mb / weights_mb, at_most=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for part in (prepare, speed, slides, drafting, memory):
        command = commands.add_parser(part.__name__, help=part.__doc__)
        command.set_defaults(part=part)
        if part in (prepare, speed):
            command.add_argument("encoders", nargs="*", default=["dinov2-small", "vit-s16", VIT_B, "vit-l16"])
        if part is drafting:
            command.add_argument("model", help="trained on dinov2-small's features, as the mosaic's is")
    options, results = parser.parse_args(), Results("Encoding on a CPU")
    options.part(options, results)
    results.finish()


if __name__ == "__main__":
    main()
