import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.core.lanes import map_lanes

RANDOM = np.random.default_rng(0)
MATRIX = jnp.asarray(RANDOM.normal(size=(4, 5)), jnp.float32)


@pytest.fixture(autouse=True)
def full_precision():
    """A GPU would round the two layouts' products differently, to TF32."""
    with jax.default_matmul_precision("highest"):
        yield


def halvings(x, y):
    def halve(carry):
        return carry[0] / 2, carry[1] + 1

    return jax.lax.while_loop(lambda carry: jnp.abs(carry[0]).max() > y**2 / 9, halve, (x, 0))


FUNCTIONS = {
    "broadcasts": lambda x, y: jnp.clip(x[:, None] * x + y, -1, MATRIX[0]) ** 2,
    "constant": lambda x, y: (MATRIX, 1.5),
    "products": lambda x, y: (MATRIX @ x, MATRIX[0] @ x, x @ MATRIX.T, MATRIX @ jnp.outer(x, x)),
    "pads": lambda x, y: (jnp.pad(x, (1, 2)), jnp.pad(x, 1, constant_values=y)),
    "joins": lambda x, y: jnp.concatenate([x, MATRIX[1], y[None]]),
    "updates": lambda x, y: [
        jax.lax.dynamic_update_index_in_dim(x, y, index, 0) for index in (2, x.argmax())
    ],
    "uneven loop": halvings,
    "branch": lambda x, y: jax.lax.cond(y > 0, jnp.cumsum, jnp.sort, x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("lanes", [1, 5])  # As many as the arms, so that no shape hides a mix-up.
def test_it_computes_what_vmap_does(name, lanes):
    x, y = np.float32(RANDOM.normal(size=(5, lanes))), np.float32(RANDOM.normal(size=lanes))
    expected = jax.jit(jax.vmap(FUNCTIONS[name], -1, -1))(x, y)
    chex.assert_trees_all_close(jax.jit(map_lanes(FUNCTIONS[name]))(x, y), expected, atol=1e-5)


def test_gradients_are_those_of_vmap_and_keep_custom_rules():
    rounded = jax.custom_jvp(lambda x: jnp.round(x))
    rounded.defjvps(lambda tangent, *_: tangent)
    network = jb.UNetDenoiser(length=8, blocks=2)
    x, levels = np.float32(RANDOM.normal(size=(5, 3))), jnp.arange(1, 4)
    params = jax.eval_shape(network.init, jax.random.key(0), x[:, 0], levels[0])
    params = jax.tree.map(lambda leaf: np.float32(RANDOM.normal(0, 0.3, leaf.shape)), params)

    def gradient(mapper):
        def loss(params):
            return mapper(lambda *inputs: rounded(network.apply(params, *inputs)))(x, levels).sum()

        return jax.jit(jax.grad(loss))(params)

    expected = gradient(lambda function: jax.vmap(function, -1, -1))
    assert np.any(expected["params"]["Dense_0"]["kernel"])
    chex.assert_trees_all_close(gradient(map_lanes), expected, rtol=1e-4, atol=1e-5)
