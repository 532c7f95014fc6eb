"""The two problems of the diffusion paper (Appendix C)."""

from typing import Self

import jax
import jax.numpy as jnp

from jaxbandits.problems.base import GaussianProblem, Task

_PERTURBATION_STD = 0.1


def _random_subset(key: jax.Array, size: int, chosen: int | jax.Array) -> jax.Array:
    """`[size]` booleans, `chosen` of them true."""
    return jax.random.permutation(key, size) < chosen


class PopularNiche(GaussianProblem):
    """200 arms in 40 groups of 5. Popular groups are good; the best arm is in a niche group.

    Attributes:
        arm_groups: Each arm's group, `[200]`. Groups 0 to 19 are niche, 20 to 39 popular.
    """

    arm_groups: jax.Array

    @classmethod
    def create(cls, key: jax.Array, noise_std: float = 0.1) -> Self:
        """Deals the arms into groups, once for all tasks."""
        return cls(noise_std, jax.random.permutation(key, 200) // 5)

    def sample(self, key: jax.Array) -> Task:
        keys = jax.random.split(key, 6)
        niche = _random_subset(keys[0], 20, jax.random.randint(keys[1], (), 1, 4))
        popular = _random_subset(keys[2], 20, jax.random.randint(keys[3], (), 15, 18))
        active = jnp.concatenate([niche, popular])[self.arm_groups]
        is_popular = self.arm_groups >= 20
        level = jnp.where(is_popular, 0.8, jax.random.bernoulli(keys[4], 0.7, active.shape))
        means = active * level + _PERTURBATION_STD * jax.random.normal(keys[5], active.shape)
        return Task.of(jnp.clip(means, 0, jnp.where(is_popular, 0.95, 1)))


class LabeledArms(GaussianProblem):
    """500 arms with 7 of 50 labels each. An arm is better the more labels it shares with a task.

    Attributes:
        arm_labels: `[500, 50]` booleans.
    """

    arm_labels: jax.Array

    @classmethod
    def create(cls, key: jax.Array, noise_std: float = 0.1) -> Self:
        """Labels the arms, once for the training, calibration and test tasks."""
        keys = jax.random.split(key, 500)
        return cls(noise_std, jax.vmap(lambda key: _random_subset(key, 50, 7))(keys))

    def sample(self, key: jax.Array) -> Task:
        label_key, noise_key = jax.random.split(key)
        shared = (self.arm_labels & _random_subset(label_key, 50, 7)).sum(axis=-1)
        means = 1 - 0.25**shared + _PERTURBATION_STD * jax.random.normal(noise_key, shared.shape)
        return Task.of((means - means.min()) / (means.max() - means.min()))
