import json

import pytest

from slidescribe.curation.slides.outlines import find_outline_files, read_outlines
from slidescribe.errors import CaseError, SlidescribeError

RING = ((0, 0), (9, 0), (9, 9), (0, 0))
POLYGON = {"type": "Polygon", "coordinates": [RING]}


def feature(geometry=POLYGON, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def read(tmp_path, content):
    (path := tmp_path / "a.geojson").write_text(content if isinstance(content, str) else json.dumps(content))
    return read_outlines(path)


@pytest.mark.parametrize(
    "content",
    [
        POLYGON,
        feature(),
        [feature(), feature(objectType="detection"), feature({"type": "Point", "coordinates": [1, 1]})],
        [feature(object_type="annotation"), feature(object_type="detection")],
        {"type": "FeatureCollection", "features": [feature({"type": "MultiPolygon", "coordinates": [[RING]]})]},
    ],
)
def test_every_form_that_qupath_writes(tmp_path, content):
    assert read(tmp_path, content) == {"": ((RING,),)}


def test_areas_that_share_a_name_are_one_piece(tmp_path):
    pieces = read(tmp_path, [feature(name="A"), feature(name="B"), feature(name="a ")])
    assert {name: len(polygons) for name, polygons in pieces.items()} == {"A": 2, "B": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"type": "Feature', "not valid"),
        ({"type": "Polygon", "coordinates": [[[0, 0], [1, float("nan")], [1, 1]]]}, "not valid"),
        ({"type": "Polygon", "coordinates": []}, "not valid"),
        ([], "no area"),
        ([feature(name="A"), feature()], "Name each"),
    ],
)
def test_an_unusable_file_says_why(tmp_path, content, cause):
    with pytest.raises(CaseError, match=cause):
        read(tmp_path, content)


def test_a_compressed_outline_is_not_passed_over(tmp_path):
    (tmp_path / "a.geojson.gz").touch()
    with pytest.raises(SlidescribeError, match="Unpack"):
        find_outline_files(tmp_path)
