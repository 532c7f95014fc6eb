"""The half of a live bandit that is told things, and saves and merges them."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Concatenate, Self

import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.core.errors import InputError
from jaxbandits.core.forks import check_not_forked
from jaxbandits.live import checks, saved
from jaxbandits.live.ahead import Ahead
from jaxbandits.live.contexts import Contexts, Many
from jaxbandits.live.ledger import Ledger
from jaxbandits.live.options import Options, Span, checked, in_days, live_model
from jaxbandits.live.pulls import FAILED
from jaxbandits.live.roster import Items, Name, Names, Record, Roster, name_list
from jaxbandits.live.shares import LOG
from jaxbandits.priors.contextual.prior import ContextualPrior
from jaxbandits.storage.model import Model
from jaxbandits.storage.model_file import load_model


def alone[R: Recorder, **P, T](
    method: Callable[Concatenate[R, P], T],
) -> Callable[Concatenate[R, P], T]:
    """Runs a method while no other thread does, after which nothing is chosen ahead."""

    @functools.wraps(method)
    def locked(self: R, /, *args: P.args, **kwargs: P.kwargs) -> T:
        check_not_forked()
        with self._lock:
            self._ahead.drop()
            return method(self, *args, **kwargs)

    return locked


class Recorder:
    """The base of `Bandit`: its options, arms and evidence. It runs no compiled step.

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
        self._by_visitor = isinstance(self.model.prior, ContextualPrior)
        self._read_reward = checks.reward_reader(self.model.encoding)
        self._lock, self._ahead = threading.RLock(), Ahead()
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

    @alone
    def add_items(self, items: Items) -> None:
        """Lets new items join. Each starts from the prior that its features give it."""
        self._roster.add(items)
        self._ledger.make_room()

    @alone
    def describe_task(self, task_features: Record) -> None:
        """Says what is known of this task. A value of None is an empty cell."""
        self._ledger.describe_task(task_features)

    # Reporting

    @alone
    def update(
        self,
        arm: Name,
        reward: float,
        *,
        context: Record | None = None,
        time: checks.Time | None = None,
    ) -> None:
        """Reports one reward. It may be late, out of order, or for a pull chosen elsewhere."""
        standard = self._read_reward(reward)
        if standard is None or (time is None and self._options.half_life is not None):
            times = None if time is None else np.array([time])
            contexts = None if context is None else [context]
            self.update_totals([arm], [reward], [1], contexts=contexts, times=times)
            return
        when = None if time is None else checks.one_time(time, arm)
        visitor = self._one(context) if self._by_visitor or context is not None else None
        position = self._roster.position(arm)
        self._ledger.add_one(position, standard, when, None if visitor is None else visitor[:][0])

    @alone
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

    @alone
    def add_pending(
        self, pulls: Mapping[Any, float], overdue: Mapping[Any, int] | None = None
    ) -> None:
        """Reports pulls that were chosen elsewhere and have no reward yet.

        `overdue` counts an arm's unanswered choices, if later ones of other arms were answered.
        """
        counts, silent = self._per_arm(pulls), self._per_arm(overdue or {})
        self._ledger.pulls.start(counts)
        self._ledger.pulls.mark_silent(np.array([*silent], int), np.array([*silent.values()]), -1)

    @alone
    def fail(self, arm: Name, pulls: int = 1) -> None:
        """Reports pulls that gave no reward, as in a crash. An arm that mostly fails is dropped."""
        for position, count in self._per_arm({arm: pulls}).items():
            self._ledger.pulls.end(position, count, FAILED)

    @alone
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

    def merge(self, *others: Recorder | str | Path) -> None:
        """Takes in the items, evidence and pending pulls of other bandits, or of their files.

        Whatever it already has counts once, however it came and however often this is called.
        """
        self._merge([b._saved() if isinstance(b, Recorder) else saved.read(b) for b in others])

    @contextlib.contextmanager
    def reading_log(self, name: str, notes: list[str]) -> Iterator[Self]:
        """An empty twin to report a whole log to, which then replaces any log of this name."""
        check_not_forked()
        with self._lock:
            twin = type(self)(self.model, **self._given._asdict())
            twin._roster.include(self._roster.names, self._roster.features)
            twin._ledger.make_room()
            yield twin
            self._ahead.drop()
            self._roster.include(twin._roster.names, twin._roster.features)
            if lost := self._ledger.take_log(LOG + name, twin._ledger):
                notes.append(f"The log replaces its last reading, which had {lost:,} more pulls.")

    @alone
    def _saved(self) -> saved.Saved:
        roster, pulls = self._roster, self._ledger.pulls
        return saved.Saved(
            *(self._terms, self._given, tuple(roster.names), roster.features, roster.about),
            *(tuple(self._ledger.shares()), pulls.pending.copy(), pulls.silences),
            self._ledger.turns,
        )

    @functools.cached_property
    def _terms(self) -> str:
        return saved.terms_of(self.model, self.half_life)

    @alone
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
        bandit._roster.about, bandit._ledger.turns = state.about, state.turns
        bandit._ledger.pulls.pending[:] = state.pending
        bandit._ledger.pulls.mark_silent(np.arange(len(state.names)), *state.silences)
        return bandit

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[object, ...]]:
        return self._restored, (self.model, self._saved())

    def __deepcopy__(self, memo: object) -> Self:
        return self._restored(self.model, self._saved())  # A model never changes.
