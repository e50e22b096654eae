"""The tables that a command was given, joined to its inputs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from slidescribe.cases.case import Source
from slidescribe.cases.ids import name_some
from slidescribe.cases.join import Cohort, join_cases
from slidescribe.cases.sheet import USUAL_COLUMNS, Columns, Entry, read_case_table, read_ids
from slidescribe.curation.folders import case_table_beside
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, Paths, as_paths

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tables:
    cases: PathLike | None = None
    exclude: PathLike | None = None
    columns: Columns = USUAL_COLUMNS

    def join(self, sources: Sequence[Source] | None, reports: Sequence[Entry] = (), near: Paths = ()) -> Cohort:
        """Without a case table, a curated cohort's own is taken, if the sources or the paths `near` lie in one."""
        places = dict.fromkeys([*as_paths(near), *(source.path.parent for source in sources or ())])
        paths = [self.cases] if self.cases else dict.fromkeys(filter(None, map(case_table_beside, places)))
        table = [entry for path in paths for entry in read_case_table(path, self.columns)]
        cohort = join_cases(sources, reports, table, read_ids(self.exclude) if self.exclude else frozenset())
        if cohort.excluded and not cohort.cases:
            raise SlidescribeError(f"{self.exclude} excludes every input. Check that list.")
        if cohort.excluded:
            log.info("Left out %d that %s lists: %s.", len(cohort.excluded), self.exclude, name_some(cohort.excluded))
        elif self.exclude:
            log.info("%s lists none of the inputs, so none is left out.", self.exclude)
        return cohort
