"""The whole path, from slides to scores, on phantoms that it draws itself."""

import logging
from dataclasses import dataclass
from pathlib import Path

from slidescribe.files import PathLike, write_text
from slidescribe.outputs import check_output
from slidescribe.runs.draft import Draft
from slidescribe.scoring.scores import Scores
from slidescribe.slides.phantom_archive import write_phantom_archive
from slidescribe.workflows.report import report
from slidescribe.workflows.score import score
from slidescribe.workflows.steps.arguments import checking_arguments
from slidescribe.workflows.train import train

log = logging.getLogger(__name__)

_ARCHIVE = ("slides", "export.csv", "new-slides", "new-export.csv")
_NOTICE_FILE = "PHANTOMS.txt"
_NOTICE = "These slides are phantoms: drawings, not tissue. A model trained on them says nothing about patients.\n"
# On any machine, the demo should download the small encoder and not the large one.
_ENCODER = "dinov2-small"


@dataclass(frozen=True)
class Demo:
    run: Path
    drafts: list[Draft]
    scores: Scores


@checking_arguments
def demo(output: PathLike = "slidescribe-demo", *, device: str | None = None, workers: int | None = None) -> Demo:
    """Draw a phantom cohort in `output`, then embed, train, report and score through the ordinary functions."""
    folder = Path(output)
    is_others = folder.exists() and any(folder.iterdir()) and not (folder / _NOTICE_FILE).exists()
    check_output(folder, "holds other files, which the demo could overwrite" if is_others else None)
    write_text(folder / _NOTICE_FILE, _NOTICE)
    features, model, run = folder / "features", folder / "model", folder / "run"
    slides, export, new_slides, new_export = (folder / name for name in _ARCHIVE)

    log.info("1. Drawing a laboratory's archive of phantom slides in %s", folder)
    write_phantom_archive(slides, export, new_slides, new_export)
    log.info("2. Embedding the training slides, and training a model")
    train(slides, export, model, encoder=_ENCODER, features=features, overwrite=True, device=device, workers=workers)
    log.info("3. Drafting reports for slides that it has not seen, and scoring them")
    drafts = report(new_slides, model, run, features=features, overwrite=True, device=device, workers=workers)
    return Demo(run, drafts, score(new_export, run)[0])
