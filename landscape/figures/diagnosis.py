"""Multipliers, shares by layer and spectral densities."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.figures.path import plot_path
from landscape.figures.style import BLUE, GREY, RED, axes_or_new, log_scale, new_figure, plain
from landscape.results.attribution import Attribution, Density
from landscape.results.diagnosis import Diagnosis
from landscape.results.spectrum import format_eigenvalue
from landscape.results.stability import Stability

MOST_LAYERS, MOST_MODES = 14, 10


def plot_multipliers(stability: Stability, ax: Axes | None = None) -> Axes:
    ax, values = axes_or_new(ax), stability.multipliers
    circle = np.exp(2j * np.pi * np.linspace(0, 1, 300))
    ax.plot(circle.real, circle.imag, color=GREY, linewidth=0.8)
    grows = np.abs(values) > 1 + 1e-9
    for chosen, colour, marker, name in ((~grows, BLUE, "o", "does not grow"), (grows, RED, "x", "grows")):
        if chosen.any():
            ax.scatter(values.real[chosen], values.imag[chosen], s=18, color=colour, marker=marker, label=name)
    ax.set(xlabel="real part", ylabel="imaginary part")
    ax.set_title(f"multipliers per step of {stability.optimizer}", fontsize="medium")
    ax.set_aspect("equal", "datalim")
    ax.legend(fontsize="small", loc="upper left")
    return ax


def plot_shares(attribution: Attribution, ax: Axes | None = None) -> Axes:
    """One column for each conjugate pair or real eigenvalue, and a row for each of the layers that matter most."""
    ax = axes_or_new(ax)
    columns = np.flatnonzero(attribution.eigenvalues.imag >= 0)[:MOST_MODES]
    table = np.array(list(attribution.layer_share.values()))[:, columns]
    rows = np.sort(np.argsort(-table.max(1))[:MOST_LAYERS])
    image = ax.imshow(table[rows], cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.set_yticks(range(len(rows)), [plain(list(attribution.layer_share)[row]) for row in rows], fontsize="small")
    names = [format_eigenvalue(value, digits=3) for value in attribution.eigenvalues[columns]]
    ax.set_xticks(range(len(columns)), names, rotation=40, ha="right", rotation_mode="anchor", fontsize="small")
    ax.set_xlabel("eigenvalue")
    ax.figure.colorbar(image, ax=ax, label="share of the eigenvector")
    return ax


def plot_density(density: Density, ax: Axes | None = None) -> Axes:
    ax, nodes = axes_or_new(ax), density.nodes
    width = (np.ptp(nodes) or abs(nodes[0]) or 1) / 100
    grid = np.linspace(nodes[0] - 5 * width, nodes[-1] + 5 * width, 800)
    curve = np.exp(-(((grid[:, None] - nodes) / width) ** 2) / 2) @ density.weights / (width * np.sqrt(2 * np.pi))
    floor = min(1 / density.size, density.weights[[0, -1]].min() + 1e-12) / width / 30
    ax.fill_between(grid, floor, np.maximum(curve, floor), color=BLUE, alpha=0.6, linewidth=0)
    ax.axvline(0, color=GREY, linewidth=0.6)
    log_scale(ax)
    ax.set(xlabel="Hessian eigenvalue", ylabel="density", ylim=(floor, None))
    ax.set_title(plain(density.player), fontsize="medium")
    return ax


def diagnosis_figure(diagnosis: Diagnosis) -> Figure:
    plots = [lambda ax: plot_path(diagnosis.path, ax)] if diagnosis.path else []  # type: ignore[arg-type]
    records = [diagnosis.attribution, diagnosis.headroom[diagnosis.optimizer or "extragradient"]]
    plots += [record.plot for record in (*records, *diagnosis.densities.values())]  # type: ignore[attr-defined]
    figure, panels = new_figure(-(-len(plots) // 3), 3)
    for plot, ax in zip(plots, panels, strict=False):
        plot(ax)
    for ax in panels[len(plots) :]:
        ax.remove()
    return figure
