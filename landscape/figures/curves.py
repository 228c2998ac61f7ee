"""Logged values against the step."""

import math
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.errors import require_choice
from landscape.figures.style import BLUE, COLOURS, GREEN, GREY, ORANGE, axes_or_new, log_scale, new_figure, plain
from landscape.results.analysis import score_label
from landscape.results.comparison import WEIGHTS, Comparison, is_gain
from landscape.results.history import History


def plot_curves(comparison: Comparison, name: str, ax: Axes | None = None, legend: bool = True) -> Axes:
    """Each group's mean, with a band of one standard deviation over seeds."""
    require_choice("logged value", name, comparison.names)
    ax = axes_or_new(ax)
    for index, group in enumerate(comparison.runs):
        if name in comparison.mean[group]:
            steps, mean = comparison.steps[group][name], comparison.mean[group][name]
            spread, colour = np.nan_to_num(comparison.spread[group][name]), COLOURS[index % 6]
            style = {"linestyle": ("-", "--", ":")[index // 6 % 3], "marker": "." if len(steps) < 30 else ""}
            ax.plot(steps, mean, color=colour, linewidth=1.2, label=plain(group), **style)  # type: ignore[arg-type]
            ax.fill_between(steps, mean - spread, mean + spread, color=colour, alpha=0.2, linewidth=0)
    if name.startswith("norm/") or name.endswith(("_fid", "distance")):
        log_scale(ax)
    ax.set(xlabel="step", ylabel=plain(name))
    if legend:
        ax.legend(fontsize="small")
    return ax


def comparison_figure(comparison: Comparison) -> Figure:
    names = [name for name in comparison.names if not name.endswith(("/ema", "/uniform"))]
    columns = min(4, math.ceil(math.sqrt(len(names) * 1.5))) or 1
    figure, panels = new_figure(math.ceil(len(names) / columns) or 1, columns, panel=(3.4, 2.6))
    for name, ax in zip(names, panels, strict=False):
        plot_curves(comparison, name, ax, legend=False)
    for ax in panels[len(names) :]:
        ax.remove()
    lines = {str(line.get_label()): line for ax in panels for line in ax.lines}
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=min(3, len(lines) or 1), frameon=False)
    return figure


def plot_last_scores(comparison: Comparison, name: str | None = None, ax: Axes | None = None) -> Axes:
    """A row for each group: the score of its last weights and of their averages, with one deviation over seeds."""
    name = name or next(iter(comparison.scores), "")
    require_choice("score", name, comparison.scores)
    ax, groups = axes_or_new(ax), [group for group in comparison.runs if name in comparison.mean[group]]
    for index, (suffix, label) in enumerate(WEIGHTS.items()):
        found = [
            (row, *comparison.last(g, name + suffix))
            for row, g in enumerate(groups)
            if name + suffix in comparison.mean[g]
        ]
        if found:
            rows, mean, spread = np.array(found).T
            places, across = rows + 0.22 * (index - 1), np.nan_to_num(spread)
            ax.errorbar(mean, places, xerr=across, fmt="os^"[index], color=COLOURS[index], markersize=4, label=label)
    ax.set_yticks(range(len(groups)), [plain(textwrap.fill(group, 40)) for group in groups])
    ax.set(xlabel=plain(f"{score_label(name)} ({'higher' if is_gain(name) else 'lower'} is better)"))
    for row in range(1, len(groups)):
        ax.axhline(row - 0.5, color=GREY, linewidth=0.4, alpha=0.5)
    ax.set_ylim(len(groups) - 0.5, -0.5)
    ax.legend(fontsize="small", loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, columnspacing=1)
    return ax


def scores_figure(comparison: Comparison) -> Figure:
    figure, (ax,) = new_figure(panel=(6.75, 1.1 + 0.4 * len(comparison.runs)))
    plot_last_scores(comparison, ax=ax)
    return figure


def plot_history(history: History, ax: Axes | None = None) -> Axes:
    ax = axes_or_new(ax)
    moduli = ax.plot(history.step, np.abs(history.eigenvalues), color=BLUE, linewidth=0.8)
    moduli[0].set_label("top |eigenvalues|")
    ax.plot(history.step, history.symmetric, color=GREY, linestyle=":", label="symmetric part")
    ax.plot(history.step, history.skew, color=GREEN, linestyle="--", marker=".", label="rotational part")
    ax.plot(history.step, history.norm, color=ORANGE, marker=".", label="norm ‖v‖")
    log_scale(ax)
    ax.set(xlabel="step", ylabel="size")
    ax.legend(fontsize="small")
    return ax
