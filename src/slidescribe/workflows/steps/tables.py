"""The tables that a command was given, joined to its inputs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from slidescribe.cases.case import Source
from slidescribe.cases.ids import match_key, name_some
from slidescribe.cases.join import Cohort, join_cases, with_added_reports
from slidescribe.cases.sheet import FACTS, USUAL_COLUMNS, Columns, Entry, read_case_table, read_ids, with_stand_ins
from slidescribe.curation.folders import case_table_beside
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, Paths, as_paths

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tables:
    cases: PathLike | None = None
    exclude: PathLike | None = None
    columns: Columns = USUAL_COLUMNS

    def join(
        self,
        sources: Sequence[Source] | None,
        reports: Sequence[Entry] = (),
        near: Paths = (),
        quiet: bool = False,
        added: Sequence[Entry] = (),
    ) -> Cohort:
        """Without a case table, a curated cohort's own is taken, if the sources or the paths `near` lie in one."""
        places = dict.fromkeys([*as_paths(near), *(source.path.parent for source in sources or ())])
        paths = [self.cases] if self.cases else dict.fromkeys(filter(None, map(case_table_beside, places)))
        table = [entry for path in paths for entry in read_case_table(path, self.columns)]
        if added:
            # Their own headings stand in as the first table allows, and change nothing in it.
            added = with_stand_ins([*reports, *added], table, quiet=True)[0][len(reports) :]
        if reports:
            reports, table = with_stand_ins(reports, table, quiet)
        if added:
            reports = with_added_reports(reports, added, table)
        excluded = read_ids(self.exclude, self.columns) if self.exclude else set()
        cohort = join_cases(sources, reports, table, excluded)
        if cohort.excluded and not cohort.cases:
            raise SlidescribeError(f"{self.exclude} excludes every input. Check that list.")
        if not quiet:
            self._tell_of_exclusions(cohort)
            self._warn_of_idle_table(cohort, table)
        return cohort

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
        rows = [entry for entry in table if match_key(entry.id) in keys]
        if not rows:
            log.warning("%s has no row for any input, such as %s. Make the ids agree.", self.cases, cohort.cases[0].id)
        elif not any(getattr(entry, fact) for entry in rows for fact in FACTS):
            log.warning("%s says nothing of the inputs. The columns that are read: %s.", self.cases, ", ".join(FACTS))
