"""How many reports gave a label, and why the others did not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from slidescribe.cases.ids import name_some
from slidescribe.reports.labels import Cause, Label


@dataclass(frozen=True)
class LabelCounts:
    read: int
    main_tumors: int
    """Those of them that took the main tumor among the parts of a resection."""
    held_back: int
    ids_by_cause: Mapping[Cause, Sequence[str]] = field(repr=False)
    """Of those that were held back, the commonest cause first."""

    @classmethod
    def of(cls, labels: Iterable[tuple[str, Label]]) -> Self:
        read = main_tumors = 0
        ids = defaultdict(list)
        for id, label in labels:
            if label.cause:
                ids[label.cause].append(id)
            else:
                read += 1
                main_tumors += label.is_the_main_tumor
        by_cause = dict(sorted(ids.items(), key=lambda item: -len(item[1])))
        return cls(read, main_tumors, sum(map(len, ids.values())), by_cause)

    def lines(self, verb: str = "read") -> Iterator[str]:
        yield f"Labels: {self.read:,} {verb}, {self.held_back:,} held back."
        if self.main_tumors:
            yield f"  {self.main_tumors:,} took the main tumor of a resection, since the slide names no part."
        for cause, ids in self.ids_by_cause.items():
            yield f"  {len(ids):,} held back, {cause}: {name_some(ids)}"
