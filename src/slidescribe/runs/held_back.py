"""The reports that gave no label, kept in a model's private folder for a person to confirm on the review page."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, JsonValue

from slidescribe.cases.case import Case
from slidescribe.errors import SlidescribeError
from slidescribe.files import write_text
from slidescribe.reports.labels import Cause, Label
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.reviews import Decision, Reviews

FORMAT_VERSION = 1
HELD_BACK, CONFIRMED = "held-back.json", "confirmed-labels.json"


class HeldBack(BaseModel, frozen=True):
    case: Case
    cause: Cause
    reason: str


class _Stored(BaseModel):
    format_version: int
    labels: list[HeldBack]
    needs_organ: bool
    vocabulary: JsonValue


@dataclass(frozen=True)
class HeldBackLabels:
    labels: Sequence[HeldBack]
    needs_organ: bool
    """Whether the cohort's other labels name their organ."""
    vocabulary: Vocabulary


def write_held_back(folder: Path, labelled: Sequence[tuple[Case, Label]], vocabulary: Vocabulary) -> None:
    def placed(case: Case) -> Case:
        return replace(case, sources=tuple(replace(one, path=one.path.absolute()) for one in case.sources))

    organs = [label.report.organ for _, label in labelled if label.report]
    stored = _Stored(
        format_version=FORMAT_VERSION,
        labels=[HeldBack(case=placed(case), cause=one.cause, reason=one.reason) for case, one in labelled if one.cause],
        needs_organ=organs.count(None) < len(organs) / 2,
        vocabulary=json.loads(vocabulary.to_json()),
    )
    # Pydantic's own JSON cannot hold a path that is not UTF-8.
    write_text(folder / HELD_BACK, json.dumps(stored.model_dump(exclude_none=True), default=os.fspath))


def read_held_back(folder: Path) -> HeldBackLabels:
    path = folder / HELD_BACK
    try:
        found = json.loads(path.read_bytes())
        if found["format_version"] > FORMAT_VERSION:
            raise SlidescribeError(f"{path} is from a newer Slidescribe. Upgrade to open it.")
        stored = _Stored.model_validate(found)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise SlidescribeError(f"{path} is missing or damaged. Run `slidescribe train` again.") from None
    return HeldBackLabels(stored.labels, stored.needs_organ, Vocabulary.from_json(json.dumps(stored.vocabulary)))


def write_confirmed(folder: Path, is_current: Callable[[Decision], bool]) -> None:
    """Write the labels that reviewers stand by as a table of reports, for `train --add-reports`."""
    with FileLock(folder / ".lock"):
        signed = (one for one in Reviews(folder).latest().values() if one.report and is_current(one))
        rows = [{"id": one.case_id, "report": one.report} for one in signed]
        write_text(folder / CONFIRMED, json.dumps(rows, indent=1))
