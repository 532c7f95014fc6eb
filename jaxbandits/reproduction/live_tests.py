"""A/B tests played through a `Bandit` with its defaults. Each gives a value per test."""

from collections.abc import Sequence

import numpy as np

from jaxbandits.data.item_table import ItemTable
from jaxbandits.live.bandit import Bandit
from jaxbandits.storage.model import Model


def shop_table(seed: int, items: int, visits: int, tail: float = 1.0) -> ItemTable:
    """Single visits to the past arms of `Shops`."""
    random = np.random.default_rng(seed)
    rates, sizes = random.beta(6, 194, (items, 1)), random.lognormal(np.log(40), 0.3, (items, 1))
    rewards = _revenue(random, rates, sizes, tail, (items, visits)).ravel()
    names = np.repeat(np.arange(items), visits)
    return ItemTable.from_arrays(rewards, np.ones(len(names)), names=names, is_binary=False)


def _revenue(
    random: np.random.Generator,
    rate: np.ndarray | float,
    size: np.ndarray | float,
    tail: float,
    shape: tuple[int, ...],
) -> np.ndarray:
    return (random.random(shape) < rate) * size * random.lognormal(-(tail**2) / 2, tail, shape)


def visits_to_shop(seed: int, rate: float, size: float, tail: float) -> np.ndarray:
    """A population of visits to resample."""
    return _revenue(np.random.default_rng(seed), rate, size, tail, (2_000_000,))


def equal_arms(
    seed: int, model: Model, population: np.ndarray, visits: int, tests: int
) -> np.ndarray:
    """Whether one of two equal arms passes for a winner, and the share covered: `[tests, 2]`."""
    random, truth, outcomes = np.random.default_rng(seed), population.mean(), []
    for test in range(tests):
        bandit = Bandit(model, ["a", "b"], seed=test)
        bandit.update_totals(["a", "b"] * visits, random.choice(population, 2 * visits), 1)
        rows = bandit.summary()
        covered = np.mean([row["low"] < truth < row["high"] for row in rows])
        outcomes.append((max(row["p_best"] for row in rows) > 0.975, covered))
    return np.array(outcomes)


def noisy_arms(
    seed: int, model: Model, truths: np.ndarray, noise_std: float, pulls: int
) -> np.ndarray:
    """The share of each task's means `[tests, K]` that their 90% intervals hold."""
    random, covered = np.random.default_rng(seed), []
    for means in truths:
        bandit = Bandit(model, seed=0)
        bandit.update_totals(
            bandit.arms * pulls, random.normal(np.tile(means, pulls), noise_std), 1
        )
        covered.append(
            [r["low"] < m < r["high"] for r, m in zip(bandit.summary(), means, strict=True)]
        )
    return np.mean(covered, axis=1)


def swinging_rate(seed: int, model: Model, tests: int, days: int = 14) -> np.ndarray:
    """Whether the best of three arms is missed, by the bandit and by pooled rates: `[tests, 2]`.

    It is 15% ahead. Each day the base rate is up to 40% off, and 10,000 visits are split anew.
    """
    random, names, missed = np.random.default_rng(seed), ["best", "b", "c"], []
    for _ in range(tests):
        views = random.multinomial(10_000, random.dirichlet([0.5] * 3, days))
        rates = 0.03 * random.uniform(0.6, 1.4, (days, 1)) * [1.15, 1, 1]
        clicks, bandit = random.binomial(views, rates), Bandit(model, names, seed=0)
        bandit.update_totals(
            names * days, clicks.ravel(), views.ravel(), times=np.repeat(range(days), 3)
        )
        found = max(bandit.summary(), key=lambda row: row["p_best"])["arm"]
        missed.append((found != "best", np.argmax(clicks.sum(axis=0) / views.sum(axis=0)) != 0))
    return np.array(missed)


def stopped(
    seed: int, model: Model, rates: Sequence[np.ndarray], tolerance: float, batch: int
) -> np.ndarray:
    """The (relative loss, visitors) of tests with these rates that stop at the verdict."""
    random, outcomes = np.random.default_rng(seed), []
    for test, truth in enumerate(rates):
        bandit, visitors = Bandit(model, map(str, range(len(truth))), seed=test), 0
        while (rows := bandit.summary(tolerance=tolerance))[0]["verdict"] == "go on":
            pulls, visitors = bandit.choose_batch(batch), visitors + batch
            views = list(pulls.values())
            bandit.update_totals(pulls, random.binomial(views, truth[list(map(int, pulls))]), views)
        kept = int(rows[0]["verdict"].removeprefix("stop, and keep "))
        outcomes.append((1 - truth[kept] / truth.max(), visitors))
    return np.array(outcomes)


def even_split_needs(seed: int, rates: Sequence[np.ndarray], loss: float) -> float:
    """The visitors at which even splits, keeping the arm with most clicks, have this mean loss."""
    random, lengths = np.random.default_rng(seed), np.geomspace(1e2, 1e7, 41)
    losses = np.zeros(len(lengths))
    for truth in rates:
        clicks = random.binomial(
            lengths[:, None, None].astype(int) // len(truth), truth, (len(lengths), 20, len(truth))
        )
        kept = np.argmax(clicks + random.random(clicks.shape), axis=-1)
        losses += (1 - truth[kept] / truth.max()).mean(axis=1) / len(rates)
    return float(np.exp(np.interp(-loss, -np.minimum.accumulate(losses), np.log(lengths))))
