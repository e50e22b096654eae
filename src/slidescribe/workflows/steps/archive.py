"""An archive's slides, matched to its reports by their names: showing the matches, and listing what is left over.

The reader of reports is imported where it is used, since commands that have only slides would wait for it.
"""

import json
import logging
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from slidescribe.cases.accessions import Matching, Mismatch, Unmatched, match_accessions
from slidescribe.cases.entries import Entry
from slidescribe.cases.ids import name_some
from slidescribe.cases.join import Cohort
from slidescribe.cases.slide_names import Form, Naming
from slidescribe.cases.spreadsheet import write_csv
from slidescribe.errors import SlidescribeError
from slidescribe.files import read_text, write_text
from slidescribe.progress import stage
from slidescribe.reports.words import capitalised
from slidescribe.workflows.steps.private_folder import PrivateFolder

if TYPE_CHECKING:
    from slidescribe.reports.parsing import Parsed
    from slidescribe.reports.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_UNMATCHED = "unmatched.csv"
_NAMING, _NAMING_VERSION = "naming.json", 1
_SHOWN_MATCHES, _SHOWN_CHARACTERS = 3, 70
_SKIPPED = " are skipped"
_WORDING = {
    Mismatch.NO_ROW: (_SKIPPED, ""),
    Mismatch.NO_SLIDE: (_SKIPPED, ""),
    Mismatch.OTHER_STAIN: (" are set aside", ""),
    Mismatch.UNSURE_PART: (" are drafted alone", " To group them, give --naming, as in '{accession}_{part}*'."),
}


@dataclass(frozen=True)
class NameMatcher:
    naming: Naming = field(default_factory=Naming)
    vocabulary: "Vocabulary | None" = None
    _parsed: dict[str, "Parsed"] = field(default_factory=dict, repr=False)
    """Held for the length of the command, so that reading the labels parses nothing again."""

    def __call__(
        self, slides: Sequence[str], reports: Sequence[Entry], table: Sequence[Entry], quiet: bool = False
    ) -> Matching:
        matching = match_accessions(slides, reports, table, self.naming, self._parts_of)
        if matching.slides and not quiet:
            self._show(matching)
        return matching

    def _parts_of(self, texts: Iterable[str]) -> Mapping[str, Sequence[str | None]]:
        if not (wanted := list(texts)):
            return {}
        from slidescribe.reports.batches import parse_all
        from slidescribe.reports.vocabulary import load_vocabulary

        with stage("Finding the reports' parts"):
            self._parsed.update(parse_all(wanted, load_vocabulary(self.vocabulary)))
        return {text: [one.part for one in self._parsed[text].specimens] for text in wanted}

    def _show(self, matching: Matching) -> None:
        from slidescribe.reports.parsing import parse_or_refusal
        from slidescribe.reports.vocabulary import load_vocabulary

        rows = {row.id: row for row in (*matching.table, *matching.reports) if row.id in matching.slides}
        counts = sum(map(len, matching.slides.values())), len(rows), len({row.accession for row in rows.values()})
        lines = ["By their names, {:,} slides are {:,} cases of {:,} accessions. For example:".format(*counts)]
        for id in list(rows)[:: 1 + len(rows) // _SHOWN_MATCHES]:
            row = rows[id]
            line = f"  {name_some(matching.slides[id])} -> {row.accession}{f', part {row.part}' if row.part else ''}"
            if row.report and (own := parse_or_refusal(row.report, load_vocabulary(self.vocabulary)).own_text):
                line += f": {textwrap.shorten(own, _SHOWN_CHARACTERS, placeholder=' ...')}"
            lines.append(line)
        log.info("%s", "\n".join(lines))


def tell_of_unmatched(unmatched: Iterable[Unmatched]) -> None:
    ids = defaultdict(list)
    for one in unmatched:
        ids[one.kind].append(one.id)
    for kind in (kind for kind in Mismatch if kind in ids):
        level = logging.INFO if kind is Mismatch.OTHER_STAIN else logging.WARNING
        fate, cure = _WORDING.get(kind, ("", ""))
        log.log(level, "%s (%s): %s.%s", capitalised(kind + fate), f"{len(ids[kind]):,}", name_some(ids[kind]), cure)


def list_unmatched(cohorts: Sequence[Cohort], private: PrivateFolder) -> None:
    unmatched = dict.fromkeys(one for cohort in cohorts for one in cohort.unmatched)
    if unmatched or (private.path / _UNMATCHED).exists():
        path = private.write(_UNMATCHED, lambda path: write_csv(path, Unmatched._fields, unmatched))
        log.info("What was not matched (%s) is listed in %s.", f"{len(unmatched):,}", path)


def remember_naming(private: Path, naming: Naming) -> None:
    """Save the naming pattern in the private folder. It is a user's text, so it stays out of the model."""
    if naming == Naming():
        (private / _NAMING).unlink(missing_ok=True)
    else:
        write_text(private / _NAMING, json.dumps({"format_version": _NAMING_VERSION, **asdict(naming)}))


def remembered_naming(private: Path) -> Naming:
    if not (path := private / _NAMING).is_file():
        return Naming()
    try:
        stored = json.loads(read_text(path))
        if stored["format_version"] > _NAMING_VERSION:
            raise SlidescribeError(f"{path} is from a newer Slidescribe. Upgrade, or give --naming.")
        return Naming(stored["pattern"], tuple(stored["shapes"]), tuple(map(Form, stored["forms"])))
    except (ValueError, LookupError, TypeError):
        raise SlidescribeError(f"{path} is damaged. Remove it, or give --naming.") from None
