"""The rewards that the rows of a sheet report."""

from typing import NamedTuple

import numpy as np

from jaxbandits.core.likelihoods.base import Likelihood
from jaxbandits.core.likelihoods.bernoulli import BERNOULLI
from jaxbandits.core.likelihoods.catalog import recognise
from jaxbandits.core.likelihoods.gaussian import GaussianLikelihood
from jaxbandits.data.arrays import Refusal, check_counts
from jaxbandits.data.columns import Columns
from jaxbandits.data.sheet import Sheet


class Outcomes(NamedTuple):
    """What each row of a long table, an item table or a log reports.

    Attributes:
        totals: The sum of the row's rewards; NaN where a reward is still awaited.
        trials: Their number.
        likelihood: The kind of reward. Means of several are taken as real-valued.
        refuse: Raises for a row of the sheet.
    """

    totals: np.ndarray
    trials: np.ndarray
    likelihood: Likelihood
    refuse: Refusal


def read_outcomes(sheet: Sheet, columns: Columns) -> Outcomes:
    """Successes with trials, a mean reward with trials, or one reward a row."""
    outcome = sheet.find(columns.successes or columns.reward or "")
    counted = outcome if columns.trials is None else sheet.find(columns.trials, "trials")

    def refuse(bad: np.ndarray, role: str, problem: str) -> None:
        sheet.refuse(bad, [counted if role == "trials" else outcome], problem)

    are_counts = columns.successes is not None
    values = sheet.counts(outcome, allow_empty=True) if are_counts else sheet.rewards(outcome)
    is_awaited, trials = np.isnan(values), np.ones(sheet.size)
    if columns.trials is not None:
        trials = sheet.counts(counted, allow_empty=True)
        refuse(np.isnan(trials) & ~is_awaited, "trials", "is not a count")
        trials = np.nan_to_num(trials, nan=1)
    check_counts(np.nan_to_num(values) if are_counts else None, trials, refuse)
    if are_counts:
        return Outcomes(values, trials, BERNOULLI, refuse)
    likelihood = GaussianLikelihood() if columns.trials else recognise(values[~is_awaited])
    return Outcomes(values * trials, trials, likelihood, refuse)
