"""Telling a correction of a known slide from another slide, row or case that only has the same name."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from slidescribe.cases.ids import fold, match_key, name_some
from slidescribe.cases.parts import split_part
from slidescribe.cases.patients import patient_key
from slidescribe.curation.cohort.ledger import Ledger, ScannedSpecimen, site_key
from slidescribe.curation.folders import Folders
from slidescribe.errors import SlidescribeError

log = logging.getLogger(__name__)

_IDENTIFYING = ("file", "patient", "site", "report")


@dataclass(frozen=True)
class SpecimenChange:
    """A specimen of a known slide, before and after this run's files and tables."""

    old: ScannedSpecimen
    new: ScannedSpecimen
    stated: Collection[str]
    """Which of patient, site and report this run's rows give."""


def check_namesakes(
    updates: Iterable[SpecimenChange], given: Collection[str], ledger: Ledger, folders: Folders, overwrite: bool
) -> None:
    """Stop at a change that may be meant for other tissue, unless `overwrite`. `given` are this run's slides' keys."""
    doubtful = []
    for update in updates:
        old, new = _facts(update.old), _facts(update.new)
        changed = [name for name in new if new[name] != old[name]]
        replaced = [name for name in _IDENTIFYING if name in changed and old[name]]
        if "file" in replaced:
            # A file that could not be read may be copied again, if its row comes with it.
            was_read = update.old.outline or folders.record(update.old.key).exists()
            is_doubtful = was_read or len(replaced) > 1 or (old["report"] and "report" not in update.stated)
            if ledger.overrules.get(update.old.key) == "keep":
                del ledger.overrules[update.old.key]  # It was a verdict on the old file.
        elif match_key(update.new.slide) in given:
            is_doubtful = len(replaced) > 1
        else:
            # Without the file, only the same patient at the same site shows that a row means this slide.
            is_doubtful = changed and not all(n in update.stated and n not in changed for n in ("patient", "site"))
        if is_doubtful:
            doubtful.append(f"{update.new.id} (its {', '.join(changed)})")
    if doubtful and not overwrite:
        raise SlidescribeError(
            f"The cohort may already have another slide by the name of {name_some(doubtful)}, which this run would "
            "change. If the new file, row or case is another one, rename it. If it is a correction, give --overwrite."
        )
    if doubtful:
        log.warning("--overwrite changes these slides (%s): %s.", f"{len(doubtful):,}", name_some(doubtful))


def _facts(one: ScannedSpecimen) -> dict[str, object]:
    return {
        "file": one.fingerprint and one.fingerprint.content,
        "patient": patient_key(one.patient or ""),
        "site": site_key(one.site),
        "report": fold(split_part(one.report or "")[1]),
        "case": one.case_key,
        "organ": fold(one.organ or ""),
        "procedure": fold(one.procedure or ""),
        "scale": one.mpp,
        "outline": one.outline,
    }
