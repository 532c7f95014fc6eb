"""A learned prior on a live problem: choose, and update, with named arms."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.core.policy import Arms, State
from jaxbandits.core.prior import Prior
from jaxbandits.live import steps
from jaxbandits.live.tally import Tally
from jaxbandits.rules.base import Rule
from jaxbandits.rules.gittins import Gittins
from jaxbandits.rules.thompson import Thompson
from jaxbandits.storage.model_file import Model, load_model

Items = Iterable[str] | Mapping[str, Mapping[str, Any]]
"""Names, or each name with its values of the prior's feature and text columns."""

DRAWS = 2000
MAX_BATCH = 10**12
MAX_ITEMS = 50_000  # Their `DRAWS` take 400 MB.
_MOST_LOTS = 2000  # A larger batch is assigned in this many equal lots.
_UNIFORM_SHARE = 0.01
_REWARDS_PER_REBUILD = 500  # So that rounding errors in a followed cache cannot add up.


class Choice(NamedTuple):
    """An arm, and the exact probability with which it was drawn."""

    arm: str
    propensity: float


class Bandit:
    """One live problem. Rewards go in, and beliefs come out, in the training table's unit.

    A chosen pull is pending until its reward is reported, so choices made before any reward
    returns still explore. Methods that take `available` choose among those names only.
    """

    def __init__(
        self,
        model: Model | str | Path,
        items: Items = (),
        *,
        horizon: int | None = None,
        rule: str | None = None,
        half_life: float | None = None,
        seed: int | None = None,
    ) -> None:
        """Starts with no rewards.

        Args:
            model: A model, or its file.
            items: For a prior over items, those on offer. A prior over tasks knows its arms.
            horizon: The pulls expected in all, if known.
            rule: "gittins" or "thompson"; by default the first, if the prior has marginals.
            half_life: A reward counts half as much for each such span of its `time`.
            seed: Makes the choices repeatable. By default every bandit draws afresh.
        """
        self.model = model if isinstance(model, Model) else load_model(model)
        self._prior = _live_prior(self.model)
        has_marginals = self._prior.provides("marginals")
        self.rule = rule or ("gittins" if has_marginals else "thompson")
        if self.rule not in ("gittins", "thompson"):
            raise InputError(f"the rule must be gittins or thompson, not {rule!r}")
        if self.rule == "gittins" and not has_marginals:
            raise InputError(f"gittins needs marginals, which a {self.model.kind} prior lacks")
        for name, value in (("horizon", horizon), ("half_life", half_life)):
            if value is not None and not 0 < value < np.inf:
                raise InputError(f"{name} must be positive, not {value}")
        if seed is not None and seed < 0:
            raise InputError(f"the seed must not be negative, as {seed} is")
        self.horizon, self._random = horizon, np.random.default_rng(seed)
        self._tally, self._positions = Tally(half_life), dict[str, int]()
        self._features = np.zeros((0, 0), np.float32)
        self._cache: Any = None
        if names := self.model.encoding.arm_names:
            self._append(names, np.zeros((len(names), 0), np.float32))
        self.add_items(items)

    @property
    def arms(self) -> list[str]:
        """The arms' names, in the order of `state`."""
        return list(self._positions)

    @property
    def half_life(self) -> float | None:
        """The span of time over which a reward loses half its weight, if any."""
        return self._tally.half_life

    @property
    def policy(self) -> Rule:
        """The pure policy behind the next choice."""
        if self.rule == "thompson":
            return Thompson(self._prior)
        # The rule counts rounds in the evidence, from which a half-life has removed some.
        forgotten = float(self._tally.pulls.sum() - self._tally.count.sum())
        return Gittins(self._prior, None if self.horizon is None else self.horizon - forgotten)

    @property
    def state(self) -> State:
        """The pure state behind the next choice, in the prior's standard unit."""
        return jax.device_put(self._snapshot(None)).state(self.policy)

    def add_items(self, items: Items) -> None:
        """Lets new items join. Each starts from the prior that its features give it."""
        names = _names(items)
        if not names:
            return
        if self.model.encoding.arm_names:
            raise InputError("this prior's arms are fixed: pass `available` to choose among some")
        name, count = Counter([*self._positions, *names]).most_common(1)[0]
        if count > 1:
            raise InputError(f"two items are named {name!r}")
        if (size := len(self._positions) + len(names)) > MAX_ITEMS:
            raise InputError(f"{size:,} items exceed {MAX_ITEMS:,}: leave out those that are over")
        records = list(items.values()) if isinstance(items, Mapping) else [{}] * len(names)
        self._append(names, self.model.encoding.record_features(names, records))

    def choose(self, available: Iterable[str] | None = None) -> str:
        """The arm to pull next."""
        position = steps.choose(self._seed(), self.policy, self._snapshot(available))
        return self._start([int(position)])[0]

    def choose_top(self, count: int, available: Iterable[str] | None = None) -> list[str]:
        """`count` different arms to pull together, first choice first."""
        snapshot = self._snapshot(available)
        if not 1 <= count <= (offered := int(snapshot.arms.available.sum())):
            raise InputError(f"cannot choose the top {count} of {offered} available arms")
        return self._start(steps.rank(self._seed(), self.policy, snapshot, count).tolist())

    def choose_batch(self, size: int, available: Iterable[str] | None = None) -> dict[str, int]:
        """How many of the next `size` pulls each arm gets; arms that get none are left out."""
        _check_batch(size)
        count = min(int(size), _MOST_LOTS)
        lots = size // count + (np.arange(count) < size % count)
        arms = steps.split(
            self._seed(), self.policy, self._snapshot(available), lots.astype(np.float32)
        )
        return self._start_batch(np.bincount(arms, lots, len(self._positions)))

    def choose_with_propensity(self, available: Iterable[str] | None = None) -> Choice:
        """An arm drawn at random, as `choose_batch_with_propensities` draws each of its own."""
        pulls, propensities = self.choose_batch_with_propensities(1, available)
        (arm,) = pulls
        return Choice(arm, propensities[arm])

    def choose_batch_with_propensities(
        self, size: int, available: Iterable[str] | None = None
    ) -> tuple[dict[str, int], dict[str, float]]:
        """(pulls, propensities) by arm, from Thompson sampling whatever the bandit's rule.

        Arms are drawn from their estimated probabilities of being best, with 1% spread evenly so
        that none is impossible. The propensities are therefore exact, not estimates.
        """
        _check_batch(size)
        snapshot = self._snapshot(available)
        best, offered = self._beliefs(snapshot)[-1], np.asarray(snapshot.arms.available)
        shares = (1 - _UNIFORM_SHARE) * best / best.sum() + _UNIFORM_SHARE * offered / offered.sum()
        pulls = np.zeros(len(shares))
        pulls[offered] = self._random.multinomial(int(size), shares[offered])
        return self._start_batch(pulls), dict(zip(self.arms, shares.tolist(), strict=True))

    def update(self, arm: str, reward: float, *, time: float | None = None) -> None:
        """Reports one reward. It may be late, out of order, or for a pull chosen elsewhere."""
        self.update_totals([arm], [reward], [1], times=None if time is None else [time])

    def update_totals(
        self,
        arms: Iterable[str],
        totals: ArrayLike,
        trials: ArrayLike,
        *,
        times: ArrayLike | None = None,
    ) -> None:
        """Reports rows of summed rewards, such as clicks with their views. All or none are kept."""
        names, encoding = _names(arms), self.model.encoding
        positions = self._find(names)
        totals, trials = _column("rewards", totals, names), _column("trials", trials, names)
        _refuse((trials < 0) | (trials % 1 != 0), names, trials, "is not a number of trials")
        _refuse((trials == 0) & (totals != 0), names, totals, "is a reward from no trials")
        if encoding.is_binary:
            impossible = (totals < 0) | (totals > trials) | (totals % 1 != 0)
            _refuse(impossible, names, totals, "is impossible when each reward is 0 or 1")
        standard = encoding.unit.standardize(totals, trials)
        is_absurd = np.abs(standard) > 1e9 * trials
        _refuse(is_absurd, names, totals, "is over a billion times the history's spread")
        if self.half_life is not None and times is None:
            raise InputError("with a half-life, every reward needs its time")
        times = None if times is None else _column("times", times, names)
        self._cache = self._cache_after(positions, standard, trials)
        self._tally.add(positions, standard, trials, times)

    def add_pending(self, pulls: Mapping[str, float]) -> None:
        """Reports pulls that were chosen elsewhere and have no reward yet."""
        names = list(pulls)
        counts = _column("pending pulls", list(pulls.values()), names)
        _refuse((counts < 0) | (counts % 1 != 0), names, counts, "is not a number of pulls")
        self._tally.pending[self._find(names)] += counts

    def summary(
        self, available: Iterable[str] | None = None, level: float = 0.9
    ) -> list[dict[str, Any]]:
        """A row per available arm: pulls, posterior mean, interval and chance of being best."""
        if not 0 < level < 1:
            raise InputError(f"the interval's level must be between 0 and 1, not {level}")
        snapshot, encoding = self._snapshot(available), self.model.encoding
        beliefs = self._beliefs(snapshot, level)
        values = encoding.unit.restore(beliefs[:3])
        if encoding.is_binary:  # A Gaussian prior does not know where rates end.
            values = values.clip(0, 1)
        low, high = np.sort(values[1:], axis=0)  # Minimizing swaps the ends.
        columns = {
            "arm": np.array(self.arms, object),
            "pulls": self._tally.pulls.astype(np.int64),
            "pending": self._tally.pending.astype(np.int64),
            "mean": values[0],
            "low": low,
            "high": high,
            "p_best": beliefs[-1].round(6),
        }
        offered = np.asarray(snapshot.arms.available)
        rows = zip(*(column[offered].tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def _beliefs(self, snapshot: steps.Snapshot, level: float = 0.9) -> np.ndarray:
        """The fields of `steps.Beliefs` as `[4, K]` float64."""
        snapshot = snapshot._replace(pending=None, cache=None)  # Unused, so compile only once.
        beliefs = steps.beliefs(self._seed(), self._prior, snapshot, DRAWS, level)
        return np.array(beliefs, np.float64)

    def _cache_after(self, positions: np.ndarray, totals: np.ndarray, trials: np.ndarray) -> Any:
        """The prior's cache after these rewards, or None unless they are one that it can follow."""
        can_follow = self.half_life is None and self._prior.provides("update_cache")
        if not (can_follow and trials.tolist() == [1]):
            return None
        snapshot = self._snapshot(None)._replace(pending=None)
        if self._tally.pulls.sum() % _REWARDS_PER_REBUILD == 0:
            snapshot = snapshot._replace(cache=None)
        return steps.cache_after(
            self._prior, snapshot, np.int32(positions[0]), np.float32(totals[0])
        )

    def _seed(self) -> np.ndarray:
        return self._random.integers(2**32, size=2, dtype=np.uint32)

    def _append(self, names: Iterable[str], features: np.ndarray) -> None:
        self._features = np.vstack([self._features, features]) if self._positions else features
        self._positions |= {
            name: position for position, name in enumerate(names, len(self._positions))
        }
        self._tally.grow(len(features))
        self._cache = None

    def _find(self, names: Iterable[str]) -> np.ndarray:
        try:
            return np.array([self._positions[name] for name in names], np.int64)
        except KeyError as error:
            raise InputError(f"unknown arm {error.args[0]!r}") from None

    def _snapshot(self, available: Iterable[str] | None) -> steps.Snapshot:
        offered = np.full(len(self._positions), available is None)
        offered[self._find(_names(() if available is None else available))] = True
        if not offered.any():
            raise InputError("no arm is on offer")
        tally = self._tally
        # Evidence that has faded to nothing would underflow in float32.
        count, total = np.where(tally.count > 1e-9, [tally.count, tally.total], 0).astype(
            np.float32
        )
        pending = tally.pending.astype(np.float32) if tally.pending.any() else None
        # Host arrays go straight into the compiled steps, which is quicker than sending them first.
        arms = Arms(self._features, offered)  # type: ignore[arg-type]
        return steps.Snapshot(arms, count, total, pending, self._cache)  # type: ignore[arg-type]

    def _start(self, positions: list[int]) -> list[str]:
        self._tally.pending[positions] += 1
        names = self.arms
        return [names[position] for position in positions]

    def _start_batch(self, pulls: np.ndarray) -> dict[str, int]:
        self._tally.pending += pulls
        return {name: int(count) for name, count in zip(self.arms, pulls, strict=True) if count}


def _live_prior(model: Model) -> Prior:
    if not isinstance(model.prior, Prior) or model.kind == "transformer":
        raise InputError(
            f"a {model.kind} model cannot decide from summed rewards: train --model=mixture_nn"
        )
    if model.problem is not None and not model.encoding.arm_names:
        raise InputError(
            f"the prior is for the built-in {model.problem}, whose features have no names"
        )
    return jax.device_put(model.prior)


def _names(names: Iterable[str]) -> list[str]:
    if isinstance(names, str):
        raise InputError(f"give a list of names, not the one string {names!r}")
    return list(names)


def _check_batch(size: int) -> None:
    if not 1 <= size <= MAX_BATCH or size % 1:
        raise InputError(f"a batch is a whole number of pulls up to {MAX_BATCH:,}, not {size:,}")


def _column(what: str, values: ArrayLike, names: list[str]) -> np.ndarray:
    try:
        column = np.broadcast_to(np.asarray(values, np.float64), (len(names),))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be one number for each of the {len(names)} rows") from error
    _refuse(~np.isfinite(column), names, column, f"is not finite, as {what} must be")
    return column


def _refuse(bad: np.ndarray, names: list[str], values: np.ndarray, problem: str) -> None:
    if bad.any():
        raise InputError(f"arm {names[bad.argmax()]!r}: {values[bad.argmax()]:.15g} {problem}")
