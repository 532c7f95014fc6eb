"""Values that stand for a failure, such as 1e6 for a crash, and would swamp all the others."""

from dataclasses import replace

import numpy as np

from jaxbandits.core.likelihoods.base import Likelihood, Reports
from jaxbandits.core.units import PENALTY_GAP, RewardUnit
from jaxbandits.data.grouping import mean_by
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.task_table import TaskTable

_LEAST_REAL_SHARE = 0.6
_NOISES = 5  # How far noise alone takes a reward.


def without_penalties(table: TaskTable | ItemTable, minimize: bool) -> TaskTable | ItemTable:
    """The table, with each penalty counted as twice as bad as its worst real outcome.

    A penalty is worse than usual by `PENALTY_GAP` times as much as any other value differs.
    """
    if not _can_have_penalties(table.likelihood):
        return table
    rows = table.rows
    values = table.means if rows is None else rows.totals / rows.trials
    usual, sign = np.nanmedian(values), 1 if minimize else -1
    worse = sign * (values - usual)
    distances = np.sort(np.abs(worse[~np.isnan(worse)]))
    distances = distances[int(_LEAST_REAL_SHARE * len(distances)) :]
    # Between a few distinct values, any gap may be as wide.
    is_varied = np.cumsum(np.diff(distances, prepend=0) > 0)[:-1] >= 5
    gaps = np.flatnonzero(is_varied & (distances[1:] > PENALTY_GAP * distances[:-1]))
    if not len(gaps) or not (is_penalty := worse > distances[gaps[0]]).any():
        return table
    cap = usual + sign * 2 * distances[gaps[0]]
    note = (
        f"Counted {is_penalty.sum():,} values that look like penalties, "
        f"such as {values[is_penalty][0]:.6g}, as {cap:.4g}."
    )
    means = np.where(is_penalty, cap, values)
    table = replace(table, notes=(*table.notes, note))
    if rows is not None:
        rows = replace(rows, totals=means * rows.trials)
        likelihood = table.likelihood.measured(rows.owner, Reports(rows.totals, rows.trials))
        means, table = table.means.copy(), replace(table, rows=rows, likelihood=likelihood)
        means.flat[: rows.owner.max() + 1] = mean_by(
            rows.owner, rows.totals / rows.trials, rows.trials
        )
    if isinstance(table, TaskTable):
        return replace(table, means=means)
    return replace(table, successes=means * table.trials)


def with_floor(unit: RewardUnit, means: np.ndarray, likelihood: Likelihood) -> RewardUnit:
    """The unit, with what a later penalty is to count as."""
    if not _can_have_penalties(likelihood):
        return unit
    noise = float(np.asarray(likelihood.in_unit(unit).std(0.0)))
    return replace(
        unit, floor=-2 * float(max(np.nanmax(np.abs(unit.standardize(means))), _NOISES * noise, 1))
    )


def _can_have_penalties(likelihood: Likelihood) -> bool:
    return likelihood.bounds == Likelihood.bounds
