from functools import partial

import jax
import jax.numpy as jnp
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
