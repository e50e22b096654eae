from pathlib import Path
from typing import Annotated

from typer import Option

from slidescribe.cli import options
from slidescribe.cli.output import print_text, quoted
from slidescribe.cli.report import print_drafts
from slidescribe.cli.score import print_scores

_DRAFTS_SHOWN = 6
_ON_REAL_DATA = """\
  slidescribe train  slides/ export.csv -o model
  slidescribe report new-slides/ -m model -o run
  slidescribe score  new-export.csv run"""


def command(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to work.")] = Path("slidescribe-demo"),
    device: options.Device = None,
    workers: options.Workers = None,
) -> None:
    """Draw phantom slides, then embed, train, report and score them."""
    from slidescribe.workflows.demo import demo

    result = demo(output, device=device, workers=workers)
    print_text()
    print_drafts(result.drafts[:_DRAFTS_SHOWN])
    print_scores([result.scores])
    print_text("\nThese slides are phantoms: drawings, not tissue. The scores say nothing about patients.", "bold")
    print_text(f"\nWith your own slides and reports:\n{_ON_REAL_DATA}")
    print_text(f"\nTo check these drafts against their slides:\n  slidescribe review {quoted(result.run)}")
