from collections import Counter
from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Exit, Option

from slidescribe.cli import options
from slidescribe.cli.output import print_table, print_text
from slidescribe.workflows.steps.arguments import EmbedOptions

_MOST_ROWS_A_STATUS = 50


@options.with_shared
def command(
    slides: Annotated[list[Path], Argument(metavar="SLIDES", help="Slides, or folders of them.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FEATURES", help="The folder for the feature files.")],
    **shared: Unpack[EmbedOptions],
) -> None:
    """Turn slides into tile features, one file a slide. Run it again to continue."""
    from slidescribe.parallel.map_slides import Failure
    from slidescribe.workflows.steps.head_start import embedder_starting

    with embedder_starting():
        from slidescribe.workflows.embed import embed

        results = embed(slides, output, **shared)
    files = [result for result in results if not isinstance(result, Failure)]
    rows: list[tuple[str, str, str]]
    rows = [(file.id, file.status, " ".join(filter(None, [file.reason, *file.warnings]))) for file in files]
    rows += [(result.id, "failed", result.reason) for result in results if isinstance(result, Failure)]
    _print_remarks([(id, status, remarks) for id, status, remarks in rows if remarks])
    counts = Counter(status for _, status, _ in rows)
    tally = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    print_text(f"{tally}. {sum(file.tiles for file in files):,} tiles in {output}.")
    if counts["failed"]:
        raise Exit(1)


def _print_remarks(rows: list[tuple[str, str, str]]) -> None:
    """Every failure, and last. The other remarks are kept in the files, and thousands would bury the failures."""
    shown = []
    for status, most in (("ok", _MOST_ROWS_A_STATUS), ("inadequate", _MOST_ROWS_A_STATUS), ("failed", None)):
        shown += [row for row in rows if row[1] == status][:most]
    if shown:
        print_table(["Slide", "Status", "Remarks"], shown)
    if more := len(rows) - len(shown):
        print_text(f"{more:,} more slides have remarks. Their drafts will say so, and `inspect` lists them all.")
