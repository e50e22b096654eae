import os

import pytest

from slidescribe.errors import SlidescribeError
from slidescribe.slides.discovery import find_slides


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def ids(paths):
    return sorted(source.id for source in find_slides(paths))


def test_folders_are_searched_and_each_slide_comes_once(tmp_path):
    touch(
        tmp_path, "a.v2 é.TIF", "a.tif", "x/y/b.ome.tiff", "x/._b.svs", ".trash/c.svs", "notes.txt", "d.mrxs", "d/0.dat"
    )
    (tmp_path / "x" / "loop").symlink_to(tmp_path)
    found = ids([tmp_path, str(tmp_path / "a.tif"), tmp_path / "missing.svs"])
    assert found == ["a.tif", "a.v2 é.TIF", "b.ome.tiff", "d.mrxs", "missing.svs"]


@pytest.mark.parametrize("other", ["two/a.svs", "two/A.tiff"])
def test_two_slides_of_one_name(other, tmp_path):
    touch(tmp_path, "one/a.svs", other)
    with pytest.raises(SlidescribeError, match=r"one.a\.svs and .*two"):
        find_slides(tmp_path)


def test_a_folder_without_slides(tmp_path):
    with pytest.raises(SlidescribeError, match="no slides"):
        find_slides(tmp_path)


def test_a_dicom_series_is_one_slide(biopsy, write_dicom, tmp_path):
    for name, series, side in [
        *((f"{folder}/{side}.dcm", folder, side) for folder in ("first", "second") for side in (256, 512)),
        *(("mixed/a.dcm", "a", 512), ("mixed/a small.dcm", "a", 256), ("mixed/b.dcm", "b", 256)),
    ]:
        write_dicom(tmp_path / name, biopsy[:side, :side], series)
    (tmp_path / "mixed" / "broken.dcm").write_text("not DICOM")
    assert ids(tmp_path) == ["a.dcm", "b.dcm", "broken.dcm", "first.dcm", "second.dcm"]
    assert ids((tmp_path / "first").iterdir()) == ["first.dcm"]


def test_a_dead_link_is_never_passed_over_in_silence(tmp_path, caplog):
    touch(tmp_path, "a.svs", "x/b.svs")
    for name in ("lost.svs", "scans.old"):
        (tmp_path / name).symlink_to(tmp_path / "nowhere")
    assert ids(tmp_path) == ["a.svs", "b.svs", "lost.svs"]
    assert "scans.old is a link" in caplog.text
    (tmp_path / "x" / "site 2").symlink_to(tmp_path / "unmounted")
    with pytest.raises(SlidescribeError, match=r"site 2 is a link to .*unmounted"):
        find_slides(tmp_path)


def test_no_scanners_format_is_passed_over(tmp_path):
    names = ["a.qptiff", "b.vsi", "c.isyntax", "d.kfb", "e.sdpc"]
    touch(tmp_path, *names, "f.ome.zarr/0/0.tif")
    assert ids(tmp_path) == [*names, "f.ome.zarr"]


def test_a_converted_copy_is_read_in_place_of_its_original(tmp_path, caplog):
    touch(tmp_path, "a.kfb", "converted/a.svs")
    assert ids(tmp_path) == ["a.svs"]
    assert "a.kfb" in caplog.text


def test_pictures_are_slides_where_there_is_no_other(tmp_path, caplog):
    touch(tmp_path, "a.png", "x/b.JPG")
    assert ids(tmp_path) == ["a.png", "b.JPG"]
    touch(tmp_path, "a.svs")
    assert ids([tmp_path, tmp_path / "x" / "b.JPG"]) == ["a.svs", "b.JPG"]
    assert "a.png" in caplog.text


def test_a_large_file_of_an_unknown_format_is_named(tmp_path, caplog):
    touch(tmp_path, "a.mrxs", "notes.txt", *(large := ["a/Data0001.dat", "b.scan", "features/a.h5"]))
    for name in large:
        os.truncate(tmp_path / name, 20_000_000)
    assert ids(tmp_path) == ["a.mrxs"]
    assert "are not read: b.scan. " in caplog.text
