"""Try a report style on sample drafts, and copy it to change it."""

from pathlib import Path

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, read_text, write_text
from slidescribe.reports.parsing import parse
from slidescribe.reports.render import render, render_uncertain, render_withheld, restyled
from slidescribe.reports.styles.loading import SHIPPED, load_style
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.workflows.steps.arguments import checking_arguments

_SAMPLES = (
    "Prostate, core biopsy; Acinar adenocarcinoma, Gleason 3+4, pattern 4: 20%, tumor volume: 35%, with PNI",
    "Breast, core biopsy; 1. Invasive carcinoma of no special type, Nottingham 3+2+1 2. DCIS, solid, high grade",
    "Bladder, TURBT; Invasive urothelial carcinoma, high grade, invades lamina propria. Detrusor muscle is present.",
    "Part A: Esophagus, biopsy; No tumor present\nPart B: Colon, polypectomy; Tubular adenoma, low grade",
)
_DOUBTFUL = ("Prostate, biopsy; No tumor present", "Prostate, biopsy; Acinar adenocarcinoma, Gleason 3+3")


@checking_arguments
def style(name: PathLike, output: PathLike | None = None, *, vocabulary: PathLike | None = None) -> list[str]:
    """Check a style, by its name or its file, and return sample drafts in it. `output` gets a copy of a shipped one."""
    terms = load_vocabulary(vocabulary)
    loaded = load_style(name, terms)
    if output:
        if str(name).lower() not in SHIPPED:
            raise SlidescribeError(f"-o copies a shipped style. Give one of {', '.join(SHIPPED)}, or leave out -o.")
        if Path(output).exists():
            raise SlidescribeError(f"{output} exists, and may hold your changes. Give the name of a new file to -o.")
        write_text(Path(output), read_text(SHIPPED[str(name).lower()]))
    best, rival = (parse(text, terms).report for text in _DOUBTFUL)
    drafts = [render_uncertain(best, [rival], terms), render_withheld("inadequate", "The slide has too little tissue.")]
    return [
        *(render(parse(text, terms), terms, style=loaded) for text in _SAMPLES),
        *(restyled(text, terms, loaded) for text in drafts),
    ]
