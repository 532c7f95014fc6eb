"""A table with a row per task and a column per arm."""

import itertools
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.cells import counted, listed
from jaxbandits.data.columns import Columns
from jaxbandits.data.grouping import Labels, connected
from jaxbandits.data.names import FRAME_INDEX, ID_NAME, TIME_NAME, folded, positions_of
from jaxbandits.data.numerals import numeral
from jaxbandits.data.sheet import Sheet
from jaxbandits.data.task_table import TaskTable, fingerprint_tasks
from jaxbandits.data.totals import NO_TOTAL, drop_total_rows, says_total, summaries

# Years, months such as 202412, and Unix time in s and in ms.
_TIMES = (1970, 2040), (200_001, 204_012), (1e9, 2.2e9), (1e12, 2.2e12)


def read_wide(sheet: Sheet, columns: Columns) -> TaskTable:
    """The sheet's tasks, in the order of their ids."""
    task, arms = _id_and_arms(sheet, columns)
    arms = only_arms(sheet, arms, min(sheet.header) if task is None else task)
    names = [sheet.header[arm] for arm in arms]
    if len(arms) < 2:
        raise InputError("a wide table of tasks needs at least 2 columns of arms")
    if (is_repeat := Labels.of(map(folded, names)).repeats()).any():
        raise InputError(f"2 arms are named {names[is_repeat.argmax()]!r}: give each its own name")
    means = sheet.numbers(arms, allow_empty=True)
    if (is_blank := np.isnan(means).all(axis=0)).any():
        raise InputError(f"column {names[is_blank.argmax()]!r} has no values: remove it")
    if columns.task is None:
        _refuse_hidden_id(names, means, has_id=task is not None)
    tasks = None if task is None else sheet.names(task)
    ids = tasks.codes if tasks else None
    group = sheet.names(sheet.find(columns.group)) if columns.group else None
    given = group.codes if group else None
    time = sheet.times(sheet.find(columns.time)) if columns.time else None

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


def only_arms(
    sheet: Sheet, columns: list[int], label: int, known: Collection[str] = ()
) -> list[int]:
    """These columns without those of dates, text or totals, once any rows of totals are left out.

    Rows go by their cells in the column `label`. The `known` names are arms for certain.
    """

    def without(is_other: np.ndarray, what: str) -> list[int]:
        if others := [sheet.header[i] for i in itertools.compress(columns, is_other)]:
            sheet.left_out.append(f"{counted(len(others), 'column')} of {what} ({listed(others)})")
        return list(itertools.compress(columns, ~is_other))

    def may_be_other() -> np.ndarray:
        return positions_of([sheet.header[i] for i in columns], known) < 0

    columns = without(_are_times(sheet, columns) & may_be_other(), "dates")
    is_words = np.array([i != label and sheet.is_words(i) for i in columns], bool)
    is_words &= may_be_other()
    sheet.remarks += [
        f"Column {sheet.header[i]!r}: if it says which tasks belong together, give it as the group."
        for i in itertools.compress(columns, is_words)
        if not known and len(names := sheet.labels(i, allow_empty=True).names) > 1 and names[0]
    ]
    columns = without(is_words, "text")
    sheet.drop_unfilled(columns)
    drop_total_rows(sheet, label, columns)
    headings = Labels(np.array([sheet.header[i] for i in columns]), np.arange(len(columns)))
    is_total = summaries(sheet.any_numbers(columns).T, headings, may_be_other())
    if stale := [n for n in headings.names[~is_total & may_be_other()].tolist() if says_total(n)]:
        raise InputError(f"column {stale[0]!r} {NO_TOTAL}")
    return without(is_total, "totals or means")


def _are_times(sheet: Sheet, columns: list[int]) -> np.ndarray:
    """Marks the columns of dates, and those whose whole numbers look or are named like times."""
    values = sheet.any_numbers(columns)
    known = np.where(np.isfinite(values), values, 0)
    is_text, is_whole = ~known.any(axis=0), (known % 1 == 0).all(axis=0)
    is_like = np.any([(low <= known) & (known <= high) for low, high in _TIMES], axis=0)
    is_time = is_whole & ~is_text & (is_like | (known == 0)).all(axis=0)
    # Rewards too may lie about 2,000, but then the other arms' do.
    others = is_like[:, ~is_time & ~is_text]
    is_time &= others.sum() < 0.05 * others.size
    is_named = np.array([bool(TIME_NAME.fullmatch(sheet.header[i])) for i in columns], bool)
    is_named &= is_whole & ~is_text & (2 * is_named.sum() < len(columns))
    is_date = is_text | (is_whole & (known.max(axis=0) > 19e6))
    is_date[is_date] = [sheet.is_dates(i) for i in itertools.compress(columns, is_date)]
    return is_time | is_named | is_date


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
        # An id shows two of three signs: its name, holding text, coming first or last.
        by_name = [i for i in arms if ID_NAME.fullmatch(header[i])]
        evident = [i for i in arms[:1] if i in by_name or sheet.is_text(i)]
        last = [i for i in arms[-1:] if sheet.is_text(i) and _are_distinct(sheet, i)]
        task = next(iter(evident or list(filter(sheet.is_text, by_name)) or index or last), None)
        arms = [i for i in arms if i != task]
        if task in evident and task not in by_name and sheet.share(evident[0], r"-?[\d.]+") > 0:
            sheet.remarks.append(f"Column {header[evident[0]]!r} is read as ids, not as an arm.")

    for arm in arms:
        if not header[arm]:
            raise InputError(f"column {arm + 1} has values but no name in the header")
        if ID_NAME.fullmatch(header[arm]):
            raise InputError(
                f"column {header[arm]!r} looks like an id, not an arm: "
                "name it with `columns.task` or `columns.group`, or rename it"
            )
    is_labelled = named or index or (task is not None and ID_NAME.fullmatch(header[task]))
    names = [header[arm] for arm in arms]
    is_numbered = names in ([str(start + i) for i in range(len(names))] for start in (0, 1))
    are_numbers = all((found := numeral(name)) and not found.unit for name in names)
    if are_numbers and not is_labelled and not is_numbered:
        raise InputError(
            "the first row holds numbers, not arm names: add a header or, "
            "if these are the names, give an id column with `columns.task`"
        )
    return task, arms


def _are_distinct(sheet: Sheet, column: int) -> bool:
    names = sheet.labels(column, allow_empty=True).names
    return len(names) == sheet.size and names[0] != ""


def _refuse_hidden_id(names: list[str], means: np.ndarray, has_id: bool) -> None:
    """Whole numbers may be ids by any two: they never repeat, come first, stand alone, tower."""
    is_whole = (np.nan_to_num(means) % 1 == 0).all(axis=0)
    never_repeats = (np.diff(np.sort(means, axis=0), axis=0) != 0).all(axis=0)
    is_first = (np.arange(len(names)) == 0) & (not has_id)
    among_fractions = is_whole.mean() <= 0.5 and len(means) > 2
    towers = np.nanmin(means, axis=0) > 100 * np.nanmax(np.abs(means[:, ~is_whole]), initial=0)
    signs = never_repeats.astype(int) + is_first + among_fractions + (towers & among_fractions)
    suspects = is_whole & (signs >= 2)
    if suspects.any():
        raise InputError(
            f"column {names[suspects.argmax()]!r} may be an id or an arm: "
            "name the id column with `columns.task` (add one if there is none)"
        )
