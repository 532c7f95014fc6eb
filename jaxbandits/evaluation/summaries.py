"""Simulated runs as rows of a table."""

from collections.abc import Mapping

import numpy as np

from jaxbandits.evaluation.estimates import estimate, paired_difference
from jaxbandits.evaluation.reports import Row
from jaxbandits.simulation.results import Results


def summary_rows(
    results: Mapping[str, Results], by_kept: bool = False, **labels: object
) -> list[Row]:
    """A row per policy: its regret, that of the arm that it keeps, and its excess over the best."""
    judged = {name: runs.kept() if by_kept else runs for name, runs in results.items()}
    best = min(judged.values(), key=lambda runs: runs.regret[:, -1].mean())
    rows = []
    for name, runs in results.items():
        regret = estimate(runs.regret[:, -1], runs.sources)
        simple = estimate(runs.simple_regret, runs.sources)
        success = estimate(runs.simple_regret == 0, runs.sources)
        rows.append(
            {
                **labels,
                "policy": name,
                "regret": float(regret.mean),
                "stderr": float(regret.stderr),
                "runs": len(runs.regret),
                "p95": float(np.quantile(runs.regret[:, -1], 0.95)),
                **dict(
                    zip(
                        ("excess", "excess_low", "excess_high"),
                        paired_difference(judged[name], best),
                        strict=True,
                    )
                ),
                "simple_regret": float(simple.mean),
                "simple_regret_stderr": float(simple.stderr),
                "success_rate": float(success.mean),
                "success_rate_stderr": float(success.stderr),
            }
        )
    return rows


def curve_rows(results: Mapping[str, Results], *, every: int = 1, **labels: object) -> list[Row]:
    """A row per policy and recorded round; `every` thins them, counting back from the horizon."""
    rows = []
    for name, runs in results.items():
        curve = estimate(runs.regret, runs.sources)
        points = list(zip(runs.rounds.tolist(), curve.mean, curve.stderr, strict=True))[::-every]
        for round_number, mean, stderr in reversed(points):
            rows.append(
                {**labels, "policy": name, "round": round_number, "regret": mean, "stderr": stderr}
            )
    return rows
