import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb

# Commands under test leave the user's compilation cache alone.
jax.config.update("jax_enable_compilation_cache", False)
os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"

KERNELS = {"core", "priors", "rules", "problems", "simulation"}


@pytest.fixture(scope="module", autouse=True)
def optimisations(request):
    """Kernels are tested as users run them. Whole jobs would spend most of their time compiling."""
    is_off = request.path.parent.name not in KERNELS
    jax.config.update("jax_disable_most_optimizations", is_off)
    jax.clear_caches()


class TwoKinds(jb.GaussianProblem):
    """Six arms: either the first three are good, or the last three."""

    def sample(self, key):
        kind_key, noise_key = jax.random.split(key)
        is_good = (jnp.arange(6) < 3) == jax.random.bernoulli(kind_key)
        return jb.Task.of(0.2 + 0.5 * is_good + 0.1 * jax.random.normal(noise_key, (6,)))


@pytest.fixture(scope="session")
def two_kinds():
    problem = TwoKinds(0.1)
    return jb.Study(jb.past_tasks(jax.random.key(0), problem, 600), problem, 0.1)


@pytest.fixture(scope="session")
def assert_mean():
    """Checks a sample mean to 4.5 standard errors: a false alarm once in 150,000 checks."""

    def check(samples, expected, slack=0.0):
        samples = np.asarray(samples, np.float64)
        stderr = samples.std(axis=0, ddof=1) / len(samples) ** 0.5
        np.testing.assert_array_less(
            np.abs(samples.mean(axis=0) - expected), 4.5 * stderr + slack + 1e-12
        )

    return check


@pytest.fixture
def compilations():
    """The names of the programs that XLA compiles during a test."""
    names = []

    def listen(event, seconds, fun_name=None, **details):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real tables in ../shared/data are absent")
    return folder
