"""From a log of rewards, and a list of candidates, to a `Bandit`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.likelihoods.base import Reports
from jaxbandits.core.likelihoods.bernoulli import Binary
from jaxbandits.core.likelihoods.revenue import Revenue
from jaxbandits.data.cells import counted
from jaxbandits.data.columns import Columns
from jaxbandits.data.described import read_features
from jaxbandits.data.encoding import Encoding
from jaxbandits.data.formats import Source
from jaxbandits.data.grouping import Labels
from jaxbandits.data.names import FRAME_INDEX, ID_NAME, folded, positions_of
from jaxbandits.data.outcomes import read_outcomes
from jaxbandits.data.sheet import Sheet
from jaxbandits.data.sources import open_sheet
from jaxbandits.data.totals import amounts, drop_total_rows, drop_totals_of_outcomes
from jaxbandits.data.wide import only_arms
from jaxbandits.live.bandit import Bandit
from jaxbandits.live.log_columns import expected_columns, found_columns


class _Pulls(NamedTuple):
    """The rows of a log that have rewards, and the other pulls by arm."""

    arms: np.ndarray
    reports: Reports
    times: np.ndarray | None
    failed: dict[str, int]
    pending: dict[str, int]
    overdue: dict[str, int]
    contexts: dict[str, np.ndarray] | None = None


def candidates_and_notes(
    bandit: Bandit, source: Source, overrides: Columns
) -> tuple[list[str], list[str]]:
    """The names of the arms on offer, and notes. Under a prior over items, they join the bandit."""
    columns = expected_columns(bandit.model.encoding, overrides)
    with open_sheet(source, Columns(), expected=columns) as sheet:
        arm = sheet.find(columns.arm or "", "arm")
        if not sheet.size:
            raise InputError("lists no arms")
        drop_total_rows(sheet, arm, amounts(sheet, but=arm), keep=bandit.arms)
        labels = _arm_names(bandit, sheet, arm, columns)
        sheet.refuse(labels.repeats(), [arm], "is listed twice")
        _admit(bandit, sheet, arm, labels, columns)
        return labels.names[labels.codes].tolist(), list(sheet.notes)


def read_log(
    bandit: Bandit,
    source: Source,
    overrides: Columns,
    task: str | None = None,
    window: float | None = None,
) -> list[str]:
    """Reports a log's pulls to the bandit, with any items that it lacks, and returns notes."""
    columns = expected_columns(bandit.model.encoding, overrides)
    with open_sheet(source, Columns(), expected=columns) as sheet:
        columns = found_columns(sheet, columns, overrides, set(bandit.arms))
        if bandit.half_life and columns.time is None:
            raise InputError("`half_life` needs `columns.time`")
        names_arms = (positions_of(sheet.header.values(), bandit.arms) >= 0).any()
        is_wide = names_arms and not sheet.has(columns.arm) and not columns.contexts
        needed = ["task", "time"] + (
            [] if is_wide else ["arm", "reward", "successes", "total", "trials"]
        )
        found = {role: sheet.find(name, role) for role, name in columns.named() if role in needed}
        if not sheet.size:
            return list(sheet.notes)
        if not is_wide:
            drop_totals_of_outcomes(sheet, replace(columns, task=None), keep=bandit.arms)
        elif window is not None or sheet.has(columns.trials):
            raise InputError(
                "a log with a column per arm takes no trials and no `conversion_window`"
            )
        arms = _wide_arms(bandit, sheet, columns) if is_wide else {}
        rows = _rows_of_task(sheet, columns, task)
        times = sheet.times(found["time"]) if columns.time else None
        if is_wide:
            pulls = _wide_pulls(sheet, arms, rows, times)
        else:
            pulls = _long_pulls(bandit, sheet, columns, rows, times, window)
    # Only now, with the sheet closed, does a long log leave room in memory for the bandit's work.
    del times
    totals, trials, orders, squares = pulls.reports
    bandit.update_totals(
        pulls.arms,
        totals,
        trials,
        contexts=pulls.contexts,
        times=pulls.times,
        orders=orders,
        squares=squares,
    )
    for name, count in pulls.failed.items():
        bandit.fail(name, count)
    bandit.add_pending(pulls.pending, pulls.overdue)
    return list(sheet.notes)


def _arm_names(bandit: Bandit, sheet: Sheet, arm: int, columns: Columns) -> Labels:
    """Spelled as the bandit has them. Headlines that differ in their capitals are different."""
    is_text = bandit.model.encoding.text is not None and columns.text == columns.arm
    return sheet.labels(arm) if is_text and not bandit.arms else sheet.names(arm, bandit.arms)


def _rows_of_task(sheet: Sheet, columns: Columns, task: str | None) -> np.ndarray:
    if columns.task is None:
        if task is not None:
            raise InputError("`task` needs a column of tasks: name it with `columns.task`")
        return np.ones(sheet.size, bool)
    names, codes = sheet.labels(sheet.find(columns.task))
    alike = np.array([folded(name) for name in names])
    if task is None and len(set(alike)) > 1:
        raise InputError(
            f"column {columns.task!r} holds {len(names):,} tasks, such as {names[0]!r}: "
            "pick one with `task`, or pool them with an empty `columns.task`"
        )
    rows = (alike == folded(names[0] if task is None else task))[codes]
    sheet.left_out += [f"{counted(np.sum(~rows), 'row')} of other tasks"] * (not rows.all())
    return rows


def _long_pulls(
    bandit: Bandit,
    sheet: Sheet,
    columns: Columns,
    rows: np.ndarray,
    times: np.ndarray | None,
    window: float | None,
) -> _Pulls:
    arm, encoding = sheet.find(columns.arm or ""), bandit.model.encoding
    names, codes = labels = _arm_names(bandit, sheet, arm, columns)
    _admit(bandit, sheet, arm, labels, columns, rows)
    outcomes = read_outcomes(sheet, columns, times, window)
    (totals, trials, *_), likelihood = outcomes.reports, encoding.likelihood
    # A rate times its trials is a whole number, but for rounding.
    rounds = ~likelihood.is_possible(totals, trials) & (np.abs(totals - totals.round()) <= 1e-6)
    totals[rounds] = totals[rounds].round()
    impossible = ~(np.isnan(totals) | likelihood.is_possible(totals, trials))
    outcomes.refuse(
        impossible, "reward", f"is impossible, since the prior is for {likelihood.description}"
    )
    if columns.reward and columns.trials:
        _refuse_totals_as_means(encoding, outcomes.reports, columns.reward)

    if window is None and isinstance(likelihood, Binary | Revenue):
        owner = np.where(rows, codes, len(names))
        is_held = outcomes.only_successes(owner, isinstance(likelihood, Binary))
        totals[is_held[owner]] = np.nan
        sheet.remarks += [
            f"Only the successes of {name!r} are filled in, so all its rows count as pending. "
            "Write 0 for the others, or give a conversion window."
            for name in names[np.flatnonzero(is_held[: len(names)])]
        ]
    done, awaited = rows & ~np.isnan(totals), rows & outcomes.awaited

    contexts = read_features(sheet, (), encoding.visitors)

    def by_arm(pulls: np.ndarray) -> dict[str, int]:
        return {
            name: int(count)
            for name, count in zip(names, np.bincount(codes, pulls), strict=True)
            if count
        }

    return _Pulls(
        names.astype(object)[codes[done]],  # The rows share their strings.
        outcomes.reports.take(done),
        None if times is None else times[done],
        failed=by_arm(trials * (rows & outcomes.failed)),
        pending=by_arm(trials * awaited),
        overdue=by_arm(_overdue(codes, done, awaited, times)),
        contexts={name: contexts.pop(name)[done] for name in list(contexts)} or None,
    )


def _overdue(
    codes: np.ndarray, done: np.ndarray, awaited: np.ndarray, times: np.ndarray | None
) -> np.ndarray:
    """Marks the awaited rows since their arm last answered, if another arm has answered since.

    Rows without times may have been sorted, so their order counts only for an arm with no answer.
    """
    order = np.arange(len(codes)) if times is None else times
    last = np.full(codes.max() + 1, -np.inf)
    np.maximum.at(last, codes[done], order[done])
    since = np.where(np.isinf(last), last, np.inf) if times is None else last
    is_silent = awaited & (order > since[codes])
    return is_silent & np.isin(codes, codes[is_silent & (order < last.max())])


def _refuse_totals_as_means(encoding: Encoding, reports: Reports, name: str) -> None:
    totals, trials = reports.take(
        (reports.totals != 0) & np.isfinite(reports.totals) & (reports.trials > 1)
    )[:2]
    as_means, as_totals = (np.abs(encoding.unit.standardize(totals / trials**n)) for n in (1, 2))
    if len(totals) and np.median(as_means) > 30 and np.median(as_totals) < 10:
        raise InputError(
            f"column {name!r} is like the history's only if it holds totals, but `columns.reward` "
            "is for means: name it with `columns.total`"
        )


def _wide_arms(bandit: Bandit, sheet: Sheet, columns: Columns) -> dict[int, str]:
    """The arm of each column that holds rewards."""
    known, others = bandit.arms, {sheet.find(n) for _, n in columns.named() if sheet.has(n)}
    found = dict(zip(sheet.header, positions_of(sheet.header.values(), known), strict=True))
    others |= {
        column
        for column, name in sheet.header.items()
        if found[column] < 0 and (FRAME_INDEX.fullmatch(name) or ID_NAME.fullmatch(name))
    }
    arms = [column for column in sheet.header if column not in others]
    arms = only_arms(sheet, arms, min(others or arms), known)
    if unknown := [sheet.header[column] for column in arms if found[column] < 0]:
        raise InputError(f"column {unknown[0]!r} is not an arm that the prior knows")
    return {column: known[found[column]] for column in arms}


def _wide_pulls(
    sheet: Sheet, arms: dict[int, str], rows: np.ndarray, times: np.ndarray | None
) -> _Pulls:
    """Each filled cell of a column named after an arm is one reward."""
    rewards = sheet.numbers(list(arms), allow_empty=True)
    row, column = np.nonzero(~np.isnan(rewards) & rows[:, None])
    names = np.array(list(arms.values()), object)[column]
    reports = Reports(rewards[row, column], np.ones(len(row)))
    return _Pulls(names, reports, None if times is None else times[row], {}, {}, {})


def _admit(
    bandit: Bandit,
    sheet: Sheet,
    arm: int,
    labels: Labels,
    columns: Columns,
    rows: np.ndarray | None = None,
) -> None:
    """Adds the items that the bandit lacks, described by their last rows; refuses such arms."""
    known, encoding = set(bandit.arms), bandit.model.encoding
    is_new = np.array([name not in known for name in labels.names])
    if rows is not None:  # Another task's items are not this one's.
        is_new &= np.bincount(labels.codes, rows) > 0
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
            return sheet.rewards(column)[last_row]
        names, codes = sheet.labels(column, allow_empty=True)
        return names[codes[last_row]]

    table = {key: values(key) for key in described}
    bandit.add_items(
        {labels.names[i]: {key: table[key][i] for key in table} for i in np.flatnonzero(is_new)}
    )
