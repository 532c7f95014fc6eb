"""Means and standard errors of simulated runs."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from jaxbandits.simulation.results import Results


class Estimate(NamedTuple):
    """A mean over runs and its standard error: scalars, or one of each per point of a curve."""

    mean: np.ndarray
    stderr: np.ndarray
    units: int
    """The independent runs or groups behind it."""


def estimate(values: np.ndarray, sources: np.ndarray | None = None) -> Estimate:
    """The mean over runs, with a standard error that counts each held-out group once.

    Runs made from the same group are correlated, so their covariance is added to the usual
    variance. With one group per run this is the cluster-robust estimator; with several (a run of
    items) it is the infinitesimal jackknife. It is never below the usual standard error, and is
    NaN when there is only one run or one group.

    Args:
        values: `[R]` or `[R, P]`, a row per run.
        sources: `[R, S]`, the groups behind each run; None or S = 0 for independent runs.
    """
    values = np.asarray(values, np.float64)
    runs = units = len(values)
    mean = values.mean(axis=0)
    deviations = values - mean
    squares = np.square(deviations)
    variance = squares.sum(axis=0)
    if sources is not None and sources.size:
        labels, groups = np.unique(sources.ravel(), return_inverse=True)
        run_of = np.repeat(np.arange(runs), sources.shape[1])
        uses = sparse.csr_array((np.ones(groups.size), (groups, run_of)))
        between_runs = np.square(uses @ deviations).sum(axis=0) - (uses**2).sum(axis=0) @ squares
        variance = variance + np.maximum(between_runs, 0)
        units = min(runs, len(labels))
    correction = units / (units - 1) if units > 1 else np.nan
    return Estimate(mean, np.sqrt(correction * variance) / runs, units)


def paired_difference(
    first: Results, second: Results, among: int = 1
) -> tuple[float, float, float]:
    """The first's final regret less the second's on the runs they share, and its 95% interval.

    If the two were picked from `among` pairs by these same runs, the interval is one that holds for
    all of those at once (Bonferroni's), so that the luckiest pair does not pass for a finding.
    """
    runs = min(len(first.regret), len(second.regret))
    mean, stderr, units = estimate(
        first.regret[:runs, -1] - second.regret[:runs, -1], first.sources[:runs]
    )
    margin = special.stdtrit(units - 1, 1 - 0.025 / among) * stderr
    return float(mean), float(mean - margin), float(mean + margin)


def paired_ratio(first: Results, second: Results) -> Estimate:
    """The first's mean final regret over the second's on the same runs, by the delta method."""
    above, below = first.regret[:, -1], second.regret[:, -1]
    ratio = above.mean() / below.mean()
    return estimate(ratio + (above - ratio * below) / below.mean(), first.sources)
