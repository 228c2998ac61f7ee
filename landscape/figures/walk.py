"""Samples and scores against α."""

import numpy as np
from matplotlib.axes import Axes

from landscape.errors import LandscapeError, require_choice
from landscape.figures.style import ALPHA_LABEL, BLUE, GREEN, GREY, axes_or_new, log_scale
from landscape.results.analysis import Walk, score_label

SHOWN_IMAGES = 3


def plot_samples(walk: Walk, ax: Axes | None = None) -> Axes:
    """A column for each α, and one of any data: images, histograms of numbers, or clouds of points in the plane."""
    if walk.samples is None:
        raise LandscapeError("Only grey or RGB images, and points of one or two numbers, can be drawn.")
    ax, step = axes_or_new(ax), float(walk.alpha[1] - walk.alpha[0])
    draw = _images if walk.samples.ndim == 5 else _histogram if walk.samples.shape[2] == 1 else _cloud
    frame = walk.samples[np.abs(walk.alpha - 1).argmin()] if walk.real is None else walk.real
    for alpha, samples in zip(walk.alpha, walk.samples, strict=True):
        draw(ax, samples, frame, alpha, step, BLUE)
    marks, last = {alpha: f"{alpha:g}" for alpha in walk.alpha if round(alpha / step) % 2 == 0}, walk.alpha[-1]
    if walk.real is not None:
        last += 1.4 * step
        marks[last] = "data"
        draw(ax, walk.real, frame, last, step, GREY)
    ax.set_xticks(list(marks), marks.values())
    ax.set(xlim=(walk.alpha[0] - step / 2, last + step / 2), xlabel=ALPHA_LABEL)
    if draw is not _histogram:
        ax.set(yticks=[], frame_on=False, aspect="equal")
    return ax


def _images(ax: Axes, images: np.ndarray, frame: np.ndarray, place: float, step: float, colour: str) -> None:
    column = np.concatenate(images[:SHOWN_IMAGES], axis=1).transpose(1, 2, 0)
    height = 0.96 * step * column.shape[0] / column.shape[1]
    extent = (place - 0.48 * step, place + 0.48 * step, 0, height)
    ax.imshow(np.broadcast_to(column, (*column.shape[:2], 3)), extent=extent, interpolation="none")


def _histogram(ax: Axes, points: np.ndarray, frame: np.ndarray, place: float, step: float, colour: str) -> None:
    """Each is scaled to its own tallest bar."""
    margin = 0.2 * (np.ptp(frame) or 1)
    counts, edges = np.histogram(points, np.linspace(frame.min() - margin, frame.max() + margin, 41))
    half = 0.45 * step * counts / max(1, counts.max())
    ax.stairs(place + half, edges, baseline=place - half, orientation="horizontal", fill=True, color=colour, lw=0)
    ax.set(ylabel="x", ylim=(edges[0], edges[-1]))


def _cloud(ax: Axes, points: np.ndarray, frame: np.ndarray, place: float, step: float, colour: str) -> None:
    scaled = (points - (frame.min(0) + frame.max(0)) / 2) / (1.2 * (np.ptp(frame, axis=0).max() or 1))
    x, y = step * scaled[np.abs(scaled).max(1) < 0.5][:500].T
    ax.scatter(place + x, y, s=0.3, color=colour, linewidths=0)
    ax.set_ylim(-step / 2, step / 2)


def plot_score(walk: Walk, ax: Axes | None = None, name: str | None = None) -> Axes:
    name = name or walk.headline or ""
    require_choice("score", name, walk.scores)
    ax, values = axes_or_new(ax), walk.scores[name]
    ax.plot(walk.alpha, values, color=GREEN, marker=".")
    ax.axvline(1, color=GREY, linewidth=0.6, linestyle=":")
    if values.min() > 0 and values.max() > 20 * values.min():
        log_scale(ax)
    ax.set(xlabel=ALPHA_LABEL, ylabel=score_label(name), xticks=[0, 0.5, 1])
    return ax
