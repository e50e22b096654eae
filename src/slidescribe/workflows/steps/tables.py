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
from slidescribe.workflows.steps.archive import NameMatcher
from slidescribe.workflows.steps.arguments import SlideOptions, path_of

if TYPE_CHECKING:
    from slidescribe.reports.vocabulary import Vocabulary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tables:
    cases: PathLike | None = None
    exclude: PathLike | None = None
    columns: Columns = USUAL_COLUMNS
    match: NameMatcher = field(default_factory=NameMatcher)
    exclusions: Exclusions | None = None
    """Set by `for_training`. Otherwise each join matches `exclude` by itself."""

    @classmethod
    def of(cls, options: SlideOptions, report_column: str = "report", vocabulary: "Vocabulary | None" = None) -> Self:
        columns = Columns(options["id_column"], report_column)
        match = NameMatcher(Naming(options["naming"]), vocabulary)
        return cls(path_of(options["cases"]), path_of(options["exclude"]), columns, match)

    def with_naming(self, naming: Naming) -> Self:
        return replace(self, match=replace(self.match, naming=naming))

    def for_training(self, sources: Sequence[Source], tables: Mapping[Path, Sequence[Entry]]) -> Self:
        """Match `exclude` against all the tables of reports at once, and refuse what cannot be placed."""
        if not self.exclude:
            return self
        table = self._case_table(sources, tables)
        ids = [source.id for source in sources]
        matchings = [
            self.match(ids, *with_aliased_columns(one, table, quiet=True), quiet=True) for one in tables.values()
        ]
        entries = [entry for one in matchings for entry in (*one.reports, *one.table)]
        exclusions = read_exclusions(Path(self.exclude), self.columns, sources, entries)
        require_matched(exclusions, Path(self.exclude))
        self._warn_of_unmatched(exclusions)
        return replace(self, exclusions=exclusions)

    def join(
        self,
        sources: Sequence[Source] | None,
        reports: Sequence[Entry] = (),
        near: Paths = (),
        quiet: bool = False,
        added: Sequence[Entry] = (),
        predicted: Sequence[Entry] = (),
        keep_stains: bool = False,
    ) -> Cohort:
        """Without `sources`, the reports are references, and `predicted` are the slides that they may be about."""
        table = given_table = self._case_table(sources or (), near)
        if added:
            # Their own headings stand in as the first table allows, and change nothing in it.
            added = with_aliased_columns([*reports, *added], table, quiet=True)[0][len(reports) :]
        if reports:
            reports, table = with_aliased_columns(reports, table, quiet)
        ids = [one.id for one in sources or predicted]
        matching = self.match(ids, reports, [*table, *predicted], quiet or keep_stains)
        if added:
            latest = with_added_reports([], added, table)
            further = self.with_naming(matching.naming).match(ids, latest, table, quiet=True)
            matching.table += further.table
            matching.reports = with_added_reports(matching.reports, further.reports, matching.table)
        reports, table = matching.reports, matching.table
        if sources is None:
            reports = _as_references(matching)
        elif (set_aside := matching.set_aside) and not keep_stains:
            sources = [source for source in sources if source.id not in set_aside]
            if not sources:
                raise SlidescribeError(f"By name, no input is H&E: {name_some(ids)}. If one is, give --naming none.")
        exclusions = self.exclusions or Exclusions()
        if self.exclude and not self.exclusions:
            exclusions = read_exclusions(Path(self.exclude), self.columns, sources or (), [*table, *reports])
            self._warn_of_unmatched(exclusions)
        cohort = join_cases(sources, reports, table, exclusions.keys)
        if cohort.excluded and not cohort.cases:
            raise SlidescribeError(f"{self.exclude} excludes every input. Check that list.")
        if not quiet:
            self._tell_of_exclusions(cohort)
            self._warn_of_idle_table(cohort, given_table)
        return replace(cohort, unmatched=tuple(matching.unmatched), naming=matching.naming)

    def _case_table(self, sources: Sequence[Source], near: Paths) -> list[Entry]:
        """Without `cases`, a curated cohort's own table is taken, if the sources or the paths `near` lie in one."""
        places = dict.fromkeys([*as_paths(near), *(source.path.parent for source in sources)])
        paths = [self.cases] if self.cases else dict.fromkeys(filter(None, map(case_table_beside, places)))
        return [entry for path in paths for entry in read_case_table(path, self.columns)]

    def _warn_of_unmatched(self, exclusions: Exclusions) -> None:
        if lines := [*exclusions.strange, *exclusions.absent]:
            log.warning("These lines of %s match no input, row or patient: %s.", self.exclude, name_some(lines))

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


def _as_references(matching: Matching) -> list[Entry]:
    """An archive's rows that no prediction is about were not asked for. Each case also goes by its slides' names."""
    if not matching.slides:
        return matching.reports
    named = {match_key(row.id) for row in matching.table} | set(map(match_key, matching.slides))
    idle = (row for row in matching.reports if match_key(row.id) not in named)
    matching.unmatched += (Unmatched(Mismatch.NO_SLIDE, row.id) for row in idle)
    slides = [Entry(slide, case=case) for case, slides in matching.slides.items() for slide in slides]
    return [*(row for row in matching.reports if match_key(row.id) in named), *slides]
