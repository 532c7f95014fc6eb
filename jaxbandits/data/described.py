"""A table that describes tasks or visitors, a row each, matched to others by id."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.columns import Columns
from jaxbandits.data.features import FeatureEncoder
from jaxbandits.data.formats import Source
from jaxbandits.data.grouping import Labels
from jaxbandits.data.names import FRAME_INDEX, positions_of
from jaxbandits.data.sheet import Sheet
from jaxbandits.data.sources import open_sheet
from jaxbandits.data.totals import amounts, drop_total_rows


class Described(NamedTuple):
    """Rows of features.

    Attributes:
        ids: `[N]`, all different.
        columns: By name, float64 with NaN for empty cells, or else strings.
        notes: How the file was read.
    """

    ids: np.ndarray
    columns: dict[str, np.ndarray]
    notes: tuple[str, ...] = ()

    def rows_of(self, ids: Iterable[str]) -> np.ndarray:
        """The row of each of these ids, or -1."""
        return positions_of(ids, self.ids)

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The columns at these rows. Those of row -1 are empty."""
        return {
            name: np.where(rows < 0, np.nan if column.dtype.kind == "f" else "", column[rows])
            for name, column in self.columns.items()
        }


def read_described(
    source: Source, id_column: str | None, encoder: FeatureEncoder | None = None
) -> Described:
    """The ids are in `id_column` or, if there is no such column, in the first.

    With an `encoder`, only its columns are read, and as it typed them.
    """
    with open_sheet(source, Columns()) as sheet:
        key = sheet.find(id_column or "") if sheet.has(id_column) else min(sheet.header)
        drop_total_rows(sheet, key, amounts(sheet, but=key))
        ids = sheet.names(key)
        sheet.refuse(ids.repeats(), [key], "is listed twice")
        names = [
            name for i, name in sheet.header.items() if i != key and not FRAME_INDEX.fullmatch(name)
        ]
        if not names:
            raise InputError("has no column of features beside its ids")
        features = read_features(sheet, names, encoder)
        return Described(ids.values, features, sheet.notes)


def read_features(
    sheet: Sheet, names: Iterable[str], encoder: FeatureEncoder | None = None
) -> dict[str, np.ndarray]:
    """These columns as numbers or strings or, with an `encoder`, its own as it typed them."""
    if encoder is None:
        found = {name: sheet.feature(sheet.find(name, "features")) for name in names}
        return {name: x.values if isinstance(x, Labels) else x for name, x in found.items()}
    if absent := [name for name in encoder.names if not sheet.has(name)]:
        raise InputError(f"lacks the column {absent[0]!r}, which the prior was trained with")
    numbers = {f.name: sheet.rewards(sheet.find(f.name)) for f in encoder.numeric}
    return numbers | {
        f.name: sheet.labels(sheet.find(f.name), allow_empty=True).values
        for f in encoder.categorical
    }
