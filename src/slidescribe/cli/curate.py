from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from slidescribe.cli import options
from slidescribe.cli.output import note, print_table, print_text

if TYPE_CHECKING:
    from slidescribe.workflows.curate import Curation

_SPLITS = "Splits"
_MOST_FAILURES_SHOWN = 10


def command(
    slides: Annotated[
        list[Path], Argument(metavar="SLIDES", help="Scanner files, or folders of them. They are never changed.")
    ],
    reports: Annotated[
        Path, Argument(metavar="REPORTS", help="A table of ids and reports, best with a patient and a site for each.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="COHORT", help="The folder that may be shared.")],
    private: Annotated[
        Path | None,
        Option(metavar="DIR", help="For the key, the sheets and the test references. By default COHORT-private."),
    ] = None,
    crops: Annotated[
        Path | None, Option(metavar="DIR", help="A folder with a SLIDE.geojson from QuPath for each slide to crop.")
    ] = None,
    answers: Annotated[
        Path | None, Option(metavar="TABLE", help="A copy of questions.csv that a pathologist has answered.")
    ] = None,
    test_share: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share for phase 1, at first 0.1. It moves nobody.", rich_help_panel=_SPLITS),
    ] = None,
    hold_out: Annotated[
        list[str] | None,
        Option(metavar="SITE", help="An institution for phase 2 alone. May be repeated.", rich_help_panel=_SPLITS),
    ] = None,
    seed: Annotated[
        int | None,
        Option(metavar="N", help="Decides new patients' splits. Names are always random.", rich_help_panel=_SPLITS),
    ] = None,
    cases: options.Cases = None,
    exclude: Annotated[
        Path | None, Option(metavar="IDS", help="A file of slides, cases or patients to withdraw.")
    ] = None,
    vocabulary: options.Vocabulary = None,
    naming: options.Naming = None,
    id_column: options.IdColumn = "id",
    report_column: options.ReportColumn = "report",
    mpp: options.Mpp = None,
    overwrite: Annotated[
        bool,
        Option("--overwrite", help="Take changed files and rows under known names, and forget removed outlines."),
    ] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Make a de-identified cohort, split by patient. Run it again to take corrections or to add cases."""
    from slidescribe.curation.cohort.selection import ExclusionCause
    from slidescribe.workflows.curate import curate

    result = curate(
        slides,
        reports,
        output,
        private=private,
        crops=crops,
        answers=answers,
        test_share=test_share,
        hold_out=hold_out or (),
        seed=seed,
        cases=cases,
        exclude=exclude,
        vocabulary=vocabulary,
        naming=naming,
        id_column=id_column,
        report_column=report_column,
        mpp=mpp,
        overwrite=overwrite,
        workers=workers,
        scheduler=scheduler,
    )
    failed = [(one.id, one.reason) for one in result.exclusions if one.cause is ExclusionCause.FAILED]
    if failed:
        print_table(["Failed", "Reason"], failed[:_MOST_FAILURES_SHOWN])
    _print_summary(result)
    if failed:
        raise Exit(1)


def _print_summary(result: "Curation") -> None:
    folders, members = result.folders, result.members.values()
    causes = Counter(exclusion.cause for exclusion in result.exclusions)
    print_table(
        ["Outcome", "Slides"],
        [*result.counts.items(), *((f"left out: {cause}", n) for cause, n in causes.most_common())],
    )
    print_text(f"{len(members):,} slides are in {folders.cohort}. Never share {folders.private}.")
    if warned := sum(bool(member.export.warnings) for member in members):
        note(f"{folders.key} has warnings on {warned:,} of them.")
    if causes:
        note(f"{folders.exclusions} gives each reason.")
    if open_to_keep := [f"'{cause}'" for cause in causes if cause.can_be_overruled]:
        note(f"To overrule {' or '.join(open_to_keep)} for a slide, write keep beside it and run this again.")
    if result.questions:
        note(f"{folders.questions} has questions for a pathologist ({len(result.questions):,}). Then run this again.")
