import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.evaluation.estimates import estimate
from jaxbandits.problems.held_out import HeldOutGroups, HeldOutItems, HeldOutTasks

KEY = jax.random.key(0)


class Fixed(jb.BernoulliProblem):
    means: jax.Array

    def sample(self, key):
        return jb.Task.of(self.means)


def test_an_even_split_loses_the_average_gap_exactly():
    results = jb.simulate(
        KEY, jb.EvenSplit(), Fixed(jnp.array([0.1, 0.3, 0.8])), horizon=30_003, runs=2
    )
    assert results.rounds[-1] == 30_003
    assert len(results.rounds) <= 200
    assert_allclose(results.regret[:, -1], 10_001 * 1.2, rtol=1e-6)
    assert not results.simple_regret.any()


def test_a_run_does_not_depend_on_how_many_there_are():
    few, many = (
        jb.simulate(KEY, jb.Thompson(jb.BetaPrior()), jb.MixtureBeta(), horizon=30, runs=n)
        for n in (3, 131)
    )
    assert_allclose(few.regret, many.first(3).regret, rtol=1e-6)


def test_an_accelerators_single_scan_plays_the_same_runs(monkeypatch):
    def regret():
        return jb.simulate(
            KEY, jb.Thompson(jb.BetaPrior()), jb.Audiences(), horizon=300, runs=40, batch_size=7
        ).regret

    in_stretches = regret()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert_allclose(regret(), in_stretches, rtol=1e-5)


def test_a_sweep_is_its_separate_simulations_in_one_program(compilations):
    policies, sizes = [jb.UCB(width) for width in (0.1, 0.5, 2.0)], {"horizon": 60, "runs": 21}
    swept = jb.sweep(KEY, policies, jb.MixtureBeta(), **sizes)
    assert compilations.count("jit(_advance)") == 1
    for policy, results in zip(policies, swept, strict=True):
        alone = jb.simulate(KEY, policy, jb.MixtureBeta(), **sizes)
        assert_allclose(results.regret, alone.regret, rtol=1e-5)
    assert swept[0].regret.mean() < swept[2].regret.mean()
    with pytest.raises(jb.InputError, match="differ only in their numbers"):
        jb.sweep(KEY, [jb.UCB(1.0), jb.LogUCB(1.0)], jb.MixtureBeta(), **sizes)


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_neither_new_weights_nor_a_new_seed_compile_again(backend, compilations, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    network, problem = jb.BetaBernoulliNN(), jb.MixtureBeta()
    for seed in (0, 1):
        params = network.init(jax.random.key(seed), jnp.ones((1, 2)), method="encode")
        compilations.clear()
        policy = jb.Greedy(jb.NeuralBetaPrior(params, network))
        jb.simulate(jax.random.key(seed), policy, problem, horizon=5, runs=30)
        assert bool(compilations) == (seed == 0)


def test_policies_get_the_same_nth_reward_from_each_arm():
    # Both pull every arm once, in different orders.
    first, second = (
        jb.simulate(KEY, policy, jb.MixtureBeta(), horizon=10, runs=20)
        for policy in (jb.EvenSplit(), jb.UCB(1.0))
    )
    assert_allclose(first.reward, second.reward)
    assert first.reward.std() > 0


def test_uniform_thompson_sampling_reaches_the_published_regret(assert_mean):
    results = jb.simulate(KEY, jb.Thompson(jb.BetaPrior()), jb.MixtureBeta(), horizon=500, runs=300)
    assert_mean(results.regret[:, -1], 20.0, slack=0.4)  # The paper's own standard error.


PRIOR = jb.BetaPrior(jnp.array([2.0, 1.9, 1.8]), 2.0)


@pytest.mark.parametrize(
    "policy",
    [jb.Gittins(PRIOR, 90), jb.Greedy(PRIOR), jb.Thompson(PRIOR), jb.UCB(0.5), jb.EvenSplit()],
)
def test_a_batch_chosen_before_any_reward_explores(policy):
    problem = Fixed(jnp.array([0.0, 0.0, 1.0]))
    _, state = jb.play(policy, problem, problem.sample(KEY), jb.run_keys(KEY, 0), 90, batch_size=90)
    assert state.evidence.count.min() >= 10
    assert state.evidence.count[2] < 55  # It has not seen that the last arm is best.


class Factorising(jb.Policy):
    def scores(self, key, state):
        noise = jax.random.normal(key, (64, 64))
        return jnp.diag(jnp.linalg.qr(noise)[1])[: state.arms.size]


@pytest.mark.timeout(120, method="thread")
def test_a_policy_that_calls_lapack_does_not_deadlock():
    assert jb.simulate(KEY, Factorising(), jb.MixtureBeta(), horizon=5, runs=400).regret.shape == (
        400,
        5,
    )


def test_impossible_sizes_are_refused():
    with pytest.raises(jb.InputError, match="`runs` must be between 1 and 1,000,000"):
        jb.simulate(KEY, jb.EvenSplit(), jb.MixtureBeta(), horizon=5, runs=10**9)
    network = jb.OutcomeTransformer()
    params = network.init(KEY, jnp.ones(2), jnp.zeros(1, int))
    policy = jb.Thompson(jb.TransformerPrior(params, jnp.ones(1), network, 10**8))
    with pytest.raises(jb.InputError, match=r"GB .* lower the horizon"):
        jb.simulate(KEY, policy, jb.MixtureBeta(100), horizon=10**8, runs=1)


def test_a_task_with_holes_is_played_on_its_observed_arms():
    problem = HeldOutTasks(jb.GaussianLikelihood(0.1), jb.TaskHistory.of([[-1, np.nan, -3]]))
    results = jb.simulate(KEY, jb.EvenSplit(), problem, horizon=10, runs=2)
    assert_allclose(results.regret[:, -1], 10)


def test_items_are_drawn_evenly_and_without_replacement(assert_mean):
    problem = HeldOutItems(BERNOULLI, jb.ItemHistory.of(np.arange(6), np.full(6, 9)), 4)
    drawn = jax.nn.one_hot(jax.vmap(problem.sample)(jax.random.split(KEY, 5000)).sources, 6)
    assert drawn.sum(axis=1).max() == 1
    assert_mean(drawn, 1 / 6)


def test_each_group_is_played_as_one_task():
    items = jb.ItemHistory.of([1, 3, 9, 0, 2, 4], np.full(6, 10), group=[0, 0, 1, 2, 2, 2])
    results = jb.simulate(
        KEY, jb.EvenSplit(), HeldOutGroups.of(BERNOULLI, items), horizon=6, runs=2
    )
    assert_allclose(np.sort(results.regret[:, -1]), [0.6, 1.2], rtol=1e-6)


def test_reusing_a_task_does_not_shrink_the_standard_error():
    values = np.random.default_rng(0).normal(size=20)
    reused = estimate(np.tile(values, 50), np.tile(np.arange(20), 50)[:, None])
    assert reused.stderr == pytest.approx(values.std(ddof=1) / 20**0.5)
    assert estimate(values).stderr == pytest.approx(reused.stderr)


def test_the_standard_error_covers_the_choice_of_held_out_items(assert_mean):
    random, variances = np.random.default_rng(0), []
    for _ in range(300):
        items, drawn = random.normal(size=100), random.integers(0, 100, (400, 5))
        variances.append(estimate(items[drawn].mean(axis=1), drawn).stderr ** 2)
    assert_mean(variances, 1 / 100 + 1 / 2000, slack=0.0005)


def test_each_pull_draws_a_new_reward(assert_mean):
    results = jb.simulate(KEY, jb.EvenSplit(), Fixed(jnp.full(2, 0.5)), horizon=40, runs=2000)
    assert_mean((results.reward - 20) ** 2, 10)


def test_rewards_return_at_the_end_of_each_batch():
    problem = Fixed(jnp.array([0.0, 1.0]))
    results = jb.simulate(KEY, jb.UCB(0.01), problem, horizon=100, runs=16, batch_size=50)
    assert np.all(results.regret[:, 49] >= 10)
    assert_allclose(results.regret[:, 49], results.regret[:, 99])


def test_simple_regret_is_the_gap_of_the_recommended_arm():
    policy = jb.HistoricalBest(jb.BetaPrior(jnp.array([9.0, 1.0]), 1.0))
    results = jb.simulate(KEY, policy, Fixed(jnp.array([0.2, 0.7])), horizon=3, runs=2)
    assert_allclose(results.simple_regret, 0.5)
