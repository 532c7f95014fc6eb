"""The policies that a log is asked about, from the many ways to name one."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.data.cells import listed
from jaxbandits.data.columns import Columns
from jaxbandits.data.described import read_features
from jaxbandits.data.formats import Source
from jaxbandits.data.logged import Logged
from jaxbandits.data.names import FRAME_INDEX, positions_of
from jaxbandits.data.sheet import Sheet
from jaxbandits.data.sources import open_sheet
from jaxbandits.live.bandit import Bandit
from jaxbandits.storage.model import Model
from jaxbandits.storage.model_file import load_model

DEFAULT_POLICIES = ("logging", "even_split", "each_arm", "learned")
_ROUNDING = 0.02  # By which written probabilities may miss a sum of 1.

Policies = Iterable[str | os.PathLike] | Mapping[str, Any]
"""Names and paths, or a policy in any form under each name of your own: see `evaluate`."""


class Target(NamedTuple):
    """A policy to value.

    Attributes:
        kind: What `probabilities` holds: `[1, K]` or `[N, K]` for "arms", `[N]` of the logged arm
            for "chance", and nothing for the rest.
        probabilities: See `kind`.
        untried: An arm that it may choose and that the log lacks.
    """

    kind: Literal["logging", "learned", "arms", "chance"]
    probabilities: np.ndarray = np.zeros(0)
    untried: str | None = None


def read_targets(policies: Policies, log: Logged, sheet: Sheet, seed: int) -> dict[str, Target]:
    """Each policy by the name of its row. `sheet` is the log's."""
    if not isinstance(policies, Mapping):
        policies = list(policies)
        if not all(isinstance(policy, str | os.PathLike) for policy in policies):
            raise InputError("`policies` needs a name for each of your own, as in {'mine': ...}")
        policies = {os.fspath(policy): policy for policy in policies}
    targets: dict[str, Target] = {}
    for name, policy in policies.items():
        if isinstance(policy, str) and policy == "each_arm":
            rows = zip(log.names, np.eye(len(log.names), dtype=bool), strict=True)
            targets |= {f"always:{arm}": Target("arms", row[None]) for arm, row in rows}
            continue
        try:
            targets[name] = _target(policy, log, sheet, seed)
        except InputError as error:
            raise InputError(f"policy {name!r}: {error}") from error
    if not targets:
        raise InputError("`policies` is empty")
    return targets


def _target(policy: Any, log: Logged, sheet: Sheet, seed: int) -> Target:
    if isinstance(policy, str | os.PathLike):
        return _named(os.fspath(policy), log, sheet, seed)
    if isinstance(policy, Model):
        return _of_arms(model_probabilities(policy, log, sheet, seed), log)
    if callable(policy):
        return _target(policy(dict(log.contexts)), log, sheet, seed)
    if isinstance(policy, Mapping):
        return _of_arms(policy, log)
    if hasattr(policy, "columns"):
        return _of_table(policy, log)
    array = np.asarray(policy)
    if array.shape == log.arms.shape and array.dtype.kind != "f":
        return _of_choices(array.astype(str), log)
    if array.ndim not in (1, 2) or array.shape[-1] != len(log.names):
        raise InputError(
            f"an array needs a column for each of {listed(log.names)}, not the shape {array.shape}"
        )
    return _of_arms(dict(zip(log.names, array.T, strict=True)), log)


def _named(name: str, log: Logged, sheet: Sheet, seed: int) -> Target:
    match name.partition(":"):
        case ("logging", "", ""):
            return Target("logging")
        case ("learned", "", ""):
            return Target("learned")
        case ("even_split", "", ""):
            return _of_arms(dict.fromkeys(log.names, 1 / len(log.names)), log)
        case ("always", ":", arm):
            return _of_arms({arm: 1}, log)
        case ("choices", ":", column):
            return _of_choices(sheet.labels(sheet.find(column, "policies")).values, log)
        case ("columns", ":", prefix):
            return _of_arms(_columns(sheet, prefix), log)
        case ("chance", ":", column):
            position = sheet.find(column, "policies")
            chances = sheet.numbers([position])[:, 0]
            sheet.refuse((chances < 0) | (chances > 1), [position], "is not a probability")
            return Target("chance", chances)
    if not Path(name).expanduser().is_file():
        raise InputError(
            f"is no file, and none of {', '.join(DEFAULT_POLICIES)}, "
            "always:ARM, choices:COLUMN, columns:PREFIX and chance:COLUMN"
        )
    if name.endswith(".safetensors"):
        return _target(load_model(name), log, sheet, seed)
    return _of_table(name, log)


def model_probabilities(model: Model, log: Logged, sheet: Sheet, seed: int) -> Mapping[str, Any]:
    """By arm, a probability or one per row: those with which a new `Bandit` would start."""
    encoding, items = model.encoding, {}
    if not encoding.arm_names:  # Each item is as its first row describes it.
        columns = read_features(sheet, (), encoding.features)
        if encoding.text and sheet.has(encoding.text_key):
            columns[encoding.text_key] = sheet.labels(sheet.find(encoding.text_key)).values
        firsts = np.unique(log.arms, return_index=True)[1]
        items = {
            name: {key: column[row] for key, column in columns.items()}
            for name, row in zip(log.names, firsts, strict=True)
        }
    bandit = Bandit(model, items, seed=seed)
    return bandit.probabilities(read_features(sheet, (), bandit.model.encoding.visitors) or None)


def _of_table(source: Source, log: Logged) -> Target:
    with open_sheet(source, Columns()) as sheet:
        return _of_arms(_columns(sheet, ""), log)


def _columns(sheet: Sheet, prefix: str) -> dict[str, np.ndarray]:
    """The columns whose names start so, by the rest of their names."""
    found = {
        name.removeprefix(prefix): sheet.numbers([position])[:, 0]
        for position, name in sheet.header.items()
        if name.startswith(prefix) and not FRAME_INDEX.fullmatch(name)
    }
    if not found:
        raise InputError(f"no column's name starts with {prefix!r}")
    return found


def _of_choices(choices: np.ndarray, log: Logged) -> Target:
    names, codes = np.unique(choices, return_inverse=True)
    arms = positions_of(names, log.names)
    if arms.min() < 0:
        return Target("arms", untried=str(names[arms.argmin()]))
    return Target("arms", arms[codes][:, None] == np.arange(len(log.names)))


def _of_arms(by_arm: Mapping[Any, Any], log: Logged) -> Target:
    """From each arm's probability, which is one number or one per row of the log."""
    try:
        columns = [np.atleast_1d(np.asarray(column, np.float64)) for column in by_arm.values()]
    except (TypeError, ValueError) as error:
        raise InputError(f"probabilities must be numbers: {error}") from error
    size = max(map(len, columns), default=1)
    table, total = np.zeros((size, len(log.names)), np.float32), np.zeros(size)
    names, untried = [str(name) for name in by_arm], None
    for name, arm, column in zip(names, positions_of(names, log.names), columns, strict=True):
        if column.shape not in ((1,), log.arms.shape):
            raise InputError(
                f"arm {name!r} has {column.size:,} probabilities for {len(log.arms):,} rows of log"
            )
        if (bad := ~((column >= 0) & (column <= 1 + _ROUNDING))).any():
            raise InputError(f"{column[bad][0]:g}, for arm {name!r}, is not a probability")
        total += column
        if arm >= 0:
            table[:, arm] += column
        elif column.any():
            untried = name
    if (bad := np.abs(total - 1) > _ROUNDING).any():
        raise InputError(
            f"the probabilities of data row {bad.argmax() + 1} sum to {total[bad][0]:.4g}, not 1"
        )
    table /= total[:, None]
    return Target("arms", table, untried)
