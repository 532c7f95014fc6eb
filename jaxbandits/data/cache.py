"""Where things that can be made again are kept."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    """`jaxbandits/name` in the user's cache directory."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "jaxbandits", name).expanduser()
