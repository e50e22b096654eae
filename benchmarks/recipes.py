"""Every recipe on tcga7, with small language models in place of the teams'. Run it again to continue.

Times are CPU time, so run it with OMP_NUM_THREADS=1: idle threads spin.
"""

import sys

from common import DATA, SCRATCH, machine

import slidescribe
from slidescribe.models.registry import BASELINES

STAND_INS = {
    "adct": "google/flan-t5-small",
    "imagine": "sentence-transformers/all-MiniLM-L6-v2",
    "medinsight": "distilbert/distilgpt2",
    "pathomozhi": "distilbert/distilgpt2",
    "rag": "google/flan-t5-small",
    "mpath": "google/flan-t5-small",
    "vqa": "google/flan-t5-small",
}
PHASES = ("phase1", "phase2")
MOST_TRAINING_S = 15 * 60
LEAST_EXACT = 0.65

data = DATA / "tcga7"
comparison = slidescribe.compare(
    data / "features",
    data / "train.json",
    SCRATCH / "recipes",
    recipes="all",
    test=[data / f"{phase}.json" for phase in PHASES],
    weight=[0.2, 0.8],
    language_model=STAND_INS,
    cases=data / "cases.csv",
)
entrants = {standing.name: standing.entrant for standing in comparison.board.standings}
missed = list(comparison.failed_recipes.items())
print(f"{machine()}\n\n| Recipe | Exact, phase 1 | Exact, phase 2 | Clinical, phase 1 | Clinical, phase 2 |", end="")
print(" Training, s | A draft, ms | Language model |\n" + "|---" * 8 + "|")
for name, entrant in entrants.items():
    scores = [
        f"{entrant.results[phase].means[metric].value:.3f}" for metric in ("exact", "clinical") for phase in PHASES
    ]
    training_s, drafting_ms = entrant.columns["Training (CPU s)"], entrant.columns["Drafting (CPU ms)"]
    print(
        f"| `{name}` | {' | '.join(scores)} | {training_s} | {drafting_ms} | {STAND_INS.get(name, '').split('/')[-1]} |"
    )
    if name not in BASELINES and entrant.results["phase1"].exact < LEAST_EXACT:
        missed.append((name, f"is exact in under {LEAST_EXACT} of phase 1"))
    if not isinstance(training_s, int) or training_s > MOST_TRAINING_S:
        missed.append((name, f"trained for {training_s} s"))
sys.exit("\n".join(f"{name}: {why}" for name, why in missed) or 0)
