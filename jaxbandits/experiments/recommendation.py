"""The last line of a comparison: does the learned prior help?"""

from collections.abc import Mapping, Sequence

import numpy as np

from jaxbandits.evaluation import paired_difference
from jaxbandits.simulation import Results


def recommend(results: Mapping[str, Results], learned: Sequence[str], simple: Sequence[str]) -> str:
    """Sets the best policy with a learned prior against the best that needs none."""

    def regret(name: str) -> float:
        return float(results[name].regret[:, -1].mean())

    if not learned or not simple:
        best = min(results, key=regret)
        return f"Recommendation: {best} has the lowest regret. To learn whether a learned prior helps, run policies with and without one."
    ours, rival = min(learned, key=regret), min(simple, key=regret)
    saving, low, high = paired_difference(results[rival], results[ours])
    interval = f"95% interval {low:.3g} to {high:.3g}"
    if low > 0:
        share = saving / regret(rival)
        return (
            f"Recommendation: use {ours}. The learned prior saves {saving:.3g} ({share:.0%}; {interval}) "
            f"against {rival}, the best policy without one."
        )
    if np.isnan(low):
        return "Recommendation: none; it takes at least 2 runs on different tasks to tell."
    verdict = "does not help" if high <= 0 else "does not clearly help"
    return f"Recommendation: use {rival}. The learned prior {verdict}: {ours} saves {saving:.3g} ({interval}) against it."
