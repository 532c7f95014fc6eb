"""What a run would launch on an H100. `scripts/kernels` installs the plugin that these need."""

import importlib.util
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.benchmark.kernels import Launches, compiled_for_h100
from jaxbandits.simulation.run import Plan

needs_plugin = pytest.mark.skipif(
    not importlib.util.find_spec("jax_cuda13_plugin"), reason="needs JAX's CUDA 13 plugin"
)
ROUNDS = 77


def test_launches_are_counted_by_their_loops():
    def nested(x):
        def one_round(_, x):
            return jax.lax.fori_loop(0, 9, lambda _, x: jnp.sin(x), x)

        return jax.lax.fori_loop(0, ROUNDS, one_round, jnp.cos(x))

    def waiting(x):
        jax.debug.callback(print, x)
        return jax.lax.while_loop(lambda x: x.sum() < 9, jnp.exp, x)

    def launches(function):
        program = jax.jit(function).lower(np.ones(10_000, np.float32)).compile().as_text()
        return Launches.of(program, ROUNDS)

    kernels, *others = launches(nested)
    assert 9 <= kernels < ROUNDS
    assert others == [0, 0]
    assert launches(waiting) == (0, 1, 1)


def zeros(network, *inputs):
    shapes = jax.eval_shape(network.init, jax.random.key(0), *inputs)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def diffts(network):
    ones = np.ones(200, np.float32)
    numbers = np.ones((100, 200), np.float32), ones, 1.0, -ones, ones, 0.1
    prior = jb.DiffusionPrior(zeros(network, ones, 1), jb.Schedule.linear(), *numbers, network)
    return jb.Thompson(prior), jb.PopularNiche(0.1, np.arange(200) // 5)


def psar(**options):
    params = zeros(jb.FlexibleNN(), np.ones((1, 2)), np.ones(1), np.ones(1))
    prior = jb.AutoregressivePrior(params, jb.FlexibleNN(), **options)
    return jb.Thompson(prior), jb.MixtureBeta()


@needs_plugin
@pytest.mark.parametrize(
    ("build", "batch_size", "most_kernels"),
    [
        (partial(diffts, jb.UNetDenoiser()), 1, 2300),
        (partial(psar, horizon=100), 1, 700),
        (lambda: (jb.Gittins(jb.BetaPrior(), ROUNDS), jb.MixtureBeta()), 10, 400),
    ],
    ids=["diffts_unet", "psar_full", "gittins_in_batches"],
)
def test_a_run_never_waits_for_the_host(build, batch_size, most_kernels):
    program = compiled_for_h100(*build(), Plan(ROUNDS, batch_size), runs=128)
    kernels, *waits = Launches.of(program, ROUNDS)
    assert waits == [0, 0]
    assert 0 < kernels < most_kernels
