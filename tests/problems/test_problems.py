import jax
import numpy as np
from scipy import stats

import jaxbandits as jb
from jaxbandits.problems.past import sample_tasks

KEY = jax.random.key(0)


def test_popular_niche_follows_appendix_c(assert_mean):
    problem = jb.PopularNiche.create(KEY)
    means, popular = (
        np.asarray(sample_tasks(KEY, problem, 3000).means),
        np.asarray(problem.arm_groups >= 20),
    )
    assert (means.min(), means[:, popular].max(), means.max()) == (0, np.float32(0.95), 1)
    assert_mean((means[:, ~popular] > 0.5).sum(axis=1), 2 * 5 * 0.7)
    assert_mean((means[:, popular] > 0.4).sum(axis=1), 16 * 5)


def test_labeled_arms_follows_appendix_c(assert_mean):
    problem = jb.LabeledArms.create(KEY)
    means = np.asarray(sample_tasks(KEY, problem, 2000).means)
    assert np.all(problem.arm_labels.sum(axis=1) == 7)
    np.testing.assert_allclose(
        [means.min(axis=1), means.max(axis=1)], np.full((2000, 2), [0, 1]).T, atol=1e-6
    )
    # Arms that share no label with the task form the lower mode.
    assert_mean((means < 0.42).mean(axis=1), stats.hypergeom.pmf(0, 50, 7, 7), slack=0.01)


def test_mixture_beta_follows_appendix_e(assert_mean):
    tasks = sample_tasks(KEY, jb.MixtureBeta(1), 20_000)
    (z1, z2), rates = np.asarray(tasks.arms.features[:, 0]).T / 4, tasks.means[:, 0]
    below = stats.beta.cdf(rates, 25 * z1 + 1, 25 * (1 - z1) + 1) + stats.beta.cdf(
        rates, 25 * (1 - z2) + 1, 25 * z2 + 1
    )
    assert stats.kstest(below / 2, "uniform").pvalue > 1e-5
    assert_mean(z1, 0.125)


def test_the_best_arm_of_audiences_depends_on_the_context():
    best = sample_tasks(KEY, jb.Audiences(), 500).means.argmax(axis=-1)
    assert np.mean(best[:, 0] != best[:, 1]) > 0.95
