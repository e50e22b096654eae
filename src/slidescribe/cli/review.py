import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slidescribe.cli import options
from slidescribe.cli.output import note, print_text, quoted

Slides = Annotated[
    Path | None, Option(metavar="DIR", help="Where the slides are, if they have moved or the run was from features.")
]


def command(
    run: Annotated[
        Path,
        Argument(metavar="RUN", help="The folder that `report -o` wrote, a model's private folder, or plain slides."),
    ],
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="By default 8710, or any free port if that is taken.")
    ] = None,
    slides: Slides = None,
    mpp: options.Mpp = None,
    style: options.Style = None,
    browser: Annotated[bool, Option(help="Open the page in a browser, when run from a terminal.")] = True,
) -> None:
    """Open a page on this machine where a pathologist checks drafts, held-back labels or slides."""
    from slidescribe.runs.folder import is_run
    from slidescribe.runs.held_back import CONFIRMED
    from slidescribe.workflows.review import held_back_folder, review

    with review(run, port=port, slides=slides, mpp=mpp, style=style) as server, suppress(KeyboardInterrupt):
        note("Open this link, and keep it to yourself: it is the key to the page. Ctrl+C stops the server.")
        print_text(server.url)
        if browser and sys.stdout.isatty():
            server.open_in_browser()
        server.wait()
    if is_run(run):
        export = f"slidescribe export {quoted(run)} --reviewed --to json -o reviewed.json"
        note(f"\nEvery decision is saved. For the reviewed reports, run: {export}")
    elif (private := held_back_folder(run)) and (private / CONFIRMED).is_file():
        note(f"\nEvery decision is saved. Train again with: --add-reports {quoted(private / CONFIRMED)}")
