"""Slide to features, whole process, beside LazySlide with the same encoder and tissue threshold.

usage: embedding.py PEERS_PYTHON      the Python of an environment that holds peers/embedding-requirements.txt
"""

import sys
import tempfile
from pathlib import Path

from common import SLIDESCRIBE, Results, generated, timed

import slidescribe
from slidescribe.features.discovery import find_feature_files, open_features
from slidescribe.features.encoders.checkpoint import find_checkpoint
from slidescribe.slides.tiles import TileSpec

ENCODER = "dinov2-small"

if len(sys.argv) != 2:
    sys.exit(__doc__)
odd, results = generated("odd"), Results("Slide to features")

with tempfile.TemporaryDirectory() as name:
    scratch, slide = Path(name), odd / "large.tiff"
    # Downloading the encoder and rounding it to int8 happen once on a machine, and are not timed.
    slidescribe.embed(odd / "fragment.tiff", scratch / "small", encoder=ENCODER, device="cpu")

    ours = timed(SLIDESCRIBE, "embed", slide, "-o", scratch / "large", "--encoder", ENCODER, "--device", "cpu")
    peer = (sys.argv[1], Path(__file__).parent / "peers" / "embedding.py")
    theirs = timed(*peer, slide, TileSpec().min_tissue_share, find_checkpoint(ENCODER).folder(), scratch)
    our_tiles, their_tiles = open_features(*find_feature_files(scratch / "large")).tiles, int(theirs.stdout.split()[-1])
    for tool, run, tiles in (("embed", ours, our_tiles), ("pyvips, then LazySlide", theirs, their_tiles)):
        results.add(f"large.tiff: {tool}, s", run.seconds)
        results.add(f"large.tiff: {tool}, tiles", tiles)
        results.add(f"large.tiff: {tool}, MB", run.peak_mb)
    results.add("large.tiff: times as fast", theirs.seconds / ours.seconds, at_least=2)
    results.add("large.tiff: times the tiles a second", theirs.seconds / ours.seconds * our_tiles / their_tiles)
results.finish()
