"""From a file or a data frame to a table of tasks or of items."""

from dataclasses import replace

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.base import Likelihood, Reports
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.likelihoods.catalog import recognise
from jaxbandits.core.likelihoods.revenue import Revenue
from jaxbandits.data.arrays import MAX_CELLS
from jaxbandits.data.columns import Columns
from jaxbandits.data.formats import Source
from jaxbandits.data.grouping import Labels, connected, max_by, mean_by
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.names import folded
from jaxbandits.data.outcomes import Outcomes, read_outcomes
from jaxbandits.data.rewards import RewardRows
from jaxbandits.data.sheet import Sheet
from jaxbandits.data.sources import open_sheet
from jaxbandits.data.task_table import TaskTable
from jaxbandits.data.totals import drop_totals_of_outcomes
from jaxbandits.data.visitors import discrete_context, read_visitors, with_logged_visitors
from jaxbandits.data.wide import read_wide


def read_table(
    path: Source,
    columns: Columns = Columns(),  # noqa: B008
    conversion_window: float | None = None,
) -> TaskTable | ItemTable:
    """Reads a local file, or a data frame, as the form of table that `columns` describes.

    With a `conversion_window`, in the unit of the times, an empty reward is 0 once it is that old,
    and younger rows are left out.
    """
    form = columns.form()
    if form in ("wide", "visitors") and conversion_window is not None:
        raise InputError("`conversion_window` is for a table with `columns.arm` and rewards")
    # Beside a label, every column is a context unless some are named.
    needed = Columns() if form == "visitors" and not columns.contexts else columns
    with open_sheet(path, needed) as sheet:
        if form == "visitors":
            return replace(read_visitors(sheet, columns), notes=sheet.notes)
        if form == "wide":
            return replace(read_wide(sheet, columns), notes=sheet.notes)
        drop_totals_of_outcomes(sheet, columns)
        time = _times(sheet, columns.time)
        outcomes = read_outcomes(sheet, columns, time, conversion_window)
        table = (_read_items if form == "items" else _read_long)(sheet, columns, outcomes, time)
        notes = sheet.notes + _left_out(outcomes, conversion_window)
        return replace(table, columns=columns, notes=notes)


def as_table(
    data: Source | TaskTable | ItemTable, columns: Columns | None = None
) -> TaskTable | ItemTable:
    """A table as it is, or else the file or data frame read by these `columns`."""
    if not isinstance(data, TaskTable | ItemTable):
        return read_table(data, columns or Columns())
    if columns not in (None, Columns(), data.columns):
        raise InputError("`columns` is for a file or a data frame, not for a table already read")
    return data


def _answered(
    outcomes: Outcomes, columns: Columns, owner: np.ndarray
) -> tuple[Reports, Likelihood]:
    """The rows, with no trials in one that has no reward, and the kind of their rewards."""
    totals, trials = outcomes.reports[:2]
    is_known = ~np.isnan(totals) & (trials > 0)
    if not is_known.any():
        raise InputError("too little data: no row has a reward")
    is_real = columns.trials is not None
    likelihood = (
        BERNOULLI if columns.successes else recognise(outcomes.reports.take(is_known), is_real)
    )
    is_binary = likelihood == BERNOULLI
    has_zeros = is_binary or isinstance(likelihood, Revenue) or outcomes.awaited.mean() > 0.5
    owners = [owner, 0 * owner] if is_binary else [owner]
    if has_zeros and any(outcomes.only_successes(each, is_binary).any() for each in owners):
        raise InputError(
            f"{outcomes.awaited.sum():,} rewards are empty, and only successes are filled in: "
            "write 0 for the others, or give `conversion_window` and `columns.time`"
        )
    return outcomes.reports._replace(trials=trials * is_known), likelihood


def _left_out(outcomes: Outcomes, window: float | None) -> tuple[str, ...]:
    reasons = {
        "no reward yet"
        if window is None
        else "still within the conversion window": outcomes.awaited,
        "the pull failed": outcomes.failed,
        "no trials": (outcomes.reports.trials == 0) & ~np.isnan(outcomes.reports.totals),
    }
    return tuple(
        f"Left out {marks.sum():,} of {len(marks):,} rows: {why}."
        for why, marks in reasons.items()
        if marks.any()
    )


def _read_long(
    sheet: Sheet, columns: Columns, outcomes: Outcomes, time: np.ndarray | None
) -> TaskTable:
    tasks, arms = (sheet.names(sheet.find(name or "")) for name in (columns.task, columns.arm))
    if len(tasks.names) * len(arms.names) > MAX_CELLS:
        raise InputError(
            f"{len(tasks.names):,} tasks by {len(arms.names):,} arms exceed {MAX_CELLS:,} cells"
        )
    reports, likelihood = _answered(outcomes, columns, tasks.codes * len(arms.names) + arms.codes)
    rows = reports.trials > 0
    reports, tasks, arms = reports.take(rows), tasks.take(rows), arms.take(rows)
    shape, time = (len(tasks.names), len(arms.names)), None if time is None else time[rows]
    cell = tasks.codes * shape[1] + arms.codes
    means, counts = np.full(shape, np.nan), np.bincount(cell, reports.trials, shape[0] * shape[1])
    means.flat[: cell.max() + 1] = mean_by(cell, reports.totals / reports.trials, reports.trials)
    # One value a cell, with no word of how many rewards it averages, is a table of true means.
    is_exact = columns.trials is None and counts.max() == 1 and likelihood != BERNOULLI
    group = _names(sheet, columns.group)
    table = TaskTable.from_arrays(
        means,
        arms.names,
        connected(tasks.codes, group.codes[rows]) if group else None,
        None if time is None else max_by(tasks.codes, time),
        None if is_exact else counts.reshape(shape),
        names=tasks.names,
    )
    if is_exact:
        return table
    return replace(
        table,
        likelihood=likelihood.measured(cell, reports),
        rows=RewardRows.of(cell, reports, time),
    )


def _read_items(
    sheet: Sheet, columns: Columns, outcomes: Outcomes, time: np.ndarray | None
) -> ItemTable:
    text = sheet.labels(sheet.find(columns.text), allow_empty=True) if columns.text else None
    # Headlines that differ only in their capitals are different headlines.
    is_own_name = columns.arm and columns.text and folded(columns.arm) == folded(columns.text)
    names = (
        sheet.labels(sheet.find(columns.arm or "")) if is_own_name else _names(sheet, columns.arm)
    )
    reports, likelihood = _answered(
        outcomes, columns, names.codes if names else np.arange(sheet.size)
    )
    context = discrete_context(sheet, columns) if likelihood == BERNOULLI else None
    if columns.contexts and not (names or context):
        raise InputError("`columns.context` needs `columns.arm`, the item that each visitor saw")
    table = ItemTable.from_rows(
        reports,
        ((name, sheet.feature(sheet.find(name))) for name in columns.features),
        text=text,
        names=names,
        group=_names(sheet, columns.group),
        time=time,
        context=context,
        likelihood=likelihood,
    )
    if names and columns.contexts:
        return with_logged_visitors(sheet, columns, table, reports.trials > 0)
    return table if names else _in_fingerprint_order(table)


def _in_fingerprint_order(table: ItemTable) -> ItemTable:
    """Items without names have no other order that survives sorting the file."""
    order = np.argsort(table.fingerprints)
    contexts = table.contexts
    return replace(
        table,
        successes=table.successes[order],
        trials=table.trials[order],
        features={name: column[order] for name, column in table.features.items()},
        text=None if table.text is None else table.text[order],
        group=connected(np.arange(len(order)), table.group[order]),
        time=None if table.time is None else table.time[order],
        fingerprints=table.fingerprints[order],
        contexts=contexts
        and replace(contexts, successes=contexts.successes[order], trials=contexts.trials[order]),
    )


def _names(sheet: Sheet, name: str | None) -> Labels | None:
    return None if name is None else sheet.names(sheet.find(name))


def _times(sheet: Sheet, name: str | None) -> np.ndarray | None:
    return None if name is None else sheet.times(sheet.find(name))
