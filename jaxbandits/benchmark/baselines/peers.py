"""Libraries from PyPI, used as their own documentation does. Each gives its arms `[R, T]`."""

import numpy as np

NOISE_STD = 0.5
"""Of the rewards of "Gaussian TS", whose prior is standard normal. The others' are binary."""


def pymab(algorithm: str, means: np.ndarray, runs: int, rounds: int) -> np.ndarray:
    """With its Rust backend."""
    import pymab
    from pymab import distributions, policies

    size, is_gaussian = len(means), algorithm == "Gaussian TS"
    policy = {
        "Beta TS": policies.BernoulliThompsonSamplingPolicy(n_arms=size),
        "Gaussian TS": policies.GaussianThompsonSamplingPolicy(
            n_arms=size, reward_precision=NOISE_STD**-2
        ),
        "UCB": policies.UCBPolicy(n_arms=size),
    }[algorithm]
    rewards = (
        distributions.GaussianReward(NOISE_STD) if is_gaussian else distributions.BernoulliReward()
    )
    experiment = pymab.Experiment(
        environment=pymab.BanditEnvironment(means=means, reward_model=rewards),
        policies={algorithm: policy},
        config=pymab.ExperimentConfig(horizon=rounds, n_replicates=runs, seed=0, backend="rust"),
    )
    return experiment.run().actions[..., 0]


def xbandits(algorithm: str, means: np.ndarray, runs: int, rounds: int) -> np.ndarray:
    """UCB only. It needs every reward in advance."""
    from xbandits.algo import ucb
    from xbandits.core import rollout

    rewards = np.random.default_rng(0).random((runs, rounds, len(means)), np.float32) < means
    return rollout.play(rewards, ucb.initialize, ucb.select_arm, ucb.update)


def mabwiser(algorithm: str, means: np.ndarray, runs: int, rounds: int) -> np.ndarray:
    """Beta TS or UCB, one run after another."""
    from mabwiser.mab import MAB, LearningPolicy

    random, arms = np.random.default_rng(0), np.zeros((runs, rounds), int)
    policy = LearningPolicy.UCB1() if algorithm == "UCB" else LearningPolicy.ThompsonSampling()
    for run in range(runs):
        bandit = MAB(list(range(len(means))), policy, seed=run)
        bandit.fit([], [])
        for index in range(rounds):
            # Its UCB does not try every arm first by itself.
            arm = index if algorithm == "UCB" and index < len(means) else bandit.predict()
            bandit.partial_fit([arm], [int(random.random() < means[arm])])
            arms[run, index] = arm
    return arms
