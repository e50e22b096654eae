"""Whether the tolerance by which a CPU chooses its precision keeps the mosaic's diagnoses.

dinov2-small's real int8 errors are scaled until the typical slide deviates by the tolerance, and by twice that.
Embedding the mosaic takes most of the time, and is kept.

usage: precision.py [FEATURES...]     folders of features to train on, such as a release's; else both precisions
"""

import shutil
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from common import SCRATCH, Results, generated

import slidescribe
from slidescribe.features.encoders.checkpoint import find_checkpoint
from slidescribe.features.encoders.converted import ConvertedEncoder
from slidescribe.features.encoders.drawn_tiles import drawn_tiles
from slidescribe.features.encoders.precision import DRAWN_TILES, TISSUE_TILES, TOLERANCE, deviation

ENCODER, PRECISIONS = "dinov2-small", ("float32", "int8")
TIMES_THE_TOLERANCE = (1, 2)

mosaic, features = generated("mosaic"), SCRATCH / "mosaic-features"


def embedded(split, precision):
    return slidescribe.embed(mosaic / split, features / precision / split, encoder=ENCODER, precision=precision)


def diagnosis(draft):
    return draft.fields and (draft.fields.organ, [finding.term for finding in draft.fields.findings])


def with_errors_scaled(factor, folder):
    folder.mkdir()
    for file, exact, rounded in slides:
        with h5py.File(shutil.copy(file.path, folder), "r+") as copy:
            copy["features"][...] = exact + factor * (rounded - exact)
    return folder


test = zip(*(embedded("test", precision) for precision in PRECISIONS), strict=True)
slides = [(file, file.read().features, other.read().features) for file, other in test]
drawn = ConvertedEncoder(find_checkpoint(ENCODER), threads=1).exact_features(drawn_tiles(DRAWN_TILES, 224))
samples = (np.linspace(0, len(exact) - 1, TISSUE_TILES).round().astype(int) for _, exact, _ in slides)
deviations = [deviation(b[rows], a[rows], drawn) for (_, a, b), rows in zip(slides, samples, strict=True)]

results = Results("Reduced precision beside float32")
for name, percentile in (("least", 0), ("median", 50), ("most", 100)):
    results.add(f"int8's deviation on a slide, {name}, %", 100 * np.percentile(deviations, percentile))
trainings = sys.argv[1:] or [embedded("train", precision)[0].path.parent for precision in PRECISIONS]
with tempfile.TemporaryDirectory() as name:
    scratch, runs = Path(name), {"int8": features / "int8" / "test"}
    for times in TIMES_THE_TOLERANCE:
        factor = times * TOLERANCE / np.median(deviations)
        runs[f"{times} times the tolerance"] = with_errors_scaled(factor, scratch / f"times-{times}")
    for number, training in enumerate(trainings):
        model = slidescribe.train(training, mosaic / "train.json", scratch / str(number), cases=mosaic / "cases.csv")
        exact = {draft.id: draft for draft in slidescribe.report(features / "float32" / "test", model)}
        for run_number, (run, folder) in enumerate(runs.items()):
            pairs = [(exact[draft.id], draft) for draft in slidescribe.report(folder, model)]
            changed = [pair for pair in pairs if diagnosis(pair[0]) != diagnosis(pair[1])]
            confident = [pair for pair in changed if any(draft.status == "confident" for draft in pair)]
            label, is_allowed = f"Trained on {training}, {run}", run_number < 2
            results.add(f"{label}: cases with a diagnosis", sum(all(map(diagnosis, pair)) for pair in pairs))
            results.add(f"{label}: diagnoses that change", len(changed), at_most=3 if is_allowed else None)
            results.add(f"{label}: of those, confident in either", len(confident), at_most=0 if is_allowed else None)
            results.add(f"{label}: statuses that change", sum(one.status != other.status for one, other in pairs))
results.finish()
