"""Logged values against the step."""

import math
import textwrap
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.errors import require_choice
from landscape.figures.style import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    ORANGE,
    RED,
    axes_or_new,
    colour,
    figure_of,
    log_scale,
    plain,
)
from landscape.wording import WEIGHTS_BY_ENDING, higher_is_better, score_label

if TYPE_CHECKING:
    from landscape.analysis.history import History
    from landscape.experiments.comparison import Comparison

LINE_STYLES = ("-", "--", ":")
MOST_MARKED_POINTS = 30


def plot_curves(
    comparison: "Comparison", name: str, ax: Axes | None = None, legend: bool = True
) -> Axes:
    """Each group's mean, with a band of one standard deviation over seeds."""
    require_choice("logged value", name, comparison.names)
    ax = axes_or_new(ax)
    for index, group in enumerate(comparison.runs):
        if name not in comparison.mean[group]:
            continue
        steps, mean = comparison.steps[group][name], comparison.mean[group][name]
        spread = np.nan_to_num(comparison.spread[group][name])
        ax.plot(
            steps,
            mean,
            color=colour(index),
            linewidth=1.2,
            linestyle=LINE_STYLES[index // len(COLOURS) % len(LINE_STYLES)],
            marker="." if len(steps) < MOST_MARKED_POINTS else "",
            label=plain(group),
        )
        ax.fill_between(steps, mean - spread, mean + spread, color=colour(index), alpha=0.2, lw=0)
    if name.startswith("norm/") or name.endswith(("_fid", "distance")):
        log_scale(ax)
    ax.set(xlabel="step", ylabel=plain(name))
    if legend:
        ax.legend(fontsize="small")
    return ax


def comparison_figure(comparison: "Comparison") -> Figure:
    names = [name for name in comparison.names if not name.endswith(("/ema", "/uniform"))]
    columns = min(4, math.ceil(math.sqrt(1.5 * len(names))))
    plots = [partial(plot_curves, comparison, name, legend=False) for name in names]
    figure = figure_of(plots, columns, panel=(3.4, 2.6))
    lines = {str(line.get_label()): line for ax in figure.axes for line in ax.lines}
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=3, frameon=False)
    return figure


def plot_last_scores(
    comparison: "Comparison", name: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each group's score at its last step, with one standard deviation over seeds.

    Args:
        comparison: The runs.
        name: Which score. By default it is the most telling one.
        ax: Where to draw, or None for new axes.

    Returns:
        The axes, with a marker for the last weights and for each of their averages.
    """
    name = name or next(iter(comparison.scores), "")
    require_choice("score", name, comparison.scores)
    ax = axes_or_new(ax)
    groups = [group for group in comparison.runs if name in comparison.mean[group]]
    for index, (ending, label) in enumerate(WEIGHTS_BY_ENDING.items()):
        rows = [row for row, group in enumerate(groups) if name + ending in comparison.mean[group]]
        if not rows:
            continue
        mean, spread = np.transpose([comparison.last(groups[row], name + ending) for row in rows])
        heights = np.array(rows) + 0.22 * (index - 1)
        ax.errorbar(
            mean,
            heights,
            xerr=np.nan_to_num(spread),
            fmt="os^"[index],
            color=colour(index),
            markersize=4,
            label=label,
        )
    for row in range(1, len(groups)):
        ax.axhline(row - 0.5, color=GREY, linewidth=0.4, alpha=0.5)
    better = "higher" if higher_is_better(name) else "lower"
    ax.set_yticks(range(len(groups)), [plain(textwrap.fill(group, 40)) for group in groups])
    ax.set(
        xlabel=plain(f"{score_label(name)} ({better} is better)"), ylim=(len(groups) - 0.5, -0.5)
    )
    ax.legend(fontsize="small", loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    return ax


def scores_figure(comparison: "Comparison") -> Figure:
    height = 1.1 + 0.4 * len(comparison.runs)
    return figure_of([lambda ax: plot_last_scores(comparison, ax=ax)], panel=(6.75, height))


def plot_history(history: "History", ax: Axes | None = None) -> Axes:
    ax = axes_or_new(ax)
    steps = history.step
    moduli = ax.plot(steps, np.abs(history.eigenvalues), color=BLUE, linewidth=0.8)
    moduli[0].set_label("top |eigenvalues|")
    ax.plot(steps, history.symmetric, color=GREY, linestyle=":", label="symmetric part")
    ax.plot(steps, history.skew, color=GREEN, linestyle="--", marker=".", label="rotational part")
    ax.plot(steps, history.norm, color=ORANGE, marker=".", label="norm ‖v‖")
    if history.limit is not None:
        ax.plot(steps, history.limit, color=RED, linewidth=1, label="stability limit")
    log_scale(ax)
    ax.set(
        xlabel="step", ylabel="size" if history.limit is None else "size, with J times step sizes"
    )
    ax.legend(fontsize="small")
    return ax
