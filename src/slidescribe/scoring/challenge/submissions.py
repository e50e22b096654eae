"""The rules of entry: a submission has REG's form, and answers every case of its phase exactly once."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from slidescribe.cases.ids import match_key, name_some
from slidescribe.cases.join import Cohort
from slidescribe.cases.tables import read_grid, read_table
from slidescribe.errors import SlidescribeError
from slidescribe.files import read_text
from slidescribe.reports.parsing import MAX_CHARACTERS
from slidescribe.scoring.pairs import Pair, Predictions, overlong, pair_up, read_predictions

SUBMISSIONS_PER_PHASE = 2
KEYS = ("id", "report")


@dataclass(frozen=True, eq=False)
class Submission:
    path: Path
    pairs: Sequence[Pair] = field(default=(), repr=False)
    rejection: str | None = None
    faulty_ids: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """All that are missing, extra or duplicate: `rejection` names only the first few."""


def validate_submissions(paths: Iterable[Path], cohort: Cohort) -> list[Submission]:
    """A team's submissions to one phase. A rejected one reveals no score, so it does not use up a turn."""
    submissions: list[Submission] = []
    for path in paths:
        try:
            if sum(earlier.rejection is None for earlier in submissions) == SUBMISSIONS_PER_PHASE:
                raise SlidescribeError(f"{path} is over the limit of {SUBMISSIONS_PER_PHASE} submissions a phase.")
            submissions.append(_with_ids_checked(path, cohort))
        except SlidescribeError as error:
            submissions.append(Submission(path, rejection=str(error)))
    return submissions


def _with_ids_checked(path: Path, cohort: Cohort) -> Submission:
    predictions, duplicates = (read_predictions(path), []) if path.is_dir() else _read_file(path)
    if ids := overlong(predictions.by_id):
        raise SlidescribeError(
            f"{path} has reports of over {MAX_CHARACTERS:,} characters: {name_some(ids)}. Shorten them."
        )
    pairs, extra = pair_up(cohort, predictions)
    missing = [pair.id for pair in pairs if pair.prediction is None]
    faults = {"missing": missing, "extra": extra, "duplicate": duplicates}
    if named := "; ".join(f"{fault} ids: {name_some(ids)}" for fault, ids in faults.items() if ids):
        return Submission(path, (), f"{path} has {named}. Give each case of the phase exactly once.", faults)
    return Submission(path, pairs)


def _read_file(path: Path) -> tuple[Predictions, list[str]]:
    """The first prediction for each id, and the ids that have more than one."""
    first: dict[str, tuple[str, str]] = {}
    duplicates = []
    for number, entry in enumerate(_entries(path), start=1):
        id, report = _id_and_report(entry, f"Entry {number} of {path}")
        if (key := match_key(id)) in first:
            duplicates.append(id)
        first.setdefault(key, (id, report))
    return Predictions(path, dict(first.values())), list(dict.fromkeys(duplicates))


def _entries(path: Path) -> Sequence[object]:
    if path.suffix.lower() != ".json":
        return read_table(path, KEYS)
    # Read as a table, JSON has its size and syntax checked, but no longer shows which entry lacked a key.
    read_grid(path)
    return list(json.loads(read_text(path), parse_int=str))


def _id_and_report(entry: object, where: str) -> tuple[str, str]:
    keys = [key for key in entry if key] if isinstance(entry, dict) else []
    if not isinstance(entry, dict) or sorted(keys) != sorted(KEYS):
        found = name_some(repr(key[:40]) for key in keys) or "none"
        raise SlidescribeError(f"{where} has the wrong keys ({found}). Each needs exactly 'id' and 'report'.")
    if not all(isinstance(entry[key], str) for key in KEYS):
        raise SlidescribeError(f'{where} has an id or a report that is not text. Put it in quotes, with "" for none.')
    return entry["id"].strip(), entry["report"]
