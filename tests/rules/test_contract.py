"""What every policy in the catalogue must do."""

import dataclasses
import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.core.lanes import map_lanes
from jaxbandits.problems.altered import Unstructured
from jaxbandits.problems.held_out import HeldOutItems, HeldOutTasks
from jaxbandits.workflow import catalog
from jaxbandits.workflow.learning import Learner
from jaxbandits.workflow.study import Kind

ROUNDS, RUNS = 12, 3
KEY = jax.random.key(0)


@functools.cache
def learner(kind):
    problem = Unstructured(0.1, num_arms=6)
    tasks, items = (
        jb.past_tasks(KEY, problem, 40),
        jb.past_items(KEY, jb.MixtureBeta(1), 60, 20),
    )
    rates = jb.TaskHistory.of(np.clip(tasks.means, 0, 1).round(1), counts=10)
    studies = {
        Kind.TASKS: (tasks, problem, 0.1),
        Kind.BINARY_TASKS: (rates, HeldOutTasks(jb.BernoulliProblem(), rates)),
        Kind.ITEMS: (items, jb.MixtureBeta(6)),
        Kind.REAL_ITEMS: (items, HeldOutItems(jb.GaussianProblem(0.5), items, 6), 0.5),
        Kind.CONTEXTUAL_ITEMS: (jb.past_items(KEY, jb.Audiences(1), 60, 20), jb.Audiences(6)),
    }
    return Learner(jb.Study(*studies[kind]), train_steps=2)


def first_kind(recipe):
    return next(kind for kind in Kind if kind in recipe.priors)


CASES = [(first_kind(recipe), name) for name, recipe in catalog.POLICIES.items()]
CASES += [
    (Kind.BINARY_TASKS, "gittins"),
    (Kind.ITEMS, "gittins"),
    (Kind.REAL_ITEMS, "gittins"),
    (Kind.ITEMS, "thompson"),
    (Kind.CONTEXTUAL_ITEMS, "psar_transformer"),
]


@pytest.mark.parametrize(("kind", "name"), sorted(CASES))
def test_contract(kind, name):
    policy, problem = catalog.build_policy(name, learner(kind), ROUNDS), learner(kind).study.problem
    available = jnp.arange(6) != 2

    @jax.jit
    @chex.assert_max_traces(1)
    def run_all(policy, key):
        def run(index):
            keys = jb.run_keys(key, index)
            task = problem.sample(keys.task).offering(available)
            outcome, state = jb.play(
                policy, problem, task, keys, ROUNDS
            )  # A scan, so shapes are stable.
            return outcome.regret, state.evidence.count

        return jax.vmap(run)(jnp.arange(RUNS))

    chex.clear_trace_counter()
    regret, count = run_all(policy, KEY)
    assert regret.shape == (RUNS, ROUNDS)
    assert np.all(np.diff(regret, prepend=0) >= -1e-6)
    assert np.all(count.sum(axis=1) == ROUNDS)
    assert not count[:, 2].any()
    chex.assert_trees_all_equal(run_all(policy, KEY), (regret, count))
    # Neither a new seed nor new weights trace again.
    assert not np.array_equal(
        run_all(jax.tree.map(lambda leaf: leaf * 1, policy), jax.random.key(1))[0], regret
    )
    with pytest.raises(dataclasses.FrozenInstanceError):
        policy.anything = 1


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *((Kind.TASKS, name) for name in ("gittins_diffusion", "gts_mixture", "diffts_unet")),
        *((Kind.ITEMS, name) for name in ("gittins", "thompson", "psar_full", "ensemble")),
    ],
)
def test_scores_in_lanes_are_those_of_vmap(kind, name):
    policy, problem = catalog.build_policy(name, learner(kind), ROUNDS), learner(kind).study.problem

    def scores(key):
        state = policy.init(problem.sample(key).arms)
        return policy.scores(key, policy.update(state, jax.random.randint(key, (), 0, 6), 1.0))

    keys = jax.random.split(KEY, 4)
    in_lanes, plain = jax.jit(map_lanes(scores))(keys), jax.jit(jax.vmap(scores, 0, -1))(keys)
    np.testing.assert_allclose(in_lanes, plain, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", [Kind.TASKS, Kind.ITEMS])
def test_every_prior_survives_its_model_file(kind, tmp_path):
    for name, recipe in catalog.PRIORS.items():
        if kind in recipe.kinds:
            model = learner(kind).model(name)
            jb.save_model(tmp_path / name, model)
            loaded = jb.load_model(tmp_path / name)
            chex.assert_trees_all_equal(
                (loaded.prior, loaded.examples), (model.prior, model.examples)
            )
            assert loaded.kind == name
