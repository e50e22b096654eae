"""Embed the slides that a feature folder lacks, with the encoder that fits what it holds."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from slidescribe.cases.case import Source
from slidescribe.cases.ids import fold, name_some
from slidescribe.errors import SlidescribeError
from slidescribe.features.bag import Provenance
from slidescribe.features.compatibility import difference
from slidescribe.features.discovery import open_features
from slidescribe.features.encoders.checkpoint import Checkpoint, find_checkpoint
from slidescribe.features.encoders.devices import CPU, check_device_name, claim_device, find_devices, workers_for
from slidescribe.features.encoders.registry import encoder_named
from slidescribe.features.encoders.runtime import Precision, precision_named
from slidescribe.features.encoders.selection import (
    checkpoint_like,
    default_encoder,
    is_named,
    is_small,
    load_runtime,
    require_reproducible,
)
from slidescribe.features.file import FeatureFile
from slidescribe.features.formats.native import write_features
from slidescribe.features.store import OUTDATED, Conflict, FeatureSettings, FeatureStore, scale_option
from slidescribe.files import PathLike, remove_partial_files, wait_for
from slidescribe.outputs import check_loss
from slidescribe.parallel.map_slides import Failure, Machine, current_worker, map_slides
from slidescribe.parallel.worker import Worker
from slidescribe.progress import stage
from slidescribe.slides.scale import check_fallback_mpp
from slidescribe.workflows.steps.arguments import EmbedOptions

if TYPE_CHECKING:
    from slidescribe.features.embedding import Embedder

log = logging.getLogger(__name__)

_SLIDES_BEFORE_DISK_ESTIMATE = 10
_NOTABLE_GB = 0.1
_LONG_JOB_SLIDES = 100
"""Finished ones count, so that a resumed run computes as the first did."""


def embed_sources(
    sources: Sequence[Source], folder: PathLike, options: EmbedOptions, pinned: Provenance | None = None
) -> list[FeatureFile | Failure]:
    """Return each source's features, in order. `pinned` is what a model was trained on.

    Whatever would stop the run does so before the first slide is read.
    """
    encoder, mpp, overwrite = options.get("encoder"), options.get("mpp"), options.get("overwrite", False)
    check_fallback_mpp(mpp)
    machine = Machine(check_device_name(options.get("device")), options.get("workers"), options.get("scheduler"))
    precision, store = precision_named(options.get("precision")), FeatureStore(Path(folder).absolute())
    sources = [replace(source, path=source.path.absolute()) for source in sources]
    _require_own_files(sources, store)

    usual = record.provenance if (record := store.sample_metadata()) else None
    provenance, checkpoint = _choose_encoder(encoder, pinned, usual, machine)
    wanted = FeatureSettings(provenance, precision, mpp)
    with stage("Looking for finished work"):
        found = {source: store.look_up(source, wanted) for source in sources}
    if conflicts := [held for held in found.values() if isinstance(held, Conflict)]:
        more = f" ({len(conflicts) - 1:,} more files are in the way)" if conflicts[1:] else ""
        check_loss(conflicts[0].path, conflicts[0].cause + more, overwrite)
    if usual and None in found.values() and (mixed := difference(provenance, usual)):
        check_loss(store.folder, f"holds features made with {mixed}", overwrite or None)

    finished = {source: held for source, held in found.items() if isinstance(held, FeatureFile)}
    results = _still_fitting(finished, store, mpp, machine)
    if results:
        log.info("%s of %s slides are already embedded in %s.", f"{len(results):,}", f"{len(sources):,}", folder)
    if pending := [source for source in sources if source not in results]:
        checkpoint = checkpoint or checkpoint_like(provenance, encoder)
        _warn_of_outdated([file for source, file in finished.items() if source not in results], store)
        task = _EmbedSlide(
            checkpoint, wanted, FeatureStore(store.folder), overwrite, long_job=len(sources) >= _LONG_JOB_SLIDES
        )
        results.update(_embed_all(pending, task, machine))
    return [results[source] for source in sources]


def _still_fitting(
    finished: dict[Source, FeatureFile], store: FeatureStore, fallback_mpp: float | None, machine: Machine
) -> dict[Source, FeatureFile | Failure]:
    """Without the files of an earlier release that lack tissue or hold glass. Each is checked once, with no encoder."""
    results: dict[Source, FeatureFile | Failure] = dict(finished)
    unchecked = [source for source, file in finished.items() if store.is_unchecked(file)]
    task = partial(_still_fits, FeatureStore(store.folder), fallback_mpp)
    for source, fits in map_slides(task, unchecked, machine, "Checking an earlier release's features"):
        if isinstance(fits, Failure):
            results[source] = fits
        elif fits:
            store.note_checked(finished[source])
        else:
            del results[source]
    return results


def _still_fits(store: FeatureStore, fallback_mpp: float | None, source: Source) -> bool:
    from slidescribe.features.rechecking import still_fits

    file = open_features(Source(source.id, store.path_of(source)))
    return still_fits(file, source, fallback_mpp, current_worker().threads)


def _warn_of_outdated(files: Sequence[FeatureFile], store: FeatureStore) -> None:
    if files:
        log.warning(
            "An earlier release missed or misread tissue in these slides, so they are embedded again: %s. "
            "Their old features are kept in %s as *.h5%s.",
            name_some(file.id for file in files),
            store.folder,
            OUTDATED,
        )


def _choose_encoder(
    encoder: str | None, pinned: Provenance | None, usual: Provenance | None, machine: Machine
) -> tuple[Provenance, Checkpoint | None]:
    """Return the features' provenance, and the encoder's checkpoint unless a model or the folder already names it."""
    if pinned:
        require_reproducible(pinned)
    known = pinned or usual
    row = encoder_named(encoder or (known and known.encoder) or "")
    # A plugin's earlier version cannot be fetched, as a hub's revision can.
    is_outdated = bool(row and row.load and not pinned and known and known.revision != row.version)
    if known and is_named(encoder, known) and not is_outdated:
        return known, None
    if pinned:
        return pinned, checkpoint_like(pinned, encoder)
    # What the GPUs of a cluster hold is not known here.
    checkpoint = find_checkpoint(
        encoder or (row and row.name) or default_encoder(CPU if machine.scheduler else machine.device), usual
    )
    return checkpoint.provenance, checkpoint


def _require_own_files(sources: Sequence[Source], store: FeatureStore) -> None:
    """Raise if two slides would share a feature file, also on systems that ignore letter case."""
    if store.folder.is_file():
        raise SlidescribeError(f"{store.folder} is a file. Give a folder for the features.")
    owners: dict[str, Source] = {}
    for source in sources:
        name = store.path_of(source).name
        if (owner := owners.setdefault(fold(name), source)) != source:
            raise SlidescribeError(f"{owner.path} and {source.path} would share {name}. Rename one of them.")


@dataclass(frozen=True)
class _EmbedSlide:
    checkpoint: Checkpoint
    wanted: FeatureSettings
    store: FeatureStore
    overwrite: bool
    long_job: bool

    def __call__(self, source: Source) -> None:
        embedder = _embedder(self.checkpoint, precision_named(self.wanted.precision), current_worker(), self.long_job)
        # Another run on the same folder may have come first, before the encoding or during it.
        held = self._held(source)
        if self._is_finished(held):
            return
        made = embedder.embed(source, scale_option(held, self.wanted.fallback_mpp))
        with self.store.lock():
            if not self._is_finished(held := self._held(source)):
                # Only now, so that a run that stops or fails leaves the folder with all its cases.
                if held:
                    self.store.set_aside(held)
                path = self.store.path_of(source)
                write_features(path, made.record, made.features, made.tiles.coords, made.tiles.tissue_share)

    def _held(self, source: Source) -> FeatureFile | None:
        held = self.store.look_up(source, self.wanted)
        if isinstance(held, Conflict):
            check_loss(held.path, held.cause, self.overwrite)
            return None
        return held

    def _is_finished(self, held: FeatureFile | None) -> bool:
        """An earlier release's file comes here only if it has failed its check."""
        return held is not None and not self.store.is_unchecked(held)


@lru_cache(maxsize=1)
def _embedder(checkpoint: Checkpoint, precision: Precision | None, worker: Worker, long_job: bool) -> "Embedder":
    """Load the encoder, once in each worker. The parent never does, which spares it the image libraries."""
    from slidescribe.features.embedding import Embedder

    runtime = load_runtime(
        checkpoint, claim_device(find_devices(worker.device)), precision, worker.threads, long_job=long_job
    )
    return Embedder(checkpoint, runtime, worker.threads)


def _embed_all(
    sources: Sequence[Source], task: _EmbedSlide, machine: Machine
) -> Iterator[tuple[Source, FeatureFile | Failure]]:
    devices = [] if machine.scheduler else find_devices(machine.device)
    if devices and not machine.workers:
        devices = workers_for(devices, current_worker().threads, task.checkpoint.weights_gb())
    if devices == [CPU] and is_small(task.checkpoint.encoder):
        devices, machine = [], replace(machine, device=CPU)  # Each worker can afford a copy of the encoder.
    task.store.folder.mkdir(parents=True, exist_ok=True)
    # A folder that cannot be written to is one error here, not one for each slide later.
    with task.store.lock():
        remove_partial_files(task.store.folder)
    written = []
    label = f"Embedding with {task.checkpoint.encoder.name}"
    for source, failure in map_slides(task, sources, machine, label, devices):
        if failure:
            yield source, failure
            continue
        wait_for(task.store.path_of(source))
        file = open_features(Source(source.id, task.store.path_of(source)))
        yield source, replace(file, slide_path=source.path)
        written.append(source)
        if len(written) == _SLIDES_BEFORE_DISK_ESTIMATE < len(sources) // 2:
            _tell_disk_needed(written, sources, task.store)


def _tell_disk_needed(written: Sequence[Source], sources: Sequence[Source], store: FeatureStore) -> None:
    def size_gb(paths: Iterator[Path]) -> float:
        return sum(path.stat().st_size for path in paths if path.is_file()) / 1e9

    share_done = size_gb(source.path for source in written) / size_gb(source.path for source in sources)
    needed_gb = size_gb(map(store.path_of, written)) * (1 / share_done - 1)
    free_gb = shutil.disk_usage(store.folder).free / 1e9
    if needed_gb >= _NOTABLE_GB:
        level = logging.WARNING if needed_gb > free_gb else logging.INFO
        log.log(level, "The rest of the features will take about %.1f GB, and %.1f GB are free.", needed_gb, free_gb)
