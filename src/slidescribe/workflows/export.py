"""Write reports, drafts or their evidence for other programs."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from slidescribe.cases.entries import Columns
from slidescribe.cases.ids import name_some
from slidescribe.cases.memory_tables import Table, held_rows
from slidescribe.cases.tables import WORKBOOK_SUFFIXES
from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.files import PathLike
from slidescribe.outputs import OutputFiles, check_output
from slidescribe.progress import track
from slidescribe.reports.styles.loading import with_style
from slidescribe.reports.styles.schema import STANDARD
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.runs.exports.formats import FORMATS, Records
from slidescribe.runs.exports.geojson import file_names, write_geojson
from slidescribe.runs.folder import is_part_of_a_run
from slidescribe.runs.ground_truth import read_marked_reports
from slidescribe.runs.records import Record, open_run, record_of, restyled_records, reviewed_records, signed_records
from slidescribe.runs.run import Run
from slidescribe.workflows.steps.arguments import checking_arguments, path_of

log = logging.getLogger(__name__)

GEOJSON = "geojson"
_SUFFIXES_OF_FORMATS = WORKBOOK_SUFFIXES.union(
    (".doc", ".docx", ".geojson", ".jsonl", ".ods", ".pdf", ".tsv", ".xml"), *(one.suffixes for one in FORMATS.values())
)
_CROPPED_BY_QUPATH = (".mrxs", ".scn")


@checking_arguments
def export(
    source: Table,
    output: PathLike,
    *,
    to: str,
    reviewed: bool = False,
    style: PathLike | None = None,
    overwrite: bool = False,
    slides: PathLike | None = None,
    vocabulary: PathLike | None = None,
    id_column: str = "id",
    report_column: str = "report",
) -> Records:
    """Write a reports file or a run as a submission, json, csv, fhir or html, and return what was written.

    A run's cases stand as their reviewers left them, and `reviewed` keeps only the accepted and corrected ones.
    geojson writes a run's evidence into the folder `output`, a file a slide; `slides` is where those are now.
    Without `overwrite`, a file is replaced only if it is this same export, unedited.
    """
    source, output, to = path_of(source), Path(output), to.lower()
    if to not in (*FORMATS, GEOJSON):
        raise SlidescribeError(f"There is no format {to!r}. Choose one of {', '.join([*FORMATS, GEOJSON])}.")
    check_output(output)
    origin: list[object] = [held_rows(source) or source.resolve(), to, to == "submission" and reviewed]
    if source.is_dir():
        run = open_run(source, vocabulary)
        origin.append(run.model.fingerprint)
        records = _cases_of(run, to, reviewed)
        if to == GEOJSON:
            return _export_evidence(run, records, OutputFiles(output, origin, overwrite), slides)
    elif reviewed or to == GEOJSON:
        needs = "--reviewed" if reviewed else "--to geojson"
        raise SlidescribeError(f"{needs} needs a run, and {source} is not one. Give the folder that `report -o` wrote.")
    else:
        records = read_marked_reports(source, load_vocabulary(vocabulary), Columns(id_column, report_column))

    if style and to == "submission":
        raise SlidescribeError("A submission is always in REG's form. Leave out --style.")
    if records and (style or (to == "submission" and reviewed)):
        records = restyled_records(records, with_style(records[0].vocabulary, style or STANDARD))
    _check_name(output, to)
    with OutputFiles(output.parent, origin, overwrite, [source, vocabulary]).writing(output.name) as new:
        FORMATS[to].write(records, new)
    return Records(records)


def _check_name(output: Path, to: str) -> None:
    if output.is_dir():
        raise SlidescribeError(f"{output} is a folder. Give the name of a file to -o.")
    if is_part_of_a_run(output):
        raise SlidescribeError(f"{output} is one of a run's own files. Give another name to -o.")
    suffix, fitting = output.suffix.lower(), FORMATS[to].suffixes
    if suffix in _SUFFIXES_OF_FORMATS and suffix not in fitting:
        raise SlidescribeError(f"--to {to} writes no {suffix} file. Give -o a name that ends in {fitting[0]}.")


def _cases_of(run: Run, to: str, reviewed: bool) -> list[Record]:
    if reviewed:
        return signed_records(run)
    records = reviewed_records(run)
    if to == "submission" and any(record.is_signed for record in records):
        log.info("A submission holds the model's own best guesses. For the reviewers' reports, add --reviewed.")
        return [record_of(draft, None, run.vocabulary) for draft in run.drafts]
    return records


def _export_evidence(run: Run, records: Sequence[Record], files: OutputFiles, slides: PathLike | None) -> Records:
    from slidescribe.slides.discovery import find_slides

    folder = files.folder
    if folder.is_file() or folder.suffix.lower() in (".geojson", ".json"):
        raise SlidescribeError(f"QuPath takes a GeoJSON file for each slide. Give -o a folder, not {folder}.")
    paths = run.slide_paths(find_slides(slides) if slides else ())
    names = file_names([source.id for case in run.cases.values() for source in case.sources])
    written, unplaced = Records(), []
    for record in track(records, "Writing evidence", len(records)):
        evidence = run.evidence(record.id)
        if evidence is None or evidence.boxes_px is None:
            unplaced.append(record.id)
            continue
        for index in sorted(set(evidence.slide_index.tolist())):
            source = run.cases[record.id].sources[index]
            if (path := paths.get(source.id)) and not run.was_drafted_from(source.id, path):
                log.warning("%s is not the slide that was drafted, so it gets no evidence. Run `report` again.", path)
                continue
            with files.writing(names[source.id]) as new:
                write_geojson(new, record, evidence, index, _origin(source.id, path))
        written.append(record)
    if not written:
        raise SlidescribeError("No draft here has tiles with a place on a slide. Draft from slides, or keep `coords`.")
    if unplaced:
        log.warning("Cases with no draft, or no tile coordinates, have no evidence: %s.", name_some(unplaced))
    return written


def _origin(slide_id: str, path: Path | None) -> tuple[int, int]:
    from slidescribe.slides.slide import open_slide

    if path:
        with suppress(CaseError), open_slide(path) as slide:
            return slide.origin_px
    if slide_id.lower().endswith(_CROPPED_BY_QUPATH):
        raise SlidescribeError(f"QuPath crops {slide_id}, and only the slide says by how much. Add --slides DIR.")
    return 0, 0
