"""Writing files so that a kill or a full disk leaves the old ones whole."""

import os
import uuid
from collections.abc import Mapping
from pathlib import Path

from jaxbandits.core.errors import InputError


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Writes every file beside its target, and only then renames them all into place."""
    staged = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp") for path in contents}
    written = []
    try:
        for path, temporary in staged.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("wb") as file:
                written.append(temporary)
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, temporary in staged.items():
            temporary.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from error
    finally:
        for temporary in written:
            temporary.unlink(missing_ok=True)
