"""From a file to a table of tasks or of items."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.data.arrays import MAX_CELLS
from jaxbandits.data.columns import Columns
from jaxbandits.data.grouping import Labels, connected, max_by, mean_by
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.outcomes import Outcomes, read_outcomes
from jaxbandits.data.sheet import NUMBER, Sheet
from jaxbandits.data.sources import open_sheet
from jaxbandits.data.task_table import TaskTable, fingerprint_tasks

FRAME_INDEX = re.compile(r"|Unnamed: 0|__index_level_\d+__")  # As pandas and R save row labels.
ID_NAME = re.compile(r"(?i:(.*[ _.-])?id|(task|data ?set)[ _]?(id|name)?)|.*[a-z]I[dD]")


def read_table(
    path: str | os.PathLike,
    columns: Columns = Columns(),  # noqa: B008
) -> TaskTable | ItemTable:
    """Reads a local CSV, TSV or Parquet file as the form of table that `columns` describes."""
    form = columns.form()
    with open_sheet(Path(path).expanduser(), columns) as sheet:
        if form == "items":
            return _read_items(sheet, columns)
        return (_read_wide if form == "wide" else _read_long)(sheet, columns)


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
    ids = None if task is None else sheet.labels(task).codes
    group = _labels(sheet, columns.group)
    given = group.codes if group else None
    time = _times(sheet, columns.time)

    keys = [time, given, fingerprint_tasks(means, names), ids]
    order = np.lexsort([key for key in keys if key is not None])
    position = np.argsort(order)
    table = TaskTable.from_arrays(
        means[order], names, connected(position, ids, given), None if time is None else time[order]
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


def _answered(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """(totals, trials), with no trials in a row that has no reward: it teaches nothing."""
    is_awaited = np.isnan(outcomes.totals)
    trials = np.where(is_awaited, 0, outcomes.trials)
    if not trials.any():
        raise InputError("too little data: no row has a reward")
    return np.where(is_awaited, 0, outcomes.totals), trials


def _read_long(sheet: Sheet, columns: Columns) -> TaskTable:
    outcomes = read_outcomes(sheet, columns)
    totals, trials = _answered(outcomes)
    rows = trials > 0
    tasks, arms = (
        sheet.labels(sheet.find(name or "")).take(rows) for name in (columns.task, columns.arm)
    )
    shape = len(tasks.names), len(arms.names)
    if shape[0] * shape[1] > MAX_CELLS:
        raise InputError(f"{shape[0]:,} tasks by {shape[1]:,} arms exceed {MAX_CELLS:,} cells")
    cell = np.ravel_multi_index((tasks.codes, arms.codes), shape)
    rewards, trials = totals[rows] / trials[rows], trials[rows]
    means, counts = np.full(shape, np.nan), np.bincount(cell, trials, shape[0] * shape[1])
    means.flat[: cell.max() + 1] = mean_by(cell, rewards, trials)
    # One value a cell, with no word of how many rewards it averages, is a table of true means.
    is_exact = (
        columns.trials is None
        and counts.max() == 1
        and isinstance(outcomes.likelihood, GaussianLikelihood)
    )
    group, time = _labels(sheet, columns.group), _times(sheet, columns.time)
    table = TaskTable.from_arrays(
        means,
        arms.names,
        connected(tasks.codes, group.codes[rows]) if group else None,
        None if time is None else max_by(tasks.codes, time[rows]),
        None if is_exact else counts.reshape(shape),
    )
    likelihood = outcomes.likelihood.measured(cell, rewards, trials)
    return replace(table, likelihood=likelihood, columns=columns)


def _read_items(sheet: Sheet, columns: Columns) -> ItemTable:
    outcomes = read_outcomes(sheet, columns)
    if columns.context is not None and not BERNOULLI.covers(outcomes.likelihood):
        raise InputError("`columns.context` needs rewards of 0 or 1, or `columns.successes`")
    successes, trials = _answered(outcomes)
    table = ItemTable.from_rows(
        successes,
        trials,
        ((name, sheet.feature(sheet.find(name))) for name in columns.features),
        text=_labels(sheet, columns.text, allow_empty=True),
        names=_labels(sheet, columns.arm),
        group=_labels(sheet, columns.group),
        time=_times(sheet, columns.time),
        context=_labels(sheet, columns.context),
        likelihood=outcomes.likelihood,
    )
    return replace(table if columns.arm else _in_fingerprint_order(table), columns=columns)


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
