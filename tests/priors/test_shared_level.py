import jax
import numpy as np
import pytest
from scipy import special, stats

import jaxbandits as jb

KEY = jax.random.key(0)


def history(between, within, tests=300):
    random = np.random.default_rng(0)
    odds = -3 + between * random.normal(size=(tests, 1)) + within * random.normal(size=(tests, 4))
    clicks = random.binomial(20_000, special.expit(odds)).ravel()
    return jb.ItemTable.from_arrays(
        clicks, np.full(4 * tests, 20_000), group=np.repeat(range(tests), 4)
    )


@pytest.fixture(scope="module")
def model():
    return jb.fit(history(0.6, 0.25), train_steps=100)


def test_the_spreads_are_learned_and_unrelated_groups_get_no_level(model):
    assert model.prior.between == pytest.approx(0.6, rel=4.5 / 600**0.5)
    assert model.prior.within == pytest.approx(0.25, rel=4.5 / 1800**0.5)
    assert isinstance(jb.fit(history(0, 0.6), train_steps=25).prior, jb.MixturePrior)


def test_a_late_variant_starts_near_its_siblings_and_strangers_do_not_move_it(model):
    def late(rates):
        bandit = jb.Bandit(model, [*"abcd", "late"])
        bandit.update_totals(list("abcd"), 50_000 * np.array(rates), 50_000)
        return bandit.summary()[-1]["mean"]

    assert late([0.12, 0.1, 0.13, 0.11]) == pytest.approx(0.11, abs=0.015)
    assert late([0.015, 0.11, 0.03, 0.06]) == pytest.approx(
        history(0.6, 0.25).means.mean(), abs=0.012
    )


def test_the_posterior_is_that_of_weighted_draws_from_the_prior(model, assert_mean):
    prior, arms = model.prior, jb.Arms.plain(3)
    rewards = np.r_[np.ones(8), np.zeros(52), np.ones(4), np.zeros(36)]
    stepped, _ = jax.lax.scan(
        lambda state, pull: (prior.update(state, *pull), None),
        prior.condition(arms),
        (np.repeat([0, 1], [60, 40]), rewards),
    )
    rates = np.float64(jb.prior_samples(KEY, prior, arms, 50_000))
    weights = stats.binom.pmf(8, 60, rates[:, 0]) * stats.binom.pmf(4, 40, rates[:, 1])
    for state in (stepped, prior.condition(arms, jb.Evidence.of([60, 40, 0], [8, 4, 0]))):
        assert_mean((rates - prior.mean(state)) * weights[:, None] / weights.mean(), 0)
    assert_mean(prior.draw(KEY, state, 20_000), prior.mean(state))
