"""Slide to tiles, whole process, beside a pyvips pyramid followed by hs2p.

usage: tiling.py PEERS_PYTHON      the Python of an environment that holds peers/tiling-requirements.txt
"""

import json
import sys
from pathlib import Path

from common import SCRATCH, SLIDESCRIBE, Results, generated, timed

from slidescribe.slides.tiles import TileSpec

if len(sys.argv) != 2:
    sys.exit(__doc__)
peers = (sys.argv[1], Path(__file__).parent / "peers" / "tiling.py")
odd, pyramid = generated("odd"), SCRATCH / "large_pyramid.tiff"
results = Results("Slide to tiles")


def compare(name, slide, *, at_least, repeats, peers_write=()):
    ours = timed(SLIDESCRIBE, "inspect", slide, "--json", repeats=repeats)
    theirs = timed(*peers, slide, TileSpec().min_tissue_share, *peers_write, repeats=repeats)
    results.add(f"{name}: inspect, s", ours.seconds)
    results.add(f"{name}: {'pyvips, then hs2p' if peers_write else 'hs2p'}, s", theirs.seconds)
    results.add(f"{name}: times as fast", theirs.seconds / ours.seconds, at_least=at_least)
    results.add(f"{name}: tiles from inspect", json.loads(ours.stdout)[0]["tiles"])
    results.add(f"{name}: tiles from hs2p", int(theirs.stdout.split()[-1]))
    return ours


large = compare("large.tiff", odd / "large.tiff", at_least=6, repeats=3, peers_write=[pyramid])
results.add("large.tiff: memory, MB", large.peak_mb, at_most=500)
compare("Its pyramid", pyramid, at_least=1, repeats=9)

tenfold = timed(SLIDESCRIBE, "inspect", odd / "large_x10.tiff", "--json", repeats=2)
areas_mm2 = [json.loads(run.stdout)[0]["tissue_mm2"] for run in (large, tenfold)]
results.add("large_x10.tiff: inspect, s", tenfold.seconds)
results.add("large_x10.tiff: time over that of large.tiff", tenfold.seconds / large.seconds, at_most=10)
results.add("large_x10.tiff: tissue over that of large.tiff", areas_mm2[1] / areas_mm2[0], at_least=9, at_most=11)
results.add("large_x10.tiff: memory, MB", tenfold.peak_mb, at_most=1000)
results.finish()
