"""The unit that gets one report."""

from dataclasses import dataclass
from pathlib import Path

from slidescribe.files import readable


@dataclass(frozen=True)
class Source:
    """One input: a slide, or the feature file that stands for it."""

    id: str
    path: Path
    mpp: float | None = None
    """Micrometres a level-0 pixel, where the case table gives it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "id", readable(self.id))


@dataclass(frozen=True)
class Case:
    """One slide, the slides of one part of an accession, or those that share a `case` value in the table."""

    id: str
    sources: tuple[Source, ...]
    patient: str
    site: str | None = None
    organ: str | None = None
    procedure: str | None = None
    report: str | None = None
    """Empty where its row has an empty cell, and None where it has no row."""
    stated_patient: str | None = None
    """What its own rows say. `patient` also follows from names, and from other cases' rows."""
    patient_is_a_case_id: bool = False
    accession: str | None = None
    part: str | None = None
    """Its letter or number in the accession, or a range of them."""

    @property
    def named_patient(self) -> str | None:
        """The patient to show, unless the case or its accession only stands in for one."""
        return self.stated_patient or (None if self.patient in (self.id, self.accession) else self.patient)
