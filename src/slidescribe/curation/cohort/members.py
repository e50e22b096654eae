"""Give the selected specimens their splits and pseudonyms."""

import logging
import secrets
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from slidescribe.cases.ids import match_key, name_some, patient_of
from slidescribe.curation.cohort.ledger import (
    HOW_TO_START_AGAIN,
    Ledger,
    Numbered,
    Placement,
    ScannedSpecimen,
    site_key,
)
from slidescribe.curation.cohort.selection import Assessment, Exclusion, ExclusionCause, Selection
from slidescribe.curation.cohort.splits import Patient, choose_splits, group_by_patient, is_held_out, own_patient_key
from slidescribe.curation.folders import SPLITS, Split
from slidescribe.curation.reports.standardising import organ_group
from slidescribe.curation.slides.schema import Export
from slidescribe.reports.vocabulary import Vocabulary

log = logging.getLogger(__name__)
_DIGITS = 5


@dataclass(frozen=True)
class Member:
    """One published slide. No field holds text from the original files or tables."""

    name: str
    split: Split
    case: str
    """The id of its report: its own name, unless the case has several slides."""
    patient: str
    site: str
    organ: str
    diagnosis: str
    report: str
    export: Export = field(repr=False)


def assign_members(
    ledger: Ledger, assessment: Assessment, selection: Selection, vocabulary: Vocabulary
) -> dict[str, Member]:
    """Return the members by key. New names are added to `ledger`, and specimens that would leak to `selection`."""
    groups = {keys[0]: keys for keys in group_by_patient(ledger.specimens, selection.originals.items())}
    reports = {key: standard.report for key, standard in assessment.standards.items() if standard.report}
    # A slide that is cropped anew may already have been handed out as it was.
    recropped = {placed.slide: placed.split for key, placed in ledger.placements.items() if key not in ledger.specimens}
    patients = []
    for first, keys in groups.items():
        split = _fixed_split(keys, recropped, ledger)
        for key in keys:
            if split and key not in selection.excluded and (reason := _leak(ledger.specimens[key], split, ledger)):
                selection.excluded[key] = Exclusion(ledger.specimens[key].id, ExclusionCause.WOULD_LEAK, reason)
        if chosen := [ledger.specimens[key] for key in keys if key not in selection.excluded]:
            strata = Counter((organ_group(reports[s.key].organ, vocabulary), site_key(s.site)) for s in chosen)
            patients.append(Patient(first, strata.most_common(1)[0][0], len({s.case_key for s in chosen}), split))

    if lost := [one.id for one in selection.excluded.values() if one.cause is ExclusionCause.WOULD_LEAK]:
        log.warning(
            "The splits were made before these slides' patients or sites were known, so they are left out (%s): %s. %s",
            *(f"{len(lost):,}", name_some(lost), HOW_TO_START_AGAIN),
        )
    included = [specimen for key, specimen in ledger.specimens.items() if key not in selection.excluded]
    _warn_of_unknown_patients(included)
    pseudonyms = _Pseudonyms(ledger, (specimen.site for specimen in included))
    slides_in_case = Counter(specimen.case_key for specimen in ledger.specimens.values())
    members = {}
    for first, split in choose_splits(patients, ledger.test_share, ledger.seed).items():
        patient = pseudonyms.patient([own_patient_key(ledger.specimens[key]) for key in groups[first]])
        for key in (key for key in groups[first] if key not in selection.excluded):
            specimen, report = ledger.specimens[key], reports[key]
            if key not in ledger.placements:
                name = pseudonyms.new_file_name(specimen)
                ledger.placements[key] = Placement(name=name, split=split, slide=match_key(specimen.slide))
            name = ledger.placements[key].name
            members[key] = Member(
                name=name,
                split=split,
                case=pseudonyms.case(specimen) if slides_in_case[specimen.case_key] > 1 else name,
                patient=patient,
                site=pseudonyms.site(specimen),
                organ=organ_group(report.organ, vocabulary),
                diagnosis=report.findings[0].term if report.findings else "",
                report=assessment.standards[key].text,
                export=assessment.exports[key],
            )
    return dict(sorted(members.items(), key=lambda member: member[1].name))


def _warn_of_unknown_patients(included: Sequence[ScannedSpecimen]) -> None:
    if unknown := [specimen.id for specimen in included if not (specimen.patient or patient_of(specimen.slide))]:
        log.warning(
            "Slides with no patient are each split as a patient of their own (%s): %s. "
            "If any share a patient, add a patient column and start a new cohort, since no split ever moves.",
            f"{len(unknown):,}",
            name_some(unknown),
        )


def _fixed_split(keys: Sequence[str], recropped: Mapping[str, Split], ledger: Ledger) -> Split | None:
    """Return the split that a patient is bound to. Of two, the earlier counts, since it is handed out first."""
    placed = [ledger.placements[key].split for key in keys if key in ledger.placements]
    placed += (recropped[slide] for key in keys if (slide := match_key(ledger.specimens[key].slide)) in recropped)
    if placed:
        return min(placed, key=SPLITS.index)
    return "phase2" if any(is_held_out(ledger.specimens[key], ledger) for key in keys) else None


def _leak(specimen: ScannedSpecimen, split: Split, ledger: Ledger) -> str | None:
    if (placement := ledger.placements.get(specimen.key)) and placement.split != split:
        return f"It was in {placement.split}, and its patient has turned out to be in {split} too."
    if is_held_out(specimen, ledger) and split != "phase2":
        return f"Its site is held out, but its patient is already in {split}."
    return None


def case_name(number: int) -> str:
    return f"CASE_{number:0{_DIGITS}}"


def patient_name(number: int) -> str:
    return f"P{number:0{_DIGITS}}"


class _Pseudonyms:
    """Numbers from the system's randomness, so that no seed leads back to the order. The ledger records each."""

    def __init__(self, ledger: Ledger, sites: Iterable[str | None]) -> None:
        self._numbers = ledger.numbers
        self._taken = {kind: set(numbers.values()) for kind, numbers in ledger.numbers.items()}
        self._pieces = Counter(int(placement.name.split("_")[2]) for placement in ledger.placements.values())
        known = self._numbers.setdefault("site", {})
        new = list({site_key(site) for site in sites} - known.keys())
        secrets.SystemRandom().shuffle(new)
        known |= {site: number for number, site in enumerate(new, len(known) + 1)}

    def site(self, specimen: ScannedSpecimen) -> str:
        return f"{self._numbers['site'][site_key(specimen.site)]:02}"

    def new_file_name(self, specimen: ScannedSpecimen) -> str:
        slide = self._number("slide", [match_key(specimen.slide)])
        self._pieces[slide] += 1
        return f"PIT_{self.site(specimen)}_{slide:0{_DIGITS}}_{self._pieces[slide]:02}.tiff"

    def case(self, specimen: ScannedSpecimen) -> str:
        return case_name(self._number("case", [specimen.case_key]))

    def patient(self, keys: list[str]) -> str:
        """The pseudonym of one person, who may have several patient keys."""
        return patient_name(self._number("patient", keys))

    def _number(self, kind: Numbered, keys: list[str]) -> int:
        numbers, taken = self._numbers.setdefault(kind, {}), self._taken.setdefault(kind, set())
        if known := [numbers[key] for key in keys if key in numbers]:
            return known[0]
        # The range grows before it fills up.
        while (number := secrets.randbelow(max(10**_DIGITS - 1, 2 * len(taken))) + 1) in taken:
            pass
        taken.add(number)
        numbers[keys[0]] = number
        return number
