"""Whether int8 may be dinov2-small's default: with a model trained in either precision, the mosaic's test diagnoses
must hardly depend on the precision of their features. Embedding the mosaic takes most of the time, and is kept.
"""

import tempfile
from pathlib import Path

from common import SCRATCH, Results, generated

import slidescribe

PRECISIONS = ("float32", "int8")

mosaic, features = generated("mosaic"), SCRATCH / "mosaic-features"
for precision in PRECISIONS:
    for split in ("train", "test"):
        slidescribe.embed(mosaic / split, features / precision / split, encoder="dinov2-small", precision=precision)


def diagnosis(draft):
    return draft.fields and (draft.fields.organ, [finding.term for finding in draft.fields.findings])


results = Results("int8 beside float32")
for trained_in in PRECISIONS:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        slidescribe.train(features / trained_in / "train", mosaic / "train.json", model, cases=mosaic / "cases.csv")
        exact, rounded = ({d.id: d for d in slidescribe.report(features / p / "test", model)} for p in PRECISIONS)
    pairs = [(exact[id], rounded[id]) for id in exact]
    changed = [pair for pair in pairs if diagnosis(pair[0]) != diagnosis(pair[1])]
    confident = [pair for pair in changed if any(draft.status == "confident" for draft in pair)]
    name = f"Trained in {trained_in}"
    results.add(f"{name}: test cases with a diagnosis", sum(all(map(diagnosis, pair)) for pair in pairs), at_least=140)
    results.add(f"{name}: diagnoses that change", len(changed), at_most=3)
    results.add(f"{name}: of those, confident in either precision", len(confident), at_most=0)
    results.add(f"{name}: drafts whose status changes", sum(one.status != other.status for one, other in pairs))
    results.add(
        f"{name}: best guesses that change in any word or number",
        sum(one.best_guess != other.best_guess for one, other in pairs),
    )
results.finish()
