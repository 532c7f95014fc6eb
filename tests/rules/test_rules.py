import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb

KEY = jax.random.key(0)
ARMS = jb.Arms.plain(3)
EVIDENCE = jb.Evidence.of([4, 1, 0], [2, 1, 0])


@pytest.mark.parametrize(
    ("policy", "bonus"),
    [
        (jb.UCB(0.1), lambda n: 0.1 / np.sqrt(n)),
        (jb.LogUCB(0.1), lambda n: 0.1 * np.sqrt(np.log(6) / n)),
        (
            jb.SelfNormalizedUCB(),
            lambda n: 0.5 * np.sqrt((1 + n) / n**2 * (1 + 2 * np.log(3 * np.sqrt(1 + n) / 0.1))),
        ),
    ],
)
def test_ucb_scores(policy, bonus):
    assert_allclose(
        policy.scores(KEY, policy.init(ARMS, EVIDENCE)),
        [0.5 + bonus(4), 1 + bonus(1), np.inf],
        rtol=1e-6,
    )


def test_squarecb_plays_by_inverse_gaps(assert_mean):
    policy = jb.SquareCB(jb.BetaPrior(), gamma=10.0, rho=0.5)
    state = policy.init(ARMS, EVIDENCE)  # Posterior means 1/2, 2/3, 1/2.
    other = 1 / (3 + 10 * np.sqrt(6) / 6)
    chosen = jax.vmap(policy.choose, (0, None))(jax.random.split(KEY, 20_000), state)
    assert_mean(jax.nn.one_hot(chosen, 3), [other, 1 - 2 * other, other])


def test_historical_best_ignores_rewards_and_greedy_follows_them():
    prior = jb.DiagonalGaussian(jnp.array([0.6, 0.5, 0.1]), 1.0, 0.1)
    for policy, arm in ((jb.HistoricalBest(prior), 0), (jb.Greedy(prior), 1)):
        assert policy.choose(KEY, policy.init(ARMS, EVIDENCE)) == arm


def test_the_index_explores_early_and_exploits_at_the_end():
    evidence = jb.Evidence.of([100, 2], [60, 1])
    for horizon, arm in ((10_000, 1), (103, 0), (None, 1), (50, 1)):
        policy = jb.Gittins(jb.BetaPrior(), horizon)
        assert policy.choose(KEY, policy.init(jb.Arms.plain(2), evidence)) == arm


def test_a_rule_refuses_a_prior_that_cannot_serve_it():
    with pytest.raises(jb.InputError, match="Gittins needs a prior with marginals"):
        jb.Gittins(jb.AutoregressivePrior({}, jb.FlexibleNN()))


def test_a_sweep_is_one_vmapped_call():
    state = jb.UCB(1.0).init(jb.Arms.plain(2), jb.Evidence.of([100, 1], [60, 0]))
    assert jax.vmap(lambda policy: policy.choose(KEY, state))(
        jb.UCB(jnp.array([0.1, 1.0]))
    ).tolist() == [0, 1]


def test_jit_never_takes_one_class_of_policy_for_another():
    # With the usual dataclass pytrees, jax 0.10 confuses about one in seven of these.
    classes = [type("Numbered", (jb.UCB,), {"number": number}) for number in range(100)]
    shape_of = jax.jit(lambda policy: jnp.full(policy.number, policy.noise_std)).eval_shape
    assert [shape_of(kind(1.0)).size for kind in classes] == list(range(100))


@pytest.mark.parametrize(("kappa", "weight"), [(None, 0.5 * 94), (3.0, 3.0 * 94)])
def test_the_index_weighs_the_rounds_left_by_kappa(kappa, weight):
    policy = jb.Gittins(jb.BetaPrior(), 100, kappa)
    state = policy.init(ARMS, EVIDENCE)
    expected = jb.gittins_index(policy.prior.marginals(state), weight).max()
    # A Beta's tail is approximate, so searches that start apart may end a little apart.
    assert_allclose(policy.scores(KEY, state).max(), expected, atol=0.02 * 12**-0.5)


def test_a_wrapper_provides_what_its_prior_does():
    policy = jb.Gittins(jb.PerContext(jb.BetaPrior(), 2), 100)
    state = policy.update(policy.init(ARMS).replace(context=1), 0, 1.0)
    means = [policy.prior.marginals(state.replace(context=c)).mean[0] for c in (0, 1)]
    assert_allclose(means, [1 / 2, 2 / 3])
    with pytest.raises(jb.InputError, match="which PerContext lacks"):
        jb.Gittins(jb.PerContext(jb.AutoregressivePrior({}, jb.FlexibleNN()), 2))


def test_an_even_split_counts_the_pulls_that_are_pending():
    policy = jb.EvenSplit()
    state = policy.init(ARMS, EVIDENCE)
    assert policy.choose(KEY, state) == 2
    assert policy.choose(KEY, state.replace(pending=np.float32([0, 0, 3]))) == 1
