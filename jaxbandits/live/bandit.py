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
from jaxbandits.live.beliefs import belief_rows, beliefs, verdict
from jaxbandits.live.pulls import Pulls
from jaxbandits.live.roster import Items, Roster, name_list
from jaxbandits.live.tally import Tally
from jaxbandits.priors.catalog import PRIORS
from jaxbandits.rules.base import Rule
from jaxbandits.rules.gittins import Gittins, kappa_for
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
    Arms are compared within periods, by the rewards' times or else by the order of the calls.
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
        self._kappa = kappa_for(self._prior, self.model.likelihood)
        self._roster = Roster(self.model.encoding)
        self._tally = Tally(self.model, half_life, len(self._roster.names))
        self._pulls = Pulls(len(self._roster.names))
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
        # The rule counts rounds in the evidence, from which a half-life or periods remove some.
        forgotten = float(
            self._pulls.answered.sum() - self._tally.sums()[0][0].sum(dtype=np.float64)
        )
        horizon = None if self.horizon is None else self.horizon - forgotten
        return Gittins(self._prior, horizon, self._kappa)

    @property
    def state(self) -> State:
        """The pure state behind the next choice, in the prior's standard unit."""
        return jax.device_put(self._snapshot(None)).state(self.policy)

    def add_items(self, items: Items) -> None:
        """Lets new items join. Each starts from the prior that its features give it."""
        if joined := self._roster.add(items):
            self._tally.grow(joined)
            self._pulls.grow(joined)
            self._cache = None

    def choose(self, available: Iterable[str] | None = None) -> str:
        """The arm to pull next."""
        position = steps.choose(self._seed(), self.policy, self._snapshot(available))
        return self._start([int(position)])[0]

    def choose_top(self, count: int, available: Iterable[str] | None = None) -> list[str]:
        """`count` different arms to pull together, first choice first."""
        snapshot = self._snapshot(available, fewest=count)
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
        orders: ArrayLike | None = None,
        squares: ArrayLike | None = None,
    ) -> None:
        """Reports rows of summed rewards, such as clicks with their views. All or none are kept.

        For real-valued rewards, `orders` counts those that are not 0, and `squares` sums their
        squares. Either shows a row's noise, which a bare sum hides.
        """
        names = name_list(arms)
        positions = self._roster.find(names)
        reports = checks.standard_reports(
            self.model.encoding, names, totals, trials, orders, squares
        )
        if self.half_life is not None and times is None:
            raise InputError("with a `half_life`, every reward needs its time")
        times = None if times is None else checks.numbers("times", times, names)
        self._cache = self._cache_after(positions, reports.totals, reports.trials)
        self._tally.add(positions, reports, times)
        self._pulls.end(
            np.bincount(positions, reports.trials, len(self._roster.names)), self._pulls.answered
        )

    def add_pending(
        self, pulls: Mapping[str, float], overdue: Mapping[str, int] | None = None
    ) -> None:
        """Reports pulls that were chosen elsewhere and have no reward yet.

        `overdue` counts an arm's unanswered choices, if later ones of other arms were answered.
        """
        counts, overdue = self._per_arm(pulls), overdue or {}
        self._pulls.start(np.flatnonzero(counts), counts[counts > 0])
        self._pulls.mark_overdue(self._roster.find(overdue), np.array(list(overdue.values())))

    def fail(self, arm: str, pulls: int = 1) -> None:
        """Reports pulls that gave no reward, as in a crash. An arm that mostly fails is dropped."""
        self._pulls.end(self._per_arm({arm: pulls}), self._pulls.failed)

    def cancel(self, arm: str, pulls: int = 1) -> None:
        """Takes back pending pulls that were never made."""
        counts = self._per_arm({arm: pulls})
        if np.any(counts > self._pulls.pending):
            raise InputError(f"arm {arm!r} does not have {pulls:,} pulls pending")
        self._pulls.end(counts, None)

    def _per_arm(self, pulls: Mapping[str, float]) -> np.ndarray:
        counts = checks.counts("pulls", list(pulls.values()), list(pulls))
        return np.bincount(self._roster.find(pulls), counts, len(self._roster.names))

    def summary(
        self,
        available: Iterable[str] | None = None,
        level: float = 0.9,
        *,
        control: str | None = None,
        tolerance: float | None = None,
    ) -> list[Row]:
        """A row per available arm: pulls, mean, interval, chance of being best and expected loss.

        Args:
            available: The arms to compare; by default all.
            level: Of the intervals.
            control: Adds each arm's relative lift over this one, with an interval.
            tolerance: The relative loss that you accept. Adds the verdict: to stop, or go on.
        """
        for name, share in (("level", level), ("tolerance", tolerance)):
            if share is not None and not 0 < share < 1:
                raise InputError(f"`{name}` must be between 0 and 1, not {share}")
        arms, encoding = self._roster.offering(available), self.model.encoding
        contenders = arms.replace(
            available=self._pulls.working(np.asarray(arms.available), must_answer=False)
        )
        snapshot = steps.Snapshot(contenders, self._tally.sums(is_urgent=True)[0], None)
        against = None if control is None else (self._roster.find([control])[0], encoding.unit)
        believed = beliefs(self._seed(), self._prior, snapshot, level, against)
        rows = list(
            itertools.compress(
                belief_rows(self.arms, self._pulls, believed, encoding), arms.available
            )
        )
        decided = {} if tolerance is None else {"verdict": verdict(rows, tolerance)}
        return [row | decided for row in rows]

    def _cache_after(self, positions: np.ndarray, totals: np.ndarray, trials: np.ndarray) -> object:
        """The prior's cache after these rewards, or None unless they are one that it can follow."""
        can_follow = self.half_life is None and self._prior.provides("update_cache")
        if not (can_follow and trials.tolist() == [1]) or self._tally.sums()[1]:
            return None
        snapshot = self._snapshot(None)._replace(pending=None)
        if self._pulls.answered.sum() % _REWARDS_PER_REBUILD == 0:
            snapshot = snapshot._replace(cache=None)
        return steps.cache_after(
            self._prior, snapshot, np.int32(positions[0]), np.float32(totals[0])
        )

    def _seed(self) -> np.ndarray:
        return self._random.integers(2**32, size=2, dtype=np.uint32)

    def _snapshot(self, available: Iterable[str] | None, fewest: int = 1) -> steps.Snapshot:
        arms, (sums, is_moved) = self._roster.offering(available), self._tally.sums()
        working = self._pulls.working(np.asarray(arms.available), must_answer=True)
        arms = arms.replace(available=working) if working.sum() >= fewest else arms
        pending = self._pulls.pending.astype(np.float32) if self._pulls.pending.any() else None
        # A followed cache holds the rewards as they came, with no level taken out.
        return steps.Snapshot(arms, sums, pending, None if is_moved else self._cache)

    def _start(self, positions: list[int]) -> list[str]:
        self._pulls.start(np.array(positions), 1)
        return [self._roster.names[position] for position in positions]

    def _start_batch(self, pulls: np.ndarray) -> dict[str, int]:
        self._pulls.start(np.flatnonzero(pulls), pulls[pulls > 0])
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
