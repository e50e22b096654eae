"""Giving the chosen specimens their splits and their names."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from slidescribe.cases.ids import match_key, name_some, patient_of
from slidescribe.curation.cohort.held_out import is_held_out
from slidescribe.curation.cohort.ledger import HOW_TO_START_AGAIN, Ledger, Placement, Specimen, site_key
from slidescribe.curation.cohort.names import Pseudonyms
from slidescribe.curation.cohort.selection import Assessment, Cause, Exclusion, Selection
from slidescribe.curation.cohort.splits import Patient, choose_splits, group_by_patient, own_patient_key
from slidescribe.curation.folders import SPLITS, Split
from slidescribe.curation.reports.standardising import organ_group
from slidescribe.curation.slides.records import Export
from slidescribe.reports.vocabulary import Vocabulary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Member:
    """One slide of the cohort as others may know it: no field comes from a source's own words."""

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


def place(ledger: Ledger, assessment: Assessment, selection: Selection, vocabulary: Vocabulary) -> dict[str, Member]:
    """The members by key. New names go into `ledger`, and specimens that no split can take into `selection`."""
    groups = {keys[0]: keys for keys in group_by_patient(ledger.specimens, selection.originals.items())}
    reports = {key: standard.report for key, standard in assessment.standards.items() if standard.report}
    # A slide that is cropped anew may already have been handed out as it was.
    recropped = {placed.slide: placed.split for key, placed in ledger.placements.items() if key not in ledger.specimens}
    patients = []
    for first, keys in groups.items():
        split = _settled_split(keys, recropped, ledger)
        for key in keys:
            if split and key not in selection.excluded and (reason := _leak(ledger.specimens[key], split, ledger)):
                selection.excluded[key] = Exclusion(ledger.specimens[key].id, Cause.WOULD_LEAK, reason)
        if chosen := [ledger.specimens[key] for key in keys if key not in selection.excluded]:
            strata = Counter((organ_group(reports[s.key].organ, vocabulary), site_key(s.site)) for s in chosen)
            patients.append(Patient(first, strata.most_common(1)[0][0], len({s.case_key for s in chosen}), split))

    if lost := [exclusion.id for exclusion in selection.excluded.values() if exclusion.cause is Cause.WOULD_LEAK]:
        log.warning(
            "The splits were made before these slides' patients or sites were known, so they are left out (%s): %s. %s",
            *(f"{len(lost):,}", name_some(lost), HOW_TO_START_AGAIN),
        )
    included = [specimen for key, specimen in ledger.specimens.items() if key not in selection.excluded]
    _tell_of_unknown_patients(included)
    pseudonyms = Pseudonyms(ledger, (specimen.site for specimen in included))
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


def _tell_of_unknown_patients(included: Sequence[Specimen]) -> None:
    if unknown := [specimen.id for specimen in included if not (specimen.patient or patient_of(specimen.slide))]:
        log.warning(
            "Slides with no patient are each split as a patient of their own (%s): %s. "
            "If any share a patient, add a patient column and start a new cohort, since no split ever moves.",
            f"{len(unknown):,}",
            name_some(unknown),
        )


def _settled_split(keys: Sequence[str], recropped: Mapping[str, Split], ledger: Ledger) -> Split | None:
    """Where a patient turns out to be in two splits, the earlier counts: it is handed out first."""
    placed = [ledger.placements[key].split for key in keys if key in ledger.placements]
    placed += (recropped[slide] for key in keys if (slide := match_key(ledger.specimens[key].slide)) in recropped)
    if placed:
        return min(placed, key=SPLITS.index)
    return "phase2" if any(is_held_out(ledger.specimens[key], ledger) for key in keys) else None


def _leak(specimen: Specimen, split: Split, ledger: Ledger) -> str | None:
    if (placement := ledger.placements.get(specimen.key)) and placement.split != split:
        return f"It was in {placement.split}, and its patient has turned out to be in {split} too."
    if is_held_out(specimen, ledger) and split != "phase2":
        return f"Its site is held out, but its patient is already in {split}."
    return None
