"""Serve the page on which a pathologist checks a run's drafts, confirms held-back labels, or looks over slides."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from slidescribe.cases.case import Source
from slidescribe.cases.ids import PICTURE_SUFFIXES, name_some, slide_suffixes
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, readable
from slidescribe.models.folder import private_beside
from slidescribe.outputs import holds_model
from slidescribe.runs.folder import MANIFEST, is_run
from slidescribe.runs.held_back import HELD_BACK
from slidescribe.slides.discovery import find_slides, is_searched, is_slide
from slidescribe.slides.scale import check_fallback_mpp
from slidescribe.web.label_snapshot import LabelSnapshot
from slidescribe.web.review_session import ReviewSession
from slidescribe.web.run_snapshot import RunSnapshot
from slidescribe.web.server import ReviewServer
from slidescribe.web.session import Session
from slidescribe.web.slide_session import SlideSession
from slidescribe.workflows.steps.arguments import checking_arguments

log = logging.getLogger(__name__)


@checking_arguments
def review(
    run: PathLike,
    *,
    port: int | None = None,
    slides: PathLike | None = None,
    mpp: float | None = None,
    style: PathLike | None = None,
) -> ReviewServer:
    """Start serving in the background, on this machine only. Open the result's `.url`, and `.close()` it when done.

    `run` is a run's folder, a model or its private folder for the labels that were held back, or plain slides.
    `slides` is where a run's or the labels' slides are now, and `mpp` is the scale of those that state none.
    `style` words a run's drafts, in place of its own.
    """
    check_fallback_mpp(mpp)
    if slides and not Path(slides).exists():
        raise SlidescribeError(f"The folder {slides} does not exist. Check the path.")
    path, elsewhere = Path(run), find_slides(slides) if slides else ()
    session: Session
    if is_run(path):
        session = ReviewSession(
            path.absolute() / MANIFEST, partial(RunSnapshot, path.absolute(), elsewhere, mpp, style)
        )
    elif style:
        raise SlidescribeError(f"--style words a run's drafts, and {path} is not a run. Leave it out.")
    elif private := held_back_folder(path):
        session = _label_session(private.absolute(), elsewhere, mpp)
    else:
        return ReviewServer(_slide_session(path, elsewhere, mpp), port)
    if missing := session.slide_cache.missing():
        log.warning("There is no picture of %s. Give the slides' folder with --slides.", name_some(missing))
    return ReviewServer(session, port)


def held_back_folder(path: Path) -> Path | None:
    """The private folder that `path` is, or that belongs to the model at `path`."""
    return private_beside(path) if holds_model(path) else path if (path / HELD_BACK).is_file() else None


def _label_session(private: Path, elsewhere: Sequence[Source], mpp: float | None) -> ReviewSession:
    if not (private / HELD_BACK).is_file():
        raise SlidescribeError(
            f"That is a model, and {private} holds no labels of its training. For its drafts, give the run's folder."
        )
    session = ReviewSession(private / HELD_BACK, partial(LabelSnapshot, private, elsewhere, mpp))
    if not session.current().cases:
        raise SlidescribeError(f"No label was held back in {private}. To review drafts, give the run's folder.")
    return session


def _slide_session(path: Path, elsewhere: Sequence[Source], mpp: float | None) -> SlideSession:
    cure = "Give the folder that `slidescribe report -o` wrote, a model's private folder, or slides."
    if not path.exists():
        raise SlidescribeError(f"{path} does not exist. {cure}")
    if not is_searched(path) and not is_slide(path, slide_suffixes() | PICTURE_SUFFIXES):
        raise SlidescribeError(f"{path} is not a run, nor a slide. {cure}")
    if elsewhere:
        raise SlidescribeError(f"{path} is not a run, so --slides has nothing to be matched with. Leave it out.")
    try:
        found = [replace(slide, path=slide.path.absolute()) for slide in find_slides(path)]
    except SlidescribeError as error:
        raise SlidescribeError(f"{path} is not a run, so it was searched for slides. {error}") from None
    return SlideSession(readable(path.resolve().name), found, mpp)
