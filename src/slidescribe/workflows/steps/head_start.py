"""Starting the worker that embeds slides before a command's slow imports, so that both load at once."""

from contextlib import AbstractContextManager

from slidescribe.parallel.map_slides import head_start


def embedder_starting() -> AbstractContextManager[None]:
    return head_start(
        "slidescribe.workflows.steps.embedding",
        "slidescribe.features.embedding",
        "slidescribe.features.encoders.precision",
    )
