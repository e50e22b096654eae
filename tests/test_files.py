from pathlib import Path

import pytest

from slidescribe.files import write_text, writing_folder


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
