"""FHIR R4: a collection Bundle with one DiagnosticReport a case."""

import re
import uuid

from slidescribe.reports.fields import Json, topography
from slidescribe.reports.vocabulary import Stance
from slidescribe.runs.records import Record

BUNDLE = {"resourceType": "Bundle", "type": "collection"}

_ICD_O_3 = "http://terminology.hl7.org/CodeSystem/icd-o-3"
_PATHOLOGY_STUDY = {"coding": [{"system": "http://loinc.org", "code": "11526-1", "display": "Pathology study"}]}
_MACHINE = "Slidescribe (machine draft: for research, not for diagnosis)"
_NOT_IN_A_FHIR_STRING = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")
_MAX_STRING_CHARACTERS = 1024 * 1024


def entry(record: Record) -> Json:
    # The same report of the same case always gets the same id, by which an importer can tell that it has it.
    identity = uuid.uuid5(uuid.NAMESPACE_OID, ascii((record.id, record.written)))
    return {"fullUrl": identity.urn, "resource": _diagnostic_report(record, str(identity))}


def _diagnostic_report(record: Record, id: str) -> Json:
    specimen = _specimen(record)
    is_by_machine = (record.draft or record.is_copied_draft) and not record.is_signed
    return _present(
        resourceType="DiagnosticReport",
        id=id,
        contained=[specimen] if specimen else None,
        identifier=[{"value": _string(record.id) or id}],
        status=_status(record),
        code=_PATHOLOGY_STUDY,
        issued=record.decision and record.decision.decided_at,
        performer=[{"display": _MACHINE}] if is_by_machine else None,
        resultsInterpreter=[{"display": _string(record.decision.reviewer)}] if record.decision else None,
        specimen=[{"reference": "#specimen"}] if specimen else None,
        # In R4 a report has no notes, and the conclusion is the one text that every viewer shows.
        conclusion=_string("\n\nWarning: ".join([record.written, *record.cautions])),
        conclusionCode=_diagnoses(record),
    )


def _status(record: Record) -> str:
    """A reports file may hold drafts too, and only a reviewer can make a report final."""
    return "final" if record.is_signed else "cancelled" if record.decision else "preliminary"


def _specimen(record: Record) -> Json | None:
    report = record.report
    if report.doubt or not (report.organ or report.procedure):
        return None
    site = _concept(report.organ, topography(report, record.vocabulary))
    collection = _present(method=_concept(report.procedure, None), bodySite=site)
    return {"resourceType": "Specimen", "id": "specimen", "collection": collection}


def _diagnoses(record: Record) -> list[Json]:
    """A code cannot be hedged, so an uncertain draft has none, nor has a negated or suspected term."""
    findings = () if record.report.doubt else record.report.findings
    terms = (record.vocabulary.term(finding.term, record.report.organ) for finding in findings)
    return [_concept(term.name, term.code) for term in terms if term.stance is Stance.PRESENT]


def _concept(text: str | None, code: str | None) -> Json:
    return _present(coding=[{"system": _ICD_O_3, "code": code}] if code else None, text=_string(text or ""))


def _string(text: str) -> str:
    return _NOT_IN_A_FHIR_STRING.sub(" ", text).strip()[:_MAX_STRING_CHARACTERS]


def _present(**elements: object) -> Json:
    """FHIR allows no empty element."""
    return {name: value for name, value in elements.items() if value}
