"""The one join of inputs, reports and the case table into cases."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path

from slidescribe.cases.accessions import Unmatched
from slidescribe.cases.case import Case, Source
from slidescribe.cases.entries import Entry
from slidescribe.cases.ids import fold, match_key, site_of
from slidescribe.cases.parts import part_numbers
from slidescribe.cases.patients import patient_key, patient_rule, with_patients
from slidescribe.cases.slide_names import Naming, accession_key
from slidescribe.errors import SlidescribeError

_MICROMETRES = re.compile(r"(?P<number>\d*[.,]?\d+(e[-+]?\d+)?) ?([μu]m(/px)?)?")

_NO_FILE = Path()

Rows = Mapping[str, Sequence[Entry]]


@dataclass(frozen=True)
class Cohort:
    cases: tuple[Case, ...]
    """In the order of the inputs, with or without a report."""
    unmatched_reports: tuple[str, ...]
    """The ids of reports that have no input."""
    excluded: tuple[str, ...]
    unmatched: tuple[Unmatched, ...] = ()
    """What matching by name has left over."""
    naming: Naming = field(default_factory=Naming)

    @property
    def reported(self) -> tuple[Case, ...]:
        return tuple(case for case in self.cases if case.report)

    @property
    def listed(self) -> tuple[Case, ...]:
        """Those that have a row among the reports, though its cell may be empty."""
        return tuple(case for case in self.cases if case.report is not None)

    @property
    def patient_rule(self) -> str:
        """Where the patients came from, in words. Inputs that are skipped have no say."""
        return patient_rule(self.listed or self.cases)

    @property
    def unreported(self) -> tuple[str, ...]:
        return tuple(case.id for case in self.cases if not case.report)


def join_cases(
    sources: Sequence[Source] | None,
    reports: Sequence[Entry] = (),
    table: Sequence[Entry] = (),
    excluded: Set[str] = frozenset(),
) -> Cohort:
    """Group the inputs into cases. A row may name a slide or its case, and so may `excluded`, a set of match keys.

    Without `sources`, each report stands for an input.
    """
    inputs = _by_key(sources if sources is not None else [Source(entry.id, _NO_FILE) for entry in reports])
    rows: dict[str, list[Entry]] = defaultdict(list)
    for entry in (*table, *reports):
        rows[match_key(entry.id)].append(entry)
    if sources is None:
        # A report may be of a case that the table knows by its slides alone.
        for entry in table:
            if entry.case and match_key(entry.id) not in inputs:
                rows[match_key(entry.case)].append(replace(entry, mpp=None))
    for listed in (rows.keys(), excluded):
        _check_leading_zeros(inputs.keys(), listed)

    groups = _group_by_case(inputs, rows)
    kept = {name: [key for key in keys if not {key, match_key(name)} & excluded] for name, keys in groups.items()}
    cases = [_make_case(name, {key: inputs[key] for key in keys}, rows) for name, keys in kept.items() if keys]

    accounted_for = inputs.keys() | map(match_key, groups) | excluded
    in_a_case = {key for keys in kept.values() for key in keys}
    return Cohort(
        cases=with_patients(cases),
        unmatched_reports=tuple(entry.id for entry in reports if match_key(entry.id) not in accounted_for),
        excluded=tuple(source.id for key, source in inputs.items() if key not in in_a_case),
    )


def with_added_reports(reports: Sequence[Entry], added: Sequence[Entry], table: Sequence[Entry]) -> list[Entry]:
    """An added report takes the place of its slide's, or of those of its case's slides. Their other facts stay."""
    texts = {match_key(entry.id): entry.report for entry in added if entry.report}
    case_keys = {match_key(entry.id): match_key(entry.case) for entry in (*table, *added, *reports) if entry.case}
    entries = {match_key(entry.id): entry for entry in (*reversed(added), *reports)}
    return [
        replace(entry, report=texts.get(key) or texts.get(case_keys.get(key, key)) or entry.report)
        for key, entry in entries.items()
    ]


def _by_key(sources: Iterable[Source]) -> dict[str, Source]:
    inputs: dict[str, Source] = {}
    for source in sources:
        first = inputs.setdefault(match_key(source.id), source)
        if first.path != source.path and first.path.resolve() != source.path.resolve():
            raise SlidescribeError(f"{first.path} and {source.path} have the same id. Rename or leave out one.")
    return inputs


def _check_leading_zeros(input_keys: Set[str], row_keys: Set[str]) -> None:
    padded = {key.lstrip("0"): key for key in input_keys - row_keys if key.isdigit()}
    if stripped := sorted((row_keys - input_keys) & padded.keys()):
        raise SlidescribeError(
            f"The table has the id {stripped[0]} where the input is {padded[stripped[0]]}: a spreadsheet has probably "
            "dropped leading zeros. Format the id column as text and put them back."
        )


def _group_by_case(inputs: Mapping[str, Source], rows: Rows) -> dict[str, list[str]]:
    """Each case's name, with the keys of its slides."""
    named = {key: _fact("case", source.id, rows.get(key, ())) for key, source in inputs.items()}
    spellings = {match_key(name): name for name in reversed(named.values()) if name}
    groups = defaultdict(list)
    for key, name in named.items():
        if name is None and key in spellings and inputs[key].path is not _NO_FILE:
            raise SlidescribeError(f"{inputs[key].id} is both a slide and another slide's case. Give it a case too.")
        groups[spellings.get(match_key(name or key), inputs[key].id)].append(key)
    return groups


def _make_case(name: str, slides: Mapping[str, Source], rows: Rows) -> Case:
    """Make a case that is its own patient. `with_patients` links it to the others."""
    entries = [entry for key in dict.fromkeys([match_key(name), *slides]) for entry in rows.get(key, ())]
    shared_mpp = _mpp(name, rows.get(match_key(name), ()))
    return Case(
        id=name,
        sources=tuple(
            _with_mpp(slide, _mpp(slide.id, rows.get(key, ())) or shared_mpp) for key, slide in slides.items()
        ),
        patient=name,
        stated_patient=_fact("patient", name, entries),
        patient_is_a_case_id=any(entry.patient_is_a_case_id for entry in entries),
        site=_fact("site", name, entries) or site_of(next(iter(slides.values())).id),
        organ=_fact("organ", name, entries),
        procedure=_fact("procedure", name, entries),
        report=_fact("report", name, entries) or ("" if any(entry.report is not None for entry in entries) else None),
        accession=_shared({accession_key(entry.accession): entry.accession for entry in entries if entry.accession}),
        part=_shared({part_numbers(entry.part): entry.part for entry in entries if entry.part}),
    )


def _with_mpp(slide: Source, mpp: float | None) -> Source:
    return slide if slide.mpp == mpp else Source(slide.id, slide.path, mpp)


def _shared(spellings: Mapping[object, str]) -> str | None:
    """Return the one part or accession of a case's rows, or None where they name several."""
    return next(iter(spellings.values())) if len(spellings) == 1 else None


def _fact(column: str, id: str, entries: Iterable[Entry]) -> str | None:
    """Return the value that the rows give in one column. Raise if they disagree."""
    stated: list[str] = [*filter(str.strip, filter(None, map(attrgetter(column), entries)))]
    key = patient_key if column == "patient" else fold
    for other in stated[1:]:
        if key(other) != key(stated[0]):
            raise SlidescribeError(
                f"The rows for {id} disagree on its {column}: {stated[0][:60]!r} and {other[:60]!r}. Keep one."
            )
    return stated[0] if stated else None


def _mpp(id: str, entries: Iterable[Entry]) -> float | None:
    if (text := _fact("mpp", id, entries)) is None:
        return None
    match = _MICROMETRES.fullmatch(fold(text))
    if not match or not (mpp := float(match["number"].replace(",", "."))):
        raise SlidescribeError(f"The mpp of {id} is {text!r}. Write micrometres a pixel, such as 0.25, or nothing.")
    return mpp
