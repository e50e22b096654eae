"""FHIR R4: a Bundle with one DiagnosticReport an accession, or a case that has none, and a Specimen a part."""

import re
import uuid
from dataclasses import replace

from slidescribe.reports.fields import Json, topography
from slidescribe.reports.report import ProblemKind, Report
from slidescribe.reports.rules import severity_of
from slidescribe.reports.vocabulary import Stance
from slidescribe.runs.accessions import Accession
from slidescribe.runs.records import Record, SpecimenRecord

BUNDLE = {"resourceType": "Bundle", "type": "collection"}

_ICD_O_3 = "http://terminology.hl7.org/CodeSystem/icd-o-3"
_PATHOLOGY_STUDY = {"coding": [{"system": "http://loinc.org", "code": "11526-1", "display": "Pathology study"}]}
_FINAL_DIAGNOSIS = {"coding": [{"system": "http://loinc.org", "code": "22637-3"}], "text": "Final diagnosis"}
_MACHINE = "Slidescribe (machine draft: for research, not for diagnosis)"
_NOT_IN_A_FHIR_STRING = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")
_MAX_STRING_CHARACTERS = 1024 * 1024


def entry(accession: Accession) -> Json:
    # The same report always gets the same id, by which an importer can tell that it has it. A decision makes a new one.
    states = ((one.id, one.written, *([one.decision.decided_at] if one.decision else [])) for one in accession.records)
    identity = uuid.uuid5(uuid.NAMESPACE_OID, "".join(map(ascii, states)))
    return {"fullUrl": identity.urn, "resource": _diagnostic_report(accession, str(identity))}


def _diagnostic_report(accession: Accession, id: str) -> Json:
    """The conclusion's codes are those of the gravest specimen. An uncertain draft has none."""
    records = accession.records
    parts = [(one, record) for record in records for one in _specimens_of(record)]
    named = {f"specimen-{number}" if number > 1 else "specimen": pair for number, pair in enumerate(parts, 1)}
    is_bare = len(parts) == 1 and not (records[0].accession or records[0].report.organ or records[0].report.procedure)
    specimens = [] if is_bare else [_specimen(name, *pair) for name, pair in named.items()]
    results = [result for name, pair in named.items() for result in _observations(name, *pair) if len(parts) > 1]
    is_by_machine = any((one.draft or one.is_copied_draft) and not one.is_signed for one in records)
    decisions = [one.decision for one in records if one.decision]
    issued = max((one.decided_at for one in decisions), default=None)
    gravest = max(parts, key=lambda pair: severity_of(pair[1].report, pair[1].vocabulary), default=None)
    return _present(
        resourceType="DiagnosticReport",
        id=id,
        meta=issued and {"lastUpdated": issued},
        contained=[*specimens, *results],
        identifier=[{"value": _string(accession.name) or id}],
        status=_status_of_all(accession),
        code=_PATHOLOGY_STUDY,
        issued=issued,
        performer=[{"display": _MACHINE}] if is_by_machine else None,
        resultsInterpreter=[{"display": name} for name in dict.fromkeys(_string(one.reviewer) for one in decisions)],
        specimen=[{"reference": f"#{specimen['id']}"} for specimen in specimens],
        result=[{"reference": f"#{result['id']}"} for result in results],
        # In R4 a report has no notes, and the conclusion is the one text that every viewer shows.
        conclusion=_string("\n\n".join(filter(None, [*map(_conclusion, records), accession.summary]))),
        conclusionCode=gravest and _diagnoses(*gravest),
    )


def _specimens_of(record: Record) -> list[SpecimenRecord]:
    """The gravest comes first. Of an uncertain draft only the part is known, if that."""
    if not record.report.doubt:
        return sorted(record.specimens, key=lambda one: not one.is_gravest)
    return [replace(record.specimens[0], report=Report(None, None, ()))] if record.accession else []


def _conclusion(record: Record) -> str:
    heading = f"Part {record.part}: " if record.part else f"{record.id}: " if record.accession else ""
    return heading + "\n\nWarning: ".join([record.written, *record.cautions])


def _status(record: Record) -> str:
    """Return the FHIR status. A reports file may hold drafts too, and only a reviewer can make a report final."""
    return "final" if record.is_signed else "cancelled" if record.is_rejected else "preliminary"


def _status_of_all(accession: Accession) -> str:
    statuses = set(map(_status, accession.records))
    return statuses.pop() if len(statuses) == 1 and not accession.absent_parts else "partial"


def _specimen(id: str, specimen: SpecimenRecord, record: Record) -> Json:
    report = specimen.report
    site = _concept(report.organ, topography(report, record.vocabulary))
    return _present(
        resourceType="Specimen",
        id=id,
        identifier=[{"value": part}] if (part := record.part or specimen.part) else None,
        accessionIdentifier=record.accession and {"value": _string(record.accession)},
        collection=_present(method=_concept(report.procedure, None), bodySite=site),
    )


def _observations(specimen_id: str, specimen: SpecimenRecord, record: Record) -> list[Json]:
    """Make an Observation of each diagnosis, since a report's own codes cannot name their specimen."""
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
    """Give the diagnoses that get a code. A code cannot be hedged, so unclear, negated or suspected ones get none."""
    if any(problem.kind is ProblemKind.UNCLEAR for problem in specimen.problems):
        return []
    terms = (record.vocabulary.term(finding.term, specimen.report.organ) for finding in specimen.report.findings)
    return [_concept(term.name, term.code) for term in terms if term.stance is Stance.PRESENT]


def _concept(text: str | None, code: str | None) -> Json:
    return _present(coding=[{"system": _ICD_O_3, "code": code}] if code else None, text=_string(text or ""))


def _string(text: str) -> str:
    return _NOT_IN_A_FHIR_STRING.sub(" ", text).strip()[:_MAX_STRING_CHARACTERS]


def _present(**elements: object) -> Json:
    """Drop the empty elements, which FHIR does not allow."""
    return {name: value for name, value in elements.items() if value}
