"""A log of single decisions: each row's context, arm, propensity and reward."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.described import read_features
from jaxbandits.data.sheet import Sheet

MAX_ARMS = 5000
MAX_CELLS = 100_000_000  # Rows times arms: a prediction for each takes 400 MB.


class Logged(NamedTuple):
    """All arrays are `[N]`.

    Attributes:
        names: Of the arms, sorted; by value, if they are all whole numbers.
        arms: Each row's position in `names`.
        rewards: NaN where there is none.
        propensities: As logged, possible or not; NaN where there is none.
        contexts: By column, float64 with NaN for empty cells, or else strings.
    """

    names: list[str]
    arms: np.ndarray
    rewards: np.ndarray
    propensities: np.ndarray
    contexts: dict[str, np.ndarray]


def read_logged(
    sheet: Sheet, arm: str, reward: str, propensity: str | None, contexts: Sequence[str]
) -> Logged:
    """The columns of these names. With no `propensity`, any that is called so."""
    if not sheet.size:
        raise InputError("has no rows under its header")
    named = {"arm": arm, "reward": reward}
    if propensity or sheet.has("propensity"):
        named["propensity"] = propensity or "propensity"
    roles: dict[int, str] = {}
    for role, name in [*named.items(), *(("context", name) for name in contexts)]:
        if (first := roles.setdefault(sheet.find(name, role), role)) != role:
            raise InputError(f"`{first}_column` and `{role}_column` both name {name!r}")
    column = {role: position for position, role in roles.items()}

    names, arms = sheet.names(column["arm"])
    if len(names) > MAX_ARMS:
        raise InputError(f"{len(names):,} arms exceed {MAX_ARMS:,}: check `arm_column`")
    if sheet.size * len(names) > MAX_CELLS:
        raise InputError(
            f"{sheet.size:,} rows times {len(names):,} arms exceed {MAX_CELLS:,}: "
            "evaluate a sample of the rows"
        )
    if all(re.fullmatch(r"-?\d+(\.0+)?", name) for name in names):
        order = np.argsort([float(name) for name in names], kind="stable")
        names, arms = names[order], np.argsort(order)[arms]
    sheet.take_failures(column["reward"])
    return Logged(
        [str(name) for name in names],
        arms,
        sheet.rewards(column["reward"]),
        sheet.rewards(column["propensity"])
        if "propensity" in column
        else np.full(sheet.size, np.nan),
        read_features(sheet, contexts),
    )
