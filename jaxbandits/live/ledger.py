"""All that a live bandit knows: its own pulls and rewards, and those of logs and other bandits."""

import time
import uuid
from collections.abc import Iterable

import jax
import numpy as np

from jaxbandits.core.evidence import Seen
from jaxbandits.core.likelihoods.base import Reports
from jaxbandits.core.periods import Levels, find_levels
from jaxbandits.live.contexts import Contexts
from jaxbandits.live.periods import TICK, Periods
from jaxbandits.live.pulls import ANSWERED, FAILED, OPENED, UNMATCHED, Pulls
from jaxbandits.live.roster import Record, Roster
from jaxbandits.live.shares import Share, latest_of, pending_of
from jaxbandits.live.tally import Tally
from jaxbandits.priors.contextual.moments import Moments
from jaxbandits.priors.contextual.prior import ContextualPrior
from jaxbandits.storage.model import Model

_REFIT_AFTER = 50, 0.05  # New rewards: at least this many, and this share of all.
_MOST_WAITING = 3 * 4096
_ROWS_AT_ONCE = 2**18  # Periods take many temporary arrays.
_REWARDS_PER_REBUILD = 500  # So that rounding errors in a followed state cannot add up.
_FADE_PER_REBUILD = 0.05  # Of a half-life.
NO_NEWS = 0, np.nan
Visit = tuple[int, float, np.ndarray]
"""An arm, its reward and the visitor `[X]`."""


class Ledger:
    """Rewards are in the standard unit. Without times, a period ends when an arm reports again.

    Attributes:
        roster: The arms.
        pulls: What became of each one's pulls.
        turns: The number of the next choice.
        version: Changes whenever the rewards, the arms or the task's features do.
    """

    def __init__(self, model: Model, half_life: float | None, roster: Roster) -> None:
        self._assumed, self._rewards = jax.device_get((model.prior.likelihood, model.likelihood))
        self._half_life, self.roster, self.pulls = half_life, roster, Pulls(len(roster))
        self._basis = model.prior.basis if isinstance(model.prior, ContextualPrior) else None
        self._own, self._others = self._blank(), self._blank()
        self._writer, self._born, self._copies = uuid.uuid4().hex, time.time(), 0
        self._shares: list[Share] = []
        self._has_shared = False
        self._waiting: list[float] = []  # An arm, its reward and the time, over and over.
        self._visitors: list[np.ndarray] = []
        self._visits: list[Visit] | None = None
        self._rebuilt = 0, 0.0
        self._now, self._reported = 0.0, set[int]()
        self._levels: Levels | None = None
        self._unread, self._fitted, self.version = 0.0, 0.0, 0
        self._last_reward: tuple[int, float] | None = None
        self.turns = 0

    def _blank(self) -> Tally:
        return Tally(self._assumed, self._half_life, len(self.roster), self._basis)

    def make_room(self) -> None:
        """For any arms that have joined the roster."""
        if joined := len(self.roster) - len(self.pulls.pending):
            for part in (self.pulls, self._own, self._others):
                part.grow(joined)
            self._levels = None
            self._changed(np.inf)

    def describe_task(self, record: Record) -> None:
        """See `Roster.about`."""
        self.roster.describe_task(record)
        self._changed(0)

    def news_since(self, version: int) -> tuple[int, float] | None:
        """The (arm, reward) that is all that `sums` has gained, or `NO_NEWS`; or else None."""
        if version == self.version:
            return NO_NEWS
        is_plain = self._half_life is None and self._levels is None and not self._is_refit_due()
        is_next = version + 1 == self.version and self.version % _REWARDS_PER_REBUILD
        return self._last_reward if is_plain and is_next else None

    def take_visits(self) -> list[Visit] | None:
        """The single rewards since the last call or, if `moments` must be read again, None."""
        visits, self._visits, (version, then) = self._visits, [], self._rebuilt
        has_faded = self._half_life and self._now - then > _FADE_PER_REBUILD * self._half_life
        if visits is None or has_faded or self.version - version > _REWARDS_PER_REBUILD:
            self._rebuilt, visits = (self.version, self._now), None
        return visits

    def moments(self) -> Moments:
        """Of all the rewards with their visitors. No moving level is taken out of these."""
        self._catch_up()
        return Moments(
            *map(np.add, self._own.moments or (), self._others.moments or (), strict=True)
        )

    def _is_refit_due(self) -> bool:
        return self._unread > max(_REFIT_AFTER[0], _REFIT_AFTER[1] * self._fitted)

    def start(self, pulls: dict[int, float]) -> None:
        """One choice, which begins so many pulls of each of these arms."""
        self.pulls.start(pulls)
        self.turns += 1

    def add_one(
        self, arm: int, reward: float, when: float | None, visitor: np.ndarray | None = None
    ) -> None:
        """One reward. It waits to be added up with others, which is far quicker."""
        self._waiting += arm, reward, self._time_of([arm], when)
        self.pulls.end(arm, 1, ANSWERED)
        visits = self._visits
        self._changed(1)
        self._last_reward = arm, reward
        if visitor is not None:
            self._visitors.append(visitor)
            if visits is not None and len(visits) < _REWARDS_PER_REBUILD:
                self._visits = [*visits, (arm, reward, visitor)]
        if len(self._waiting) > _MOST_WAITING:
            self._add_waiting()

    def add(
        self,
        arms: np.ndarray,
        reports: Reports,
        times: np.ndarray | None,
        visitors: Contexts | None = None,
    ) -> None:
        """Rows of rewards, each `[N]`."""
        counts = np.bincount(arms, reports.trials)
        answering = np.flatnonzero(counts).tolist()
        now = self._time_of(answering, None if times is None else times.max(initial=self._now))
        times = np.broadcast_to(now if times is None else times, arms.shape)
        for start in range(0, len(arms), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            self._own.add(
                arms[rows], reports.take(rows), times[rows], visitors and visitors.part(rows)
            )
        for arm in answering:
            self.pulls.end(arm, counts[arm], ANSWERED)
        self._changed(counts.sum())

    def _time_of(self, arms: list[int], when: float | None) -> float:
        if when is not None:
            self._now = max(self._now, when)
            return when
        if not self._reported.isdisjoint(arms):
            self._now, self._reported = self._now + TICK, set()
        self._reported.update(arms)
        return self._now

    def _changed(self, rewards: float) -> None:
        self._unread += rewards
        self.version, self._last_reward, self._visits = self.version + 1, None, None

    def _add_waiting(self) -> None:
        if self._waiting:
            arms, rewards, times = np.reshape(self._waiting, (-1, 3)).T
            reports = Reports(rewards, np.ones(len(arms)))
            self._own.add(arms.astype(np.int64), reports, times, np.array(self._visitors))
            self._waiting, self._visitors = [], []

    def _catch_up(self) -> None:
        self._add_waiting()
        self._own.advance(self._others.latest)
        self._others.advance(self._own.latest)

    def sums(self, is_urgent: bool = False) -> np.ndarray:
        """`[2 + S, K]`, with any moving level taken out.

        Unless it `is_urgent`, a few rewards can wait before the level is estimated again.
        """
        self._catch_up()
        sums = self._own.sums + self._others.sums
        if self._is_refit_due() or (is_urgent and self._unread):
            before, self._levels = self._levels, self._find_levels(sums)
            self._unread, self._fitted = 0.0, sums[0].sum()
            if before is not None or self._levels is not None:
                self._changed(0)
        if self._levels is not None:
            sums = self._levels.applied(sums)
        # Evidence that has faded to nothing would underflow in float32.
        return sums * (sums[0] > 1e-9)

    def _find_levels(self, sums: np.ndarray) -> Levels | None:
        periods = Periods()
        for part in (self._own.periods, self._others.periods):
            periods.add(part.cells(), part.width)
        counts, totals = periods.table(len(self.roster))
        if len(counts) < 2:
            return None
        seen = Seen(sums[1] / np.maximum(sums[0], 1e-30), sums[0], tuple(sums[2:]))
        found = find_levels(self._rewards, seen, counts, totals)
        return found if found.levels.any() else None

    def own_share(self) -> Share:
        """A copy of what this bandit itself was told."""
        self._add_waiting()
        self._copies += 1
        arms = np.flatnonzero(self.pulls.own.any(axis=0))
        names = tuple(self.roster.names[arm] for arm in arms)
        held = names, self._own.of_arms(arms), self.pulls.own[:, arms]
        return Share(self._writer, self._copies, *held, self._born, self.pulls.last_unmatched)

    def shares(self) -> list[Share]:
        """All that it knows."""
        own = self.own_share()
        # Once shared it is always sent, since its last pending pull may have been taken back.
        self._has_shared |= bool(own.arms)
        self.pulls.is_alone = False
        return self._shares + [own] * self._has_shared

    def merge(self, shares: Iterable[Share]) -> None:
        """Takes in whatever is new in these shares, whose arms are all on the roster."""
        self.make_room()
        known = [(share.writer, share.version) for share in self._shares]
        self._shares = latest_of(s for s in [*self._shares, *shares] if s.writer != self._writer)
        if known == [(share.writer, share.version) for share in self._shares]:
            return
        self.pulls.is_alone &= all(share.is_log for share in self._shares)
        every = [*self._shares, self.own_share()]
        places = [self.roster.find(share.arms) for share in every]
        self._others, counts = self._blank(), np.zeros((4, len(self.roster)))
        for share, place in zip(every, places, strict=True):
            counts[:, place] += share.pulls
            if share.writer != self._writer:
                self._others.absorb(place, share.sums)
        pending = pending_of(every, places, len(self.roster))
        self.pulls.recount(counts[ANSWERED], counts[FAILED], pending)
        if self._others.periods.cells().size:
            self._now = max(self._now, self._others.periods.cells()[0].max() + TICK)
        self._changed(np.inf)

    def take_log(self, writer: str, log: Ledger) -> int:
        """Takes in a log, in place of any earlier reading of it. Counts the pulls that it has lost.

        Pulls that this bandit began are settled once the log holds them.
        """
        self.make_room()
        share, before = log.own_share(), self._logged().sum(axis=0)
        share.pulls[UNMATCHED] = 0
        self.merge([share._replace(writer=writer, version=time.time_ns(), born=np.inf)])
        logged = self._logged()
        grown = logged.sum(axis=0) - before
        settled = np.minimum(grown, self.pulls.pending - logged[OPENED])
        for arm in np.flatnonzero(settled > 0).tolist():
            self.pulls.end(arm, settled[arm], None)
        times, after = log.pulls.silences
        overdue = np.flatnonzero((times > 0) & (after < 0))
        self.pulls.mark_silent(overdue, times[overdue], -1)
        return int(-grown.clip(max=0).sum())

    def _logged(self) -> np.ndarray:
        logged = np.zeros((4, len(self.roster)))
        for share in self._shares:
            if share.is_log:
                logged[:, self.roster.find(share.arms)] += share.pulls
        return logged
