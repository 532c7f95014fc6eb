"""The last line of a comparison: does the learned prior help?"""

from collections.abc import Collection, Mapping

import numpy as np

from jaxbandits.evaluation.estimates import paired_difference
from jaxbandits.simulation.results import Results


def recommend(
    results: Mapping[str, Results], simple: Collection[str], custom: Collection[str] = ()
) -> str:
    """Sets the best `simple` policy against the best of the rest, learned or `custom`."""

    def regret(name: str) -> float:
        return float(results[name].regret[:, -1].mean())

    others = [name for name in results if name not in simple]
    if not others or not simple:
        return (
            f"Recommendation: {min(results, key=regret)} has the lowest regret. "
            "To see whether a learned prior helps, run policies with and without one."
        )
    ours, rival = min(others, key=regret), min(simple, key=regret)
    saving, low, high = paired_difference(results[rival], results[ours], len(others) * len(simple))
    if np.isnan(low):
        return "Recommendation: none; it takes at least 2 runs on different tasks to tell."
    amount = f"{saving:.3g} (95% interval {low:.3g} to {high:.3g})"
    subject = "Your policy" if ours in custom else "The learned prior"
    if low > 0:
        return (
            f"Recommendation: use {ours}. {subject} saves {amount}, or "
            f"{saving / regret(rival):.0%}, against {rival}, the best of the simple policies."
        )
    verdict = "does not help" if high <= 0 else "does not clearly help"
    return f"Recommendation: use {rival}. {subject} {verdict}: against it, {ours} saves {amount}."
