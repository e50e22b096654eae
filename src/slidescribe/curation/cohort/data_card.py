"""The data card. It is built from the members and the causes of exclusion alone, so it cannot quote a source."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from slidescribe.curation.cohort.members import Member
from slidescribe.curation.cohort.selection import ExclusionCause
from slidescribe.curation.folders import CASES, CHECKSUMS, SPLITS, Split
from slidescribe.reports.words import capitalised

FORMAT_VERSION = 1

_ABOUT = f"""\
De-identified H&E slides with standardised reports, curated with Slidescribe (cohort format {FORMAT_VERSION}).
For research, not for diagnosis.

| Path | Holds |
|---|---|
| `train/`, `phase1/`, `phase2/` | each split's slides, named `PIT_<site>_<slide>_<piece>.tiff`, with random numbers |
| `train.json` | the training reports. The organisers keep those of the test phases |
| `{CASES}` | each slide's case, patient, site and split. No patient is in two splits |
| `{CHECKSUMS}` | the SHA-256 of every slide and table: `sha256sum -c {CHECKSUMS}` |

Phase 1 is from the training set's institutions. Phase 2 has the patients of institutions that are held out."""


def data_card(members: Sequence[Member], causes: Iterable[ExclusionCause], checksum: str, with_answers: bool) -> str:
    """Only the organisers' card, `with_answers`, counts the test phases' diagnoses."""
    cases = list({member.case: member for member in members}.values())
    splits = [split for split in SPLITS if any(member.split == split for member in members)]
    told = splits if with_answers else [split for split in splits if split == "train"]
    sizes = [
        [label, *(len({trait(m) for m in members if m.split in part}) for part in (*([s] for s in splits), splits))]
        for label, trait in _SIZES.items()
    ]
    excluded = Counter(causes)
    considered = len(members) + excluded.total() - excluded[ExclusionCause.NO_SLIDE]
    sections = {
        "Size": _table(["", *splits, "all"], sizes) + _scales(members),
        "Cases by organ": _counts(["organ"], lambda case: [case.organ], cases, splits),
        "Cases by site": _counts(["site"], lambda case: [case.site], cases, splits),
        "Cases by diagnosis": ("" if with_answers else "Of the training set alone, by each report's first finding.\n\n")
        + _counts(["organ", "diagnosis"], lambda case: [case.organ, capitalised(case.diagnosis)], cases, told),
        "Exclusions": f"{len(members):,} of {considered:,} slides and pieces were included.\n\n"
        + _table(["cause", "count"], excluded.most_common()),
        "Checksum": f"The SHA-256 of `{CHECKSUMS}` is `{checksum}`.",
    }
    title = "# Data card, for the organisers only" if with_answers else "# Data card"
    return "\n\n".join([title, _ABOUT, *(f"## {heading}\n\n{body}" for heading, body in sections.items())]) + "\n"


_SIZES: dict[str, Callable[[Member], str]] = {
    "slides": lambda member: member.name,
    "cases": lambda member: member.case,
    "patients": lambda member: member.patient,
    "sites": lambda member: member.site,
}


def _scales(members: Sequence[Member]) -> str:
    if not members:
        return ""
    scales = [member.export.mpp for member in members]
    size_gb = sum(member.export.size_bytes for member in members) / 1e9
    return (
        f"\n\n{size_gb:.3g} GB, at {min(scales):.3f} to {max(scales):.3f} µm/px. Each file's tags give its own scale."
    )


def _counts(
    headers: list[str], labels: Callable[[Member], list[str]], cases: Sequence[Member], splits: Sequence[Split]
) -> str:
    counts = Counter((tuple(labels(case)), case.split) for case in cases if case.split in splits)
    rows = [(label, [counts[label, split] for split in splits]) for label in sorted({label for label, _ in counts})]
    return _table([*headers, *splits, "all"], ([*label, *cells, sum(cells)] for label, cells in rows))


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines)
