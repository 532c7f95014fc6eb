"""From a live problem's ledger to the pulls for its next visitors."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core import draws
from jaxbandits.core.evidence import Evidence
from jaxbandits.core.policy import Arms, Policy, State
from jaxbandits.core.sampling import fair_argmax
from jaxbandits.live.chooser import Chooser
from jaxbandits.live.contexts import Contexts
from jaxbandits.live.ledger import Ledger
from jaxbandits.live.programs import program
from jaxbandits.live.steps import Packed, key_of
from jaxbandits.priors.contextual.moments import beliefs_after
from jaxbandits.priors.contextual.prior import ContextualPrior
from jaxbandits.rules.base import Rule, is_stale

_ROWS_AT_ONCE, _ROWS_ENCODED = 256, 2**14
_DRAWS = 250
_PLACES = 4  # Arms are padded to a multiple of this, so that new ones seldom compile.
_Ranks = tuple[jax.Array, jax.Array]


class Conditioned(NamedTuple):
    """In place of a `Snapshot`, whose sums by arm would not do: a `known` state, and the arms."""

    arms: Arms
    known: State

    def state(self, policy: Policy) -> State:
        """As `Snapshot.state`."""
        return self.known.replace(arms=self.arms)


class VisitorChooser:
    """Like `Chooser`, whose random keys and pulls it shares. Arms are positions."""

    def __init__(self, chooser: Chooser, ledger: Ledger, horizon: int | None) -> None:
        self._chooser, self._ledger, self._packed = chooser, ledger, Packed.of(chooser.rule)
        self._horizon = horizon
        self._last: Packed[State] | None = None

    def afresh(self, padding: int, available: np.ndarray) -> State:
        """The posterior from the ledger's sums, in float64, with so many more arms."""
        prior, moments = self._chooser.rule.prior, self._ledger.moments().grown(padding)
        assert isinstance(prior, ContextualPrior)
        features = self._ledger.roster.features.take(np.arange(len(available)), axis=0, mode="clip")
        evidence = Evidence.of(moments.pulls, moments.moment[:, 0])
        state = prior.start(Arms(features, available), evidence)  # type: ignore[arg-type]
        state = state.replace(cache=beliefs_after(prior, moments, features))
        return jax.tree.map(jnp.array, state)  # Copies, which `_updated` may overwrite.

    def _state(self) -> Packed[State]:
        """It follows a few new rewards, and otherwise starts afresh."""
        news = self._ledger.take_visits()
        if news is None or self._last is None:
            size = len(self._ledger.roster)
            state = self.afresh(-size % _PLACES, self._padded(np.ones(size, bool)))
            self._last, news = Packed.of(state), []
        for arm, reward, visitor in news:
            self._last = _updated(
                self._packed, self._last, visitor, np.array([arm, reward], np.float32)
            )
        return self._last

    def _padded(self, values: np.ndarray) -> np.ndarray:
        return np.append(values, np.zeros(-len(values) % _PLACES, values.dtype))

    def conditioned(self, available: np.ndarray, visitor: np.ndarray) -> Conditioned:
        """The posterior, as this visitor `[X]` comes."""
        state = jax.tree.map(jnp.copy, self._state().opened())
        return Conditioned(
            state.seeing(visitor).arms.replace(available=self._padded(available)), state
        )

    def ranked(self, contexts: Contexts, offered: np.ndarray, count: int) -> np.ndarray:
        """The rule's first arms for each visitor, `[N, count]`, with those before pending."""
        chooser, pulls, parts = self._chooser, self._ledger.pulls, [np.zeros((0, count), int)]
        available = self._padded(chooser.contenders(offered, True, count))
        state, pending = self._state(), self._padded(pulls.pending).astype(np.float32)
        left = np.float32((self._horizon or 0) - pulls.answered.sum())
        for visitors, size in _chunks(contexts):
            offer = chooser.seed(), left, available, pending
            arms = np.asarray(_ranked(self._packed, state, visitors, *offer, count))[:size]
            pending = pending + np.bincount(arms.ravel(), minlength=len(pending)).astype(np.float32)
            parts.append(arms)
            self._ledger.turns += 1
        return chooser.begun(np.concatenate(parts))

    def best(self, contexts: Contexts, available: np.ndarray, count: int) -> Iterator[np.ndarray]:
        """The best arms in each of some draws, `[n, draws, count]`, a few visitors at a time."""
        state, seed, offer = self._state(), self._chooser.seed(stream=1), self._padded(available)
        for visitors, size in _chunks(contexts):
            yield np.asarray(_best(self._packed, state, visitors, seed, offer, count))[:size]


def _chunks(contexts: Contexts) -> Iterator[tuple[np.ndarray, int]]:
    """Encoded visitors, padded to one of two sizes so that little compiles; and their number."""
    size = 1 if len(contexts) <= 8 else _ROWS_AT_ONCE
    for start in range(0, len(contexts), _ROWS_ENCODED):
        encoded = contexts[start : start + _ROWS_ENCODED]
        for first in range(0, len(encoded), size):
            rows = np.arange(first, first + size)
            yield encoded.take(rows, axis=0, mode="clip"), min(size, len(encoded) - first)


@partial(jax.jit, donate_argnames="state")
def _updated(
    rule: Packed[Rule], state: Packed[State], visitor: jax.Array, pull: jax.Array
) -> Packed[State]:
    before = state.opened()
    after = rule.opened().update(before.seeing(visitor), pull[0].astype(jnp.int32), pull[1])
    return Packed.of(after.replace(arms=before.arms))


def _top(key: jax.Array, scores: jax.Array, available: jax.Array, count: int) -> jax.Array:
    def take(available: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        arm = fair_argmax(key, scores, available)
        return available & (jnp.arange(len(scores)) != arm), arm

    return jax.lax.scan(take, available, length=count)[1]


@partial(program, static=[7])
def _ranked(
    packed: Packed[Rule],
    last: Packed[State],
    visitors: jax.Array,
    seed: jax.Array,
    left: jax.Array,
    available: jax.Array,
    pending: jax.Array,
    count: int,
) -> jax.Array:
    """Scores are found for all at once. Only whether they are stale depends on those before."""
    rule, state = packed.opened(), last.opened()
    state = state.replace(arms=state.arms.replace(available=available))
    if hasattr(rule, "horizon"):
        rule = rule.replace(horizon=state.started.sum() + left - pending.sum())

    def both(key: jax.Array, visitor: jax.Array) -> _Ranks:
        now, (score_key, tie_key) = state.seeing(visitor), draws.split(key)
        scores = jnp.stack([rule.scores(score_key, now), rule.prior.sample(score_key, now)])
        return scores[0], jax.vmap(lambda each: _top(tie_key, each, available, count))(scores)

    def assign(pending: jax.Array, row: _Ranks) -> _Ranks:
        scores, (by_rule, by_draw) = row
        arms = jnp.where(is_stale(state.replace(pending=pending), scores), by_draw, by_rule)
        return pending + jnp.sum(jnp.arange(len(pending)) == arms[:, None], axis=0), arms

    key = key_of(seed)
    keys = jax.vmap(partial(draws.fold_in, key))(jnp.arange(len(visitors)))
    return jax.lax.scan(assign, pending, jax.vmap(both)(keys, visitors))[1]


@partial(program, static=[5])
def _best(
    rule: Packed[Rule],
    last: Packed[State],
    visitors: jax.Array,
    seed: jax.Array,
    available: jax.Array,
    count: int,
) -> jax.Array:
    prior, state, keys = rule.opened().prior, last.opened(), jax.random.split(key_of(seed), _DRAWS)

    def best(key: jax.Array, visitor: jax.Array) -> jax.Array:
        return _top(key, prior.sample(key, state.seeing(visitor)), available, count)

    return jax.vmap(jax.vmap(best, (0, None)), (None, 0))(keys, visitors)
