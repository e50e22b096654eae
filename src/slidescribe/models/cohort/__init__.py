"""The training cases: their labels, their folds, and their tiles."""
