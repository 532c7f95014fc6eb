"""A learned prior on a live problem: choose, and update, with named arms."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.core.errors import InputError, check_positive
from jaxbandits.core.policy import State
from jaxbandits.core.prior import Prior
from jaxbandits.evaluation.reports import Row
from jaxbandits.live import checks, steps
from jaxbandits.live.beliefs import belief_rows, beliefs
from jaxbandits.live.roster import Items, Roster, name_list
from jaxbandits.live.tally import Tally
from jaxbandits.priors.catalog import PRIORS
from jaxbandits.rules.base import Rule
from jaxbandits.rules.gittins import Gittins
from jaxbandits.rules.thompson import Thompson
from jaxbandits.storage.model import Model
from jaxbandits.storage.model_file import load_model

MAX_BATCH = 10**12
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
            raise InputError(f"`rule` must be gittins or thompson, not {rule!r}")
        if self.rule == "gittins" and not has_marginals:
            raise InputError(f"gittins needs marginals, which a {self.model.kind} prior lacks")
        check_positive(horizon=horizon, half_life=half_life)
        if seed is not None and seed < 0:
            raise InputError(f"`seed` must not be negative, as {seed} is")
        self.horizon, self._random = horizon, np.random.default_rng(seed)
        self._roster = Roster(self.model.encoding)
        self._tally = Tally(self._prior.likelihood, half_life, len(self._roster.names))
        self._cache: object = None
        self.add_items(items)

    @property
    def arms(self) -> list[str]:
        """The arms' names, in the order of `state`."""
        return list(self._roster.names)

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
        horizon = None if self.horizon is None else self.horizon - forgotten
        return Gittins(self._prior, horizon, self.model.encoding.likelihood.kappa)

    @property
    def state(self) -> State:
        """The pure state behind the next choice, in the prior's standard unit."""
        return jax.device_put(self._snapshot(None)).state(self.policy)

    def add_items(self, items: Items) -> None:
        """Lets new items join. Each starts from the prior that its features give it."""
        if joined := self._roster.add(items):
            self._tally.grow(joined)
            self._cache = None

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
        return self._start_batch(np.bincount(arms, lots, len(self._roster.names)))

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
        best, offered = (
            beliefs(self._seed(), self._prior, snapshot).best,
            np.asarray(snapshot.arms.available),
        )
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
        names = name_list(arms)
        positions = self._roster.find(names)
        totals, trials = checks.standard_rewards(self.model.encoding, names, totals, trials)
        if self.half_life is not None and times is None:
            raise InputError("with a `half_life`, every reward needs its time")
        times = None if times is None else checks.numbers("times", times, names)
        self._cache = self._cache_after(positions, totals, trials)
        self._tally.add(positions, totals, trials, times)

    def add_pending(self, pulls: Mapping[str, float]) -> None:
        """Reports pulls that were chosen elsewhere and have no reward yet."""
        counts = checks.counts("pulls", list(pulls.values()), list(pulls))
        self._tally.pending[self._roster.find(pulls)] += counts

    def summary(self, available: Iterable[str] | None = None, level: float = 0.9) -> list[Row]:
        """A row per available arm: pulls, posterior mean, interval and chance of being best."""
        if not 0 < level < 1:
            raise InputError(f"`level` must be between 0 and 1, not {level}")
        snapshot = self._snapshot(available)
        believed = beliefs(self._seed(), self._prior, snapshot, level)
        rows = belief_rows(self.arms, self._tally, believed, self.model.encoding)
        return list(itertools.compress(rows, snapshot.arms.available))

    def _cache_after(self, positions: np.ndarray, totals: np.ndarray, trials: np.ndarray) -> object:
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

    def _snapshot(self, available: Iterable[str] | None) -> steps.Snapshot:
        tally = self._tally
        pending = tally.pending.astype(np.float32) if tally.pending.any() else None
        return steps.Snapshot(self._roster.offering(available), tally.sums(), pending, self._cache)

    def _start(self, positions: list[int]) -> list[str]:
        self._tally.pending[positions] += 1
        return [self._roster.names[position] for position in positions]

    def _start_batch(self, pulls: np.ndarray) -> dict[str, int]:
        self._tally.pending += pulls
        return {name: int(count) for name, count in zip(self.arms, pulls, strict=True) if count}


def _live_prior(model: Model) -> Prior:
    recipe = PRIORS.get(model.kind)
    if not isinstance(model.prior, Prior) or (recipe and recipe.reads_order):
        raise InputError(
            f"a {model.kind} model cannot decide from summed rewards: train mixture_nn"
        )
    if model.problem is not None and not model.encoding.arm_names:
        raise InputError(
            f"the prior is for the built-in {model.problem}, whose features have no names"
        )
    return jax.device_put(model.prior)


def _check_batch(size: int) -> None:
    if not 1 <= size <= MAX_BATCH or size % 1:
        raise InputError(f"a batch is a whole number of pulls up to {MAX_BATCH:,}, not {size:,}")
