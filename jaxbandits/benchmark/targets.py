"""What the measurements are held to."""

from collections.abc import Mapping

import numpy as np

from jaxbandits.benchmark import policies
from jaxbandits.benchmark.timing import Timing, size_of
from jaxbandits.evaluation.reports import Row

Measured = Mapping[tuple[str, str, str], Timing]
"""By (work, size, whose)."""

_SAME_REGRET_ERRORS = 3.5  # Over a dozen checks, a false alarm about once in 200 benchmarks.
_SPEED_UPS = {
    **dict.fromkeys(("Beta TS", "Gaussian TS", "UCB"), 5),
    **dict.fromkeys(("diffts_unet", "psar"), 2),
    "thompson": 100,
    **dict.fromkeys(("training the U-Net", "training the Flexible NN"), 2),
}
_SECONDS = {"live decision": 1e-3, "jaxbandits decide": 3, "--help": 0.5}


def same_regret(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two sides' runs agree. Equally many are taken to be on the same tasks."""
    if len(first) == len(second):
        variance = np.var(first - second, ddof=1) / len(first)
    else:
        # Pooled, since a few runs of a long-tailed regret understate its spread.
        squares = sum(np.var(side) * len(side) for side in (first, second))
        variance = squares / (len(first) + len(second) - 2) * (1 / len(first) + 1 / len(second))
    return bool(abs(first.mean() - second.mean()) <= _SAME_REGRET_ERRORS * variance**0.5)


def speed_up_rows(rivals: Measured) -> list[Row]:
    """A row for each rival that could be run. A target holds against all, on any device."""
    ours = {work: timing for (work, _, by), timing in rivals.items() if by == "jaxbandits"}
    pairs = [(work, by, timing) for (work, _, by), timing in rivals.items() if by != "jaxbandits"]
    # The mixture prior replaces generation, so generation is what it is measured against.
    pairs += [("thompson", by, timing) for _, by, timing in pairs if by == "plain JAX"]
    rows = []
    for work, by, theirs in pairs:
        regrets = np.asarray(ours[work].regret), np.asarray(theirs.regret)
        target = _SPEED_UPS[work]
        ratio, agrees = theirs.seconds / ours[work].seconds, same_regret(*regrets)
        rows.append(
            {
                "work": work,
                "against": by,
                "speed_up": ratio,
                "target": target,
                "regret": float(regrets[0].mean()),
                "their_regret": float(regrets[1].mean()),
                "verdict": _verdict(ratio >= target) if agrees else "regrets differ",
            }
        )
    return rows


def limit_rows(measured: Measured) -> list[Row]:
    """A row for each measurement that has an upper limit."""
    rows = []
    for (work, size, _), timing in measured.items():
        if limited := _limited(work, size, timing):
            unit, value, limit = limited
            figures = {"unit": unit, "value": value, "limit": limit}
            rows.append({"work": work, "size": size, **figures, "verdict": _verdict(value < limit)})
    return rows


def _limited(work: str, size: str, timing: Timing) -> tuple[str, float, float] | None:
    """(unit, value, limit)."""
    if size == size_of(*policies.MILLION_RUNS):
        return "MB", timing.peak_mb or np.nan, 2000
    seconds = _SECONDS.get(size) or _SECONDS.get(work)
    return ("seconds", timing.seconds, seconds) if seconds else None


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "missed"
