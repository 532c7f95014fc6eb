"""The last line of a comparison: does the learned prior help?"""

from collections.abc import Mapping, Sequence

import numpy as np

from jaxbandits.evaluation.estimates import paired_difference
from jaxbandits.simulation.results import Results


def recommend(results: Mapping[str, Results], learned: Sequence[str], simple: Sequence[str]) -> str:
    """Sets the best policy with a learned prior against the best that needs none."""

    def regret(name: str) -> float:
        return float(results[name].regret[:, -1].mean())

    if not learned or not simple:
        return (
            f"Recommendation: {min(results, key=regret)} has the lowest regret. "
            "To see whether a learned prior helps, run policies with and without one."
        )
    ours, rival = min(learned, key=regret), min(simple, key=regret)
    saving, low, high = paired_difference(results[rival], results[ours])
    if np.isnan(low):
        return "Recommendation: none; it takes at least 2 runs on different tasks to tell."
    amount = f"{saving:.3g} (95% interval {low:.3g} to {high:.3g})"
    if low > 0:
        return (
            f"Recommendation: use {ours}. The learned prior saves {amount}, or "
            f"{saving / regret(rival):.0%}, against {rival}, the best policy without one."
        )
    verdict = "does not help" if high <= 0 else "does not clearly help"
    return (
        f"Recommendation: use {rival}. The learned prior {verdict}: "
        f"against it, {ours} saves {amount}."
    )
