import dataclasses
import re
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import jaxbandits as jb
from jaxbandits.core.units import RewardUnit
from jaxbandits.live.beliefs import DRAWS
from jaxbandits.live.roster import MAX_ITEMS

ARMS = ["a", "b", "c"]
RULES = ["gittins", "thompson"]
COVARIANCE = np.array([[1, 0.8, 0], [0.8, 1, 0], [0, 0, 0.25]])
HISTORY = np.random.default_rng(0).multivariate_normal([1, 2, 1.5], COVARIANCE, 60)


def column(bandit, name):
    return [row[name] for row in bandit.summary()]


def assert_posteriors(bandit, posteriors, tolerance=0.01):
    """`tolerance` is in posterior standard deviations."""
    for row, posterior in zip(bandit.summary(), posteriors, strict=True):
        expected = [posterior.mean(), *posterior.interval(0.9)]
        found = [row["mean"], row["low"], row["high"]]
        assert_allclose(found, expected, rtol=0, atol=tolerance * posterior.std())


def assert_frequencies(counts, probabilities):
    counts, probabilities = np.asarray(counts), np.asarray(probabilities)
    errors = np.sqrt(probabilities * (1 - probabilities) / counts.sum())
    assert np.all(np.abs(counts / counts.sum() - probabilities) <= 4 * errors)


def gaussian_posterior(total, count):
    precision = 1 / 2**2 + count / 4**2
    return stats.norm((10 / 2**2 + total / 4**2) / precision, precision**-0.5)


def chances_of_being_best(posteriors):
    grid = np.linspace(0, 1, 4001)
    return [
        integrate.trapezoid(
            own.pdf(grid) * np.prod([p.cdf(grid) for p in posteriors if p is not own], axis=0), grid
        )
        for own in posteriors
    ]


def trained(means, names=ARMS, noise_std=1.0, kind="full_gaussian", **options):
    table = jb.TaskTable.from_arrays(means, names)
    split = (np.arange(len(means)), np.arange(0))
    return jb.train_model(
        jb.study_of_table(table, noise_std=noise_std, split=split, **options), kind
    )


def played(model, change=lambda reward: reward, rule="gittins"):
    """A bandit after 20 rounds whose rewards depend on the arm's name alone, and its choices."""
    bandit, choices = jb.Bandit(model, horizon=200, rule=rule, seed=0), []
    for noise in np.random.default_rng(1).normal(size=20):
        choices.append(bandit.choose())
        bandit.update(choices[-1], change({"a": 1.5, "b": 1.0, "c": 1.8}[choices[-1]] + noise))
    return bandit, choices


@pytest.fixture
def clicks(beta_model):
    """A bandit with some rewards, and its exact posteriors."""
    bandit = jb.Bandit(beta_model, ARMS, seed=0)
    bandit.update_totals(["b", "a", "b"], [10, 12, 15], [40, 50, 60])
    return bandit, [stats.beta(32, 118), stats.beta(45, 155), stats.beta(20, 80)]


def test_beliefs_are_the_beta_posterior(clicks):
    bandit, posteriors = clicks
    assert_posteriors(bandit, posteriors)
    assert_frequencies(
        DRAWS * np.array(column(bandit, "p_best")), chances_of_being_best(posteriors)
    )


def test_a_reward_informs_correlated_arms(gaussian_model):
    prior = jb.FullGaussian.from_covariance(np.zeros(3), COVARIANCE, 2.0)
    bandit = jb.Bandit(dataclasses.replace(gaussian_model, prior=prior))
    bandit.update_totals(["a"], [60], [4])
    covariance = 2**2 * COVARIANCE
    gain = covariance[0] / (covariance[0, 0] + 4**2 / 4)
    stds = np.sqrt(np.diag(covariance) - gain * covariance[0])
    assert_posteriors(bandit, list(map(stats.norm, 10 + gain * (15 - 10), stds, strict=True)))


def test_a_billion_observations_give_the_right_posterior(beta_model, gaussian_model):
    binary, real = jb.Bandit(beta_model, ARMS), jb.Bandit(gaussian_model)
    successes = [30_000_000, 30_010_000, 500_000_000]
    totals = [11.0e9, 11.0002e9, 9.0e9]
    binary.update_totals(ARMS, successes, 10**9)
    real.update_totals(ARMS, totals, 10**9)
    for pull in range(500):  # Each is lost in a float32 sum.
        binary.update("a", pull % 25 == 0)
    assert column(binary, "pulls") == [10**9 + 500, 10**9, 10**9]
    posteriors = [
        stats.beta(20 + count + extra, 80 + 1e9 - count + 24 * extra)
        for count, extra in zip(successes, [20, 0, 0], strict=True)
    ]
    assert_posteriors(binary, posteriors, tolerance=0.02)
    assert_posteriors(real, [gaussian_posterior(total, 10**9) for total in totals], tolerance=0.02)


def test_minimizing_prefers_the_lowest_rate(beta_model):
    encoding = dataclasses.replace(beta_model.encoding, unit=RewardUnit(1.0, 1.0, minimize=True))
    bandit = jb.Bandit(dataclasses.replace(beta_model, encoding=encoding), ARMS)
    bandit.update_totals(ARMS, [500, 100, 900], 1000)
    assert_posteriors(bandit, [stats.beta(80 + s, 1020 - s) for s in (500, 100, 900)])
    assert bandit.choose() == "b"


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("scale", "shift"), [(100, 1e9), (-0.01, 5)])
def test_the_unit_of_the_rewards_changes_nothing(rule, scale, shift):
    dollars, choices = played(trained(HISTORY), rule=rule)
    model = trained(scale * HISTORY + shift, noise_std=abs(scale), minimize=scale < 0)
    other, other_choices = played(model, lambda reward: scale * reward + shift, rule)
    assert other_choices == choices
    assert len(set(choices)) > 1
    means = (np.array(column(other, "mean")) - shift) / scale
    assert_allclose(means, column(dollars, "mean"), atol=1e-4)


def test_arms_are_matched_by_name():
    first, choices = played(trained(HISTORY))
    second, other_choices = played(trained(HISTORY[:, ::-1], ARMS[::-1]))
    assert other_choices == choices
    assert_allclose(column(second, "mean")[::-1], column(first, "mean"), atol=1e-4)


@pytest.mark.parametrize("rule", RULES)
def test_a_reloaded_model_behaves_the_same(tmp_path, rule):
    model = trained(HISTORY)
    jb.save_model(tmp_path / "prior", model)
    (first, choices), (second, again) = (played(m, rule=rule) for m in (model, tmp_path / "prior"))
    assert (again, second.summary()) == (choices, first.summary())


@pytest.mark.parametrize("rule", RULES)
def test_equal_arms_are_equally_likely_and_unseeded_bandits_differ(beta_model, rule):
    def first_choice(seed):
        return jb.Bandit(beta_model, ARMS, rule=rule, seed=seed).choose()

    counts = Counter(map(first_choice, range(150)))
    assert_frequencies([counts[arm] for arm in ARMS], [1 / 3] * 3)
    assert len({first_choice(None) for _ in range(30)}) > 1
    assert len({first_choice(7) for _ in range(10)}) == 1


@pytest.mark.parametrize("rule", RULES)
def test_an_arm_with_no_data_is_tried(gaussian_model, rule):
    bandit = jb.Bandit(gaussian_model, rule=rule, seed=0)
    bandit.update_totals(["a", "b"], [11_000, 9_000], 1000)
    assert "c" in [bandit.choose() for _ in range(20)]


def test_the_horizon_decides_whether_exploring_pays(gaussian_model):
    for horizon, arm in [(2001, "a"), (10_000, "c")]:
        bandit = jb.Bandit(gaussian_model, horizon=horizon)
        bandit.update_totals(["a", "b"], [11_000, 9_000], 1000)
        assert bandit.choose() == arm


@pytest.mark.parametrize("rule", RULES)
def test_a_first_batch_explores(gaussian_model, rule):
    prior = gaussian_model.prior.replace(loc=jnp.array([0.3, 0, -0.3]))
    model = dataclasses.replace(gaussian_model, prior=prior)
    together, apart = (jb.Bandit(model, rule=rule, horizon=10**10, seed=0) for _ in range(2))
    batch = together.choose_batch(10**9 + 1)
    assert sum(batch.values()) == 10**9 + 1
    assert batch["a"] > batch["b"] > batch["c"] > 10**8
    assert column(together, "pending") == [batch[arm] for arm in ARMS]
    assert {apart.choose() for _ in range(40)} == set(ARMS)


def test_propensities_are_the_frequencies_of_the_draws(clicks):
    bandit, posteriors = clicks
    pulls, propensities = bandit.choose_batch_with_propensities(10**7)
    shares = np.array([propensities[arm] for arm in ARMS])
    assert_frequencies([pulls[arm] for arm in ARMS], shares)
    assert_frequencies(DRAWS * (shares - 0.01 / 3) / 0.99, chances_of_being_best(posteriors))


def test_every_arm_on_offer_has_a_propensity_and_no_other(beta_model):
    bandit = jb.Bandit(beta_model, ARMS, seed=0)
    bandit.update_totals(ARMS, [0, 500, 900], 1000)
    _, propensities = bandit.choose_batch_with_propensities(5, ["a", "b"])
    assert propensities == pytest.approx({"a": 0.005, "b": 0.995, "c": 0})
    assert bandit.choose_with_propensity(["a"]) == ("a", pytest.approx(1))


@pytest.mark.parametrize("rule", RULES)
def test_available_arms_and_the_top_k(beta_model, rule):
    bandit = jb.Bandit(beta_model, ARMS, rule=rule, seed=0)
    bandit.update_totals(ARMS, [500, 100, 900], 1000)
    assert bandit.choose_top(2) == ["c", "a"]
    assert bandit.choose_top(2, iter("ba")) == ["a", "b"]
    assert bandit.choose(["b", "a"]) == "a"
    assert [(row["arm"], row["p_best"]) for row in bandit.summary(["a", "b"])] == [
        ("a", 1),
        ("b", 0),
    ]


def test_rewards_may_be_late_out_of_order_or_summed(gaussian_model):
    late = jb.Bandit(gaussian_model)
    late.add_pending({"a": 3, "b": 1})
    for arm, reward in [("c", 7), ("a", 12.5), ("a", 9)]:
        late.update(arm, reward)
    assert column(late, "pending") == [1, 1, 0]
    assert_posteriors(late, list(map(gaussian_posterior, [21.5, 0, 7], [2, 0, 1], strict=True)))


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0], [2, 0, 3, 1]])
def test_a_half_life_discounts_by_time_and_not_by_arrival(beta_model, order):
    rows = [("c", 90, 100, -1e6), ("a", 60, 400, 0), ("b", 20, 100, 7), ("a", 10, 100, 14)]
    bandit = jb.Bandit(beta_model, ARMS, half_life=7)
    for arm, successes, trials, time in (rows[index] for index in order):
        bandit.update_totals([arm], [successes], [trials], times=[time])
    assert_posteriors(bandit, [stats.beta(45, 255), stats.beta(30, 120), stats.beta(20, 80)])
    assert column(bandit, "pulls") == [500, 100, 100]


def test_new_items_join_at_the_prior(beta_model):
    bandit = jb.Bandit(beta_model, ["a"])
    bandit.update_totals(["a"], [10], [100])
    bandit.add_items(["b", "c"])
    assert_posteriors(bandit, [stats.beta(30, 170), stats.beta(20, 80), stats.beta(20, 80)])


def test_thousands_of_tasks_run_on_the_same_pure_functions(gaussian_model):
    bandit = jb.Bandit(gaussian_model, horizon=100)
    policy, keys = bandit.policy, jax.random.split(jax.random.key(0), 3000)

    def step(key):
        arm = policy.choose(key, bandit.state)
        return policy.update(bandit.state, arm, 1.0).evidence.count

    assert_frequencies(jax.jit(jax.vmap(step))(keys).sum(axis=0), [1 / 3] * 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: b.update("a", np.nan), "arm 'a': nan is not finite"),
        (lambda b: b.update("a", np.inf), "not finite"),
        (lambda b: b.update("a", None), "not finite"),
        (lambda b: b.update("a", "yes"), "one number"),
        (lambda b: b.update("a", 0.5), "0.5 is impossible"),
        (lambda b: b.update("a", -1), "-1 is impossible"),
        (lambda b: b.update("e", 1), "unknown arm 'e'"),
        (lambda b: b.update_totals(["a", "b"], [1, 3], [2, 2]), "arm 'b': 3 is impossible"),
        (lambda b: b.update_totals(["a"], [0], [-1]), "not a number of trials"),
        (lambda b: b.update_totals(["a"], [1], [0]), "from no trials"),
        (lambda b: b.update_totals(["a", "b"], [1, 1, 1], 1), "each of the 2 rows"),
        (lambda b: b.add_pending({"a": 1, "b": -1}), "not a number of pulls"),
        (lambda b: b.add_items(["d", "a"]), "two items are named 'a'"),
        (lambda b: b.add_items(map(str, range(MAX_ITEMS))), "items exceed"),
        (lambda b: b.choose([]), "no arm is on offer"),
        (lambda b: b.choose("ab"), "list of names"),
        (lambda b: b.choose_top(4), "top 4 of 3"),
        (lambda b: b.choose_batch(0), "whole number of pulls"),
        (lambda b: b.choose_batch(2.5), "whole number of pulls"),
        (lambda b: b.summary(level=90), "between 0 and 1"),
    ],
)
def test_a_refused_call_changes_nothing(clicks, call, message):
    bandit, posteriors = clicks
    with pytest.raises(jb.InputError, match=re.escape(message)):
        call(bandit)
    assert_posteriors(bandit, posteriors)
    assert column(bandit, "pending") == [0, 0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "ucb"}, "gittins or thompson"),
        ({"horizon": 0}, "`horizon` must be positive"),
        ({"half_life": np.nan}, "`half_life` must be positive"),
        ({"half_life": 7}, "needs its time"),
        ({"seed": -1}, "must not be negative"),
        ({"items": ["d"]}, "arms are fixed"),
    ],
)
def test_bad_options_are_refused(gaussian_model, options, message):
    with pytest.raises(jb.InputError, match=message):
        jb.Bandit(gaussian_model, **options).update("a", 1)


def test_single_rewards_and_their_sums_give_one_posterior():
    model = trained(HISTORY, kind="gaussian_mixture")
    one_by_one, at_once = jb.Bandit(model), jb.Bandit(model)
    random = np.random.default_rng(0)
    arms, rewards = random.choice(ARMS, 520).tolist(), random.normal(1.5, 1, 520)
    for arm, reward in zip(arms, rewards, strict=True):
        one_by_one.cancel(one_by_one.choose())
        one_by_one.update(arm, reward, time=0)
    at_once.update_totals(arms, rewards, 1)
    one_by_one.choose()
    states = one_by_one._chooser._last.state.opened(), at_once.state
    followed, rebuilt = map(model.prior.marginals, states)
    assert_allclose(followed.mean, rebuilt.mean, atol=1e-4)
    assert_allclose(followed.variance, rebuilt.variance, rtol=1e-3)
