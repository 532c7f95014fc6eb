"""From a file to a table of tasks or of items."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.base import Likelihood, Reports
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.likelihoods.catalog import recognise
from jaxbandits.core.likelihoods.revenue import Revenue
from jaxbandits.data.arrays import MAX_CELLS
from jaxbandits.data.columns import Columns
from jaxbandits.data.grouping import Labels, connected, max_by, mean_by
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.names import FRAME_INDEX, ID_NAME
from jaxbandits.data.outcomes import Outcomes, read_outcomes
from jaxbandits.data.rewards import RewardRows
from jaxbandits.data.sheet import NUMBER, Sheet
from jaxbandits.data.sources import Source, open_sheet
from jaxbandits.data.task_table import TaskTable, fingerprint_tasks


def read_table(
    path: str | os.PathLike,
    columns: Columns = Columns(),  # noqa: B008
    conversion_window: float | None = None,
) -> TaskTable | ItemTable:
    """Reads a local CSV, TSV or Parquet file as the form of table that `columns` describes.

    With a `conversion_window`, in the unit of the times, an empty reward is 0 once it is that old,
    and younger rows are left out.
    """
    form = columns.form()
    if form == "wide" and conversion_window is not None:
        raise InputError("`conversion_window` is for a table with `columns.arm` and rewards")
    with open_sheet(Path(path).expanduser(), columns) as sheet:
        if form == "wide":
            return _read_wide(sheet, columns)
        time = _times(sheet, columns.time)
        outcomes = read_outcomes(sheet, columns, time, conversion_window)
        table = (_read_items if form == "items" else _read_long)(sheet, columns, outcomes, time)
        return replace(table, columns=columns, notes=_left_out(outcomes, conversion_window))


def as_table(
    data: Source | TaskTable | ItemTable, columns: Columns | None = None
) -> TaskTable | ItemTable:
    """A table as it is, or else the file or data frame read by these `columns`."""
    if not isinstance(data, TaskTable | ItemTable):
        return read_table(data, columns or Columns())
    if columns not in (None, Columns(), data.columns):
        raise InputError("`columns` is for a file or a data frame, not for a table already read")
    return data


def _read_wide(sheet: Sheet, columns: Columns) -> TaskTable:
    task, arms = _id_and_arms(sheet, columns)
    names = [sheet.header[arm] for arm in arms]
    means = sheet.numbers(arms, allow_empty=True)
    is_hole, unobserved = np.isnan(means), "is empty, like every arm of its row: remove the row"
    sheet.refuse(is_hole.all(axis=1), arms[:1], unobserved, if_empty=unobserved)
    if (is_blank := is_hole.all(axis=0)).any():
        raise InputError(f"column {names[is_blank.argmax()]!r} has no values: remove it")
    if columns.task is None:
        _refuse_hidden_id(names, means, has_id=task is not None)
    tasks = None if task is None else sheet.labels(task)
    ids = tasks.codes if tasks else None
    group = _labels(sheet, columns.group)
    given = group.codes if group else None
    time = _times(sheet, columns.time)

    content = np.unique(fingerprint_tasks(means, names), return_inverse=True)[1]
    keys = [time, given, content, ids]
    order = np.lexsort([key for key in keys if key is not None])
    position = np.argsort(order)
    table = TaskTable.from_arrays(
        means[order],
        names,
        connected(position, ids, content if given is None else given),
        None if time is None else time[order],
        names=tasks.values[order] if tasks else None,
    )
    if task is not None and not FRAME_INDEX.fullmatch(sheet.header[task]):
        # A later log is read by these columns, and must not pool its tasks.
        columns = replace(columns, task=sheet.header[task])
    return replace(table, columns=columns)


def _id_and_arms(sheet: Sheet, columns: Columns) -> tuple[int | None, list[int]]:
    """The positions of a wide table's id column, if it has one, and of its arms."""
    header = sheet.header
    named = {role: sheet.find(name) for role, name in columns.named()}
    index = [
        i
        for i, name in header.items()
        if FRAME_INDEX.fullmatch(name) and (name or i == min(header))
    ]
    arms = [i for i in header if i not in index and i not in named.values()]
    task = named.get("task")
    if task is None:
        # An id shows two of three signs: its name, holding text, coming first.
        by_name = [i for i in arms if ID_NAME.fullmatch(header[i])]
        evident = [i for i in arms[:1] if i in by_name or sheet.is_text(i)]
        task = next(iter(evident or list(filter(sheet.is_text, by_name)) or index), None)
        arms = [i for i in arms if i != task]

    for arm in arms:
        if not header[arm]:
            raise InputError(f"column {arm + 1} has values but no name in the header")
        if ID_NAME.fullmatch(header[arm]):
            raise InputError(
                f"column {header[arm]!r} looks like an id, not an arm: "
                "name it with `columns.task` or `columns.group`, or rename it"
            )
    if len(arms) < 2:
        raise InputError("a wide table of tasks needs at least 2 columns of arms")
    is_labelled = named or index or (task is not None and ID_NAME.fullmatch(header[task]))
    names = [header[arm] for arm in arms]
    is_numbered = names in ([str(start + i) for i in range(len(names))] for start in (0, 1))
    if not is_labelled and not is_numbered and all(re.fullmatch(NUMBER, n) for n in names):
        raise InputError(
            "the first row holds numbers, not arm names: add a header or, "
            "if these are the names, give an id column with `columns.task`"
        )
    return task, arms


def _refuse_hidden_id(names: list[str], means: np.ndarray, has_id: bool) -> None:
    """Whole numbers may be ids if two hold: they never repeat, come first, or stand alone."""
    is_whole = (np.nan_to_num(means) % 1 == 0).all(axis=0)
    never_repeats = (np.diff(np.sort(means, axis=0), axis=0) != 0).all(axis=0)
    is_first = (np.arange(len(names)) == 0) & (not has_id)
    among_fractions = is_whole.mean() <= 0.5 and len(means) > 2
    suspects = is_whole & (never_repeats.astype(int) + is_first + among_fractions >= 2)
    if suspects.any():
        raise InputError(
            f"column {names[suspects.argmax()]!r} may be an id or an arm: "
            "name the id column with `columns.task` (add one if there is none)"
        )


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
    tasks, arms = (sheet.labels(sheet.find(name or "")) for name in (columns.task, columns.arm))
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
    group = _labels(sheet, columns.group)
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
    names = _labels(sheet, columns.arm)
    reports, likelihood = _answered(
        outcomes, columns, names.codes if names else np.arange(sheet.size)
    )
    if columns.context is not None and likelihood != BERNOULLI:
        raise InputError("`columns.context` needs rewards of 0 or 1, or `columns.successes`")
    table = ItemTable.from_rows(
        reports,
        ((name, sheet.feature(sheet.find(name))) for name in columns.features),
        text=_labels(sheet, columns.text, allow_empty=True),
        names=names,
        group=_labels(sheet, columns.group),
        time=time,
        context=_labels(sheet, columns.context),
        likelihood=likelihood,
    )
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


def _labels(sheet: Sheet, name: str | None, allow_empty: bool = False) -> Labels | None:
    return None if name is None else sheet.labels(sheet.find(name), allow_empty=allow_empty)


def _times(sheet: Sheet, name: str | None) -> np.ndarray | None:
    return None if name is None else sheet.times(sheet.find(name))
