"""What can be wrong with a report."""

from dataclasses import dataclass
from enum import StrEnum


class ProblemKind(StrEnum):
    CONTRADICTION = "contradiction"
    UNCLEAR = "unclear"
    TYPO = "typo"
    UNRECOGNISED = "unrecognised"
    MISSING = "missing"
    TOO_LONG = "too_long"


@dataclass(frozen=True)
class Problem:
    kind: ProblemKind
    message: str
