import numpy as np
import pytest
from scipy import optimize, stats

from jaxbandits.evaluation import off_policy
from jaxbandits.evaluation.log_folds import deal
from jaxbandits.evaluation.off_policy import Terms
from jaxbandits.evaluation.reward_model import cross_fit


def plain(weights):
    return Terms(weights, np.zeros(len(weights)), np.zeros(len(weights)))


def of_clicks(clicks, size):
    return off_policy.estimate_value(1.0 * (np.arange(size) < clicks), plain(np.ones(size)))


@pytest.mark.parametrize("clicks", [1, 30, 500, 999])
def test_equal_weights_on_clicks_give_the_score_interval_corrected_for_skew(clicks):
    def miss(rate, z):
        spread, skew = np.sqrt(1000 * rate * (1 - rate)), (z**2 - 1) * (1 - 2 * rate) / 6
        return clicks - 1000 * rate - z * spread - skew

    rate, z = clicks / 1000, stats.norm.ppf(0.975)
    ends = optimize.brentq(miss, 0, rate, z), optimize.brentq(miss, rate, 1, -z)
    assert of_clicks(clicks, 1000)[:3] == pytest.approx((rate, *ends), abs=1e-5)


def test_rare_clicks_are_overstated_one_time_in_forty():
    """By the binomial law itself. Wilson's lies above the rate 4% of the time."""
    rates, clicks = np.geomspace(2e-4, 0.02, 200)[:, None], np.arange(60)
    _, low, high, *_ = np.transpose([of_clicks(count, 1000) for count in clicks])
    chances = stats.binom.pmf(clicks, 1000, rates)
    assert np.sum(chances * (low > rates), axis=1).mean() == pytest.approx(0.025, abs=0.005)
    assert np.sum(chances * ((low <= rates) & (rates <= high)), axis=1).min() > 0.9


def test_the_three_estimates_by_hand():
    terms = Terms(np.array([2.0, 0, 4, 0]), np.array([1.0, 5, 2, 5]), np.array([1.0, 2, 2, 3]))
    found = off_policy.estimate_value(np.array([2.0, 9, 1, 0]), terms)
    assert (found.value, found.ips, found.snips) == pytest.approx(((8 + 2 - 4) / 4, 2, 8 / 6))
    assert off_policy.effective_rows(terms.weights) == pytest.approx(36 / 20)


@pytest.mark.parametrize("seed", range(5))
def test_tempered_scores_vary_no_more_than_the_models_or_those_of_ips(seed):
    random = np.random.default_rng(seed)
    rewards, guesses = 1.0 * (random.random(500) < 0.2), random.random(500) * seed / 4
    terms = Terms(5.0 * (random.random(500) < 0.2), guesses, guesses)
    steadiest = off_policy.tempered(rewards, terms).scores(rewards).var()
    assert steadiest <= 1.0001 * min(terms.scores(rewards).var(), (terms.weights * rewards).var())


def test_a_difference_of_normal_scores_has_the_paired_interval():
    random = np.random.default_rng(0)
    first = random.normal(size=50_000)
    second = first + random.normal(0.1, 0.5, len(first))
    values = [off_policy.estimate_value(x, plain(np.ones(len(x)))) for x in (first, second)]
    _, low, high = off_policy.difference(*values, first, second)
    paired = stats.ttest_rel(first, second).confidence_interval()
    assert (low, high) == pytest.approx(paired, abs=0.05 * (high - low))


def folds_of(chances, order=lambda arms, rewards: slice(None)):
    random = np.random.default_rng(0)
    arms = 1 * (random.random(len(chances)) < chances)
    rewards, weights = random.normal(size=len(arms)), 1 / np.where(arms, chances, 1 - chances)
    rows = order(arms, rewards)
    return deal(random, arms[rows], rewards[rows], weights[rows])


def test_only_a_changing_policy_in_its_own_order_is_learned_from_the_past():
    changing = np.linspace(0.5, 0.9, 3000)
    folds = folds_of(changing)
    assert np.all(np.diff(folds.of_row) >= 0)
    assert not np.triu(folds.may_see).any()
    assert not folds_of(np.full(3000, 0.7)).is_in_order
    assert not folds_of(changing, lambda arms, _: np.argsort(arms, kind="stable")).is_in_order
    assert not folds_of(changing, lambda _, rewards: np.argsort(rewards)).is_in_order


def test_no_row_informs_its_own_prediction():
    random = np.random.default_rng(0)
    contexts = random.normal(size=(400, 3)).astype(np.float32)
    arms, weights = random.integers(2, size=400), np.full(400, 2.0)
    rewards = np.append([-9, 9], contexts[2:, 0] * arms[2:])
    folds = deal(random, arms, rewards, weights)
    before, after = (
        cross_fit(np.random.default_rng(0), folds, contexts.__getitem__, arms, each, weights, 2)
        for each in (rewards, rewards + 3 * (np.arange(400) == 7))
    )
    assert np.array_equal(before.rewards[7], after.rewards[7])
    assert not np.array_equal(before.rewards, after.rewards)
