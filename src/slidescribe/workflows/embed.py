"""Turn slides into feature files, one a slide."""

from slidescribe.cases.sheet import Columns
from slidescribe.features.file import FeatureFile
from slidescribe.files import PathLike, Paths
from slidescribe.outputs import check_output
from slidescribe.parallel.map_slides import Failure, Machine
from slidescribe.slides.discovery import find_slides
from slidescribe.workflows.steps.arguments import checking_paths
from slidescribe.workflows.steps.embedding import EmbedSettings, embed_sources
from slidescribe.workflows.steps.tables import Tables


@checking_paths
def embed(
    slides: Paths,
    output: PathLike,
    *,
    encoder: str | None = None,
    precision: str | None = None,
    mpp: float | None = None,
    cases: PathLike | None = None,
    exclude: PathLike | None = None,
    id_column: str = "id",
    overwrite: bool = False,
    device: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> list[FeatureFile | Failure]:
    """Write `<stem>.h5` into `output` for each slide that has no finished one there. A bad slide fails alone."""
    check_output(output)
    cohort = Tables(cases, exclude, Columns(id=id_column)).join(find_slides(slides))
    sources = [source for case in cohort.cases for source in case.sources]
    settings = EmbedSettings(encoder, mpp, overwrite, precision=precision)
    return embed_sources(sources, output, settings, Machine(device, workers, scheduler))
