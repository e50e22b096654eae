"""One `compare --folds 5` on tcga7's training set, with every recipe that needs no large model, from nothing.

usage: folds.py [OPTION...]     further options for `compare`, such as --fold-by site
"""

import shutil
import sys

from common import DATA, SCRATCH, SLIDESCRIBE, Results, timed

data, folder = DATA / "tcga7", SCRATCH / "folds"
shutil.rmtree(folder, ignore_errors=True)
inputs = data / "features", data / "train.json", "--cases", data / "cases.csv"
run = timed(SLIDESCRIBE, "compare", *inputs, "--folds", 5, "-o", folder, *sys.argv[1:])
print(run.stdout)
results = Results("Folds")
results.add("`compare --folds 5`, 2,362 cases (minutes)", run.seconds / 60, at_most=20)
results.add("Its peak memory (MB)", run.peak_mb)
results.finish()
