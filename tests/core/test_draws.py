import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from jaxbandits.core import draws
from jaxbandits.core.sampling import fair_argmax

KEY = jax.random.key(20)


def test_keys_and_uniforms_are_those_of_jax():
    data = jax.random.key_data
    assert_array_equal(
        data(draws.fold_in(KEY, 2**31 + 5)), data(jax.random.fold_in(KEY, 2**31 + 5))
    )
    assert_array_equal([data(key) for key in draws.split(KEY, 3)], data(jax.random.split(KEY, 3)))
    for shape in (), (3, 7):
        assert_array_equal(draws.bits(KEY, shape), jax.random.bits(KEY, shape))
        assert_array_equal(draws.uniform(KEY, shape), jax.random.uniform(KEY, shape))


@pytest.mark.parametrize(
    ("draw", "law"), [(draws.normal, stats.norm), (draws.exponential, stats.expon)]
)
def test_draws_follow_their_law_into_the_tails(draw, law, assert_mean):
    values = np.asarray(draw(KEY, (2_000_000,)), np.float64)
    assert stats.kstest(values, law.cdf).pvalue > 1e-5
    assert_mean(values > law.isf(1e-4), 1e-4)
    assert_mean(values < law.ppf(1e-4), 1e-4)
    assert_mean((values[1:] - law.mean()) * (values[:-1] - law.mean()), 0)


def test_normals_are_box_and_mullers_in_float64(monkeypatch):
    words = np.random.default_rng(0).integers(0, 2**32, (2, 1000), np.uint32)
    words[:, :4] = [[0, 0, 2**32 - 1, 2**31], [2**31, 2**31 - 1, 7, 0]]
    monkeypatch.setattr(draws, "_words", lambda key, shape: jnp.asarray(words))
    radius = np.sqrt(-2 * np.log((words[0] // 2 + 0.5) / 2**31))
    expected = radius * np.sin(np.pi * words[1].view(np.int32) / 2**32)
    assert_allclose(draws.normal(KEY, (1000,)), expected, atol=2e-5)


@pytest.mark.parametrize("tied", [[0, 1], [3, 4, 5, 2050], list(range(100, 164))])
def test_ties_are_broken_evenly(tied):
    scores = jnp.zeros(tied[-1] + 1).at[jnp.array(tied)].set(1)
    chosen = jax.jit(jax.vmap(lambda key: fair_argmax(key, scores)))(jax.random.split(KEY, 30_000))
    counts = np.bincount(chosen)[tied]
    assert counts.sum() == len(chosen)
    assert stats.chisquare(counts).pvalue > 1e-5
