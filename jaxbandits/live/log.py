"""From a log of rewards, and a list of candidates, to a `Bandit`."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from jaxbandits.data.columns import Columns
from jaxbandits.data.encoding import Encoding
from jaxbandits.data.grouping import Labels
from jaxbandits.data.reading import FRAME_INDEX, ID_NAME, read_outcomes
from jaxbandits.data.sheet import Sheet, open_sheet
from jaxbandits.errors import InputError
from jaxbandits.live.bandit import Bandit


def log_columns(encoding: Encoding, overrides: Columns) -> Columns:
    """The training table's columns, or `arm` and `reward` if it had none, under any overrides."""
    given = {role: name for role, name in overrides.named() if role != "features"}
    columns = encoding.columns
    if given.keys() & {"reward", "successes"}:
        columns = dataclasses.replace(columns, reward=None, successes=None, trials=None)
    columns = dataclasses.replace(columns, **given)  # type: ignore[arg-type]
    return dataclasses.replace(
        columns,
        arm=columns.arm or columns.text or "arm",
        reward=None if columns.successes else columns.reward or "reward",
    )


def read_candidates(bandit: Bandit, path: str | Path, columns: Columns) -> list[str]:
    """The names of the arms on offer. Under a prior over items, they also join the bandit."""
    with open_sheet(Path(path).expanduser(), Columns(), expected=columns) as sheet:
        if not sheet.size:
            raise InputError("lists no arms")
        arm = sheet.find(columns.arm or "", "arm")
        labels = sheet.labels(arm)
        repeats = np.ones(sheet.size, bool)
        repeats[np.unique(labels.codes, return_index=True)[1]] = False
        sheet.refuse(repeats, [arm], "is listed twice")
        _admit(bandit, sheet, arm, labels, columns)
        return labels.names[labels.codes].tolist()


def read_log(bandit: Bandit, path: str | Path, columns: Columns, task: str | None = None) -> None:
    """Reports a log's rewards and pending pulls to the bandit. Items that it lacks join it."""
    with open_sheet(Path(path).expanduser(), Columns(), expected=columns) as sheet:
        is_wide = not sheet.has(columns.arm) and any(
            name in bandit.arms for name in sheet.header.values()
        )
        if not is_wide:
            for role in ("arm", "reward", "successes"):
                if name := getattr(columns, role):
                    sheet.find(name, role)
        if not sheet.size:
            return
        rows = _rows_of_task(sheet, columns, task)
        times = sheet.times(sheet.find(columns.time or "", "time")) if bandit.half_life else None
        (_report_wide if is_wide else _report_long)(bandit, sheet, columns, rows, times)


def _rows_of_task(sheet: Sheet, columns: Columns, task: str | None) -> np.ndarray:
    if not sheet.has(columns.task):
        if task is not None:
            raise InputError("--task needs a column of tasks: name it with --task_column")
        return np.ones(sheet.size, bool)
    names, codes = sheet.labels(sheet.find(columns.task or ""))
    if task is None and len(names) > 1:
        raise InputError(f"holds {len(names):,} tasks, such as {names[0]!r}: pick one with --task")
    return (names == (names[0] if task is None else task))[codes]


def _report_long(
    bandit: Bandit, sheet: Sheet, columns: Columns, rows: np.ndarray, times: np.ndarray | None
) -> None:
    arm = sheet.find(columns.arm or "")
    labels = sheet.labels(arm)
    _admit(bandit, sheet, arm, labels, columns)
    totals, trials, _, refuse = read_outcomes(sheet, columns)
    if bandit.model.encoding.is_binary and columns.successes is None:
        impossible = (totals < 0) | (totals > trials) | (np.abs(totals - totals.round()) > 1e-6)
        refuse(impossible, "reward", "is impossible, since the prior is for rewards of 0 or 1")
        totals = totals.round()
    awaited = np.isnan(totals)
    done = rows & ~awaited
    bandit.update_totals(
        labels.names[labels.codes[done]],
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
    described = {
        feature.name: feature.name
        for feature in (*encoding.features.numeric, *encoding.features.categorical)
    }
    if encoding.text is not None:
        described[encoding.text_key] = columns.text or encoding.text_key
    if absent := [name for name in described.values() if not sheet.has(name)]:
        sheet.refuse(
            is_new[labels.codes], [arm], f"is an unknown item, with no {absent[0]!r} to describe it"
        )
    last_row = np.zeros(len(labels.names), np.int64)
    np.maximum.at(last_row, labels.codes, np.arange(sheet.size))
    numeric = {feature.name for feature in encoding.features.numeric}

    def values(key: str) -> Any:
        column = sheet.find(described[key])
        if key in numeric:
            return sheet.numbers([column], allow_empty=True)[last_row, 0]
        names, codes = sheet.labels(column, allow_empty=True)
        return names[codes[last_row]]

    table = {key: values(key) for key in described}
    bandit.add_items(
        {labels.names[i]: {key: table[key][i] for key in table} for i in np.flatnonzero(is_new)}
    )
