"""From one slide to its feature file."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slidescribe.cases.case import Source
from slidescribe.cases.identity import Fingerprint
from slidescribe.errors import CaseError
from slidescribe.features.encoders.checkpoint import Checkpoint
from slidescribe.features.encoders.runtime import Runtime
from slidescribe.features.metadata import EmbeddingMetadata
from slidescribe.progress import stage
from slidescribe.slides.slide import Slide, open_slide
from slidescribe.slides.survey import survey_slide
from slidescribe.slides.tiles import Tiles, TileSpec, read_tiles

_UNREADABLE = "None of the tissue can be read: the file is damaged there. Copy or scan it again."


@dataclass(frozen=True)
class Embedding:
    record: EmbeddingMetadata
    features: NDArray[np.float32]
    tiles: Tiles


@dataclass(frozen=True)
class Embedder:
    checkpoint: Checkpoint
    runtime: Runtime
    threads: int

    def embed(self, source: Source, fallback_mpp: float | None) -> Embedding:
        """An inadequate slide gets no tiles, so that no other tool reads it as fit. Raises CaseError."""
        with open_slide(source.path) as slide:
            fingerprint = Fingerprint.of(source.path)
            survey = survey_slide(slide, source, self._spec, fallback_mpp, self.threads)
            tiles = survey.tiles if survey.status == "ok" else survey.tiles.take(np.arange(0))
            features, read, lost_share = self._encode(slide, tiles)
        if len(tiles) and not len(read):
            raise CaseError(_UNREADABLE)
        if not np.isfinite(features).all():
            raise CaseError(
                f"The encoder overflowed in {self.runtime.precision}. Give --precision bfloat16 or float32."
            )
        lost_mm2 = float(lost_share @ tiles.tissue_share) * (tiles.side_px * survey.mpp / 1000) ** 2
        lost = (f"{lost_mm2:.2g} mm² of the tiled tissue is damaged in the file, and was not encoded.",)
        record = EmbeddingMetadata(
            id=source.id,
            provenance=self.checkpoint.provenance,
            precision=self.runtime.precision.value,
            fingerprint=fingerprint,
            slide_size_px=slide.size_px,
            slide_mpp=survey.mpp,
            mpp_source=survey.mpp_source,
            tissue_mm2=survey.tissue_mm2,
            side_px=tiles.side_px,
            reason=survey.reason,
            warnings=survey.warnings + (lost if lost_mm2 else ()),
            damaged=bool(lost_mm2 or survey.unreadable_mm2 or survey.sample_is_damaged),
        )
        return Embedding(record, features, tiles.take(read))

    @property
    def _spec(self) -> TileSpec:
        return TileSpec(self.checkpoint.encoder.mpp, self.checkpoint.encoder.tile_px)

    def _encode(self, slide: Slide, tiles: Tiles) -> tuple[NDArray[np.float32], NDArray[np.intp], NDArray[np.float64]]:
        """The features, which tiles they are of, and the share of every tile that could not be read."""
        read, lost_share = np.zeros(len(tiles), bool), np.ones(len(tiles))

        def batches() -> Iterator[NDArray[np.uint8]]:
            with stage("Encoding", len(tiles)) as advance:
                for batch in read_tiles(slide, tiles, self._spec, self.runtime.batch_tiles, self.threads):
                    read[batch.indices], lost_share[batch.indices] = True, batch.unreadable_share
                    yield batch.pixels
                    advance(len(batch.indices))

        return self.runtime.encode(batches()), np.flatnonzero(read), lost_share
