import threading
from pathlib import Path

import pytest

from slidescribe import files
from slidescribe.errors import SlidescribeError
from slidescribe.files import wait_for, write_text, writing_folder


def test_a_folder_that_cannot_be_replaced_stays_as_it_was(tmp_path, monkeypatch):
    write_text(tmp_path / "model" / "old.txt", "old")
    replace = Path.replace

    def held_by_a_virus_scanner(folder, target):
        if (folder / "new.txt").exists():
            raise PermissionError
        return replace(folder, target)

    monkeypatch.setattr(Path, "replace", held_by_a_virus_scanner)
    with pytest.raises(PermissionError), writing_folder(tmp_path / "model") as partial:
        (partial / "new.txt").touch()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["model", "old.txt"]


def test_on_windows_a_rename_is_tried_until_the_file_is_let_go(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [PermissionError()] * 2

    def held_for_a_moment(file, target):
        if refusals:
            raise refusals.pop()
        return replace(file, target)

    monkeypatch.setattr(files, "_RENAME_WAITS_S", (0, 0))
    monkeypatch.setattr(Path, "replace", held_for_a_moment)
    write_text(tmp_path / "a.txt", "whole")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_a_workers_file_is_waited_for_but_not_for_ever(tmp_path, monkeypatch):
    threading.Timer(0.2, (tmp_path / "late.h5").touch).start()
    wait_for(tmp_path / "late.h5")
    assert (tmp_path / "late.h5").exists()
    monkeypatch.setattr(files, "_NFS_WAITS_S", (0, 0))
    with pytest.raises(SlidescribeError, match="a disk that all share"):
        wait_for(tmp_path / "elsewhere.h5")
