"""Converted and compiled encoders, each of which is made only once."""

import gc
import hashlib
import io
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from slidescribe.features.encoders.folders import is_writable, private_folder, shared_folder, taking_turns
from slidescribe.features.encoders.graph import Graph
from slidescribe.features.encoders.openvino_import import ov
from slidescribe.files import writing_file, writing_folder

_GRAPH = "model.xml"


def cached_graph(name: str, build: Callable[[], Graph], *, shared: bool) -> Graph:
    """The graph, with its weights mapped from its file. Whichever worker comes first builds it."""
    folders = [shared_folder(), private_folder()] if shared else [private_folder()]
    if graph := next(filter(None, (_read(folder / name) for folder in folders)), None):
        return graph
    target = next(filter(is_writable, folders)) / name
    with taking_turns(target):
        if not _read(target):
            with writing_folder(target) as partial:
                ov.save_model(build(), partial / _GRAPH, compress_to_fp16=False)
            gc.collect()  # Tracing leaves the module in a cycle, with all its weights.
    return ov.Core().read_model(target / _GRAPH)


def cached_compilation(name: str, graph: Callable[[], Graph], settings: dict[str, object]) -> Any:
    """The graph, compiled for this kind of CPU. Its file's name has a digest of what it gave for a test pattern."""
    core, stem = ov.Core(), f"{name}-{cpu_kind()}"
    for file in private_folder().glob(f"{stem}-*.blob"):
        with suppress(RuntimeError):
            model = core.import_model(file.read_bytes(), "CPU", settings)
            # OpenVINO does not check what it loads, and some releases load a model that gives only zeros.
            if file.stem.endswith(_digest_of_stripes(model)):
                return model
    model = core.compile_model(graph(), "CPU", settings)
    with suppress(OSError), writing_file(private_folder() / f"{stem}-{_digest_of_stripes(model)}.blob") as partial:
        model.export_model(blob := io.BytesIO())
        partial.write_bytes(blob.getbuffer())
    return model


def cpu_kind() -> str:
    """One home folder may serve several kinds of CPU."""
    core = ov.Core()
    facts = [core.get_property("CPU", fact) for fact in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    return hashlib.sha256(repr((facts, instruction_limit())).encode()).hexdigest()[:8]


def instruction_limit() -> str:
    """The newest instructions that OpenVINO's kernels may use. The capabilities that it lists ignore this."""
    return (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA") or "DEFAULT").upper()


def _digest_of_stripes(model: Any) -> str:
    stripes = np.resize(np.arange(251, dtype=np.uint8), [*model.input().shape])
    return hashlib.sha256(model.create_infer_request().infer(stripes)[0].tobytes()).hexdigest()[:16]


def _read(folder: Path) -> Graph | None:
    """None where it is missing or cut short."""
    try:
        return ov.Core().read_model(folder / _GRAPH)
    except RuntimeError:
        return None
