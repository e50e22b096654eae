"""Merge this run's slides, outlines and tables into the ledger. What a run leaves out stays as it was."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

from slidescribe.cases.accessions import Matching, Mismatch, Unmatched
from slidescribe.cases.case import Source
from slidescribe.cases.entries import Entry
from slidescribe.cases.identity import Fingerprint, stamp_of
from slidescribe.cases.ids import SLIDE_SUFFIXES, match_key, name_some
from slidescribe.cases.join import join_cases
from slidescribe.curation.cohort.ledger import Ledger, ScannedSpecimen
from slidescribe.curation.cohort.namesakes import SpecimenChange
from slidescribe.curation.slides.outlines import find_outline_files, read_outlines
from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.progress import track

_PIECE_SEPARATORS = ("/", "\\", "_", "-", " ", "#", ":", " / ", " - ")
Match = Callable[[Sequence[str], Sequence[Entry], Sequence[Entry]], Matching]
_SLIDE_FACTS = ("patient", "patient_is_a_case_id", "site", "mpp")


def find_specimens(
    slides: Sequence[Source], ledger: Ledger, fallback_mpp: float | None, recrop: bool
) -> list[ScannedSpecimen]:
    """Each slide's pieces, with no facts yet. A slide keeps its outlines when their file goes, unless `recrop`."""
    before = _by_slide(ledger.specimens.values())
    given = {match_key(slide.id): slide for slide in slides}
    known = {key: Source(pieces[0].slide, Path(pieces[0].path)) for key, pieces in before.items()} | given
    files = find_outline_files(Path(ledger.crops)) if ledger.crops and Path(ledger.crops).exists() else {}
    if strays := [path.name for key, path in files.items() if key not in known]:
        raise SlidescribeError(
            f"These outlines are named after no slide, so their slides would be shared whole: {name_some(strays)}. "
            f"Give each its slide's name, or move it out of {ledger.crops}."
        )

    specimens: list[ScannedSpecimen] = []
    for key, slide in track(known.items(), "Identifying slides", len(known)):
        fingerprint = next((piece.fingerprint for piece in before[key]), None)
        if key in given:
            fingerprint = current_fingerprint(slide.path, fingerprint)
        kept = [] if recrop and key in given else before[key]
        outlines = {piece.piece: piece.outline for piece in kept} or {"": ()}
        fault = next((piece.bad_outline for piece in kept), None)
        try:
            outlines, fault = (read_outlines(files[key]), None) if key in files else (outlines, fault)
        except CaseError as error:
            fault = str(error)
        # --mpp speaks for the slides that it comes with, and never rescales one that is in the cohort.
        is_new = key in given and not any(piece.key in ledger.placements for piece in kept)
        mpp = (fallback_mpp if is_new else None) or next((piece.fallback_mpp for piece in before[key]), None)
        whole = ScannedSpecimen(
            id=slide.id,
            slide=slide.id,
            path=str(slide.path.absolute()),
            fingerprint=fingerprint,
            fallback_mpp=mpp,
            bad_outline=fault,
        )
        specimens += (
            whole.model_copy(
                update={"id": f"{slide.id}/{name}" if name else slide.id, "piece": name, "outline": outline}
            )
            for name, outline in outlines.items()
        )
    return specimens


def current_fingerprint(path: Path, known: Fingerprint | None = None) -> Fingerprint | None:
    """The file's fingerprint, or the known one where the file cannot be read."""
    with suppress(OSError):
        return known if known and known.stamp == stamp_of(path) else Fingerprint.of(path)
    return known


def merge_tables(
    found: Sequence[ScannedSpecimen], ledger: Ledger, reports: Sequence[Entry], table: Sequence[Entry], match: Match
) -> tuple[list[SpecimenChange], list[Unmatched]]:
    """Join the specimens to the tables, as the ledger's new ones. A fact that the tables do not give stays as it was.

    Returns what became of the known slides, and what has no partner or is set aside.
    """
    earlier = ledger.specimens
    reports, table = (_with_known_patients(_by_piece(entries, found), earlier) for entries in (reports, table))
    matching = _matched_by_name(found, ledger, reports, table, match)
    reports, table, set_aside = matching.reports, matching.table, matching.set_aside
    found = [specimen for specimen in found if specimen.slide not in set_aside]
    table = [*table, *_facts_of_whole_slides([*table, *reports], found)]
    table += _earlier_cases([*table, *reports], earlier)
    cohort = join_cases([Source(specimen.id, Path(specimen.path)) for specimen in found], reports, table)
    by_key = {specimen.key: specimen for specimen in found}
    before = _by_slide(earlier.values())
    with_site = _stating("site", [*table, *reports])
    specimens: dict[str, ScannedSpecimen] = {}
    known: list[tuple[ScannedSpecimen, set[str]]] = []
    for case in cohort.cases:
        names = {match_key(case.id), *(match_key(source.id) for source in case.sources)}
        for source in case.sources:
            specimen = by_key[match_key(source.id)]
            old = earlier.get(specimen.key) or _with_slide_facts(specimen, before[match_key(specimen.slide)])
            # The join also reads sites from file names, which must not undo what a table once said.
            facts = {
                "case": None if match_key(case.id) == specimen.key else case.id,
                "accession": case.accession or old.accession,
                "patient": case.stated_patient or old.patient,
                "patient_is_a_case_id": (case if case.stated_patient else old).patient_is_a_case_id,
                "site": case.site if names & with_site else old.site or case.site,
                "mpp": source.mpp or old.mpp,
                "organ": case.organ or old.organ,
                "procedure": case.procedure or old.procedure,
            }
            specimens[specimen.key] = specimen.model_copy(update=facts)
            if before[match_key(specimen.slide)]:
                stated = {"patient": case.stated_patient, "site": names & with_site, "report": case.report}
                known.append((old, {name for name in stated if stated[name]}))

    texts = {specimen.case_key: specimen.report for specimen in earlier.values() if specimen.report}
    for case in cohort.reported:
        texts |= {specimens[match_key(source.id)].case_key: case.report or "" for source in case.sources}
    ledger.specimens = {key: s.model_copy(update={"report": texts.get(s.case_key)}) for key, s in specimens.items()}
    accounted_for = {key for one in specimens.values() for key in (one.case_key, match_key(one.slide))}
    accounted_for |= {match_key(entry.id) for entry in reports if not (entry.report or "").strip()}
    unmatched = [id for id in cohort.unmatched_reports if match_key(id) not in accounted_for]
    if not any(specimen.report for specimen in ledger.specimens.values()):
        raise SlidescribeError(
            f"No slide has a report. Make the ids agree: the slides are {name_some(s.id for s in found) or 'none'}, "
            f"and the reports are for {name_some(unmatched) or 'nothing else'}."
        )
    changes = [SpecimenChange(old, ledger.specimens[old.key], stated) for old, stated in known]
    return changes, [*(Unmatched(Mismatch.NO_SLIDE, id) for id in unmatched), *matching.unmatched]


def _matched_by_name(
    found: Sequence[ScannedSpecimen], ledger: Ledger, reports: Sequence[Entry], table: Sequence[Entry], match: Match
) -> Matching:
    """Match whole slides. One that a row of its own has placed, in this run or before, stays as it is."""
    named = {match_key(entry.id) for entry in (*reports, *table) if entry.report or entry.case}

    def is_open(one: ScannedSpecimen) -> bool:
        old = ledger.specimens.get(one.key)
        if one.key in named:
            return not one.piece
        return not old or not old.report or bool(old.accession and old.case)

    pieces = _by_slide(filter(is_open, found))
    # A person's "keep" takes back a stain that the name seemed to give.
    kept = {key for key in pieces if ledger.overrules.get(key) == "keep" or key in ledger.placements}
    stains = [Entry(pieces[key][0].slide, stain="H&E") for key in sorted(kept)]
    matching = match([own[0].slide for own in pieces.values()], reports, [*stains, *table])
    placing = (row for row in matching.table if row.case and row.case in matching.slides)
    matching.table += [replace(row, id=one.id) for row in placing for one in pieces[match_key(row.id)] if one.piece]
    return matching


def piece_spellings(specimens: Iterable[ScannedSpecimen]) -> dict[str, str]:
    """Each piece's proper id, by the match keys of how it may be typed: "S1.svs/A", "S1_A" or "S1 A"."""
    proper: dict[str, str] = {}
    for specimen in (specimen for specimen in specimens if specimen.piece):
        slide = Path(specimen.slide)
        stems = {specimen.slide, slide.stem if slide.suffix.lower() in SLIDE_SUFFIXES else specimen.slide}
        proper |= {
            match_key(stem + mark + specimen.piece): specimen.id for stem, mark in product(stems, _PIECE_SEPARATORS)
        }
    return proper


def _by_slide(specimens: Iterable[ScannedSpecimen]) -> dict[str, list[ScannedSpecimen]]:
    pieces = defaultdict(list)
    for specimen in specimens:
        pieces[match_key(specimen.slide)].append(specimen)
    return pieces


def _stating(fact: str, entries: Iterable[Entry]) -> set[str]:
    return {match_key(entry.id) for entry in entries if getattr(entry, fact)}


def _earlier_cases(entries: Sequence[Entry], earlier: Mapping[str, ScannedSpecimen]) -> list[Entry]:
    """Rows that keep the slides of a case together, so that a later row for the case still finds them."""
    restated, cases = _stating("case", entries), {one.case_key for one in earlier.values() if one.case}
    kept = (one for one in earlier.values() if one.case_key in cases and one.key not in restated)
    return [Entry(one.id, case=one.case or one.id) for one in kept]


def _with_slide_facts(specimen: ScannedSpecimen, before: Sequence[ScannedSpecimen]) -> ScannedSpecimen:
    """Give a newly cropped piece the facts that all earlier pieces of its slide share."""
    known = {name: {getattr(piece, name) for piece in before} - {None} for name in (*_SLIDE_FACTS, "fingerprint")}
    return specimen.model_copy(update={name: values.pop() for name, values in known.items() if len(values) == 1})


def _by_piece(entries: Sequence[Entry], found: Sequence[ScannedSpecimen]) -> list[Entry]:
    proper = piece_spellings(found)
    taken = {specimen.key for specimen in found}
    keys = (match_key(entry.id) for entry in entries)
    return [
        replace(entry, id=proper[key]) if key in proper and key not in taken else entry
        for entry, key in zip(entries, keys, strict=True)
    ]


def _with_known_patients(entries: Sequence[Entry], earlier: Mapping[str, ScannedSpecimen]) -> list[Entry]:
    """An empty cell leaves a known slide its patient, even where empty cells are taken as the patient above."""
    known = {match_key(id) for one in earlier.values() if one.patient for id in (one.id, one.case, one.accession) if id}
    return [
        replace(entry, patient=None) if entry.patient_cell == "" and match_key(entry.id) in known else entry
        for entry in entries
    ]


def _facts_of_whole_slides(entries: Sequence[Entry], found: Sequence[ScannedSpecimen]) -> Iterator[Entry]:
    """A slide's patient, site and scale are those of its pieces, unless their own rows say otherwise."""
    rows: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        rows[match_key(entry.id)].append(entry)
    for specimen in (specimen for specimen in found if specimen.piece):
        open_facts = [name for name in _SLIDE_FACTS if not any(getattr(e, name) for e in rows[specimen.key])]
        for whole in rows[match_key(specimen.slide)]:
            yield Entry(specimen.id, **{name: getattr(whole, name) for name in open_facts})
