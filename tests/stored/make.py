"""Store a small model, feature file, run and review database, as this version writes them.

usage: make.py NEW_FOLDER      run it for each release that changes a format, and keep the folders of earlier ones
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import slidescribe
from slidescribe.runs.reviews import Reviews, Ruling, Verdict
from slidescribe.runs.run import read_run
from slidescribe.slides.phantoms import write_phantom_cohort

CORRECTION = "Lung, biopsy;\n  Squamous cell carcinoma"


def narrow_encoder(folder):
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, image_size=224, patch_size=28)
    Dinov2Model(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text("{}")
    return str(folder)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])  # So that the run records no path outside this folder.
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        cohort, encoder = write_phantom_cohort(scratch, test=11, tiles=6), narrow_encoder(scratch / "narrow")
        slidescribe.train(cohort.train, cohort.train_reports, "model", encoder=encoder, features=scratch / "features")
        slidescribe.embed(sorted(cohort.test.iterdir())[::5], "features", encoder=encoder)
    slidescribe.report("features", "model", "run")
    run = read_run("run")
    ruling = Ruling(Verdict.CORRECTED, CORRECTION, "A. Tester", "Made up for a test.")
    Reviews(run.folder).add(ruling, run.drafts[0], run.model.fingerprint, after=None)
    Path("corrected.json").write_text(json.dumps({run.drafts[0].id: CORRECTION}))
    for lock in Path().rglob(".lock"):
        lock.unlink()
