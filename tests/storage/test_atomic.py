import errno
import itertools
import os
from pathlib import Path

import pytest

from jaxbandits.core.errors import InputError
from jaxbandits.storage.atomic import write_files


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_files_are_replaced_and_their_folders_made(tmp_path):
    write_files({tmp_path / "new" / "a": b"old"})
    write_files({tmp_path / "new" / "a": b"1", tmp_path / "new" / "b": b"2"})
    assert contents(tmp_path / "new") == {"a": b"1", "b": b"2"}


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), InputError), (KeyboardInterrupt, KeyboardInterrupt)],
)
def test_a_failure_on_the_second_file_leaves_both_old_ones(tmp_path, monkeypatch, fault, raised):
    paths, synced = [tmp_path / "a", tmp_path / "b"], []
    write_files(dict.fromkeys(paths, b"old"))

    def fsync(descriptor):
        # A kill at this moment would run no clean-up.
        assert [path.read_bytes() for path in paths] == [b"old", b"old"]
        if synced:
            raise fault
        synced.append(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(raised):
        write_files(dict.fromkeys(paths, b"new"))
    assert contents(tmp_path) == {"a": b"old", "b": b"old"}


@pytest.mark.parametrize("failing", range(5))
def test_a_failure_at_any_rename_leaves_the_old_files(tmp_path, monkeypatch, failing):
    write_files({tmp_path / name: b"old" for name in "ac"})
    renames, rename = itertools.count(), Path.replace

    def replace(path, target):
        # A kill at this moment would leave no old file beside a new one.
        assert len({text for name, text in contents(tmp_path).items() if name in "abc"}) < 2
        if next(renames) == failing:
            raise OSError(errno.EIO, "Input/output error")
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(InputError, match="cannot write"):
        write_files({tmp_path / name: b"new" for name in "abc"})
    assert contents(tmp_path) == {"a": b"old", "c": b"old"}
