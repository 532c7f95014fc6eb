"""Tables and panels of how well priors know their own uncertainty."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes

from jaxbandits.core.prior import Prior
from jaxbandits.evaluation import diagnostics, plotting
from jaxbandits.evaluation.estimates import estimate
from jaxbandits.evaluation.reports import Row, Rows
from jaxbandits.problems.base import Problem
from jaxbandits.reproduction.workspace import Workspace

PULLS = (0, 1, 5, 10, 25)
LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def coverage_rows(
    workspace: Workspace, priors: Mapping[str, tuple[Prior, Problem]], *, tasks: int, draws: int
) -> list[Row]:
    """A row per prior, number of observations and nominal level."""
    rows = []
    for name, (prior, problem) in priors.items():
        options = {"pulls": PULLS, "tasks": tasks, "levels": LEVELS, "draws": draws}
        measured = workspace.piece(
            name,
            diagnostics.interval_coverage,
            workspace.key("coverage"),
            prior,
            problem,
            **options,
        )
        covered, width = estimate(measured.covered), estimate(measured.width)
        rows += [
            {
                "prior": name,
                "observations": pulls,
                "nominal": level,
                "coverage": round(covered.mean[i, j], 4),
                "stderr": round(covered.stderr[i, j], 4),
                "width": round(width.mean[i, j], 4),
            }
            for i, pulls in enumerate(PULLS)
            for j, level in enumerate(LEVELS)
        ]
    return rows


def plot_coverage(axes: Sequence[Axes], rows: Rows) -> None:
    """Fills three panels: coverage after no and after 10 observations, and interval width."""

    def curves(x: str, y: str, **fixed: float) -> dict[str, tuple[list, list]]:
        found: dict[str, tuple[list, list]] = {}
        for row in rows:
            if fixed.items() <= row.items():
                xs, ys = found.setdefault(row["prior"], ([], []))
                xs.append(row[x])
                ys.append(row[y])
        return found

    for panel, pulls in zip(axes, (0, 10), strict=False):
        plotting.plot_coverage(
            panel,
            curves("nominal", "coverage", observations=pulls),
            f"Coverage after {pulls} observations",
        )
    for name, points in curves("observations", "width", nominal=0.9).items():
        axes[2].plot(*points, "o-", markersize=3, label=name)
    axes[2].set(xlabel="observations", ylabel="width", ylim=(0, None))
    axes[2].set_title("Width of 90% intervals", fontsize="medium")
