"""Items with the visitors that they were shown to, from the three forms of table that hold them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Literal

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.base import Reports
from jaxbandits.core.likelihoods.catalog import recognise
from jaxbandits.data.arrays import MAX_CELLS
from jaxbandits.data.columns import Columns
from jaxbandits.data.described import read_described, read_features
from jaxbandits.data.features import FeatureEncoder
from jaxbandits.data.formats import Source
from jaxbandits.data.grouping import Labels
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.names import FRAME_INDEX
from jaxbandits.data.sheet import Sheet
from jaxbandits.data.task_table import TaskTable

MOST_LABELS = 1000

_MOST_COUNTED_NAMES, _MOST_COUNTED_NUMBERS = 256, 32
_ROWS_AT_ONCE = 2**16

Origin = Literal["log", "wide", "labels", "unseen"]


@dataclass(frozen=True, eq=False)
class VisitorTable(ItemTable):
    """Items whose `rows` of rewards each came from one of V visitors.

    Attributes:
        visitors: By column name, `[V]`: float64 with NaN for empty cells, or else strings.
        visitor: That of each of `rows`.
        origin: What it means that an item has no row for a visitor. In a "log" it was not shown,
            in a "wide" table it is not on offer, and with "labels" it pays 0. Visitors that are
            "unseen" have no rewards, and their one item is a placeholder.
    """

    visitors: dict[str, np.ndarray] = field(default_factory=dict)
    visitor: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    origin: Origin = "log"


def _extended(
    table: ItemTable, visitors: dict[str, np.ndarray], visitor: np.ndarray, origin: Origin
) -> VisitorTable:
    own = {each.name: getattr(table, each.name) for each in fields(ItemTable)}
    return VisitorTable(**own, visitors=visitors, visitor=visitor, origin=origin)


def _items(names: Labels, rewards: np.ndarray) -> ItemTable:
    reports = Reports(rewards, np.ones(len(rewards)))
    return ItemTable.from_rows(
        reports, (), text=None, names=names, group=None, time=None, likelihood=recognise(reports)
    )


def discrete_context(sheet: Sheet, columns: Columns) -> Labels | None:
    """The context's values, if it is one column with few of them, and no holes."""
    if len(columns.contexts) != 1:
        return None
    column = sheet.find(columns.contexts[0], "context")
    labels = sheet.names(column, allow_empty=True)
    is_named = isinstance(sheet.feature(column), Labels)
    most = _MOST_COUNTED_NAMES if is_named else _MOST_COUNTED_NUMBERS
    return labels if len(labels.names) <= most and "" not in labels.names else None


def with_logged_visitors(
    sheet: Sheet, columns: Columns, table: ItemTable, is_kept: np.ndarray
) -> VisitorTable:
    """The items of a log, with the visitors of the sheet's rows that they were added up from."""
    visitors = read_features(sheet, columns.contexts)
    if not is_kept.all():
        visitors = {name: column[is_kept] for name, column in visitors.items()}
    return _extended(table, visitors, np.arange(is_kept.sum(), dtype=np.int32), "log")


def read_visitors(sheet: Sheet, columns: Columns) -> VisitorTable:
    """A row per visitor, with the one arm that pays in `columns.label`, or with no rewards."""
    label = None if columns.label is None else sheet.find(columns.label, "label")
    others = [n for i, n in sheet.header.items() if i != label and not FRAME_INDEX.fullmatch(n)]
    names = columns.contexts or others
    if not names or label in [sheet.find(name) for name in names]:
        raise InputError("`columns.label` needs other columns, which describe the visitor")
    visitors, rows = read_features(sheet, names), np.arange(sheet.size)
    roles = Columns(arm="arm", reward="reward", context=tuple(visitors))  # Of a later log.
    if label is None:
        nothing = replace(_items(Labels.of([""]), np.ones(1)), columns=roles)
        return _extended(nothing, visitors, rows[:1], "unseen")
    labels = sheet.names(label)
    most = min(MOST_LABELS, MAX_CELLS // sheet.size)
    if not 2 <= len(labels.names) <= most:
        raise InputError(
            f"`columns.label` must have between 2 and {most:,} values, not {len(labels.names):,}"
        )
    items = replace(_items(labels, np.ones(sheet.size)), columns=roles)
    return _extended(items, visitors, rows, "labels")


def with_contexts(table: TaskTable | ItemTable, source: Source) -> VisitorTable:
    """A wide table's columns as items and its rows as visitors, whom `source` describes by id."""
    if not isinstance(table, TaskTable) or table.names is None or table.counts is not None:
        raise InputError(
            "`contexts` is for a wide table with a row per visitor, and their ids in `columns.task`"
        )
    described = read_described(source, table.columns.task)
    found = described.rows_of(table.names)
    if np.all(found < 0):
        raise InputError(f"`contexts` describes none of the visitors, such as {table.names[0]!r}")
    notes = table.notes + described.notes
    if np.any(found < 0):
        example = table.names[found.argmin()]
        notes += (f"{np.sum(found < 0):,} visitors have no context, such as {example!r}.",)
    visitor, item = np.nonzero(~np.isnan(table.means))
    names = Labels.of(table.arm_names)
    items = _items(Labels(names.names, names.codes[item]), table.means[visitor, item])
    columns = Columns(arm="arm", reward="reward", context=tuple(described.columns))
    items = replace(items, notes=notes, columns=columns)
    return _extended(items, described.take(found), visitor, "wide")


def encoded(
    encoder: FeatureEncoder, visitors: Mapping[str, np.ndarray], rows: np.ndarray
) -> np.ndarray:
    """These rows as `[N, X]`, a few at a time, since encoding holds several copies."""

    def part(some: np.ndarray) -> np.ndarray:
        return encoder.encode({name: visitors[name][some] for name in encoder.names}, len(some))

    matrix = np.empty((len(rows), part(rows[:1]).shape[1]), np.float32)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        matrix[start : start + _ROWS_AT_ONCE] = part(rows[start : start + _ROWS_AT_ONCE])
    return matrix
