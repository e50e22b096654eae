"""The pieces of a slide, as outlined in QuPath and saved as GeoJSON."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from slidescribe.cases.ids import fold, match_key
from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.files import read_text

_Coordinate = Annotated[float, Field(ge=-1e7, le=1e7, strict=True)]
Ring = Annotated[tuple[tuple[_Coordinate, _Coordinate], ...], Field(min_length=3)]
Polygon = Annotated[tuple[Ring, ...], Field(min_length=1)]
"""Its edge, and then its holes, in level-0 pixels from QuPath's origin."""
Outline = tuple[Polygon, ...]

_SUFFIXES = (".geojson", ".json")
_POLYGON: TypeAdapter[Polygon] = TypeAdapter(Polygon)
_EXPORT_AGAIN = "In QuPath, select the annotations and choose File > Export objects as GeoJSON."


def find_outline_files(folder: Path) -> dict[str, Path]:
    """By the match key of the slide that each is named after."""
    files: dict[str, Path] = {}
    for path in sorted(folder.rglob("[!.]*")):
        if path.suffix.lower() in (".zip", ".gz") and path.with_suffix("").suffix.lower() in _SUFFIXES:
            raise SlidescribeError(f"{path} is compressed. Unpack it, and remove the archive.")
        if path.suffix.lower() in _SUFFIXES and (first := files.setdefault(match_key(path.stem), path)) != path:
            raise SlidescribeError(f"{first} and {path} outline the same slide. Remove one.")
    return files


def read_outlines(path: Path) -> dict[str, Outline]:
    """Each piece by its name. Areas that share a name are one piece, and so are areas with no name, under ""."""
    pieces: dict[str, list[Polygon]] = defaultdict(list)
    spellings: dict[str, str] = {}
    try:
        for name, polygon in _polygons(json.loads(read_text(path)), ""):
            pieces[spellings.setdefault(fold(name), name)].append(polygon)
    except json.JSONDecodeError as error:
        raise CaseError(f"{path} is not valid JSON (line {error.lineno}: {error.msg}). {_EXPORT_AGAIN}") from None
    except ValidationError:
        raise CaseError(
            f"An outline in {path} is not valid: it needs three points in pixels. {_EXPORT_AGAIN}"
        ) from None
    except (SlidescribeError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise CaseError(f"{path} is not valid GeoJSON. {_EXPORT_AGAIN}") from None
    if not pieces:
        raise CaseError(f"{path} outlines no area. {_EXPORT_AGAIN}")
    if "" in pieces and len(pieces) > 1:
        raise CaseError(f"Some annotations in {path} have a name and some have none. Name each one's piece.")
    return {name: tuple(polygons) for name, polygons in pieces.items()}


def _polygons(node: Any, name: str) -> Iterator[tuple[str, Polygon]]:
    match node:
        case (
            list(parts)
            | {"type": "FeatureCollection", "features": parts}
            | {"type": "GeometryCollection", "geometries": parts}
        ):
            for part in parts:
                yield from _polygons(part, name)
        case {"type": "Feature", "geometry": geometry}:
            properties = node.get("properties") or {}
            # Older versions of QuPath spell these with an underscore.
            kind = properties.get("objectType") or properties.get("object_type") or "annotation"
            if geometry and kind in ("annotation", "tmaCore", "tma_core"):
                yield from _polygons(geometry, str(properties.get("name") or "").strip())
        case {"type": "Polygon" | "MultiPolygon" as shape, "coordinates": coordinates}:
            for rings in [coordinates] if shape == "Polygon" else coordinates:
                yield name, _POLYGON.validate_python([[point[:2] for point in ring] for ring in rings])
        case {"type": "Point" | "MultiPoint" | "LineString" | "MultiLineString"}:
            pass
        case _:
            raise ValueError("no GeoJSON object")
