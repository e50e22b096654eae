"""Serve the page on which a pathologist checks a run's drafts."""

import logging
from pathlib import Path

from slidescribe.cases.ids import name_some
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike
from slidescribe.slides.discovery import find_slides
from slidescribe.slides.scale import check_fallback_mpp
from slidescribe.web.app import review_app
from slidescribe.web.server import ReviewServer
from slidescribe.web.session import ReviewSession
from slidescribe.workflows.steps.arguments import checking_arguments

log = logging.getLogger(__name__)


@checking_arguments
def review(
    run: PathLike, *, port: int | None = None, slides: PathLike | None = None, mpp: float | None = None
) -> ReviewServer:
    """Start serving in the background, on this machine only. Open the result's `.url`, and `.close()` it when done.

    `slides` is where the slides are now, and `mpp` gives a scale bar to those that state no scale.
    """
    check_fallback_mpp(mpp)
    if slides and not Path(slides).exists():
        raise SlidescribeError(f"The folder {slides} does not exist. Check the path.")
    session = ReviewSession(Path(run).absolute(), find_slides(slides) if slides else (), mpp)
    if missing := session.current().slide_cache.missing():
        log.warning("There is no picture of %s. Give the slides' folder with --slides.", name_some(missing))
    return ReviewServer(review_app(session), port)
