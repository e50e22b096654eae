"""Write the de-identified copy of one slide or piece, and run the quality checks on that copy."""

import math
from contextlib import suppress
from pathlib import Path

from slidescribe.cases.case import Source
from slidescribe.cases.identity import Fingerprint, content_of
from slidescribe.curation.slides.icc import without_text
from slidescribe.curation.slides.perceptual_hash import hash_slide
from slidescribe.curation.slides.pyramid import write_pyramid
from slidescribe.curation.slides.retiling import MPP, Retiler
from slidescribe.curation.slides.schema import EXPORT_VERSION, Export, ExportJob, sha256_of
from slidescribe.errors import CaseError
from slidescribe.files import writing_file
from slidescribe.slides import limits
from slidescribe.slides.scale import Scale, resolve_scale
from slidescribe.slides.slide import Slide, open_slide
from slidescribe.slides.survey import SAME_TISSUE_WITHIN, TileSpec, survey_slide


def export_slide(job: ExportJob, target: Path, threads: int | None = None) -> Export:
    """Write a slide's de-identified copy. Raises CaseError where the slide cannot be read or has no scale."""
    with open_slide(job.path) as source, writing_file(target) as partial:
        fingerprint = Fingerprint.of(job.path)
        if job.fingerprint and job.fingerprint.content != fingerprint.content:
            raise CaseError(f"{job.path} is no longer the file that the cohort was given. Give that slide again.")
        scale = resolve_scale(source.stated_scale, job, job.fallback_mpp)
        pixel_mm2 = (scale.mpp / 1000) ** 2
        glass_mm2 = math.prod(source.size_px) * pixel_mm2
        limits.require_at_most(limits.SLIDE_MM2, glass_mm2, "mm² of glass", "Check its scale.")
        profile, warnings = _profile(source)
        retiler = Retiler(source, scale.mpp, job.outline)
        across, down = (mpp * retiler.downsample for mpp in _pixel_um(source, scale))
        counts = write_pyramid(partial, retiler, (across, down), profile, threads)
        with open_slide(partial) as copy:
            survey = survey_slide(copy, Source(job.id, partial), TileSpec(), threads=threads)
            hashes = hash_slide(copy, survey)

    fault = survey.reason
    if unreadable_mm2 := counts.unreadable_px * pixel_mm2:
        damage = f"{unreadable_mm2:.3f} mm² is damaged in the file, and white in the copy."
        warnings.append(damage)
        fault = f"Too much is unreadable: {damage}" if unreadable_mm2 > survey.tissue_mm2 else fault
    return Export(
        version=EXPORT_VERSION,
        settings=job.settings,
        fallback_mpp=job.fallback_mpp,
        source=fingerprint,
        mpp=survey.mpp,
        mpp_source=scale.source,
        copied_share=counts.copied / counts.tiles,
        tissue_mm2=survey.tissue_mm2,
        fault=fault,
        warnings=tuple(dict.fromkeys((*source.warnings, *scale.warnings, *warnings, *survey.warnings))),
        sketches=hashes,
        size_px=(retiler.box.width, retiler.box.height),
        size_bytes=target.stat().st_size,
        sha256=sha256_of(target),
    )


def upgrade_export(export: Export, job: ExportJob, target: Path, threads: int | None = None) -> Export:
    """Bring an export of version 1 up to date. If it has its source's padding, write it to `target` without."""
    assert job.outdated_copy
    if _was_misread(export, job, threads):
        return export_slide(job, target, threads)
    with open_slide(job.outdated_copy) as copy:
        export = export.model_copy(update={"version": EXPORT_VERSION, "size_px": copy.size_px})
        is_padded = any(side % tile for side, tile in zip(copy.size_px, copy.levels[0].chunk_px, strict=True))
        if job.outline or not (is_padded and export.copied_share):
            return export
        pixel_um = copy.stated_scale.mpp_x or export.mpp, copy.stated_scale.mpp_y or export.mpp
        with writing_file(target) as partial:
            # A copy is at its final scale, and the retiler leaves a slide of this scale as it is.
            counts = write_pyramid(partial, Retiler(copy, MPP), pixel_um, copy.colour_profile(), threads)
            copy.close()  # It may be the target, which Windows does not replace while it is open.
            # Before the file takes its place: a run that stops between a copy and its record needs the source.
            written = {"size_bytes": partial.stat().st_size, "sha256": sha256_of(partial)}
    return export.model_copy(update={"copied_share": min(export.copied_share, counts.copied / counts.tiles), **written})


def _was_misread(export: Export, job: ExportJob, threads: int | None) -> bool:
    """Whether the source, where it is still at hand, now shows other tissue: more scenes, fat, or its true colours."""
    with suppress(CaseError), open_slide(job.path) as source:
        if not job.outline and content_of(job.path) == export.source.content:
            survey = survey_slide(source, job, TileSpec(), job.fallback_mpp, threads)
            is_same_area = math.isclose(survey.tissue_mm2, export.tissue_mm2, rel_tol=SAME_TISSUE_WITHIN)
            return survey.status == "ok" and bool(export.fault or not is_same_area)
    return False


def _profile(slide: Slide) -> tuple[bytes | None, list[str]]:
    try:
        profile = slide.colour_profile()
        return profile and without_text(profile), []
    except CaseError as error:
        return None, [str(error)]


def _pixel_um(slide: Slide, scale: Scale) -> tuple[float, float]:
    stated = slide.stated_scale
    if scale.source == "tag" and stated.mpp_x and stated.mpp_y:
        return stated.mpp_x, stated.mpp_y
    return scale.mpp, scale.mpp
