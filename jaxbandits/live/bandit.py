"""A learned prior on a live problem: choose, and update, with named arms."""

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import jax
import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.forks import check_not_forked
from jaxbandits.core.policy import Arms, State
from jaxbandits.evaluation.tables import TableRows
from jaxbandits.live import beliefs, checks
from jaxbandits.live.chooser import Chooser
from jaxbandits.live.contexts import Contexts, Many
from jaxbandits.live.recorder import Recorder, alone
from jaxbandits.live.roster import Name, Names, Record, name_list
from jaxbandits.live.slates import UNIFORM_SHARE, Slates, slate_shares, slates_from
from jaxbandits.live.steps import Snapshot
from jaxbandits.live.visitor_chooser import VisitorChooser
from jaxbandits.rules.base import Rule


class Choice(NamedTuple):
    """An arm, and the exact probability with which it was drawn."""

    arm: str
    propensity: float


class Bandit(Recorder):
    """One live problem. Rewards go in, and beliefs come out, in the training table's unit.

    A chosen pull is pending until its reward is reported, so choices made before any reward
    returns still explore. Methods that take `available` choose among those names only.
    Arms are compared within periods, by the rewards' times or else by the order of the calls.
    If the model was trained with contexts, choices and rewards need the visitor's `context`, a
    mapping from those columns to values; periods are then not used.
    Threads may share a bandit. Copies and pickles are independent, and can `merge` later.
    """

    @functools.cached_property
    def _chooser(self) -> Chooser:
        return Chooser(self.model, self._options, self._ledger)

    @functools.cached_property
    def _visitors(self) -> VisitorChooser:
        return VisitorChooser(self._chooser, self._ledger, self.horizon)

    @property
    @alone
    def policy(self) -> Rule:
        """The pure policy behind the next choice."""
        rule, horizon = self._chooser.rule, self._chooser.horizon(self._ledger.sums())
        return rule if self.rule == "thompson" else rule.replace(horizon=horizon)

    @property
    @alone
    def state(self) -> State:
        """The pure state behind the next choice, in the prior's standard unit."""
        roster, pending = self._roster, self._ledger.pulls.pending.astype(np.float32)
        available = self._chooser.contenders(roster.offered(None), must_answer=True)
        if self._by_visitor:
            return self._visitors.afresh(0, available).replace(
                pending=pending if pending.any() else None
            )
        arms = Arms(roster.features, available, roster.about)  # type: ignore[arg-type]
        snapshot, waiting = jax.device_put((Snapshot(arms, self._ledger.sums()), pending))
        return snapshot.state(self.policy).replace(pending=waiting if pending.any() else None)

    # Choosing

    def choose(self, available: Names | None = None, *, context: Record | None = None) -> str:
        """The arm to pull next."""
        if self._by_visitor or context is not None:
            return self.choose_top(1, available, context=context)[0]
        check_not_forked()
        offer = None if available is None else list(map(str, name_list(available)))
        ahead = self._ahead
        with self._lock:
            if offer != ahead.offer:
                ahead.drop()
            if not ahead.arms:
                chosen = self._chooser.ahead(ahead.expected(), self._roster.offered(offer))
                ahead.arms, ahead.offer = chosen[::-1], offer
            arm = ahead.arms.pop()
            ahead.streak += 1
            self._ledger.start({arm: 1})
            if self._ledger.pulls.is_overdue(arm):  # The rest were chosen before it was held back.
                ahead.arms = []
            return self._roster.names[arm]

    @alone
    def choose_top(
        self, count: int, available: Names | None = None, *, context: Record | None = None
    ) -> list[str]:
        """`count` different arms to pull together, first choice first.

        There are fewer, here and in a batch, if fewer are left for exact trials.
        """
        offered, contexts = self._roster.offered(available), self._one(context)
        count = checks.top_count(count, offered)
        if contexts is None:
            return list(self._named(self._chooser.top(count, offered)))
        return self._names(self._visitors.ranked(contexts, offered, count))[0].tolist()

    @alone
    def choose_top_with_propensities(
        self, count: int, available: Names | None = None, *, context: Record | None = None
    ) -> tuple[list[str], dict[str, float]]:
        """`count` arms from Thompson sampling, and every arm's exact chance of being among them."""
        contexts, offered = self._one(context), self._roster.offered(available)
        ((best, offered),) = self._best(contexts, offered, checks.top_count(count, offered))
        slates = slates_from(np.random.default_rng(self._chooser.seed()), best, offered)
        shares = slate_shares(best, offered)[0].sum(axis=0).clip(max=1).tolist()
        arms = self._names(self._chooser.begun(slates.arms))[0].tolist()
        return arms, dict(zip(self.arms, shares, strict=True))

    def choose_each(self, visitors: Many | int, available: Names | None = None) -> list[str]:
        """An arm for each of many visitors: see `choose_slates`."""
        return self.choose_slates(visitors, 1, available).arms[:, 0].tolist()

    @alone
    def choose_slates(
        self,
        visitors: Many | int,
        count: int = 1,
        available: Names | None = None,
        *,
        propensities: bool = False,
    ) -> Slates:
        """`count` different arms for each of many visitors, far faster than one by one.

        Args:
            visitors: A file, a data frame, values by column or a list of contexts; or, for a
                model without contexts, their number.
            count: The places that each visitor is shown.
            available: The arms to choose among.
            propensities: Draws by Thompson sampling, and gives exact probabilities. Else NaN.
        """
        if isinstance(visitors, int | np.integer):
            contexts, size = self._many(None), checks.batch_size(int(visitors))
        else:
            contexts, size = self._many(visitors), None
        offered = self._roster.offered(available)
        count = checks.top_count(count, offered)
        if propensities:
            random = np.random.default_rng(self._chooser.seed())
            parts = [
                slates_from(random, *part, size) for part in self._best(contexts, offered, count)
            ]
            slates = Slates(*map(np.concatenate, zip(Slates.empty(count), *parts, strict=True)))
            return slates._replace(arms=self._names(self._chooser.begun(slates.arms)))
        self._refuse_exact_trials(offered)
        if contexts is None:
            arms = self._chooser.slates(size or 0, count, offered)
        else:
            arms = self._visitors.ranked(contexts, offered, count)
        return Slates(self._names(arms), *np.full((2, *arms.shape), np.nan))

    @alone
    def probabilities(
        self, visitors: Many | None = None, available: Names | None = None
    ) -> dict[str, np.ndarray]:
        """By arm, the propensity for each visitor `[N]`, or `[1]` for any. Nothing is pulled."""
        parts = self._best(self._many(visitors), self._roster.offered(available), 1)
        shares = [np.zeros((0, len(self._roster))), *(slate_shares(*part)[:, 0] for part in parts)]
        return dict(zip(self.arms, np.concatenate(shares).T, strict=True))

    def _best(
        self, contexts: Contexts | None, offered: np.ndarray, count: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The arguments of `slate_shares`, for a few visitors at a time."""
        self._refuse_exact_trials(offered)
        chooser = self._chooser
        offered = chooser.contenders(offered, True, count)
        if contexts is not None:
            yield from ((best, offered) for best in self._visitors.best(contexts, offered, count))
            return
        snapshot, seed = chooser.padded(offered, self._ledger.sums()), chooser.seed(stream=1)
        yield beliefs.best_arms(seed, chooser.rule.prior, snapshot, count)[None], offered

    def _refuse_exact_trials(self, offered: np.ndarray) -> None:
        if self._chooser.untried(offered) is not None:
            raise InputError(
                "`propensities` and `visitors` would repeat exact trials: give the `goal` total"
            )

    def _names(self, arms: np.ndarray) -> np.ndarray:
        return np.array(self._roster.names, object)[arms]

    @alone
    def choose_batch(self, size: int, available: Names | None = None) -> dict[str, int]:
        """How many of the next `size` pulls each arm gets; arms that get none are left out."""
        offered, _ = self._roster.offered(available), self._many(None)
        return self._named(self._chooser.batch(checks.batch_size(size), offered))

    def choose_with_propensity(
        self, available: Names | None = None, *, context: Record | None = None
    ) -> Choice:
        """An arm drawn at random, as `choose_batch_with_propensities` draws each of its own."""
        (arm,), propensities = (
            self.choose_batch_with_propensities(1, available)
            if context is None
            else self.choose_top_with_propensities(1, available, context=context)
        )
        return Choice(arm, propensities[arm])

    @alone
    def choose_batch_with_propensities(
        self, size: int, available: Names | None = None
    ) -> tuple[dict[str, int], dict[str, float]]:
        """(pulls, propensities) by arm, from Thompson sampling whatever the bandit's rule.

        Arms are drawn from their estimated probabilities of being best, with 1% spread evenly so
        that none is impossible. The propensities are therefore exact, not estimates.
        """
        size, offered = checks.batch_size(size), self._roster.offered(available)
        self._refuse_exact_trials(offered)
        offered = self._chooser.contenders(offered, must_answer=True)
        best = self._beliefs(offered, is_urgent=False).best
        shares = (1 - UNIFORM_SHARE) * best / best.sum() + UNIFORM_SHARE * offered / offered.sum()
        pulls = self._named(self._chooser.drawn(size, shares))
        return pulls, dict(zip(self.arms, shares.tolist(), strict=True))

    @alone
    def is_exhausted(self, available: Names | None = None) -> bool:
        """Whether trials are exact, and every arm has had one. Choosing is then refused."""
        return self._chooser.untried(self._roster.offered(available)) == 0

    def _named(self, pulls: Mapping[int, float]) -> dict[str, int]:
        return {self._roster.names[arm]: int(count) for arm, count in pulls.items()}

    # Beliefs

    @alone
    def summary(
        self,
        available: Names | None = None,
        level: float = 0.9,
        *,
        context: Record | None = None,
        control: Name | None = None,
        tolerance: float | None = None,
    ) -> TableRows:
        """A row per available arm: pulls, mean, interval, chance of being best and expected loss.

        For the goal "best", also what one more trial is likely to gain, and which arm to keep.

        Args:
            available: The arms to compare; by default all.
            level: Of the intervals.
            context: The visitor whose means these are, if the model takes contexts.
            control: Adds each arm's relative lift over this one, with an interval.
            tolerance: The relative loss that you accept. Adds the verdict: to stop, or go on.
        """
        for name, share in (("level", level), ("tolerance", tolerance)):
            if share is not None and not 0 < share < 1:
                raise InputError(f"`{name}` must be between 0 and 1, not {share}")
        offered, encoding = self._roster.offered(available), self.model.encoding
        against = None if control is None else (self._roster.position(control), encoding.unit)
        believed = self._beliefs(
            self._chooser.contenders(offered, False), True, level, against, context
        )
        rows = beliefs.belief_rows(self.arms, self._ledger.pulls, believed, encoding)
        rows = [row for row, is_offered in zip(rows, offered, strict=True) if is_offered]
        decided = {} if tolerance is None else {"verdict": beliefs.verdict(rows, tolerance)}
        return TableRows(row | decided for row in rows)

    @alone
    def recommend(self, available: Names | None = None, *, context: Record | None = None) -> str:
        """The arm to keep if the trials ended now: of those tried, the one expected to be best."""
        contenders = self._chooser.contenders(self._roster.offered(available), must_answer=False)
        return self._roster.names[
            self._beliefs(contenders, True, context=context).standing.argmax()
        ]

    def _beliefs(
        self,
        contenders: np.ndarray,
        is_urgent: bool,
        level: float = 0.9,
        control: beliefs.Control | None = None,
        context: Record | None = None,
    ) -> beliefs.Beliefs:
        chooser, visitor = self._chooser, self._one(context)
        snapshot = (
            chooser.padded(contenders, self._ledger.sums(is_urgent))
            if visitor is None
            else self._visitors.conditioned(contenders, visitor[:][0])
        )
        seed, prior, has_gains = chooser.seed(stream=1), chooser.rule.prior, self.goal == "best"
        return beliefs.beliefs(seed, prior, snapshot, len(contenders), level, has_gains, control)
