"""Visitors as a caller gives them, checked against those that a model was trained on."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.columns import Columns
from jaxbandits.data.described import read_features
from jaxbandits.data.features import FeatureEncoder
from jaxbandits.data.formats import Source
from jaxbandits.data.names import positions_of
from jaxbandits.data.sources import open_sheet
from jaxbandits.live.roster import Record

Many = Source | Mapping[str, Any] | Sequence[Record]
"""Visitors: a file, a data frame, values by column, or a list with a record for each."""


class Contexts:
    """N visitors. Indexing encodes some of them, so that a long log is never encoded whole."""

    def __init__(self, encoder: FeatureEncoder, columns: Mapping[str, Any]) -> None:
        self._encoder = encoder
        self._columns = {name: _array(x) for name, x in _picked(encoder, columns).items()}
        if len(shapes := {x.shape for x in self._columns.values()}) > 1 or len(shapes.pop()) != 1:
            raise InputError("a context has one value in each column, and many have equally many")
        for feature in encoder.numeric:  # Text that is no number is refused now, and not midway.
            if self._columns[feature.name].dtype.kind not in "biuf":
                feature.encode(self._columns[feature.name])

    @classmethod
    def of(cls, encoder: FeatureEncoder, visitors: Many) -> Self:
        """From any of the forms of `Many`."""
        if isinstance(visitors, Mapping):
            return cls(encoder, visitors)
        if isinstance(visitors, Sequence) and not isinstance(visitors, str):
            records = [_picked(encoder, record) for record in visitors]
            return cls(encoder, {name: [each[name] for each in records] for name in encoder.names})
        with open_sheet(visitors, Columns(), Columns(context=tuple(encoder.names))) as sheet:
            return cls(encoder, read_features(sheet, (), encoder))

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def part(self, rows: np.ndarray | slice) -> Self:
        """Some of them."""
        return type(self)(self._encoder, {name: x[rows] for name, x in self._columns.items()})

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        """`[n, X]`."""
        columns = {name: column[rows] for name, column in self._columns.items()}
        return self._encoder.encode(columns, len(next(iter(columns.values()))))


def _picked(encoder: FeatureEncoder, given: Mapping[str, Any]) -> dict[str, Any]:
    """The encoder's columns, by names that may differ in case or spacing."""
    if not hasattr(given, "keys"):
        raise InputError("a context maps each column's name to the visitor's value")
    if all(name in given for name in encoder.names):
        return {name: given[name] for name in encoder.names}
    keys = list(given.keys())
    found = positions_of(encoder.names, map(str, keys))
    if np.any(found < 0):
        missing = encoder.names[found.argmin()]
        raise InputError(f"a context needs a value for {missing!r}; None leaves it empty")
    return {name: given[keys[i]] for name, i in zip(encoder.names, found, strict=True)}


def _array(values: Any) -> np.ndarray:
    """Numbers stay numbers. Anything else stays as it is, as NumPy would make NaN a word."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError("a context has one value in each column") from error
    return array if array.dtype.kind in "biufO" else np.asarray(values, object)
