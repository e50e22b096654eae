"""Turn slides into feature files, one a slide."""

from typing import Unpack

from slidescribe.features.file import FeatureFile
from slidescribe.files import PathLike, Paths
from slidescribe.outputs import check_output
from slidescribe.parallel.map_slides import Failure
from slidescribe.results import Results
from slidescribe.slides.discovery import find_slides
from slidescribe.workflows.steps.arguments import EmbedOptions, checking_arguments
from slidescribe.workflows.steps.embedding import embed_sources
from slidescribe.workflows.steps.tables import Tables


@checking_arguments
def embed(
    slides: Paths,
    output: PathLike,
    **options: Unpack[EmbedOptions],
) -> Results[FeatureFile | Failure]:
    """Write `<stem>.h5` into `output` for each slide that has no finished one there. A bad slide fails alone."""
    check_output(output)
    return Results(embed_sources(Tables.of(options).every_slide(find_slides(slides)), output, options))
