"""The tables that a command was given, joined to its inputs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from slidescribe.cases.accessions import Matching, Mismatch, Unmatched
from slidescribe.cases.case import Source
from slidescribe.cases.entries import FACTS, USUAL_COLUMNS, Columns, Entry, read_case_table, with_aliased_columns
from slidescribe.cases.exclusions import Exclusions, read_exclusions, require_matched
from slidescribe.cases.ids import match_key, name_some
from slidescribe.cases.join import Cohort, join_cases, with_added_reports
from slidescribe.cases.slide_names import Naming, accession_key
from slidescribe.curation.folders import case_table_beside
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, Paths, as_paths
from slidescribe.workflows.steps.archive import NameMatcher, remembered_naming
from slidescribe.workflows.steps.arguments import SlideOptions, path_of

if TYPE_CHECKING:
    from slidescribe.reports.vocabulary import Vocabulary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Matched:
    matching: Matching
    given_table: Sequence[Entry]
    """The case table, before the slides' names added to it."""

    @property
    def entries(self) -> list[Entry]:
        return [*self.matching.table, *self.matching.reports]


@dataclass(frozen=True)
class Tables:
    cases: PathLike | None = None
    exclude: PathLike | None = None
    columns: Columns = USUAL_COLUMNS
    match: NameMatcher = field(default_factory=NameMatcher)

    @classmethod
    def of(cls, options: SlideOptions, report_column: str = "report", vocabulary: "Vocabulary | None" = None) -> Self:
        columns = Columns(options["id_column"], report_column)
        match = NameMatcher(Naming(options["naming"]), vocabulary)
        return cls(path_of(options["cases"]), path_of(options["exclude"]), columns, match)

    @classmethod
    def for_drafting(cls, options: SlideOptions, private: Path) -> Self:
        """Without --naming, names are read as they were in the training whose private folder this is."""
        return cls.of(options) if options["naming"] else cls.of(options).with_naming(remembered_naming(private))

    def with_naming(self, naming: Naming) -> Self:
        return replace(self, match=replace(self.match, naming=naming))

    def join(self, sources: Sequence[Source]) -> Cohort:
        """The cases to draft, without the slides of other stains."""
        table = self._case_table(sources, ())
        matched = _Matched(self.match(_ids(sources), (), table), table)
        return self._cohort(_only_he(sources, matched.matching), matched, self._exclusions(sources, matched.entries))

    def every_slide(self, sources: Sequence[Source]) -> list[Source]:
        """Those that are not excluded, of whatever stain, with the scales that the case table gives."""
        table = self._case_table(sources, ())
        matched = _Matched(self.match(_ids(sources), (), table, quiet=True), table)
        cohort = self._cohort(sources, matched, self._exclusions(sources, matched.entries))
        return [source for case in cohort.cases for source in case.sources]

    def join_reports(
        self, sources: Sequence[Source], tables: Mapping[Path, Sequence[Entry]], added: Sequence[Entry] = ()
    ) -> dict[Path, Cohort]:
        """The cases to learn from, for each table of reports. A line of `exclude` may be about any of the tables."""
        by_path = {path: self._with_reports(sources, reports, path, added) for path, reports in tables.items()}
        entries = [entry for matched in by_path.values() for entry in (*matched.entries, *added)]
        exclusions = self._exclusions(sources, entries, is_strict=True)
        return {path: self._cohort(_only_he(sources, one.matching), one, exclusions) for path, one in by_path.items()}

    def join_references(self, references: Sequence[Entry], path: Path, predicted: Sequence[Entry]) -> Cohort:
        """The cases to score. `predicted` are the slides that the references may be about."""
        given_table = self._case_table((), path)
        references, table = with_aliased_columns(references, given_table)
        matched = _Matched(self.match(_ids(predicted), references, [*table, *predicted]), given_table)
        matched.matching.reports = _as_references(matched.matching)
        return self._cohort(None, matched, self._exclusions((), matched.entries))

    def _with_reports(
        self, sources: Sequence[Source], reports: Sequence[Entry], path: Path, added: Sequence[Entry]
    ) -> _Matched:
        given_table, ids = self._case_table(sources, path), _ids(sources)
        own, table = with_aliased_columns(reports, given_table)
        matching = self.match(ids, own, table)
        if added:
            # Their own headings stand in as the first table allows, and change nothing in it.
            added = with_aliased_columns([*reports, *added], given_table, quiet=True)[0][len(reports) :]
            latest = with_added_reports([], added, table)
            further = self.with_naming(matching.naming).match(ids, latest, table, quiet=True)
            matching.table += further.table
            matching.reports = with_added_reports(matching.reports, further.reports, matching.table)
        return _Matched(matching, given_table)

    def _exclusions(self, sources: Sequence[Source], entries: Sequence[Entry], is_strict: bool = False) -> Exclusions:
        """Strictly, a line that is unlike any id or patient is an error."""
        if not self.exclude:
            return Exclusions()
        exclusions = read_exclusions(Path(self.exclude), self.columns, sources, entries)
        if is_strict:
            require_matched(exclusions, Path(self.exclude))
        if lines := [*exclusions.strange, *exclusions.absent]:
            log.warning("These lines of %s match no input, row or patient: %s.", self.exclude, name_some(lines))
        return exclusions

    def _cohort(self, sources: Sequence[Source] | None, matched: _Matched, exclusions: Exclusions) -> Cohort:
        matching = matched.matching
        cohort = join_cases(sources, matching.reports, matching.table, exclusions.keys)
        if cohort.excluded and not cohort.cases:
            raise SlidescribeError(f"{self.exclude} excludes every input. Check that list.")
        self._tell_of_exclusions(cohort)
        self._warn_of_idle_table(cohort, matched.given_table)
        return replace(cohort, unmatched=tuple(matching.unmatched), naming=matching.naming)

    def _case_table(self, sources: Sequence[Source], near: Paths) -> list[Entry]:
        """Without `cases`, a curated cohort's own table is taken, if the sources or the paths `near` lie in one."""
        places = dict.fromkeys([*as_paths(near), *(source.path.parent for source in sources)])
        paths = [self.cases] if self.cases else dict.fromkeys(filter(None, map(case_table_beside, places)))
        return [entry for path in paths for entry in read_case_table(path, self.columns)]

    def _tell_of_exclusions(self, cohort: Cohort) -> None:
        if cohort.excluded:
            log.info("Left out %d that %s lists: %s.", len(cohort.excluded), self.exclude, name_some(cohort.excluded))
        elif self.exclude:
            log.info("%s lists none of the inputs, so none is left out.", self.exclude)

    def _warn_of_idle_table(self, cohort: Cohort, table: Sequence[Entry]) -> None:
        """Its patients, scales and organs would be lost without a word."""
        if not self.cases or not cohort.cases:
            return
        keys = {match_key(id) for case in cohort.cases for id in (case.id, *(source.id for source in case.sources))}
        known = {accession_key(case.accession) for case in cohort.cases if case.accession}
        rows = [row for row in table if match_key(row.id) in keys or accession_key(row.accession or row.id) in known]
        if not rows:
            log.warning("%s has no row for any input, such as %s. Make the ids agree.", self.cases, cohort.cases[0].id)
        elif not any(getattr(entry, fact) for entry in rows for fact in FACTS):
            log.warning("%s says nothing of the inputs. The columns that are read: %s.", self.cases, ", ".join(FACTS))


def _ids(inputs: Sequence[Source | Entry]) -> list[str]:
    return [one.id for one in inputs]


def _only_he(sources: Sequence[Source], matching: Matching) -> Sequence[Source]:
    set_aside = matching.set_aside
    kept = [source for source in sources if source.id not in set_aside]
    if set_aside and not kept:
        raise SlidescribeError(f"By name, no input is H&E: {name_some(_ids(sources))}. If one is, give --naming none.")
    return kept


def _as_references(matching: Matching) -> list[Entry]:
    """An archive's rows that no prediction is about were not asked for. Each case also goes by its slides' names."""
    if not matching.slides:
        return matching.reports
    named = {match_key(row.id) for row in matching.table} | set(map(match_key, matching.slides))
    idle = (row for row in matching.reports if match_key(row.id) not in named)
    matching.unmatched += (Unmatched(Mismatch.NO_SLIDE, row.id) for row in idle)
    slides = [Entry(slide, case=case) for case, slides in matching.slides.items() for slide in slides]
    return [*(row for row in matching.reports if match_key(row.id) in named), *slides]
