from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.core import compilation
from jaxbandits.core.sampling import sample_beta


@pytest.mark.parametrize(
    "dropped", [{"xla_no_such_option": 1}, {"xla_cpu_scheduler_type": "NO_SUCH_ORDER"}]
)
def test_an_option_that_xla_has_dropped_is_left_out(dropped, monkeypatch):
    monkeypatch.setattr(compilation, "_TINY_KERNEL_OPTIONS", dropped)
    assert compilation.tuned_jit(lambda x: x + 1, has_tiny_kernels=True)(1) == 2
    assert not compilation._is_known(*dropped.popitem())


def test_an_option_that_it_has_is_kept():
    assert compilation._is_known("xla_cpu_enable_fast_math", False)


def test_loops_of_fixed_length_give_what_a_cpus_loops_give(monkeypatch):
    marginals = jb.GaussianMarginals.single(
        jnp.array([0.0, 1.0, -3.0]), jnp.array([1.0, 1e-4, 9.0])
    )

    def solved():
        indices = jax.vmap(lambda weight: jb.gittins_index(marginals, weight))(jnp.array([1, 2e8]))
        return indices, sample_beta(jax.random.key(0), jnp.full(1000, 0.5), jnp.full(1000, 3.0))

    expected = jax.jit(lambda: solved())()
    monkeypatch.setattr("jaxbandits.core.compilation.on_cpu", lambda: False)
    assert "while" not in str(jax.make_jaxpr(lambda: solved())())
    jax.tree.map(partial(assert_allclose, rtol=1e-4), jax.jit(lambda: solved())(), expected)


def test_an_accelerators_forms_give_what_a_cpus_give(monkeypatch):
    key, noisy, network = jax.random.key(0), jnp.linspace(-1, 1, 7), jb.UNetDenoiser(2, 8, 2)
    random, shapes = np.random.default_rng(0), jax.eval_shape(network.init, key, noisy, 3)
    params = jax.tree.map(lambda leaf: np.float32(random.normal(0, 0.3, leaf.shape)), shapes)
    counts = jnp.array([4.0, 0, 9]), jnp.array([6.0, 0, 12])

    def computed():
        return (
            network.apply(params, noisy, 3),
            compilation.narrow_product(noisy[:6].reshape(3, 2), jnp.arange(24.0).reshape(2, 3, 4)),
            jb.full_imputation(key, lambda ones, all: (1 + ones) / (2 + all), *counts, 11),
            [compilation.updated_if(noisy[i] > 0, jnp.exp, noisy) for i in (0, -1)],
        )

    def computed_on(backend):
        monkeypatch.setattr("jax.default_backend", lambda: backend)
        with jax.default_matmul_precision("highest"):
            return jax.jit(lambda: computed())(), str(jax.make_jaxpr(lambda: computed())())

    (expected, _), (found, program) = computed_on("cpu"), computed_on("gpu")
    assert "while" not in program
    assert "cond" not in program
    jax.tree.map(partial(assert_allclose, rtol=1e-4, atol=1e-5), found, expected)
