"""Which column of a log is which. None that would change the answer is passed over."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from jaxbandits.core.errors import InputError
from jaxbandits.data.cells import listed
from jaxbandits.data.columns import Columns, argument
from jaxbandits.data.encoding import Encoding
from jaxbandits.data.names import folded
from jaxbandits.data.sheet import Sheet

_TRIALS = r"n|counts?|pulls|samples|sessions|users|views|visitors|visits|impressions"
_TASKS = r"(task|shop|store|site|test|experiment|data ?set|market|tenant)s?([ _]?(id|name))?"
_TIMES = r"date|day|hour|week|month|period|timestamp"


def expected_columns(encoding: Encoding, overrides: Columns) -> Columns:
    """The training table's columns under any overrides, and plain names where it had none."""
    columns = encoding.columns
    if overrides.reward or overrides.successes or overrides.total:
        trials = None if overrides.reward and not columns.reward else columns.trials
        columns = replace(columns, reward=None, successes=None, total=None, trials=trials)
    given: dict[str, Any] = {
        role: name or None
        for role, name in overrides.named()
        if role not in ("features", "context")
    }
    contexts = tuple(encoding.visitors.names)
    if overrides.contexts and set(map(folded, overrides.contexts)) != set(map(folded, contexts)):
        trained = f"the contexts {listed(contexts)}" if contexts else "no contexts"
        raise InputError(f"`columns.context` must be as in training, which had {trained}")
    columns = replace(columns, **given, context=contexts or None)
    sums = "successes" if columns.successes else "total" if columns.total else None
    if sums and (overrides.reward or not columns.trials):
        raise InputError(f"{argument(sums)} goes with `columns.trials`, not `columns.reward`")
    return replace(
        columns,
        arm=columns.arm or columns.text or "arm",
        reward=None if sums else columns.reward or "reward",
    )


def found_columns(
    sheet: Sheet, columns: Columns, overrides: Columns, arms: Collection[str]
) -> Columns:
    """`columns` as this log has them, with those that its other columns evidently are.

    A role that an override names, or drops with an empty name, is left as it is.
    """
    if columns.contexts and overrides.arm is None and not sheet.has(columns.arm):
        columns = replace(columns, arm="arm")  # As `decide` writes it.
    taken = {folded(name) for role, name in columns.named() if role != "group"}
    taken |= set(map(folded, arms))
    spare = {i: name for i, name in sheet.header.items() if folded(name) not in taken}

    def named(pattern: str) -> list[str]:
        return [name for name in spare.values() if re.fullmatch(pattern, folded(name))]

    if overrides.trials is None and columns.trials is None:
        columns = replace(columns, trials=next(iter(named("trials")), None))
        if columns.trials is None and (doubtful := named(_TRIALS)):
            raise InputError(
                f"column {doubtful[0]!r} may count the trials of each row: "
                "name it with `columns.trials`, or give that an empty name"
            )
    if overrides.task is None and not sheet.has(columns.task):
        group = [name for name in spare.values() if folded(name) == folded(columns.group or "\0")]
        tasks = [*group, *named(_TASKS)]
        columns = replace(columns, task=next(iter(tasks), None))
    if overrides.time is None and not sheet.has(columns.time):
        times = [name for i, name in spare.items() if sheet.is_dates(i)]
        times = times or named(_TIMES)
        if len(times) > 1:
            raise InputError(
                f"columns {listed(times)} all hold times: pick one with `columns.time`"
            )
        columns = replace(columns, time=next(iter(times), None))
    if columns.total and overrides.orders is None:
        columns = replace(
            columns,
            orders=columns.orders
            if sheet.has(columns.orders)
            else next(iter(named("orders")), None),
        )
    if overrides.squares is None and not sheet.has(columns.squares):
        columns = replace(columns, squares=None)
    return columns if columns.total else replace(columns, orders=None, squares=None)
