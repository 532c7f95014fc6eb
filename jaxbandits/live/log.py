"""From a log of rewards, and a list of candidates, to a `Bandit`."""

import dataclasses
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.columns import Columns
from jaxbandits.data.encoding import Encoding
from jaxbandits.data.grouping import Labels
from jaxbandits.data.outcomes import read_outcomes
from jaxbandits.data.reading import FRAME_INDEX, ID_NAME
from jaxbandits.data.sheet import TOTAL, Sheet
from jaxbandits.data.sources import open_sheet
from jaxbandits.live.bandit import Bandit


def read_candidates(bandit: Bandit, path: str | Path, overrides: Columns) -> list[str]:
    """The names of the arms on offer. Under a prior over items, they also join the bandit."""
    columns = _columns(bandit.model.encoding, overrides)
    with _open(bandit, path, columns) as sheet:
        arm = sheet.find(columns.arm or "", "arm")
        if not sheet.size:
            raise InputError("lists no arms")
        labels = sheet.labels(arm)
        repeats = np.ones(sheet.size, bool)
        repeats[np.unique(labels.codes, return_index=True)[1]] = False
        sheet.refuse(repeats, [arm], "is listed twice")
        _admit(bandit, sheet, arm, labels, columns)
        return labels.names[labels.codes].tolist()


def read_log(bandit: Bandit, path: str | Path, overrides: Columns, task: str | None = None) -> None:
    """Reports a log's rewards and pending pulls to the bandit. Items that it lacks join it."""
    columns = _columns(bandit.model.encoding, overrides)
    if bandit.half_life and columns.time is None:
        raise InputError("`half_life` needs `columns.time`")
    with _open(bandit, path, columns) as sheet:
        names_arms = not set(bandit.arms).isdisjoint(sheet.header.values())
        is_wide = names_arms and not sheet.has(columns.arm)
        needed = [] if is_wide else ["arm", "reward", "successes", "trials"]
        needed += ["task"] * bool(overrides.task) + ["time"] * bool(bandit.half_life)
        found = {role: sheet.find(name, role) for role, name in columns.named() if role in needed}
        if sheet.size:
            rows = _rows_of_task(sheet, columns, task)
            times = sheet.times(found["time"]) if bandit.half_life else None
            (_report_wide if is_wide else _report_long)(bandit, sheet, columns, rows, times)


def _columns(encoding: Encoding, overrides: Columns) -> Columns:
    """The training table's columns under any overrides, and plain names where it had none."""
    columns = encoding.columns
    if overrides.reward and columns.successes:
        columns = dataclasses.replace(columns, successes=None, trials=None)
    if encoding.arm_names:
        columns = dataclasses.replace(columns, task=columns.task or "task")
    given: dict[str, Any] = {
        role: name or None for role, name in overrides.named() if role != "features"
    }
    columns = dataclasses.replace(columns, **given)
    if overrides.successes and (overrides.reward or not columns.trials):
        raise InputError("`columns.successes` goes with `columns.trials`, not `columns.reward`")
    return dataclasses.replace(
        columns,
        arm=columns.arm or columns.text or "arm",
        reward=None if columns.successes else columns.reward or "reward",
    )


@contextmanager
def _open(bandit: Bandit, path: str | Path, columns: Columns) -> Iterator[Sheet]:
    with open_sheet(Path(path).expanduser(), Columns(), expected=columns) as sheet:
        if not any(re.fullmatch(TOTAL, name) for name in bandit.arms):  # An arm may be "average".
            sheet.refuse_totals()
        yield sheet


def _rows_of_task(sheet: Sheet, columns: Columns, task: str | None) -> np.ndarray:
    if not sheet.has(columns.task):
        if task is not None:
            raise InputError("`task` needs a column of tasks: name it with `columns.task`")
        return np.ones(sheet.size, bool)
    names, codes = sheet.labels(sheet.find(columns.task or ""))
    if task is None and len(names) > 1:
        raise InputError(f"holds {len(names):,} tasks, such as {names[0]!r}: pick one with `task`")
    return (names == (names[0] if task is None else task))[codes]


def _report_long(
    bandit: Bandit, sheet: Sheet, columns: Columns, rows: np.ndarray, times: np.ndarray | None
) -> None:
    arm = sheet.find(columns.arm or "")
    labels = sheet.labels(arm)
    _admit(bandit, sheet, arm, labels, columns)
    totals, trials, _, refuse = read_outcomes(sheet, columns)
    awaited, likelihood = np.isnan(totals), bandit.model.encoding.likelihood
    # A rate times its trials is a whole number, but for rounding.
    rounds = ~likelihood.is_possible(totals, trials) & (np.abs(totals - totals.round()) <= 1e-6)
    totals[rounds] = totals[rounds].round()
    impossible = ~(awaited | likelihood.is_possible(totals, trials))
    refuse(impossible, "reward", f"is impossible, since the prior is for {likelihood.description}")
    done = rows & ~awaited
    bandit.update_totals(
        labels.names.astype(object)[labels.codes[done]],  # The rows share their strings.
        totals[done],
        trials[done],
        times=None if times is None else times[done],
    )
    pending = np.bincount(labels.codes, trials * (rows & awaited))
    bandit.add_pending(dict(zip(labels.names, pending, strict=True)))


def _report_wide(
    bandit: Bandit, sheet: Sheet, columns: Columns, rows: np.ndarray, times: np.ndarray | None
) -> None:
    """Each filled cell of a column named after an arm is one reward."""
    others = {sheet.find(name) for _, name in columns.named() if sheet.has(name)}
    known = set(bandit.arms)
    others |= {
        column
        for column, name in sheet.header.items()
        if name not in known and (FRAME_INDEX.fullmatch(name) or ID_NAME.fullmatch(name))
    }
    arms = [column for column in sheet.header if column not in others]
    if unknown := [sheet.header[column] for column in arms if sheet.header[column] not in known]:
        raise InputError(f"column {unknown[0]!r} is not an arm that the prior knows")
    rewards = sheet.numbers(arms, allow_empty=True)
    row, column = np.nonzero(~np.isnan(rewards) & rows[:, None])
    names = [sheet.header[arms[index]] for index in column]
    bandit.update_totals(
        names, rewards[row, column], 1, times=None if times is None else times[row]
    )


def _admit(bandit: Bandit, sheet: Sheet, arm: int, labels: Labels, columns: Columns) -> None:
    """Adds the items that the bandit lacks, described by their last rows; refuses such arms."""
    known, encoding = set(bandit.arms), bandit.model.encoding
    is_new = np.array([name not in known for name in labels.names])
    if encoding.arm_names:
        sheet.refuse(is_new[labels.codes], [arm], "is not an arm that the prior knows")
    if not is_new.any():
        return
    described = {key: key for key in encoding.record_keys}
    if encoding.text is not None:
        described[encoding.text_key] = columns.text or encoding.text_key
    if absent := [name for name in described.values() if not sheet.has(name)]:
        sheet.refuse(
            is_new[labels.codes], [arm], f"is an unknown item, with no {absent[0]!r} to describe it"
        )
    last_row = np.zeros(len(labels.names), np.int64)
    np.maximum.at(last_row, labels.codes, np.arange(sheet.size))
    numeric = {feature.name for feature in encoding.features.numeric}

    def values(key: str) -> np.ndarray:
        column = sheet.find(described[key])
        if key in numeric:
            return sheet.numbers([column], allow_empty=True)[last_row, 0]
        names, codes = sheet.labels(column, allow_empty=True)
        return names[codes[last_row]]

    table = {key: values(key) for key in described}
    bandit.add_items(
        {labels.names[i]: {key: table[key][i] for key in table} for i in np.flatnonzero(is_new)}
    )
