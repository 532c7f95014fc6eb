"""Past items with their counts and features, in the user's own unit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.base import Likelihood, Reports
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.likelihoods.catalog import recognise
from jaxbandits.data.arrays import (
    MAX_CELLS,
    as_column,
    as_labels,
    as_numbers,
    as_times,
    check_counts,
    refuse_entry,
)
from jaxbandits.data.columns import Columns
from jaxbandits.data.grouping import (
    Labels,
    connected,
    hash_numbers,
    hash_text,
    max_by,
    mean_by,
    mode_by,
    numbered,
    scramble,
)
from jaxbandits.data.numerals import are_flags, is_amount, value_of
from jaxbandits.data.rewards import RewardRows


@dataclass(frozen=True, eq=False)
class ContextCounts:
    """The counts of N items in C contexts: sorted `names`, and two `[N, C]` float64 arrays."""

    names: tuple[str, ...]
    successes: np.ndarray
    trials: np.ndarray


@dataclass(frozen=True, eq=False)
class ItemTable:
    """N past items. Every array has one entry per item.

    Attributes:
        names: strings.
        successes: float64; for real-valued rewards, their sum.
        trials: float64, each at least 1.
        features: by column name, float64 with NaN for empty cells, or else strings.
        text: strings.
        group: integers. Items that the user grouped share one.
        time: float64, the item's latest.
        fingerprints: uint64 of the item's name or, if it has none, of its content.
        contexts: the counts again, by context.
        likelihood: The kind of reward, with its noise where repeated rewards show it.
        columns: The roles that the file was read by.
        rows: Those that were added up, for items with names.
        notes: How the file was read, and which rows were left out.
    """

    names: np.ndarray
    successes: np.ndarray
    trials: np.ndarray
    features: dict[str, np.ndarray]
    text: np.ndarray | None
    group: np.ndarray
    time: np.ndarray | None
    fingerprints: np.ndarray
    contexts: ContextCounts | None = None
    likelihood: Likelihood = BERNOULLI
    columns: Columns = field(default_factory=Columns)
    rows: RewardRows | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.trials)

    @property
    def means(self) -> np.ndarray:
        """Each item's mean reward."""
        return self.successes / self.trials

    @classmethod
    def from_arrays(
        cls,
        successes: ArrayLike,
        trials: ArrayLike,
        features: Mapping[str, ArrayLike] | ArrayLike | None = None,
        text: ArrayLike | None = None,
        names: ArrayLike | None = None,
        group: ArrayLike | None = None,
        time: ArrayLike | None = None,
        is_binary: bool = True,
    ) -> Self:
        """Checks the arrays; `features` is `[N, D]` or a mapping of columns.

        Rows of one name and group are added up, and sorted by name. Without names they keep their
        order. If rewards are not binary, `successes` are their sums.
        """
        successes = as_numbers("successes", successes, rank=1)
        size = len(successes)
        trials = as_numbers("trials", as_column("trials", trials, size), rank=1)
        check_counts(successes if is_binary else None, trials, refuse_entry)
        if features is None:
            features = {}
        elif not hasattr(features, "items"):  # A data frame is no Mapping, but has items().
            if np.ndim(features) != 2:
                raise InputError("features must be an [N, D] array or a mapping of columns")
            features = {str(i): column for i, column in enumerate(np.transpose(features))}
        reports = Reports(successes, trials)
        return cls.from_rows(
            reports,
            ((str(name), _feature(name, column, size)) for name, column in features.items()),
            text=None if text is None else as_labels("text", text, size),
            names=None if names is None else as_labels("names", names, size),
            group=None if group is None else as_labels("group", group, size),
            time=as_times(time, size),
            likelihood=BERNOULLI if is_binary else recognise(reports, is_real=True),
        )

    @classmethod
    def from_rows(
        cls,
        reports: Reports,
        features: Iterable[tuple[str, np.ndarray | Labels]],
        *,
        text: Labels | None,
        names: Labels | None,
        group: Labels | None,
        time: np.ndarray | None,
        context: Labels | None = None,
        likelihood: Likelihood = BERNOULLI,
    ) -> Self:
        """Adds typed and checked rows up into items, holding one column of `features` at a time."""
        rows = reports.trials > 0
        if not rows.any():
            raise InputError("too little data: no item has any trials")
        reports = reports if rows.all() else reports.take(rows)
        successes, trials = reports[:2]
        names, text, group, context = (
            labels and labels.take(rows) for labels in (names, text, group, context)
        )
        item = names.codes if names else np.arange(len(trials))
        if names and group:  # A name such as "control" is another item in each group.
            pairs, item = np.unique(
                item.astype(np.int64) * len(group.names) + group.codes, return_inverse=True
            )
            names = Labels(names.names[pairs // len(group.names)], item)
        item_features = {
            name: mode_by(item, column.take(rows), trials)
            if isinstance(column, Labels)
            else mean_by(item, column[rows], trials)
            for name, column in features
        }
        item_text = None if text is None else mode_by(item, text, trials)
        item_time = None if time is None else max_by(item, time[rows])
        same_text = None
        if names:
            fingerprints = hash_text(names.names)
        else:
            described = [x.names[x.codes] for x in (text, group, context) if x]
            described += [column for _, column in sorted(item_features.items())]
            described += [] if item_time is None else [item_time]
            fingerprints = _fingerprint_rows([successes, trials, *described])
            if text and not group:  # With no name to go by, a repeated text is a repeated item.
                same_text = np.where(item_text == "", len(text.names) + item, text.codes)
        return cls(
            names=names.names if names else item.astype(np.dtypes.StringDType()),
            successes=np.bincount(item, successes),
            trials=np.bincount(item, trials),
            features=item_features,
            text=item_text,
            group=connected(item, group.codes if group else None, same_text),
            time=item_time,
            fingerprints=fingerprints,
            contexts=_count_contexts(item, context, successes, trials) if context else None,
            likelihood=likelihood.measured(item, reports),
            rows=names and RewardRows.of(item, reports, None if time is None else time[rows]),
        )


def _fingerprint_rows(columns: list[np.ndarray]) -> np.ndarray:
    content = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashed = hash_numbers(column) if column.dtype.kind == "f" else hash_text(column)
        content = scramble(content) ^ hashed
    return scramble(numbered(content))  # Many items have 0 successes in 10 trials.


def _count_contexts(
    item: np.ndarray, context: Labels, successes: np.ndarray, trials: np.ndarray
) -> ContextCounts:
    items, contexts = int(item.max()) + 1, len(context.names)
    if items * contexts > MAX_CELLS:
        raise InputError(
            f"`columns.context`: {items:,} items in {contexts:,} contexts exceed "
            f"{MAX_CELLS:,} pairs: use coarser contexts"
        )
    cell = item * contexts + context.codes
    totals = [np.bincount(cell, counts, items * contexts) for counts in (successes, trials)]
    return ContextCounts(tuple(context.names), *(total.reshape(items, -1) for total in totals))


def _feature(name: str, values: ArrayLike, size: int) -> np.ndarray | Labels:
    name = f"features[{name!r}]"
    array = as_column(name, values, size)
    if array.dtype.kind not in "biuf":
        cells = Labels.of(array)
        is_text = any(isinstance(value, str) for value in array)
        if is_text or not all(is_amount(cell) or are_flags([cell]) for cell in cells.names):
            return cells
        array = np.array([value_of(cell) for cell in cells.names])[cells.codes]
    array = array.astype(np.float64)
    refuse_entry(np.isinf(array), name, "is not a finite number")
    return array
