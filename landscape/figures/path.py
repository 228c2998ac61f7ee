"""The path-angle plot."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.figures.style import (
    ALPHA_LABEL,
    BLUE,
    GREY,
    ORANGE,
    Plot,
    axes_or_new,
    figure_of,
    log_scale,
)

if TYPE_CHECKING:
    from landscape.analysis.path.bands import Bands
    from landscape.analysis.path.record import PathAngle

Window = tuple[float, float]

ORANGE_TEXT = "#B87A00"  # the curve's colour is too pale for small type
COSINE_LABEL = "cos(end − start, −v)"
NARROW = 0.04  # a bump of less width gets a close-up
PAPER_START = 0.385  # where Berard et al. begin their plots of image runs
# The end is hard to see if the cosine's range there is under this share of the whole.
DWARFED = 1 / 3
MOST_MARKED_POINTS = 12
INSET = (0.14, 0.6, 0.4, 0.34)  # left, bottom, width and height, as shares of the axes


def plot_path(path: "PathAngle", ax: Axes | None = None, window: Window | None = None) -> Axes:
    """The cosine in blue with two standard errors, and the norm in orange, within any `window`."""
    ax = axes_or_new(ax)
    order = np.argsort(path.alpha)
    order = order[_within(path.alpha[order], window)]
    alpha, cosine = path.alpha[order], path.cosine[order]
    error = 2 * np.nan_to_num(path.cosine_se[order])
    twin = ax.twinx()
    twin.plot(alpha, path.norm[order], color=ORANGE)
    ax.fill_between(alpha, cosine - error, cosine + error, color=BLUE, alpha=0.2, linewidth=0)
    marker = "." if len(alpha) < MOST_MARKED_POINTS or window else ""
    ax.plot(alpha, cosine, color=BLUE, marker=marker, markersize=4)
    _label(ax, twin, window or (alpha[0], alpha[-1]))
    return ax


def _within(alpha: np.ndarray, window: Window | None) -> slice:
    """The points in the window, and one beyond each side."""
    if window is None:
        return slice(None)
    first, last = np.searchsorted(alpha, window)
    return slice(max(0, first - 1), last + 1)


def _label(ax: Axes, twin: Axes, window: Window) -> None:
    """`ax` has the cosine, and `twin`, which goes behind it, has the norm."""
    log_scale(twin)
    twin.set_ylabel("norm ‖v‖", color=ORANGE_TEXT)
    twin.tick_params(axis="y", which="both", labelcolor=ORANGE_TEXT)
    ax.set_zorder(twin.get_zorder() + 1)
    ax.patch.set_visible(False)
    _guides(ax)
    ax.set_xlabel(ALPHA_LABEL)
    ax.set_ylabel(COSINE_LABEL, color=BLUE)
    ax.tick_params(axis="y", labelcolor=BLUE)
    if window[0] < window[1]:
        ax.set_xlim(window)


def _guides(ax: Axes) -> None:
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.axvline(1, color=GREY, linewidth=0.6, linestyle=":")


def _around_narrow_bump(paths: "Sequence[PathAngle]") -> Window | None:
    """The range of α around the bump, if most of the paths have one that is too narrow to see."""
    bumps = [path.bump for path in paths]
    narrow = [(bump.alpha, bump.width) for bump in bumps if bump and bump.width < NARROW]
    if 2 * len(narrow) <= len(paths):
        return None
    alpha, width = np.median(narrow, axis=0)
    reach = abs(alpha - 1) + 2.5 * width
    return 1 - reach, 1 + reach


def _past_the_start(alpha: np.ndarray, cosine: np.ndarray) -> Window | None:
    """The paper's range of α, if the start would dwarf the end."""
    late = cosine[alpha >= PAPER_START]
    if late.size > 1 and 0 < np.ptp(late) < DWARFED * np.ptp(cosine):
        return PAPER_START, alpha.max()
    return None


def path_figure(path: "PathAngle") -> Figure:
    """The whole path, and beside it a close-up if the end is hard to see."""
    window = _around_narrow_bump([path]) or _past_the_start(path.alpha, path.cosine)

    def close_up(ax: Axes) -> None:
        plot_path(path, ax, window).set_title("close-up", fontsize="medium")
        ax.locator_params(axis="x", nbins=5)
        ax.ticklabel_format(axis="x", useOffset=False)

    plots: list[Plot] = [partial(plot_path, path)]
    return figure_of([*plots, close_up] if window else plots, title=path.ends)


def plot_bands(bands: "Bands", ax: Axes | None = None) -> Axes:
    """Medians, with the quartiles shaded. An inset shows a bump that is too narrow to see."""
    ax = axes_or_new(ax)
    bump_window = _around_narrow_bump(bands.paths)
    window = _past_the_start(bands.alpha, bands.cosine[1])
    twin = ax.twinx()
    _band(twin, bands.alpha, bands.norm, window, ORANGE)
    _band(ax, bands.alpha, bands.cosine, window, BLUE)
    _label(ax, twin, window or (bands.alpha[0], bands.alpha[-1]))
    if bump_window is not None:
        inset = ax.inset_axes(INSET)
        _band(inset, bands.alpha, bands.cosine, bump_window, BLUE)
        _guides(inset)
        reach = float(f"{0.7 * (bump_window[1] - 1):.1g}")
        inset.set_xticks([1 - reach, 1 + reach], [f"{1 - reach:.8g}", f"{1 + reach:.8g}"])
        inset.set(xlim=bump_window, yticks=[])
        inset.tick_params(labelsize="small", length=2, pad=1)
    return ax


def _band(
    ax: Axes, alpha: np.ndarray, quartiles: np.ndarray, window: Window | None, colour: str
) -> None:
    shown = _within(alpha, window)
    lower, median, upper = quartiles[:, shown]
    ax.fill_between(alpha[shown], lower, upper, color=colour, alpha=0.25, linewidth=0)
    ax.plot(alpha[shown], median, color=colour)
