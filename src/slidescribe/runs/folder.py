"""What lies in a run's folder. Importing this does not load the report language."""

from pathlib import Path

from slidescribe.files import PathLike

MANIFEST, DRAFTS, REPORTS, REVIEWS = "run.json", "drafts.jsonl", "reports.json", "reviews.sqlite"
REVIEW_COLUMN, UNREVIEWED = "review", "unreviewed draft"
"""What marks a draft in a table that has left its run."""
LISTED = "; "
"""Stands between the items of a cell in an export."""
BEST_GUESS_GAP = "\t "
"""Follows each colon of a draft's entry in a submission or in `reports.json`. REG's form allows no key to mark it."""


def is_run(path: PathLike) -> bool:
    return Path(path, MANIFEST).is_file()


def is_part_of_a_run(path: Path) -> bool:
    """Whether the path names one of a run's own files, in any letter case and whether or not it exists yet."""
    path = path.resolve()
    return path.name.lower() in (MANIFEST, DRAFTS, REPORTS, REVIEWS) and is_run(path.parent)
