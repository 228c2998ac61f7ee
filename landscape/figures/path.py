"""The path-angle plot."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.figures.style import BLUE, GREY, ORANGE, axes_or_new, log_scale, new_figure
from landscape.results.path import PathAngle
from landscape.results.spread import Bands

ORANGE_TEXT = "#B87A00"  # the curve's colour is too pale for small type


def plot_path(path: PathAngle, ax: Axes | None = None, window: tuple[float, float] | None = None) -> Axes:
    """The cosine in blue with two standard errors, and the norm in orange; only within `window`, if given."""
    ax = axes_or_new(ax)
    order = np.argsort(path.alpha)
    if window:
        first, last = np.searchsorted(path.alpha[order], window)
        order = order[max(0, first - 1) : last + 1]
    alpha, cosine, spread = path.alpha[order], path.cosine[order], 2 * np.nan_to_num(path.cosine_se[order])
    twin = norm_axis(ax)
    twin.plot(alpha, path.norm[order], color=ORANGE, linewidth=1.5)
    ax.fill_between(alpha, cosine - spread, cosine + spread, color=BLUE, alpha=0.2, linewidth=0)
    ax.plot(alpha, cosine, color=BLUE, linewidth=1.5, marker="." if len(alpha) < 12 or window else "", markersize=4)
    if window or len(alpha) > 1:
        ax.set_xlim(window or (alpha[0], alpha[-1]))
    return ax


def norm_axis(ax: Axes) -> Axes:
    """Label `ax` for the cosine, and return a logarithmic axis behind it for the norm."""
    twin = ax.twinx()
    log_scale(twin)
    twin.set_ylabel("norm ‖v‖", color=ORANGE_TEXT)
    twin.tick_params(axis="y", which="both", labelcolor=ORANGE_TEXT)
    ax.set_zorder(twin.get_zorder() + 1)
    ax.patch.set_visible(False)
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.axvline(1, color=GREY, linewidth=0.6, linestyle=":")
    ax.set_xlabel("α (0 is the start, 1 the end)")
    ax.set_ylabel("cos(end − start, −v)", color=BLUE)
    ax.tick_params(axis="y", labelcolor=BLUE)
    return twin


def path_figure(path: PathAngle) -> Figure:
    """The whole path, and beside it a close-up if the bump is too narrow to see."""
    bump = path.bump
    narrow = bump is not None and bump.width < 0.04
    figure, panels = new_figure(columns=1 + narrow)
    plot_path(path, panels[0])
    if bump and narrow:
        reach = max(2.5 * bump.width, 1.5 * abs(bump.alpha - 1))
        plot_path(path, panels[1], (bump.alpha - reach, bump.alpha + reach)).set_title("close-up", fontsize="medium")
        panels[1].locator_params(axis="x", nbins=5)
        panels[1].ticklabel_format(axis="x", useOffset=False)
        panels[0].set_title("whole path", fontsize="medium")
    return figure


def plot_bands(bands: Bands, ax: Axes | None = None) -> Axes:
    ax = axes_or_new(ax)
    for axes, (low, median, high), colour in ((norm_axis(ax), bands.norm, ORANGE), (ax, bands.cosine, BLUE)):
        axes.fill_between(bands.alpha, low, high, color=colour, alpha=0.25, linewidth=0)
        axes.plot(bands.alpha, median, color=colour, linewidth=1.5)
    ax.margins(x=0)
    return ax
