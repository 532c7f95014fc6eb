"""Holding out test rows that share nothing with the training rows."""

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.grouping import hash_text, max_by, numbered, scramble
from jaxbandits.data.item_table import ItemTable
from jaxbandits.data.task_table import TaskTable

_MOST_GROUPS_OF_A_DUPLICATE = 4


def held_out_rows(
    table: TaskTable | ItemTable, *, fraction: float, seed: int, seen: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """(training rows in order, test rows shuffled). No group has rows in both.

    If the table has times, every test row is later than every training row; the earlier rows of
    a group that spans the cut are in neither, since they would leak into the test. Nor is a
    duplicate of a test row that lies in another group.

    Args:
        table: the rows to split.
        fraction: about how much of the table to hold out, from 0 up to but not including 1.
        seed: picks the groups and the order of the test rows.
        seen: fingerprints that a saved prior was trained on. Their groups go to training.
    """
    if not 0 <= fraction < 1:
        raise InputError(f"`test_fraction` must be at least 0 and below 1, not {fraction}")
    group = table.group
    is_seen = seen_rows(table, np.zeros(0, np.uint64) if seen is None else seen)
    if fraction == 0 or is_seen.all():
        return np.arange(len(table)), np.arange(0)
    if not group.any():
        raise InputError(
            "too little data to hold any out: all rows are duplicates or linked into one group"
        )

    # Drawing lots by content makes the split independent of the order of the rows.
    lot = scramble(numbered(table.fingerprints) ^ hash_text([str(seed)]))
    target = max(1, round(fraction * len(table)))
    if table.time is None:
        in_test = _random_groups(group, lot, ~is_seen, min(target, len(table) - 1))
        in_training = ~in_test
    else:
        cut = _cut(table.time, target)
        in_test = (table.time > cut) & ~is_seen
        in_training = (max_by(group, table.time)[group] <= cut) | is_seen
        if not in_training.any():
            raise InputError("too little data: every group reaches into the held-out period")
    in_training &= is_seen | ~_twins_of(table, in_test)
    test = np.flatnonzero(in_test)
    return np.flatnonzero(in_training), test[np.argsort(scramble(lot[test]), kind="stable")]


def _twins_of(table: TaskTable | ItemTable, marks: np.ndarray) -> np.ndarray:
    """Marks the rows with the content, the name or the text of a marked one.

    What recurs in many groups is no duplicate, but a label such as "control", or a tie.
    """
    identities = [table.fingerprints]
    if isinstance(table, ItemTable) and table.text is not None:
        identities.append(table.text)
    twins = np.zeros(len(table), bool)
    for identity in identities:
        codes = np.unique(identity, return_inverse=True)[1]
        groups = np.bincount(np.unique([codes, table.group], axis=1)[0])
        twins |= np.isin(codes, codes[marks]) & (groups[codes] <= _MOST_GROUPS_OF_A_DUPLICATE)
    return twins


def seen_rows(table: TaskTable | ItemTable, fingerprints: np.ndarray) -> np.ndarray:
    """Marks the rows `[N]` of every group that has one of these fingerprints."""
    return np.isin(table.group, table.group[np.isin(table.fingerprints, fingerprints)])


def _random_groups(group: np.ndarray, lot: np.ndarray, free: np.ndarray, target: int) -> np.ndarray:
    """Marks whole groups of `free` rows: up to `target` rows, or else the smallest group."""
    sizes = np.bincount(group)
    rows = np.flatnonzero(free)
    drawn = group[rows[np.argsort(lot[rows])]]
    # One row speaks for each group, or large groups would be drawn first.
    labels, first = np.unique(drawn, return_index=True)
    group_lot = scramble(np.sort(lot[rows])[first] + np.uint64(1))
    # A group that would make up most of the test set is a last resort.
    queue = labels[np.lexsort((group_lot, sizes[labels] > target / 2))]

    chosen, room = [], target
    for label, size in zip(queue.tolist(), sizes[queue].tolist(), strict=True):
        if size <= room:
            chosen.append(label)
            room -= size
    return np.isin(group, chosen or queue[sizes[queue].argmin()])


def _cut(time: np.ndarray, target: int) -> float:
    """The time that leaves closest to `target` rows after it, and some on each side."""
    times, counts = np.unique(time, return_counts=True)
    if len(times) < 2:
        raise InputError("`columns.time`: all rows have the same time, so none is the latest")
    later = len(time) - np.cumsum(counts[:-1])
    return times[np.abs(later - target).argmin()]


def folds_of(
    table: TaskTable | ItemTable, count: int, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """`held_out_rows` for each of `count` folds of about equal size. Every group is in one."""
    sizes = np.bincount(table.group)
    if not 2 <= count <= len(sizes):
        raise InputError(f"`folds` must be between 2 and the table's {len(sizes):,} groups")
    if table.time is not None:
        raise InputError("`folds` would learn from the future: leave out that or `columns.time`")
    lot = scramble(numbered(table.fingerprints) ^ hash_text([str(seed)]))
    group_lot, fold, loads = np.zeros(len(sizes), np.uint64), np.zeros_like(sizes), np.zeros(count)
    np.add.at(group_lot, table.group, lot)
    for label in np.argsort(scramble(group_lot)).tolist():
        fold[label] = loads.argmin()
        loads[fold[label]] += sizes[label]
    order = np.argsort(scramble(lot))
    return [
        (np.flatnonzero(~in_test & ~_twins_of(table, in_test)), order[in_test[order]])
        for in_test in fold[table.group] == np.arange(count)[:, None]
    ]
