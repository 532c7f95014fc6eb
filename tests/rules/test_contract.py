"""What every policy in the catalogue must do."""

import copy
import dataclasses
import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.core.lanes import map_lanes
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.data.encoding import Encoding
from jaxbandits.priors.catalog import PRIORS
from jaxbandits.problems.altered import Unstructured
from jaxbandits.problems.held_out import HeldOutItems, HeldOutTasks
from jaxbandits.rules.catalog import POLICIES
from jaxbandits.workflow.learner import Learner

ROUNDS, RUNS = 12, 3
KEY = jax.random.key(0)
DEAF_BY_DESIGN = ("even_split", "historical_best")
# These have no likelihood to fall back on, so they must be trained to heed rewards.
STEPS = {"evidence_diffusion": 200, "dpt": 300, "transformer": 150, "ensemble": 200}


@functools.cache
def studies():
    problem = Unstructured(0.1, num_arms=6)
    tasks, items = jb.past_tasks(KEY, problem, 40), jb.past_items(KEY, jb.MixtureBeta(1), 60, 20)
    rates = jb.TaskHistory.of(np.clip(2 * tasks.means + 0.5, 0, 1).round(1), counts=10)
    return {
        "tasks": jb.Study(tasks, problem),
        "binary tasks": jb.Study(rates, HeldOutTasks(BERNOULLI, rates)),
        "items": jb.Study(items, jb.MixtureBeta(6)),
        "real items": jb.Study(items, HeldOutItems(jb.GaussianLikelihood(0.5), items, 6)),
        "contexts": jb.Study(jb.past_items(KEY, jb.Audiences(1), 60, 20), jb.Audiences(6)),
    }


@functools.cache
def learner(kind):
    return Learner(studies()[kind].history, studies()[kind].likelihood)


def built(kind, name, horizon=ROUNDS):
    prior = POLICIES[name].prior_for(studies()[kind].kind)
    learner(kind).train_steps = STEPS.get(prior and prior.name, 2)
    return studies()[kind].policy(name, learner(kind), horizon), studies()[kind].problem


KINDS = {
    "tasks": jb.Kind(jb.Form.TASKS, jb.GaussianLikelihood),
    "items": jb.Kind(jb.Form.ITEMS, jb.BernoulliLikelihood),
    "contexts": jb.Kind(jb.Form.ITEMS_WITH_CONTEXTS, jb.BernoulliLikelihood),
}
CASES = [
    (next(k for k in KINDS if recipe.plays(KINDS[k])), name) for name, recipe in POLICIES.items()
]
CASES += [(kind, "gittins") for kind in ("binary tasks", "items", "real items")]
CASES += [("items", "thompson"), ("contexts", "psar_transformer")]


@pytest.mark.parametrize(("kind", "name"), sorted(CASES))
def test_contract(kind, name):
    (policy, problem), available = built(kind, name), jnp.arange(6) != 2

    @jax.jit
    @chex.assert_max_traces(1)
    def run_all(policy, key):
        def run(index):
            keys = jb.run_keys(key, index)
            task = problem.sample(keys.task).offering(available)
            outcome, state = jb.play(policy, problem, task, keys, ROUNDS)
            return outcome.regret, state.evidence.count, state.evidence.total, outcome.reward

        return jax.vmap(run)(jnp.arange(RUNS))

    chex.clear_trace_counter()
    regret, count, total, reward = played = run_all(policy, KEY)
    assert regret.shape == (RUNS, ROUNDS)
    assert np.all(np.diff(regret, prepend=0) >= -1e-6)
    assert np.all(count.sum(axis=1) == ROUNDS)
    assert not count[:, 2].any()
    np.testing.assert_allclose(total.sum(axis=1), reward, atol=1e-5)
    chex.assert_trees_all_equal(run_all(policy, KEY), played)
    # Neither a new seed nor new weights trace again.
    assert not np.array_equal(
        run_all(jax.tree.map(copy.copy, policy), jax.random.key(1))[0], regret
    )
    with pytest.raises(dataclasses.FrozenInstanceError):
        policy.anything = 1


@pytest.mark.parametrize(("kind", "name"), sorted(CASES))
def test_saved_weights_play_in_64_bit_mode(kind, name):
    policy, problem = built(kind, name)

    def run(key):
        return jb.play(policy, problem, problem.sample(key), jb.run_keys(key, 0), 6, 2)[0].regret

    with jax.enable_x64():
        assert jax.eval_shape(run, KEY).shape == (6,)


def heeds_rewards(policy, problem):
    """Whether, of two arms that look alike, it chooses the one that paid more than the other."""
    features = problem.sample(KEY).arms.features
    arms = jb.Arms(jnp.broadcast_to(features[0], features.shape), jnp.arange(6) < 2)

    def chooses_first(paying):
        def pull(index, state):
            return policy.update(state, index % 2, (index % 2 == paying).astype(jnp.float32))

        state = jax.lax.fori_loop(0, 600, pull, policy.init(arms))
        # A search goes on trying the loser, so it is asked which arm it would keep.
        ask = policy.recommend if isinstance(policy, jb.Search | jb.Portfolio) else policy.choose
        return jax.vmap(ask, (0, None))(jax.random.split(KEY, 64), state) == 0

    if_it_paid, if_not = np.float64(jax.jit(jax.vmap(chooses_first))(jnp.arange(2)))
    gain = jb.estimate(if_it_paid - if_not)
    return gain.mean > 4.5 * gain.stderr


@pytest.mark.parametrize(("kind", "name"), sorted(CASES))
def test_it_heeds_its_rewards(kind, name):
    assert heeds_rewards(*built(kind, name)) == (name not in DEAF_BY_DESIGN)


@pytest.mark.parametrize("kind", ["tasks", "binary tasks", "items", "real items"])
def test_thompson_sampling_plays_each_arm_as_often_as_it_is_best(kind, assert_mean):
    policy, problem = built(kind, "thompson")
    # Among equal arms, a greedy rule would break its ties just as evenly.
    state = policy.update(policy.init(problem.sample(KEY).arms), 0, 1.0)
    chosen = jax.jit(jax.vmap(policy.choose, (0, None)))(jax.random.split(KEY, 2000), state)
    best = jax.jit(lambda key: policy.prior.draw(key, state, 2000))(jax.random.key(1)).argmax(1)
    assert len(np.unique(chosen)) > 1
    assert_mean(np.eye(6)[chosen] - np.eye(6)[best], 0)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(("tasks", name) for name in ("gittins_diffusion", "gts_mixture", "diffts_unet")),
        *(("items", name) for name in ("gittins", "thompson", "psar_full", "ensemble")),
    ],
)
def test_scores_in_lanes_are_those_of_vmap(kind, name):
    policy, problem = built(kind, name)

    def scores(key):
        state = policy.init(problem.sample(key).arms)
        return policy.scores(key, policy.update(state, jax.random.randint(key, (), 0, 6), 1.0))

    keys = jax.random.split(KEY, 4)
    with jax.default_matmul_precision("highest"):  # Not a GPU's TF32.
        in_lanes, plain = jax.jit(map_lanes(scores))(keys), jax.jit(jax.vmap(scores, 0, -1))(keys)
    np.testing.assert_allclose(in_lanes, plain, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "kappa"), [("tasks", 2), ("binary tasks", 0.5), ("items", 0.5), ("real items", 2)]
)
def test_the_index_has_the_kappa_of_the_rewards_whatever_its_prior(kind, kappa):
    assert built(kind, "gittins_simple")[0].kappa == kappa


@pytest.mark.parametrize("name", PRIORS)
def test_every_prior_survives_its_model_file(name, tmp_path):
    kind = next(kind for kind, study in studies().items() if PRIORS[name].suits.covers(study.kind))
    learner(kind).train_steps = STEPS.get(name, 2)
    fitted, examples = learner(kind).learn(name), studies()[kind].history
    examples = examples.pooled() if kind == "contexts" else examples
    model = jb.Model(name, fitted.prior, Encoding(), None, np.zeros(0), fitted.curve, examples)
    jb.save_model(tmp_path / name, model)
    loaded = jb.load_model(tmp_path / name)
    chex.assert_trees_all_equal((loaded.prior, loaded.examples), (model.prior, examples))


def suits(kind, name):
    return PRIORS[name].suits.covers(KINDS.get(kind, jb.Kind(jb.Form.ITEMS, jb.GaussianLikelihood)))


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *((k, name) for k in ("tasks", "items", "real items") for name in PRIORS if suits(k, name)),
        ("binary tasks", "evidence_diffusion"),
    ],
)
def test_a_priors_draws_follow_its_marginals(kind, name, assert_mean):
    learner(kind).train_steps = STEPS.get(name, 2)
    prior, problem = learner(kind).learn(name).prior, studies()[kind].problem
    if not (isinstance(prior, jb.Prior) and prior.provides("marginals")):
        with pytest.raises((jb.InputError, AttributeError)):
            jb.Gittins(prior).scores(KEY, None)
        return

    @jax.jit
    def measure(prior):
        task = problem.sample(KEY)
        state = prior.condition(task.arms)
        for arm in (0, 0, 3):
            state = prior.update(state, arm, problem.reward(jax.random.key(arm), task.means[arm]))
        marginals, draws = prior.marginals(state), prior.draw(KEY, state, 2000)
        return draws, marginals.mean, marginals.variance, jax.vmap(marginals.tail)(draws)[0]

    draws, mean, variance, above = measure(prior)
    # Some marginals have summarised shapes, and a network only approximates its own.
    assert_mean((draws - mean) / variance**0.5, 0, slack=0.05)
    for share in (0.05, 0.5, 0.95):
        assert_mean(above < share, share, slack=0.03)
