"""When two names that a user wrote mean the same thing."""

import datetime
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

_WHOLE = re.compile(r"([-+]?\d+)\.0+")
INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\ufeff"))
_KEPT_AS_TEXT = re.compile(r"""^'(?=[-=+@])|^="(.*)"$""")  # How exports ward off spreadsheets.
FRAME_INDEX = re.compile(r"|Unnamed: 0|__index_level_\d+__")  # As pandas and R save row labels.
ID_NAME = re.compile(r"(?i:(.*[ _.-])?id|(task|data ?set)[ _]?(id|name)?)|.*[a-z]I[dD]")
TIME_NAME = re.compile(
    r"(?i)(.*[ _])?(date|day|hour|week|month|quarter|year|period|timestamp|datum|jahr|année|año)"
)


def spelled(value: object) -> str:
    """A value from Python as a file has it: 7 and 7.0 are "7", and None and NaN are empty."""
    if isinstance(value, str):
        return str(value)
    text = value.decode() if isinstance(value, bytes) else str(value)
    if isinstance(value, bool | np.bool_):
        return text.lower()
    if isinstance(value, datetime.datetime | np.datetime64):
        text = text.replace("T", " ", text != "NaT")
    if text in ("None", "nan", "NaN", "NaT", "<NA>"):
        return ""
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def folded(name: object) -> str:
    """Without differences of case, spacing and Unicode form, or an export's 1.0 for 1."""
    text = unicodedata.normalize("NFKC", spelled(name).translate(INVISIBLE))
    text = _KEPT_AS_TEXT.sub(r"\1", " ".join(text.split()).casefold())
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def positions_of(names: Iterable[str], known: Iterable[str]) -> np.ndarray:
    """Where each name is among the `known`: itself, or else the only one like it, or else -1."""
    exact = {name: position for position, name in enumerate(known)}
    alike: dict[str, int] = {}
    for name, position in exact.items():
        alike[folded(name)] = -1 if folded(name) in alike else position
    found = [exact[n] if n in exact else alike.get(folded(n), -1) if alike else -1 for n in names]
    return np.array(found, np.int64)
