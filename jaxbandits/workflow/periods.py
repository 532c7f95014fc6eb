"""A history whose arms were tried at different times, as if they had been tried together."""

from dataclasses import replace

import numpy as np

from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.task_table import TaskTable


def within_periods(table: TaskTable | ItemTable, likelihood: Likelihood) -> TaskTable | ItemTable:
    """Takes a moving level out of the means of each task's arms, or of each group's items."""
    rows, means = table.rows, table.means
    if (
        rows is None
        or rows.times is None
        or np.isnan(np.asarray(likelihood.std(np.nanmean(means))))
    ):
        return table
    is_tasks = isinstance(table, TaskTable)
    test = np.arange(means.size) // means.shape[-1] if is_tasks else table.group
    if not (luck := rows.luck(test, likelihood).reshape(means.shape)).any():
        return table
    means = np.clip(means - luck, *likelihood.bounds)
    moved = len(np.unique(test[luck.ravel() != 0]))
    note = f"The level moved within {moved:,} tests, and was taken out."
    table = replace(table, notes=(*table.notes, note))
    if isinstance(table, TaskTable):
        return replace(table, means=means)
    return replace(table, successes=means * table.trials)
