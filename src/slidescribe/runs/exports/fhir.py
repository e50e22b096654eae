"""FHIR R4: a collection Bundle with one DiagnosticReport a case."""

import re
import uuid

from slidescribe.reports.fields import Json, topography
from slidescribe.reports.report import ProblemKind
from slidescribe.reports.vocabulary import Stance
from slidescribe.runs.records import Record, SpecimenRecord

BUNDLE = {"resourceType": "Bundle", "type": "collection"}

_ICD_O_3 = "http://terminology.hl7.org/CodeSystem/icd-o-3"
_PATHOLOGY_STUDY = {"coding": [{"system": "http://loinc.org", "code": "11526-1", "display": "Pathology study"}]}
_FINAL_DIAGNOSIS = {"coding": [{"system": "http://loinc.org", "code": "22637-3"}], "text": "Final diagnosis"}
_MACHINE = "Slidescribe (machine draft: for research, not for diagnosis)"
_NOT_IN_A_FHIR_STRING = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")
_MAX_STRING_CHARACTERS = 1024 * 1024


def entry(record: Record) -> Json:
    # The same report of the same case always gets the same id, by which an importer can tell that it has it.
    identity = uuid.uuid5(uuid.NAMESPACE_OID, ascii((record.id, record.written)))
    return {"fullUrl": identity.urn, "resource": _diagnostic_report(record, str(identity))}


def _diagnostic_report(record: Record, id: str) -> Json:
    """The gravest specimen comes first, and the conclusion's codes are its own. An uncertain draft has neither."""
    parts = [] if record.report.doubt else sorted(record.specimens, key=lambda one: not one.is_gravest)
    named = {f"specimen-{number}" if number > 1 else "specimen": one for number, one in enumerate(parts, 1)}
    is_bare = len(parts) == 1 and not (record.report.organ or record.report.procedure)
    specimens = [] if is_bare else [_specimen(name, one, record) for name, one in named.items()]
    results = [result for pair in named.items() for result in _observations(*pair, record)] if len(parts) > 1 else []
    is_by_machine = (record.draft or record.is_copied_draft) and not record.is_signed
    return _present(
        resourceType="DiagnosticReport",
        id=id,
        contained=[*specimens, *results],
        identifier=[{"value": _string(record.id) or id}],
        status=_status(record),
        code=_PATHOLOGY_STUDY,
        issued=record.decision and record.decision.decided_at,
        performer=[{"display": _MACHINE}] if is_by_machine else None,
        resultsInterpreter=[{"display": _string(record.decision.reviewer)}] if record.decision else None,
        specimen=[{"reference": f"#{specimen['id']}"} for specimen in specimens],
        result=[{"reference": f"#{result['id']}"} for result in results],
        # In R4 a report has no notes, and the conclusion is the one text that every viewer shows.
        conclusion=_string("\n\nWarning: ".join([record.written, *record.cautions])),
        conclusionCode=parts and _diagnoses(parts[0], record),
    )


def _status(record: Record) -> str:
    """A reports file may hold drafts too, and only a reviewer can make a report final."""
    return "final" if record.is_signed else "cancelled" if record.decision else "preliminary"


def _specimen(id: str, specimen: SpecimenRecord, record: Record) -> Json:
    report = specimen.report
    site = _concept(report.organ, topography(report, record.vocabulary))
    return _present(
        resourceType="Specimen",
        id=id,
        identifier=specimen.part and [{"value": specimen.part}],
        collection=_present(method=_concept(report.procedure, None), bodySite=site),
    )


def _observations(specimen_id: str, specimen: SpecimenRecord, record: Record) -> list[Json]:
    """A report's own codes cannot say which of several specimens they are about."""
    return [
        {
            "resourceType": "Observation",
            "id": f"{specimen_id}-diagnosis-{number}",
            "status": _status(record),
            "code": _FINAL_DIAGNOSIS,
            "valueCodeableConcept": diagnosis,
            "specimen": {"reference": f"#{specimen_id}"},
        }
        for number, diagnosis in enumerate(_diagnoses(specimen, record), 1)
    ]


def _diagnoses(specimen: SpecimenRecord, record: Record) -> list[Json]:
    """A code cannot be hedged, so an unclear reading has none, nor has a negated or suspected term."""
    if any(problem.kind is ProblemKind.UNCLEAR for problem in specimen.problems):
        return []
    terms = (record.vocabulary.term(finding.term, specimen.report.organ) for finding in specimen.report.findings)
    return [_concept(term.name, term.code) for term in terms if term.stance is Stance.PRESENT]


def _concept(text: str | None, code: str | None) -> Json:
    return _present(coding=[{"system": _ICD_O_3, "code": code}] if code else None, text=_string(text or ""))


def _string(text: str) -> str:
    return _NOT_IN_A_FHIR_STRING.sub(" ", text).strip()[:_MAX_STRING_CHARACTERS]


def _present(**elements: object) -> Json:
    """FHIR allows no empty element."""
    return {name: value for name, value in elements.items() if value}
