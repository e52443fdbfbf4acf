import errno
from pathlib import Path

import pytest

from coseg.core.atomic import create_partial_path, write_atomically, write_durably


def test_failed_write_keeps_previous_file(tmp_path, monkeypatch):
    write_atomically(tmp_path / "a", b"old")

    def write_first_byte(path, data):
        with path.open("wb") as file:
            file.write(data[:1])
        raise OSError(errno.ENOSPC, "disk full")

    monkeypatch.setattr(Path, "write_bytes", write_first_byte)
    with pytest.raises(OSError, match=r"disk full: .*a'"):
        write_atomically(tmp_path / "a", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_write_durably_deletes_only_its_own_stale_partial_files(tmp_path):
    stale_path, unrelated_path = create_partial_path(tmp_path / "a"), create_partial_path(tmp_path / "b")
    stale_path.touch()
    unrelated_path.touch()
    write_durably(tmp_path / "a", b"new")
    assert set(tmp_path.iterdir()) == {tmp_path / "a", unrelated_path}
