"""One image of a DICOM slide: where its frames lie, which pydicom finds, and how they are coded."""

import math
import os
import struct
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import encaps, uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import as_pixel_options

from slidescribe.errors import CaseError
from slidescribe.slides import limits
from slidescribe.slides.readers.chunks import ChunkedLevel
from slidescribe.slides.readers.faults import CUT_SHORT, UnsupportedError
from slidescribe.slides.readers.jpeg import JpegTiles, frame_size_px, recognise_jpeg
from slidescribe.slides.readers.samples import Samples, jpeg_2000_header

_JPEG_XL = [f"1.2.840.10008.1.2.4.{number}" for number in (110, 111, 112)]
_CODECS: dict[str, str] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls"),
    **dict.fromkeys(_JPEG_XL, "jpegxl"),
}
_DECODED_BY_PYDICOM = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.RLELossless)
_PIXEL_DATA_TAG, _ITEM_TAG = b"\xe0\x7f\x10\0", b"\xfe\xff\0\xe0"
_ITEM_HEADER_BYTES = 8
# An image may be a concatenation of files. A frame's address holds its file's number above these bits.
_OFFSET_BITS = 44


class DicomInstance:
    """One open file."""

    def __init__(self, path: Path) -> None:
        self._file, self._lock = path.open("rb"), threading.Lock()
        try:
            self.header = pydicom.dcmread(self._file, stop_before_pixels=True)
        except Exception:
            self.close()
            raise
        self._pixels_at = self._file.tell()
        self.syntax = self.header.file_meta.TransferSyntaxUID
        self.is_encapsulated = self.syntax not in uid.UncompressedTransferSyntaxes

    def close(self) -> None:
        self._file.close()

    def read(self, offset: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(count)

    @cached_property
    def frame_edges(self) -> NDArray[np.int64]:
        """Where each frame starts in the file, and where the last one ends."""
        header, size = self.header, os.fstat(self._file.fileno()).st_size
        if self.syntax not in _CODECS and self.syntax not in _DECODED_BY_PYDICOM:
            raise UnsupportedError(f"DICOM in the transfer syntax {self.syntax.name}")
        frames = int(header.get("NumberOfFrames", 1))
        limits.require_at_most(limits.CHUNKS, frames, "stored tiles", "Save it with larger tiles.")
        if self.read(self._pixels_at, len(_PIXEL_DATA_TAG)) != _PIXEL_DATA_TAG:
            raise CaseError(CUT_SHORT)
        start = self._pixels_at + (8 if self.syntax == uid.ImplicitVRLittleEndian else 12)
        if self.is_encapsulated:
            edges = self._encapsulated_edges(start, frames)
        else:
            samples = 2 if header.PhotometricInterpretation == "YBR_FULL_422" else header.SamplesPerPixel
            edges = start + np.arange(frames + 1) * (header.Rows * header.Columns * samples * header.BitsAllocated // 8)
        if len(edges) <= frames or edges[-1] > size:
            raise CaseError(CUT_SHORT)
        return edges

    def _encapsulated_edges(self, start: int, frames: int) -> NDArray[np.int64]:
        """From a table of offsets where there is a sound one, and else by stepping from fragment to fragment."""
        self._file.seek(start)
        basic = encaps.parse_basic_offsets(self._file)
        first, extended = self._file.tell(), self.header.get("ExtendedOffsetTable")
        starts = first + (np.frombuffer(extended, "<i8") if extended else np.array(basic, np.int64))
        is_ordered = len(starts) == frames and bool((np.diff(starts) > 0).all())
        has_table = is_ordered and self.read(int(starts[-1]), len(_ITEM_TAG)) == _ITEM_TAG
        self._file.seek(int(starts[-1]) if has_table else first)
        _, fragments = encaps.parse_fragments(self._file)
        if not fragments:
            raise CaseError(CUT_SHORT)
        if not has_table:
            if len(fragments) > frames:
                # Frames are split, and each starts with the same marker as the first.
                markers = [self.read(at + _ITEM_HEADER_BYTES, 3) for at in fragments]
                starts = np.array([at for at, marker in zip(fragments, markers, strict=True) if marker == markers[0]])
            else:
                starts = np.array(fragments)
        (last_bytes,) = struct.unpack("<4xI", self.read(fragments[-1], _ITEM_HEADER_BYTES))
        return np.append(starts, fragments[-1] + _ITEM_HEADER_BYTES + last_bytes).astype(np.int64)


class DicomImage:
    """The frames of one instance, or of the instances of a concatenation."""

    def __init__(self, instances: Sequence[DicomInstance]) -> None:
        self.instances = sorted(instances, key=lambda one: one.header.get("InConcatenationNumber", 1))
        self.header = header = self.instances[0].header
        self.size_px = int(header.TotalPixelMatrixColumns), int(header.TotalPixelMatrixRows)
        self.chunk_px = int(header.Columns), int(header.Rows)
        limits.require_possible_size(self.size_px)

    def read(self, address: int, count: int) -> bytes:
        number, offset = divmod(address, 1 << _OFFSET_BITS)
        return self.instances[number].read(offset, count)

    @cached_property
    def layout(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The frames' addresses and sizes, of shape (focal planes, colour planes, tiles). An absent tile has size 0."""
        if len(self.instances) < self.header.get("InConcatenationTotalNumber", 1):
            raise CaseError("A file of the DICOM series is missing. Copy its whole folder again.")
        edges = [one.frame_edges for one in self.instances]
        addresses = np.concatenate([each[:-1] + (number << _OFFSET_BITS) for number, each in enumerate(edges)])
        sizes = np.concatenate([np.diff(each) for each in edges])
        across, down = (math.ceil(side / tile) for side, tile in zip(self.size_px, self.chunk_px, strict=True))
        limits.require_at_most(limits.CHUNKS, across * down, "stored tiles", "Save it with larger tiles.")
        is_sparse = self.header.get("DimensionOrganizationType") != "TILED_FULL"
        if is_sparse and "PerFrameFunctionalGroupsSequence" in self.header:
            frames = self._sparse_frames(across, across * down)
        else:
            planes = int(self.header.get("TotalPixelMatrixFocalPlanes") or 1)
            paths = len(sizes) // (planes * across * down)
            if not paths:
                raise CaseError("A file of the DICOM series is missing, or lacks frames. Copy its whole folder again.")
            frames = np.arange(paths * planes * across * down).reshape(paths, planes, -1)
        # Three optical paths of grey are red, green and blue.
        frames = frames[: 3 if len(frames) == 3 and self.header.SamplesPerPixel == 1 else 1].swapaxes(0, 1)
        return addresses[frames], np.where(frames < 0, 0, sizes[frames])

    def _sparse_frames(self, across: int, tiles: int) -> NDArray[np.intp]:
        """Each tile's frame, or -1, of shape (optical paths, focal planes, tiles)."""
        places = []
        for group in (group for one in self.instances for group in one.header.PerFrameFunctionalGroupsSequence):
            position = group.PlanePositionSlideSequence[0]
            column, left = divmod(position.ColumnPositionInTotalImagePixelMatrix - 1, self.chunk_px[0])
            row, top = divmod(position.RowPositionInTotalImagePixelMatrix - 1, self.chunk_px[1])
            if left or top:
                raise UnsupportedError("DICOM whose frames overlap or lie off a grid")
            name = str(first_item(group, "OpticalPathIdentificationSequence").get("OpticalPathIdentifier"))
            places.append((name, float(position.get("ZOffsetInSlideCoordinateSystem") or 0), row * across + column))
        paths, depths, tile = map(np.array, zip(*places, strict=True))
        path, depth = (np.unique(values, return_inverse=True)[1] for values in (paths, depths))
        if len(np.unique(np.column_stack([path, tile]), axis=0)) == len(tile):
            depth[:] = 0  # One plane, whose height follows the tissue.
        limits.require_at_most(limits.IMAGES, (path.max() + 1) * (depth.max() + 1), "images", "Export one.")
        frames = np.full((path.max() + 1, depth.max() + 1, tiles), -1)
        frames[path, depth, tile] = np.arange(len(tile))
        return frames


def first_item(dataset: pydicom.Dataset, *sequences: str) -> pydicom.Dataset:
    """The first item of each nested sequence in turn. It is empty where one is absent."""
    for name in sequences:
        dataset = (dataset.get(name) or [pydicom.Dataset()])[0]
    return dataset


class DicomLevel(ChunkedLevel):
    def __init__(self, image: DicomImage, plane: int, full: "DicomLevel | None", downsample: float) -> None:
        self._header, self._instance = image.header, image.instances[0]
        self._codec = _CODECS.get(self._instance.syntax)
        addresses, sizes = image.layout
        super().__init__(image.size_px, image.chunk_px, addresses[plane], sizes[plane], image.read, full, downsample)
        self._omits_glass = True  # A sparse image lists the frames that it has, so none is absent by mistake.

    @cached_property
    def jpeg(self) -> JpegTiles | None:
        if self._codec != "jpeg" or self._header.SamplesPerPixel != 3 or not self._has_8_bits:
            return None
        samples = [self._stored(index) for index in self._richest()]
        return recognise_jpeg(b"", self.chunk_px, self._header.PhotometricInterpretation == "RGB", samples)

    @property
    def _has_8_bits(self) -> bool:
        return bool(self._header.BitsAllocated <= 8)

    def _unwrapped(self, stored: bytes) -> bytes:
        if not self._instance.is_encapsulated:
            return stored
        try:
            frame = b"".join(encaps.generate_fragments(stored))
        except ValueError:
            return stored  # It will fail to decode, as damaged.
        # Frames are padded to an even length.
        return frame[:-1] if frame.endswith(b"\xff\xd9\0") and self._codec else frame or stored

    def _tagged_ycbcr(self, stored: bytes) -> bool | None:
        if self._codec in ("jpeg", "jpegxl") or (
            self._codec == "jpeg2k" and stored and jpeg_2000_header(stored).decodes_to_rgb
        ):
            return None
        return str(self._header.PhotometricInterpretation).startswith("YBR")

    def _samples(self, index: int, stored: bytes) -> Samples:
        if self._codec is None:
            source = encaps.encapsulate([stored]) if self._instance.is_encapsulated else stored
            return np.atleast_3d(get_decoder(self._instance.syntax).as_array(source, raw=True, **self._options)[0])
        # These codecs make room for whatever size a damaged header claims.
        claimed_px = jpeg_2000_header(stored).size_px if self._codec == "jpeg2k" else (0, 0)
        if math.prod(frame_size_px(stored) if self._codec == "jpeg" else claimed_px) > math.prod(self.chunk_px):
            raise ValueError("larger than the header says")
        decode: Callable[[bytes], Samples] = getattr(imagecodecs, f"{self._codec}_decode")
        samples = np.atleast_3d(decode(stored))
        return samples if samples.shape[2] == self._header.SamplesPerPixel else np.moveaxis(samples, 0, 2)

    @cached_property
    def _options(self) -> dict[str, Any]:
        return as_pixel_options(self._header, number_of_frames=1, extended_offsets=None, pixel_keyword="PixelData")
