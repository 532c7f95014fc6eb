"""When two names that a user wrote mean the same thing."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

_WHOLE = re.compile(r"([-+]?\d+)\.0+")
FRAME_INDEX = re.compile(r"|Unnamed: 0|__index_level_\d+__")  # As pandas and R save row labels.
ID_NAME = re.compile(r"(?i:(.*[ _.-])?id|(task|data ?set)[ _]?(id|name)?)|.*[a-z]I[dD]")


def folded(name: str) -> str:
    """Without differences of case, spacing and Unicode form, or an export's 1.0 for 1."""
    name = " ".join(unicodedata.normalize("NFKC", name).split()).casefold()
    return whole[1] if (whole := _WHOLE.fullmatch(name)) else name


def positions_of(names: Iterable[str], known: Iterable[str]) -> np.ndarray:
    """Where each name is among the `known`: itself, or else the only one like it, or else -1."""
    exact = {name: position for position, name in enumerate(known)}
    alike: dict[str, int] = {}
    for name, position in exact.items():
        alike[folded(name)] = -1 if folded(name) in alike else position
    return np.array([exact[n] if n in exact else alike.get(folded(n), -1) for n in names], np.int64)
