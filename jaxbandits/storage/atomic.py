"""Writing files so that a kill or a full disk leaves the old ones whole."""

import contextlib
import os
import uuid
from collections.abc import Mapping
from pathlib import Path

from jaxbandits.core.errors import InputError


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Replaces all of these files, or none.

    Each is written beside its target first. Of several, the old ones are then all set aside before
    any new one takes its name, so that even a kill between two renames leaves no mixture.
    """
    mark = uuid.uuid4().hex
    new, old = (
        {path: path.with_name(f".{path.name}.{mark}.{end}") for path in contents}
        for end in ("tmp", "old")
    )
    try:
        with contextlib.ExitStack() as undo:
            for path, content in contents.items():
                if path.is_dir():
                    raise InputError(f"{path}: cannot write: it is a folder")
                path.parent.mkdir(parents=True, exist_ok=True)
                undo.callback(_remove, new[path])
                with new[path].open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            for path in contents if len(contents) > 1 else ():
                if path.exists():
                    undo.callback(_put_back, old[path], path)
                    path.replace(old[path])
            for path in contents:
                if len(contents) > 1:
                    undo.callback(_remove, path)
                new[path].replace(path)
            undo.pop_all()
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from error
    for aside in old.values():
        _remove(aside)


def _put_back(aside: Path, path: Path) -> None:
    with contextlib.suppress(FileNotFoundError):  # It may not have been set aside yet.
        aside.replace(path)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
