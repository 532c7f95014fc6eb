"""How good a prior is, apart from regret. Each function takes any prior and any problem.

They return one value per task, to be summarised by `evaluation.estimate`. With the same key they
use the same tasks and rewards for every prior.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp

from jaxbandits.core.evidence import Evidence
from jaxbandits.core.policy import Arms, State
from jaxbandits.core.prior import Prior
from jaxbandits.problems.base import Problem, Task
from jaxbandits.rules.base import Rule
from jaxbandits.simulation.results import Results
from jaxbandits.simulation.run import RunKeys, play, reward_key, run_keys

_TASKS_AT_ONCE = 8


class Coverage(NamedTuple):
    """Central posterior intervals, averaged over each task's arms. Both `[tasks, pulls, levels]`.

    Attributes:
        covered: The share of true means inside their interval.
        width: The intervals' mean width.
    """

    covered: np.ndarray
    width: np.ndarray


def _over_tasks(
    key: jax.Array, problem: Problem, tasks: int, measure: Callable[[RunKeys, Task], jax.Array]
) -> np.ndarray:
    """`measure` on the tasks that `simulate` would play with this key."""

    def one(run: jax.Array) -> jax.Array:
        keys = run_keys(key, run)
        return measure(keys, problem.task_for_run(keys.task, run))

    # Whole batches only, since a remainder would be compiled separately.
    runs = jnp.arange(-(-tasks // _TASKS_AT_ONCE) * _TASKS_AT_ONCE)
    values = jax.jit(lambda runs: jax.lax.map(one, runs, batch_size=_TASKS_AT_ONCE))(runs)
    return np.asarray(values[:tasks])


def _first_rewards(problem: Problem, keys: RunKeys, task: Task, pulls: int) -> jax.Array:
    """Each arm's first rewards in this run, `[pulls, K]`."""

    def reward(pull: jax.Array, arm: jax.Array) -> jax.Array:
        return problem.reward(reward_key(keys, arm, pull), task.means[arm])

    arms = jnp.arange(task.arms.size)
    return jax.vmap(jax.vmap(reward, (None, 0)), (0, None))(jnp.arange(pulls), arms)


def _after_each(
    pulls: Sequence[int],
    prior: Prior,
    problem: Problem,
    keys: RunKeys,
    task: Task,
    measure: Callable[[State], jax.Array],
) -> jax.Array:
    """`measure` of the posterior after each number of `pulls` of every arm, stacked."""
    problem.check_suits(prior)
    rewards = _first_rewards(problem, keys, task, max(pulls))

    def after(count: jax.Array) -> jax.Array:
        is_seen = jnp.arange(len(rewards))[:, None] < count
        pulled, totals, *further = (
            jnp.broadcast_to(amount, rewards.shape).sum(axis=0, where=is_seen)
            for amount in (1.0, rewards, *prior.likelihood.statistics(rewards))
        )
        return measure(prior.condition(task.arms, Evidence.of(pulled, totals, further)))

    return jax.lax.map(after, jnp.asarray(pulls))


def prior_samples(key: jax.Array, prior: Prior, arms: Arms, count: int) -> np.ndarray:
    """Tasks that the prior generates before any reward, `[count, K]`."""
    return np.asarray(
        jax.jit(lambda prior, arms: prior.draw(key, prior.condition(arms), count))(prior, arms)
    )


def interval_coverage(
    key: jax.Array,
    prior: Prior,
    problem: Problem,
    *,
    pulls: Sequence[int],
    tasks: int,
    levels: Sequence[float] = (0.5, 0.8, 0.95),
    draws: int = 250,
) -> Coverage:
    """Coverage and width of intervals from `draws` samples, after `pulls` rewards from each arm."""
    # These positions make an interval between order statistics cover at its nominal level.
    tails = (1 + np.outer([-1, 1], levels)) / 2
    positions = np.clip((tails * (draws + 1) - 1) / (draws - 1), 0, 1)

    def measure(keys: RunKeys, task: Task) -> jax.Array:
        def intervals(state: State) -> jax.Array:
            samples = prior.draw(keys.policy, state, draws)
            low, high = jnp.split(jnp.quantile(samples, positions.ravel(), axis=0), 2)
            inside = (low <= task.means) & (task.means <= high)
            shown = task.arms.available
            return jnp.stack([inside, high - low]).mean(axis=-1, where=shown)

        return _after_each(pulls, prior, problem, keys, task, intervals)

    return Coverage(*np.moveaxis(_over_tasks(key, problem, tasks, measure), 2, 0))


def coverage_in_runs(
    key: jax.Array,
    rule: Rule,
    problem: Problem,
    *,
    rounds: Sequence[int],
    tasks: int,
    level: float = 0.9,
) -> np.ndarray:
    """The share of true means in their central marginal intervals, `[tasks, len(rounds)]`.

    The evidence is what `rule` itself has gathered after each number of `rounds`.
    """

    def measure(keys: RunKeys, task: Task) -> jax.Array:
        def covered(played: int) -> jax.Array:
            state = play(rule, problem, task, keys, played)[1] if played else rule.init(task.arms)
            above, _ = rule.prior.marginals(state).tail(task.means)
            return jnp.mean(jnp.abs(above - 0.5) <= level / 2, where=task.arms.available)

        return jnp.stack([covered(played) for played in rounds])

    return _over_tasks(key, problem, tasks, measure)


def log_loss(
    key: jax.Array, prior: Prior, problem: Problem, *, rounds: int, tasks: int, draws: int = 64
) -> np.ndarray:
    """The mean negative log probability of each next reward, `[tasks]`, pulling arms in turn.

    For binary rewards the posterior mean is the prediction. Otherwise the likelihood is averaged
    over `draws` posterior samples, which overstates the loss a little.
    """
    problem.check_suits(prior)
    is_exact = problem.likelihood.mean_is_predictive and prior.provides("mean")

    def measure(keys: RunKeys, task: Task) -> jax.Array:
        order = jnp.argsort(~task.arms.available)

        def step(state: State, index: jax.Array) -> tuple[State, jax.Array]:
            pull, turn = jnp.divmod(index, task.arms.available.sum())
            arm, context = (
                order[turn],
                problem.context(jax.random.fold_in(keys.contexts, index), task),
            )
            reward = problem.reward(
                reward_key(keys, arm, pull), jnp.atleast_2d(task.means)[context, arm]
            )
            state = state.replace(context=context)
            if is_exact:
                means = prior.mean(state)[None]
            else:
                means = prior.draw(jax.random.fold_in(keys.policy, index), state, draws)
            score = logsumexp(problem.likelihood.log_prob(reward, means[:, arm]), b=1 / len(means))
            return prior.update(state, arm, reward), -score

        return jax.lax.scan(step, prior.condition(task.arms), jnp.arange(rounds))[1].mean()

    return _over_tasks(key, problem, tasks, measure)


def exchangeability_gap(
    key: jax.Array, prior: Prior, problem: Problem, *, pulls: Sequence[int], tasks: int
) -> np.ndarray:
    """|log P(1, then 0) - log P(0, then 1)| after some binary rewards, `[tasks, len(pulls)]`.

    Swaps of neighbours make up every permutation, so a model is exchangeable (Appendix F) only
    if this is 0 after every history.
    """

    def gap(state: State) -> jax.Array:
        def log_probability(first: float) -> jax.Array:
            second = prior.mean(prior.update(state, 0, first))[0]
            opening = problem.likelihood.log_prob(first, prior.mean(state)[0])
            return opening + problem.likelihood.log_prob(1 - first, second)

        return jnp.abs(log_probability(1.0) - log_probability(0.0))

    return _over_tasks(
        key, problem, tasks, lambda keys, task: _after_each(pulls, prior, problem, keys, task, gap)
    )


def finite_population_regret(key: jax.Array, problem: Problem, results: Results) -> np.ndarray:
    """Equation 15, summed over rounds, `[runs]`: the best arm's T rewards less those received.

    `key` and `problem` are those that `results` was simulated with. `results.regret` is the
    infinite-population regret of Equation 9.
    """

    def best_total(keys: RunKeys, task: Task) -> jax.Array:
        totals = _first_rewards(problem, keys, task, int(results.rounds[-1])).sum(axis=0)
        return totals.max(where=task.arms.available, initial=-jnp.inf)

    return _over_tasks(key, problem, len(results.reward), best_total) - results.reward


def regret_bound(num_arms: int, horizon: int, excess_log_loss: float) -> float:
    """Proposition 1, summed over rounds: a bound on PS-AR's finite-population regret.

    Args:
        num_arms: K.
        horizon: T.
        excess_log_loss: The model's `log_loss` less the true model's, per reward, over T rewards
            of each arm.
    """
    thompson = np.sqrt(num_arms * np.log(num_arms) / (2 * horizon))
    penalty = np.sqrt(num_arms / 2 * horizon * max(excess_log_loss, 0))
    return float(horizon * (thompson + penalty))
