"""The path-angle plot."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.figures.style import ALPHA_LABEL, BLUE, GREY, ORANGE, axes_or_new, log_scale, new_figure
from landscape.results.path import PathAngle
from landscape.results.spread import Bands

ORANGE_TEXT = "#B87A00"  # the curve's colour is too pale for small type
COSINE_LABEL = "cos(end − start, −v)"
NARROW = 0.04  # a bump of less width gets a close-up


def plot_path(path: PathAngle, ax: Axes | None = None, window: tuple[float, float] | None = None) -> Axes:
    """The cosine in blue with two standard errors, and the norm in orange; only within `window`, if given."""
    ax = axes_or_new(ax)
    order = np.argsort(path.alpha)
    if window:
        first, last = np.searchsorted(path.alpha[order], window)
        order = order[max(0, first - 1) : last + 1]
    alpha, cosine, spread = path.alpha[order], path.cosine[order], 2 * np.nan_to_num(path.cosine_se[order])
    twin = norm_axis(ax)
    twin.plot(alpha, path.norm[order], color=ORANGE)
    ax.fill_between(alpha, cosine - spread, cosine + spread, color=BLUE, alpha=0.2, linewidth=0)
    ax.plot(alpha, cosine, color=BLUE, marker="." if len(alpha) < 12 or window else "", markersize=4)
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
    ax.set_xlabel(ALPHA_LABEL)
    ax.set_ylabel(COSINE_LABEL, color=BLUE)
    ax.tick_params(axis="y", labelcolor=BLUE)
    return twin


def _close_up(paths: Sequence[PathAngle]) -> tuple[float, float] | None:
    """The range of α around the bump, if most of the paths have one that is too narrow to see."""
    bumps = [(bump.alpha, bump.width) for path in paths if (bump := path.bump) and bump.width < NARROW]
    if 2 * len(bumps) <= len(paths):
        return None
    alpha, width = np.median(bumps, axis=0)
    reach = abs(alpha - 1) + 2.5 * width
    return 1 - reach, 1 + reach


def _inset(bands: Bands) -> tuple[tuple[float, float], list[float]] | None:
    """The range of α and the ticks for a narrow bump, or for a second half that the start dwarfs."""
    if window := _close_up(bands.paths):
        unit = 10 ** np.floor(np.log10(window[1] - 1))
        reach = unit * np.floor((window[1] - 1) / unit)
        return window, [1 - reach, 1 + reach]
    late = bands.cosine[1, bands.alpha >= 0.5]
    if late.size > 1 and 0 < np.ptp(late) < np.ptp(bands.cosine[1]) / 3:
        return (0.5, bands.alpha[-1]), [0.5, 1]
    return None


def path_figure(path: PathAngle) -> Figure:
    """The whole path, and beside it a close-up if the bump is too narrow to see."""
    window = _close_up([path])
    figure, panels = new_figure(columns=1 + bool(window))
    plot_path(path, panels[0])
    if window:
        plot_path(path, panels[1], window).set_title("close-up", fontsize="medium")
        panels[1].locator_params(axis="x", nbins=5)
        panels[1].ticklabel_format(axis="x", useOffset=False)
        panels[0].set_title("whole path", fontsize="medium")
    return figure


def plot_bands(bands: Bands, ax: Axes | None = None) -> Axes:
    """Medians, with the quartiles shaded. An inset shows the cosine near the end, if that is hard to see."""
    ax = axes_or_new(ax)
    twin = norm_axis(ax)
    _band(twin, bands.alpha, bands.norm, ORANGE)
    _band(ax, bands.alpha, bands.cosine, BLUE)
    if len(bands.alpha) > 1:
        ax.set_xlim(bands.alpha[0], bands.alpha[-1])
    if detail := _inset(bands):
        window, ticks = detail
        inset = ax.inset_axes(_emptiest(bands.alpha, {ax: bands.cosine[1], twin: bands.norm[1]}))
        first, last = np.searchsorted(bands.alpha, window)
        near = slice(max(0, first - 1), last + 1)
        _band(inset, bands.alpha[near], bands.cosine[:, near], BLUE)
        inset.axhline(0, color=GREY, linewidth=0.6)
        inset.axvline(1, color=GREY, linewidth=0.6, linestyle=":")
        inset.set_xticks(ticks, [f"{tick:.8g}" for tick in ticks])
        inset.set(xlim=window, yticks=[])
        inset.tick_params(labelsize="small", length=2, pad=1)
    return ax


def _band(ax: Axes, alpha: np.ndarray, quartiles: np.ndarray, colour: str) -> None:
    ax.fill_between(alpha, quartiles[0], quartiles[2], color=colour, alpha=0.25, linewidth=0)
    ax.plot(alpha, quartiles[1], color=colour)


def _emptiest(alpha: np.ndarray, curves: Mapping[Axes, np.ndarray]) -> tuple[float, float, float, float]:
    """The place for an inset and its tick labels, in shares of the axes, that is furthest from the curves."""
    dense, points = np.linspace(alpha[0], alpha[-1], 400), []
    for ax, values in curves.items():
        ax.autoscale_view()
        points.append(
            (ax.transData - ax.transAxes).transform(np.column_stack([dense, np.interp(dense, alpha, values)]))
        )
    size, labels = np.array([0.4, 0.3]), np.array([0.04, 0.11])
    corners = np.stack(np.meshgrid(np.linspace(0.05, 0.45, 11), np.linspace(0.13, 0.67, 19)), -1).reshape(-1, 1, 2)
    outside = np.maximum(corners - labels - np.concatenate(points), np.concatenate(points) - corners - size).max(2)
    x, y = corners[np.nansum(np.minimum(outside, 0.06) - 10 * (outside < 0), axis=1).argmax(), 0]
    return x, y, size[0], size[1]
