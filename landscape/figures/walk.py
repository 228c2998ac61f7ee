"""Samples and scores against α."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from landscape.errors import LandscapeError, require_choice
from landscape.figures.style import ALPHA_LABEL, BLUE, GREEN, GREY, axes_or_new, log_scale
from landscape.wording import score_label

if TYPE_CHECKING:
    from landscape.experiments.studies.walk import Walk

SHOWN_IMAGES = 3
SHOWN_POINTS = 500


class _Column(NamedTuple):
    """Where some samples are drawn. `frame` holds samples whose range the column should show."""

    centre: float
    width: float
    colour: str
    frame: np.ndarray


def plot_samples(walk: "Walk", ax: Axes | None = None) -> Axes:
    """A column for each α and one for the data: images, histograms, or clouds of points."""
    if walk.samples is None:
        raise LandscapeError(
            "Only grey or RGB images, and points of one or two numbers, can be drawn."
        )
    ax = axes_or_new(ax)
    if walk.samples.ndim == 5:
        draw = _images
    else:
        draw = _histogram if walk.samples.shape[2] == 1 else _cloud
    width = float(walk.alpha[1] - walk.alpha[0])
    frame = walk.samples[np.abs(walk.alpha - 1).argmin()] if walk.real is None else walk.real
    for alpha, samples in zip(walk.alpha, walk.samples, strict=True):
        draw(ax, samples, _Column(alpha, width, BLUE, frame))

    ticks = {alpha: f"{alpha:g}" for alpha in walk.alpha if round(alpha / width) % 2 == 0}
    last = walk.alpha[-1]
    if walk.real is not None:
        last += 1.4 * width
        ticks[last] = "data"
        draw(ax, walk.real, _Column(last, width, GREY, frame))
    ax.set_xticks(list(ticks), ticks.values())
    ax.set(xlim=(walk.alpha[0] - width / 2, last + width / 2), xlabel=ALPHA_LABEL)
    if draw is not _histogram:
        ax.set(yticks=[], frame_on=False, aspect="equal")
    return ax


def _images(ax: Axes, samples: np.ndarray, column: _Column) -> None:
    strip = np.concatenate(samples[:SHOWN_IMAGES], axis=1).transpose(1, 2, 0)
    rows, columns = strip.shape[:2]
    half = 0.48 * column.width
    extent = (column.centre - half, column.centre + half, 0, 2 * half * rows / columns)
    ax.imshow(np.broadcast_to(strip, (rows, columns, 3)), extent=extent, interpolation="none")


def _histogram(ax: Axes, samples: np.ndarray, column: _Column) -> None:
    """Each is scaled to its own tallest bar."""
    margin = 0.2 * (np.ptp(column.frame) or 1)
    edges = np.linspace(column.frame.min() - margin, column.frame.max() + margin, 41)
    counts, _ = np.histogram(samples, edges)
    half = 0.45 * column.width * counts / max(1, counts.max())
    ax.stairs(
        column.centre + half,
        edges,
        baseline=column.centre - half,
        orientation="horizontal",
        fill=True,
        color=column.colour,
        linewidth=0,
    )
    ax.set(ylabel="x", ylim=(edges[0], edges[-1]))


def _cloud(ax: Axes, samples: np.ndarray, column: _Column) -> None:
    middle = (column.frame.min(0) + column.frame.max(0)) / 2
    scaled = (samples - middle) / (1.2 * (np.ptp(column.frame, axis=0).max() or 1))
    inside = scaled[np.abs(scaled).max(1) < 0.5]
    x, y = column.width * inside[:SHOWN_POINTS].T
    ax.scatter(column.centre + x, y, s=0.3, color=column.colour, linewidths=0)
    ax.set_ylim(-column.width / 2, column.width / 2)


def plot_score(walk: "Walk", ax: Axes | None = None, name: str | None = None) -> Axes:
    """Draw a score of the samples against α.

    Args:
        walk: An analysis's `walk`.
        ax: Where to draw, or None for new axes.
        name: Which score. By default it is the most telling one.

    Returns:
        The axes.
    """
    name = name or walk.headline or ""
    require_choice("score", name, walk.scores)
    ax = axes_or_new(ax)
    values = walk.scores[name]
    ax.plot(walk.alpha, values, color=GREEN, marker=".")
    ax.axvline(1, color=GREY, linewidth=0.6, linestyle=":")
    if values.min() > 0 and values.max() > 20 * values.min():
        log_scale(ax)
    ax.set(xlabel=ALPHA_LABEL, ylabel=score_label(name), xticks=[0, 0.5, 1])
    return ax
