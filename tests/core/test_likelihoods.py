"""What every likelihood must do, and one from outside the package."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxbandits as jb
from jaxbandits.core.likelihoods.base import Reports
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.likelihoods.catalog import LIKELIHOODS, recognise, with_stated_noise
from jaxbandits.core.units import RewardUnit
from jaxbandits.problems.held_out import HeldOutItems

KEY = jax.random.key(0)


class Spread(jb.Likelihood):
    """Gaussian rewards whose noise is read from their sum of squares, once there is one."""

    def std(self, mean):
        return 1.0

    def sample(self, key, mean):
        return mean + 3 * jax.random.normal(key)

    def statistics(self, reward):
        return (reward**2,)

    def update(self, components, seen):
        (squares,) = seen.further or (seen.count * (1 + seen.mean**2),)
        noise = (1 + squares - seen.count * seen.mean**2) / (1 + seen.count)
        return jb.GaussianLikelihood(jnp.sqrt(noise)).update(components, seen)


CASES = {
    "bernoulli": (BERNOULLI, stats.bernoulli, jb.BetaMarginals, (0, 1)),
    "gaussian": (
        jb.GaussianLikelihood(0.7),
        lambda mean: stats.norm(mean, 0.7),
        jb.GaussianMarginals,
        (-6, 6),
    ),
}


WITH_VALUES = {
    jb.Revenue: jb.Revenue(0.9, 0.1, 2.0, 0.8),
    jb.LearnedNoise: jb.LearnedNoise(0.7),
    jb.GaussianLikelihood: jb.GaussianLikelihood(0.7),
}


def test_one_exact_trial_reveals_the_mean():
    likelihood = with_stated_noise(jb.LearnedNoise(), 0).in_unit(RewardUnit())
    seen = jb.Seen(likelihood.sample(KEY, 0.2), jnp.ones(()))
    posterior, _ = likelihood.posterior(likelihood.family.vague(jnp.array(3.0), 1.0), seen)
    assert posterior.mean == pytest.approx(0.2, abs=1e-6)
    assert posterior.variance < 1e-7


NOISY = [kind for kind in LIKELIHOODS if not isinstance(kind, jb.ExactTrials)]


@pytest.mark.parametrize("listed", NOISY, ids=lambda kind: type(kind).__name__)
def test_every_likelihood_simulates_rewards_that_it_learns_their_mean_from(listed, assert_mean):
    likelihood = WITH_VALUES.get(type(listed), listed)
    mean = 0.2 if likelihood.bounds[1] > 0 else -0.2
    rewards = np.float64(
        jax.vmap(likelihood.sample, (0, None))(jax.random.split(KEY, 20_000), mean)
    )
    assert likelihood.is_possible(rewards).all()
    assert_mean(rewards, mean)

    singly = [np.broadcast_to(part, rewards.shape).sum() for part in likelihood.statistics(rewards)]
    as_rows = likelihood.statistics_of_sums(Reports(rewards, np.ones(len(rewards))))
    assert_allclose([part.sum() for part in as_rows], singly, rtol=1e-6)
    seen = jax.tree.map(jnp.float32, jb.Seen(rewards.mean(), len(rewards), tuple(singly)))
    posterior, _ = likelihood.posterior(likelihood.family.vague(jnp.array(0.1), 1.0), seen)
    stderr = rewards.std() / len(rewards) ** 0.5
    assert posterior.mean == pytest.approx(mean, abs=4.5 * stderr)
    assert posterior.variance**0.5 == pytest.approx(stderr, rel=0.1)


@pytest.mark.parametrize("name", CASES)
def test_rewards_follow_their_law(name, assert_mean):
    likelihood, law, *_ = CASES[name]
    rewards = jax.vmap(likelihood.sample, (0, None))(jax.random.split(KEY, 40_000), 0.3)
    totals = likelihood.sample_total(KEY, jnp.full(40_000, 0.3), jnp.full(40_000, 25.0))
    assert likelihood.is_possible(rewards).all()
    assert likelihood.is_possible(totals, 25).all()
    assert likelihood.std(0.3) == pytest.approx(law(0.3).std())
    for values, count in ((rewards, 1), (totals, 25)):
        assert_mean(values, count * 0.3)
        assert_mean((values - count * 0.3) ** 2, count * law(0.3).var())
    assert_allclose(
        likelihood.log_prob(rewards[:9], 0.3), log_density(law(0.3), rewards[:9]), rtol=1e-5
    )


def log_density(law, values):
    return (law.logpmf if hasattr(law.dist, "pmf") else law.logpdf)(np.float64(values))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("seed", range(3))
def test_the_posterior_of_a_random_mixture_matches_quadrature(name, seed):
    likelihood, law, family, ends = CASES[name]
    random = np.random.default_rng(seed)
    logits, loc, log_std = jnp.asarray(random.normal([[0], [0], [-1]], 0.5, (3, 3)))
    prior, rewards = family.from_unconstrained(logits, loc, log_std), law(0.4).rvs(7, random)
    grid = np.linspace(*ends, 20_001)[1:-1, None]
    if family is jb.BetaMarginals:
        parts = stats.beta.pdf(grid, prior.alpha, prior.beta)
    else:
        parts = stats.norm.pdf(grid, prior.loc, np.sqrt(prior.var))
    parts = parts * np.exp(
        prior.log_weights + log_density(law(grid), rewards).sum(axis=1, keepdims=True)
    )

    before, after = (
        jb.Seen(jnp.float32(part.mean()), jnp.float32(len(part)))
        for part in (rewards[:-1], rewards)
    )
    posterior, _ = likelihood.posterior(prior, after)
    assert posterior.mean == pytest.approx(np.sum(grid * parts) / parts.sum(), abs=1e-4)
    assert_allclose(np.exp(posterior.log_weights), parts.sum(axis=0) / parts.sum(), atol=1e-4)
    surprise = likelihood.surprise(prior, before, after, rewards[-1])
    stepped, _ = likelihood.posterior(prior, before)[0].reweighted(surprise)
    assert_allclose(stepped.log_weights, posterior.log_weights, atol=1e-4)


def test_rewards_are_recognised_by_what_is_possible():
    def kind(rewards):
        return type(recognise(Reports(np.array(rewards, float), np.ones(len(rewards)))))

    assert kind([0.0, 1, 1]) is jb.BernoulliLikelihood
    for rewards in ([0, 1, 2.0], [0, 0.5], [-1.0, 0]):
        assert kind(rewards) is jb.LearnedNoise
    assert kind([0, 0, 0, 19.9, 0, 250]) is jb.Revenue


BINARY_ONLY = [
    jb.Thompson(jb.BetaPrior()),
    jb.Gittins(jb.PerContext(jb.BetaPrior(), 1)),
    jb.IndependentRewards(jb.DiagonalGaussian(0.0, 1.0, 1.0)),
]


@pytest.mark.parametrize("policy", BINARY_ONLY)
def test_a_policy_that_would_discard_the_rewards_is_refused(policy, two_kinds):
    problem, message = two_kinds.problem, "is for rewards of 0 or 1, not for real-valued rewards"
    for start in (
        lambda: jb.simulate(KEY, policy, problem, horizon=5, runs=2),
        lambda: jb.play(policy, problem, problem.sample(KEY), jb.run_keys(KEY, 0), 5),
        lambda: jb.compare(two_kinds, ["diffts_unet"], custom={"mine": policy}),
        lambda: jb.log_loss(KEY, jb.BetaPrior(), problem, rounds=2, tasks=2),
        lambda: jb.interval_coverage(KEY, jb.BetaPrior(), problem, pulls=[1], tasks=2),
    ):
        with pytest.raises(jb.InputError, match=message):
            start()


def test_a_new_likelihood_reaches_runs_files_and_live_decisions(tmp_path):
    random = np.random.default_rng(0)
    table = jb.ItemTable.from_arrays(random.normal(0, 100, 80), np.full(80, 100), is_binary=False)
    model = jb.fit(table, likelihood=Spread(), train_steps=2)
    jb.save_model(tmp_path / "model", model, custom_types=[Spread])
    bandit = jb.Bandit(jb.load_model(tmp_path / "model", custom_types=[Spread]), ["calm", "wild"])
    for arm, noise in (("calm", 0.5), ("wild", 4)):
        bandit.update_totals([arm] * 2000, noise * np.tile([-1, 1], 1000), 1)
    widths = [row["high"] - row["low"] for row in bandit.summary()]
    assert_allclose(widths, 2 * 1.645 * np.array([0.5, 4]) / 2000**0.5, rtol=0.05)

    problem = HeldOutItems(Spread(), jb.ItemHistory.of([1.0, 2.0], [1, 1], is_binary=False), 2)
    _, state = jb.play(
        jb.Thompson(model.prior), problem, problem.sample(KEY), jb.run_keys(KEY, 0), 3000
    )
    (squares,), count = state.evidence.seen.further, state.evidence.count
    noise = (squares - count * state.evidence.mean**2).sum() / 3000
    assert noise == pytest.approx(9, rel=4.5 * (2 / 3000) ** 0.5)


@pytest.mark.parametrize(("repeats", "ratio"), [(1, 1.0), (9, 0.8), (9, 4.0), (40, 1.1), (40, 0.2)])
def test_the_stated_noise_is_kept_as_far_as_bayes_rule_keeps_it(repeats, ratio):
    squares, shape = repeats * ratio, 1 + repeats / 2
    log_factor = math.lgamma(shape) - shape * np.log1p(squares / 2) + squares / 2
    another = 1 / (1 + np.exp(2 - log_factor))
    count = np.float64(repeats + 1)
    seen = jb.Seen(np.float64(0), count, (count, count, np.float64(0), np.float64(4 * squares)))
    expected = 4 * (1 - another + another * (1 + squares / 2) / shape)
    assert jb.LearnedNoise(2.0).normal(seen)[1] ** 2 == pytest.approx(expected, rel=0.01)
