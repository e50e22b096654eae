"""Starting the worker that embeds slides before a command's slow imports, so that both load at once."""

from contextlib import AbstractContextManager

from slidescribe.parallel.map_slides import head_start

EMBEDDER_MODULES = (
    "slidescribe.workflows.steps.embedding",
    "slidescribe.features.embedding",
    "slidescribe.features.encoders.openvino_runtime",
)


def embedder_starting() -> AbstractContextManager[None]:
    return head_start(*EMBEDDER_MODULES)
