"""Multipliers, shares by layer, spectral densities, and predicted against measured values."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.figures.style import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    Plot,
    axes_or_new,
    figure_of,
    log_scale,
    plain,
    signed_log_scale,
)
from landscape.wording import checkpoint_name, format_eigenvalue

if TYPE_CHECKING:
    from landscape.analysis.attribution import Attribution
    from landscape.analysis.blind_spot import Direction
    from landscape.analysis.density import Density
    from landscape.analysis.diagnosis.record import Diagnosis
    from landscape.analysis.stability import Stability

MOST_LAYERS = 14
MOST_MODES = 10
SMOOTHING = 0.01  # the width of each node's bell, as a share of the spectrum's


def plot_multipliers(stability: "Stability", ax: Axes | None = None) -> Axes:
    ax = axes_or_new(ax)
    circle = np.exp(2j * np.pi * np.linspace(0, 1, 300))
    ax.plot(circle.real, circle.imag, color=GREY, linewidth=0.8)
    grows = np.abs(stability.multipliers) > 1 + 1e-9
    held, growing = stability.multipliers[~grows], stability.multipliers[grows]
    if held.size:
        ax.scatter(held.real, held.imag, s=18, color=BLUE, label="does not grow")
    if growing.size:
        ax.scatter(growing.real, growing.imag, s=18, color=RED, marker="x", label="grows")
    ax.set(xlabel="real part", ylabel="imaginary part")
    ax.set_title(f"multipliers per step of {stability.optimizer}", fontsize="medium")
    ax.set_aspect("equal", "datalim")
    ax.legend(fontsize="small", loc="upper left")
    return ax


def plot_shares(attribution: "Attribution", ax: Axes | None = None) -> Axes:
    """A column for each conjugate pair or real eigenvalue, and a row for each leading layer."""
    ax = axes_or_new(ax)
    layers = list(attribution.layer_share)
    columns = np.flatnonzero(attribution.eigenvalues.imag >= 0)[:MOST_MODES]
    table = np.array(list(attribution.layer_share.values()))[:, columns]
    rows = np.sort(np.argsort(-np.nan_to_num(table).max(1))[:MOST_LAYERS])
    image = ax.imshow(table[rows], cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.set_yticks(range(len(rows)), [plain(layers[row]) for row in rows], fontsize="small")
    values = [format_eigenvalue(value, digits=3) for value in attribution.eigenvalues[columns]]
    ax.set_xticks(
        range(len(columns)), values, rotation=40, ha="right", rotation_mode="anchor", size="small"
    )
    ax.set_xlabel("eigenvalue")
    ax.figure.colorbar(image, ax=ax, label="share of the eigenvector")
    return ax


def plot_density(density: "Density", ax: Axes | None = None) -> Axes:
    ax = axes_or_new(ax)
    nodes = density.nodes
    width = SMOOTHING * (np.ptp(nodes) or abs(nodes[0]) or 1)
    grid = np.linspace(nodes[0] - 5 * width, nodes[-1] + 5 * width, 800)
    bells = np.exp(-(((grid[:, None] - nodes) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
    least_weight = min(1 / density.size, density.weights[[0, -1]].min() + 1e-12)
    floor = least_weight / width / 30  # so that the lightest end still shows
    curve = np.maximum(bells @ density.weights, floor)
    ax.fill_between(grid, floor, curve, color=BLUE, alpha=0.6, linewidth=0)
    ax.axvline(0, color=GREY, linewidth=0.6)
    log_scale(ax)
    ax.set(xlabel="Hessian eigenvalue", ylabel="density", ylim=(floor, None))
    ax.set_title(plain(density.player), fontsize="medium")
    return ax


def plot_predictions(directions: "Sequence[Direction]", ax: Axes | None = None) -> Axes:
    """Each direction's two predicted curvatures against the measured one."""
    ax = axes_or_new(ax)
    measured = np.array([direction.response.measured.real for direction in directions])
    errors = np.array([2 * direction.response.measured_error.real for direction in directions])
    counted = np.array([direction.response.predicted.real for direction in directions])
    pointwise = np.array([direction.pointwise.real for direction in directions])
    ax.errorbar(measured, counted, xerr=errors, fmt="o", color=BLUE, label="kinks counted", lw=0.8)
    ax.plot(measured, pointwise, "x", color=ORANGE, label="pointwise (autograd)")

    values = np.concatenate([measured, counted, pointwise])
    largest = np.abs(values).max(initial=0) or 1.0
    threshold = 10.0 ** np.floor(np.log10(largest) - 1.5)
    limits = min(2 * values.min(initial=0), -threshold), max(2 * values.max(initial=0), threshold)
    for axis in "xy":
        signed_log_scale(ax, axis, threshold, np.array(limits))
    ax.plot(limits, limits, color=GREY, linewidth=0.6, linestyle="--", zorder=0)
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    ax.axvline(0, color=GREY, linewidth=0.6, zorder=0)
    ax.set(xlim=limits, ylim=limits, xlabel="measured curvature", ylabel="predicted curvature")
    ax.legend(fontsize="small")
    return ax


def diagnosis_figure(diagnosis: "Diagnosis") -> Figure:
    limit = diagnosis.headroom[diagnosis.optimizer or "extragradient"]
    records = [diagnosis.path, diagnosis.portrait, diagnosis.attribution, limit]
    plots: list[Plot] = [record.plot for record in records if record is not None]
    plots += [density.plot for density in diagnosis.densities.values()]
    ends = diagnosis.path.ends if diagnosis.path else checkpoint_name(diagnosis.settings)
    return figure_of(plots, title=ends)
