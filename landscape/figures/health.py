"""A run's samples beside its data, and its discriminator's scores."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.errors import LandscapeError
from landscape.figures.samples import can_draw, plot_beside_data
from landscape.figures.style import BLUE, GREEN, GREY, Plot, axes_or_new, figure_of, plain
from landscape.wording import checkpoint_name

if TYPE_CHECKING:
    from landscape.analysis.health.record import Health

_SCORE_COLOURS = {"real": GREY, "generated": BLUE, "held-out": GREEN}


def plot_scores(health: "Health", ax: Axes | None = None) -> Axes:
    ax = axes_or_new(ax)
    scores = {name: values[np.isfinite(values)] for name, values in health.scores.items()}
    everything = np.concatenate(list(scores.values()))
    low, high = (everything.min(), everything.max()) if everything.size else (0, 0)
    margin = 0.02 * (high - low) + 1e-3 * max(abs(low), abs(high), 1)
    edges = np.linspace(low - margin, high + margin, 51)
    for name, values in scores.items():
        shares = np.histogram(values, edges)[0] / max(len(values), 1)
        is_filled = name != "held-out"
        alpha = 0.5 if is_filled else 1
        ax.stairs(
            shares, edges, fill=is_filled, color=_SCORE_COLOURS[name], alpha=alpha, label=name
        )
    ax.set(xlabel="the discriminator's score (higher is more real)", ylabel="share of samples")
    ax.legend(fontsize="small")
    return ax


def plot_gradients(health: "Health", ax: Axes | None = None) -> Axes:
    ax = axes_or_new(ax)
    norms = [facts["norm"] for facts in health.players.values()]
    ax.barh([plain(player) for player in health.players], norms, color=BLUE)
    ax.set_xlabel("norm of the gradient")
    return ax


def health_plots(health: "Health") -> list[Plot]:
    """The most telling first."""
    plots: list[Plot] = []
    if health.samples is not None and health.real is not None and can_draw(health.real):
        plots.append(partial(plot_beside_data, health.samples, health.real))
    if health.scores:
        plots.append(partial(plot_scores, health))
    if not plots and health.players:
        plots.append(partial(plot_gradients, health))
    return plots


def plot_health(health: "Health", ax: Axes | None = None) -> Axes:
    plots = health_plots(health)
    if not plots:
        raise LandscapeError("There is nothing to draw, since the weights are not finite.")
    ax = axes_or_new(ax)
    plots[0](ax)
    return ax


def health_figure(health: "Health") -> Figure:
    return figure_of(
        health_plots(health), title=f"{checkpoint_name(health.settings)}: {health.label}"
    )
