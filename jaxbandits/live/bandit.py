"""A learned prior on a live problem: choose, and update, with named arms."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.core.forks import check_not_forked
from jaxbandits.core.policy import Arms, State
from jaxbandits.evaluation.tables import TableRows
from jaxbandits.live import beliefs, checks, saved
from jaxbandits.live.chooser import Chooser
from jaxbandits.live.contexts import Contexts, Many
from jaxbandits.live.ledger import Ledger
from jaxbandits.live.options import Options, Span, checked, in_days, live_model
from jaxbandits.live.pulls import FAILED
from jaxbandits.live.roster import Items, Name, Record, Roster, name_list
from jaxbandits.live.shares import LOG
from jaxbandits.live.slates import UNIFORM_SHARE, Slates, slate_shares, slates_from
from jaxbandits.live.steps import Snapshot
from jaxbandits.live.visitor_chooser import VisitorChooser
from jaxbandits.priors.contextual.prior import ContextualPrior
from jaxbandits.rules.base import Rule
from jaxbandits.storage.model import Model
from jaxbandits.storage.model_file import load_model

Names = Iterable[Name]
P = ParamSpec("P")
T = TypeVar("T")


class Choice(NamedTuple):
    """An arm, and the exact probability with which it was drawn."""

    arm: str
    propensity: float


def _alone(
    method: Callable[Concatenate["Bandit", P], T],
) -> Callable[Concatenate["Bandit", P], T]:
    """Runs a method while no other thread does, after which nothing is chosen ahead."""

    @functools.wraps(method)
    def locked(self: "Bandit", /, *args: P.args, **kwargs: P.kwargs) -> T:
        check_not_forked()
        with self._lock:
            self._chooser.drop_ahead()
            return method(self, *args, **kwargs)

    return locked


class Bandit:
    """One live problem. Rewards go in, and beliefs come out, in the training table's unit.

    A chosen pull is pending until its reward is reported, so choices made before any reward
    returns still explore. Methods that take `available` choose among those names only.
    Arms are compared within periods, by the rewards' times or else by the order of the calls.
    If the model was trained with contexts, choices and rewards need the visitor's `context`, a
    mapping from those columns to values; periods are then not used.
    Threads may share a bandit. Copies and pickles are independent, and can `merge` later.

    Attributes:
        model: Under any stated noise.
        penalties: The rewards told to this object that were counted as the model's floor.
    """

    def __init__(
        self,
        model: Model | str | Path,
        items: Items = (),
        *,
        horizon: int | None = None,
        rule: str | None = None,
        goal: str | None = None,
        noise_std: float | None = None,
        task_features: Record | None = None,
        half_life: Span | None = None,
        seed: int | None = None,
    ) -> None:
        """Starts with no rewards.

        Args:
            model: A model, or its file.
            items: For a prior over items, those on offer. A prior over tasks knows its arms.
            horizon: The pulls expected in all, if known.
            rule: "gittins" or "thompson"; by default the first, if the prior has marginals.
            goal: "total" counts every reward; "best", the default for exact trials, only the arm
                that is kept in the end.
            noise_std: Of one real-valued reward, in place of the model's. 0 means exact trials.
            task_features: What is known of this task, by column, if the model was trained on such.
            half_life: A reward counts half as much for each such span of its `time`.
            seed: Makes the choices repeatable. By default every bandit draws afresh.
        """
        check_not_forked()
        self.model = live_model(model if isinstance(model, Model) else load_model(model), noise_std)
        self._given = Options(horizon, rule, goal, noise_std, in_days(half_life), seed)
        self._options, self.penalties = checked(self._given, self.model), 0
        self._roster = Roster(self.model.encoding)
        self._ledger = Ledger(self.model, self.half_life, self._roster)
        self._chooser = Chooser(self.model, self._options, self._ledger)
        self._by_visitor = isinstance(self.model.prior, ContextualPrior)
        self._visitors = VisitorChooser(self._chooser, self._ledger, horizon)
        self._lock = threading.RLock()
        self._offer: list[str] | None = None
        self.add_items(items)
        if task_features is not None:
            self.describe_task(task_features)

    @property
    def arms(self) -> list[str]:
        """The arms' names, in the order of `state`."""
        return list(self._roster.names)

    @property
    def rule(self) -> str:
        """The rule that chooses: gittins, thompson or, for the best arm, search."""
        return str(self._options.rule)

    @property
    def goal(self) -> str:
        """What counts: the total, or the best arm."""
        return str(self._options.goal)

    @property
    def horizon(self) -> int | None:
        """The pulls expected in all, if known."""
        return self._options.horizon

    @property
    def half_life(self) -> float | None:
        """The span of time over which a reward loses half its weight, if any."""
        return self._options.half_life

    @property
    def lacks_task_features(self) -> bool:
        """Whether it works from the average task, although the model could use this one's."""
        encoding = self.model.encoding
        return bool(encoding.arm_names and encoding.features.names) and self._roster.about is None

    @property
    @_alone
    def policy(self) -> Rule:
        """The pure policy behind the next choice."""
        rule, horizon = self._chooser.rule, self._chooser.horizon(self._ledger.sums())
        return rule if self.rule == "thompson" else rule.replace(horizon=horizon)

    @property
    @_alone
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

    @_alone
    def add_items(self, items: Items) -> None:
        """Lets new items join. Each starts from the prior that its features give it."""
        self._roster.add(items)
        self._ledger.make_room()

    @_alone
    def describe_task(self, task_features: Record) -> None:
        """Says what is known of this task. A value of None is an empty cell."""
        self._ledger.describe_task(task_features)

    # Choosing

    def choose(self, available: Names | None = None, *, context: Record | None = None) -> str:
        """The arm to pull next."""
        if self._by_visitor or context is not None:
            return self.choose_top(1, available, context=context)[0]
        check_not_forked()
        offer = None if available is None else list(map(str, name_list(available)))
        with self._lock:
            if offer != self._offer:
                self._chooser.drop_ahead()
            elif self._chooser.is_ahead:
                return self._roster.names[self._chooser.next_ahead()]
            self._offer = offer
            return self._roster.names[self._chooser.choose(self._roster.offered(offer))]

    @_alone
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

    @_alone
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

    @_alone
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

    @_alone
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

    def _many(self, visitors: Many | None) -> Contexts | None:
        """The visitors, who are given if, and only if, the model takes contexts."""
        encoder = self.model.encoding.visitors
        if visitors is None and self._by_visitor:
            raise InputError(f"the prior needs a visitor's context, such as {encoder.names[0]!r}")
        if visitors is not None and not self._by_visitor:
            raise InputError("the prior takes no context: train it with `columns.context`")
        return None if visitors is None else Contexts.of(encoder, visitors)

    def _one(self, context: Record | None) -> Contexts | None:
        return self._many(None if context is None else [context])

    def _names(self, arms: np.ndarray) -> np.ndarray:
        return np.array(self._roster.names, object)[arms]

    @_alone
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

    @_alone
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

    @_alone
    def is_exhausted(self, available: Names | None = None) -> bool:
        """Whether trials are exact, and every arm has had one. Choosing is then refused."""
        return self._chooser.untried(self._roster.offered(available)) == 0

    def _named(self, pulls: Mapping[int, float]) -> dict[str, int]:
        return {self._roster.names[arm]: int(count) for arm, count in pulls.items()}

    # Reporting

    @_alone
    def update(
        self,
        arm: Name,
        reward: float,
        *,
        context: Record | None = None,
        time: checks.Time | None = None,
    ) -> None:
        """Reports one reward. It may be late, out of order, or for a pull chosen elsewhere."""
        standard = checks.ordinary_reward(self.model.encoding, reward)
        if standard is None or (time is None and self.half_life is not None):
            times, contexts = (
                None if time is None else np.array([time]),
                None if context is None else [context],
            )
            self.update_totals([arm], [reward], [1], contexts=contexts, times=times)
        else:
            when = None if time is None else checks.one_time(time, arm)
            visitor = self._one(context)
            self._ledger.add_one(
                self._roster.position(arm),
                standard,
                when,
                None if visitor is None else visitor[:][0],
            )

    @_alone
    def update_totals(
        self,
        arms: Names,
        totals: ArrayLike,
        trials: ArrayLike,
        *,
        contexts: Many | None = None,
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
        reports, penalties = checks.standard_reports(
            self.model.encoding, names, totals, trials, orders, squares
        )
        if self.half_life is not None and times is None:
            raise InputError("with a `half_life`, every reward needs its time")
        if (visitors := self._many(contexts)) is not None and len(visitors) != len(names):
            raise InputError(f"there are {len(visitors):,} contexts for {len(names):,} rows")
        times = None if times is None else checks.times(times, names)
        self._ledger.add(positions, reports, times, visitors)
        self.penalties += penalties

    @_alone
    def add_pending(
        self, pulls: Mapping[Any, float], overdue: Mapping[Any, int] | None = None
    ) -> None:
        """Reports pulls that were chosen elsewhere and have no reward yet.

        `overdue` counts an arm's unanswered choices, if later ones of other arms were answered.
        """
        counts, silent = self._per_arm(pulls), self._per_arm(overdue or {})
        self._ledger.pulls.start(counts)
        self._ledger.pulls.mark_silent(np.array([*silent], int), np.array([*silent.values()]), -1)

    @_alone
    def fail(self, arm: Name, pulls: int = 1) -> None:
        """Reports pulls that gave no reward, as in a crash. An arm that mostly fails is dropped."""
        for position, count in self._per_arm({arm: pulls}).items():
            self._ledger.pulls.end(position, count, FAILED)

    @_alone
    def cancel(self, arm: Name, pulls: int = 1) -> None:
        """Takes back pending pulls that were never made."""
        for position, count in self._per_arm({arm: pulls}).items():
            if count > self._ledger.pulls.pending[position]:
                raise InputError(f"arm {arm!r} does not have {pulls:,} pulls pending")
            self._ledger.pulls.end(position, count, None)

    def _per_arm(self, pulls: Mapping[Any, float]) -> dict[int, float]:
        counts = checks.counts("pulls", list(pulls.values()), list(pulls))
        counts = np.bincount(self._roster.find(pulls), counts)
        return {arm: counts[arm] for arm in np.flatnonzero(counts).tolist()}

    # Beliefs

    @_alone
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

    @_alone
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

    # Sharing evidence

    def save(self, path: str | Path) -> None:
        """Writes its options, items, evidence and pending pulls, atomically; not the model."""
        check_not_forked()
        with self._lock:  # Or a slow thread could replace a newer file with its older one.
            saved.write(path, self._saved())

    @classmethod
    def load(cls, path: str | Path, model: Model | str | Path) -> Self:
        """The bandit that was saved there, which played with this model."""
        return cls._restored(model, saved.read(path))

    def merge(self, *others: "Bandit | str | Path") -> None:
        """Takes in the items, evidence and pending pulls of other bandits, or of their files.

        Whatever it already has counts once, however it came and however often this is called.
        """
        self._merge([b._saved() if isinstance(b, Bandit) else saved.read(b) for b in others])

    @contextlib.contextmanager
    def reading_log(self, name: str, notes: list[str]) -> Iterator["Bandit"]:
        """An empty twin to report a whole log to, which then replaces any log of this name."""
        check_not_forked()
        with self._lock:
            twin = Bandit(self.model, **self._given._asdict())
            twin._roster.include(self._roster.names, self._roster.features)
            twin._ledger.make_room()
            yield twin
            self._chooser.drop_ahead()
            self._roster.include(twin._roster.names, twin._roster.features)
            if lost := self._ledger.take_log(LOG + name, twin._ledger):
                notes.append(f"The log replaces its last reading, which had {lost:,} more pulls.")

    @_alone
    def _saved(self) -> saved.Saved:
        roster, pulls = self._roster, self._ledger.pulls
        return saved.Saved(
            *(self._terms, self._given, tuple(roster.names), roster.features, roster.about),
            *(tuple(self._ledger.shares()), pulls.pending.copy(), pulls.silences),
            self._chooser.turns,
        )

    @functools.cached_property
    def _terms(self) -> str:
        return saved.terms_of(self.model, self.half_life)

    @_alone
    def _merge(self, others: list[saved.Saved]) -> None:
        if any(other.terms != self._terms for other in others):
            raise InputError("that bandit has another model, kind of noise or `half_life`")
        roster = self._roster.copy()
        for target in (roster, self._roster):  # The copy first, in case there are too many items.
            for other in others:
                target.include(other.names, other.features)
        self._ledger.merge(share for other in others for share in other.shares)

    @classmethod
    def _restored(cls, model: Model | str | Path, state: saved.Saved) -> Self:
        bandit = cls(model, **state.options._asdict())
        bandit._merge([state])
        bandit._roster.about, bandit._chooser.turns = state.about, state.turns
        bandit._ledger.pulls.pending[:] = state.pending
        bandit._ledger.pulls.mark_silent(np.arange(len(state.names)), *state.silences)
        return bandit

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[object, ...]]:
        return self._restored, (self.model, self._saved())

    def __deepcopy__(self, memo: object) -> Self:
        return self._restored(self.model, self._saved())  # A model never changes.
