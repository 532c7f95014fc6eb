"""Plots. Figures are built without pyplot, so no global state or display is involved."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from jaxbandits.evaluation.estimates import estimate
from jaxbandits.simulation.results import Results

_OFF_SCALE = 4.0


class _ShownFigure(Figure):
    """A notebook shows it even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return png_bytes(self)


def panels(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (6.0, 4.2)
) -> tuple[Figure, list[Axes]]:
    """A figure with a grid of panels of `size` inches each, listed row by row."""
    figure = _ShownFigure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plot_regret(
    panel: Axes, results: Mapping[str, Results], title: str, legend_columns: int = 3
) -> None:
    """Mean cumulative regret with bands of one standard error, best policy first in the legend.

    Colours follow the order of `results`. A curve several times above the rest leaves the top of
    the panel, so that it does not flatten them; the legend has every final value.
    """
    curves = {name: estimate(runs.regret, runs.sources) for name, runs in results.items()}
    palette = colormaps["tab10"]
    lines = {}
    for index, (name, (mean, stderr, _)) in enumerate(curves.items()):
        rounds = np.insert(results[name].rounds, 0, 0)
        mean, stderr = np.insert(mean, 0, 0), np.insert(stderr, 0, 0)
        color, style = palette(index % palette.N), "-" if index < palette.N else "--"
        (lines[name],) = panel.plot(rounds, mean, style, color=color, linewidth=1.6)
        panel.fill_between(
            rounds, mean - stderr, mean + stderr, color=color, alpha=0.2, linewidth=0
        )

    finals = {name: curve.mean[-1] for name, curve in curves.items()}
    ranked = sorted(finals, key=finals.__getitem__)
    cutoff = _OFF_SCALE * finals[ranked[len(ranked) // 2]]
    top = max(final for final in finals.values() if final <= cutoff)
    panel.set(xlabel="round", ylabel="cumulative regret", ylim=(0, 1.12 * top or None))
    panel.margins(x=0)
    panel.grid(alpha=0.25)
    panel.set_title(title, parse_math=False, fontsize="medium")
    labels = [f"{name}: {_rounded(finals[name])}" for name in ranked]
    legend = panel.legend(
        [lines[name] for name in ranked],
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4,  # In font sizes, so it clears the axis's label in a panel of any height.
        ncols=max(1, legend_columns - (max(map(len, labels)) > 24)),
        frameon=False,
        fontsize="small",
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def plot_kept(panel: Axes, results: Mapping[str, Results], title: str) -> None:
    """How far the arm that each policy keeps is from the best, with one standard error."""
    gaps = {name: estimate(runs.simple_regret, runs.sources)[:2] for name, runs in results.items()}
    plot_intervals(panel, {name: (m, m - e, m + e) for name, (m, e) in gaps.items()}, title)
    panel.set(xlabel="gap of the kept arm to the best", xlim=(0, None))


def plot_intervals(panel: Axes, intervals: Mapping[str, ArrayLike], title: str) -> None:
    """A row per name, the first on top, from its (value, low, high)."""
    value, low, high = np.array(list(intervals.values()), float).T
    places = -np.arange(len(value))
    panel.hlines(places, low, high, linewidth=1.6)
    panel.plot(value, places, "o")
    panel.set_yticks(places, [name[:40] for name in intervals], parse_math=False)
    panel.margins(y=0.5 / len(value))
    panel.grid(axis="x", alpha=0.25)
    panel.set_title(title, parse_math=False, fontsize="medium")


def plot_tasks(panel: Axes, means: np.ndarray, title: str, limits: tuple[float, float]) -> None:
    """Tasks `[N, K]` as rows of cells, darker for higher means."""
    panel.imshow(
        means, cmap="Greys", vmin=limits[0], vmax=limits[1], aspect="auto", interpolation="nearest"
    )
    panel.set(xlabel="arm", ylabel="task")
    panel.set_title(title, fontsize="medium")


def plot_coverage(
    panel: Axes, curves: Mapping[str, tuple[Sequence[float], Sequence[float]]], title: str
) -> None:
    """Measured against nominal coverage, from (nominal, measured) by name."""
    panel.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    for name, (nominal, measured) in curves.items():
        panel.plot(nominal, measured, "o-", markersize=3, label=name)
    panel.set(xlabel="nominal coverage", ylabel="measured coverage", xlim=(0, 1), ylim=(0, 1))
    panel.set_title(title, fontsize="medium")
    panel.legend(frameon=False, fontsize="small")


def png_bytes(figure: Figure) -> bytes:
    """The figure as a PNG file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
