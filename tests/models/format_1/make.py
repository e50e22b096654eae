"""Store the two recipes that keep training cases in their weights. Version 0.1.0 wrote this folder with this script."""

import json
import tempfile
from pathlib import Path

import h5py
import numpy as np

import slidescribe

HERE = Path(__file__).parent
REPORTS = ["Lung, biopsy;\n  Small cell carcinoma", "Lung, biopsy;\n  No tumor present"]

if __name__ == "__main__":
    rng, rows = np.random.default_rng(0), []
    (HERE / "features").mkdir()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for number in range(10):
            with h5py.File((scratch if number < 8 else HERE / "features") / f"{number}.h5", "w") as file:
                file["features"] = (rng.normal(size=(3, 4)) + 3 * (number % 2)).astype("f4")
            rows.append({"id": str(number), "report": REPORTS[number % 2]})
        (scratch / "reports.json").write_text(json.dumps(rows[:8]))
        for recipe, language_model in (("nearest-neighbour", None), ("rag", "none")):
            model = scratch / "models" / recipe
            slidescribe.train(scratch, scratch / "reports.json", model, recipe=recipe, language_model=language_model)
            drafts = slidescribe.report(HERE / "features", model)
            (HERE / f"{recipe}.json").write_text(json.dumps([draft.model_dump(mode="json") for draft in drafts]))
            model.rename(HERE / recipe)
