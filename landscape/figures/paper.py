"""The paper's figures, and those that count kinks, as grids of runs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.figures.diagnosis import plot_predictions
from landscape.figures.grid import PAGE, arrange, draw_grid, one_legend, set_title
from landscape.figures.path import COSINE_LABEL, plot_bands, plot_path
from landscape.figures.portrait import plot_stream
from landscape.figures.spectrum import plot_eigenvalues, plot_hessian
from landscape.figures.style import ALPHA_LABEL, BLUE, GREEN, GREY, plain
from landscape.figures.walk import plot_samples, plot_score
from landscape.wording import score_label

if TYPE_CHECKING:
    from landscape.experiments.studies.analyse import Analysis
    from landscape.experiments.studies.archetypes import Archetype

Analyses = Mapping[str, "Analysis"]


def _label_norm_once(rows: list[list[Axes]]) -> None:
    for row in rows:
        for ax in row[:-1]:
            for twin in ax.get_shared_x_axes().get_siblings(ax):
                if twin is not ax:
                    twin.set_ylabel("")


def paths_figure(analyses: Analyses, width: float | None = None) -> Figure:
    def draw(analysis: "Analysis", ax: Axes) -> str:
        plot_bands(analysis.bands, ax)
        walk = analysis.walk
        if walk is None or walk.headline is None:
            return analysis.bands.steps
        return (
            f"{analysis.bands.steps}\n{score_label(walk.headline)} {walk.at_end(walk.headline):.3g}"
        )

    figure, rows = draw_grid(analyses, width, draw, aspect=0.62)
    _label_norm_once(rows)
    return figure


def jacobians_figure(analyses: Analyses, width: float | None = None) -> Figure:
    def draw(analysis: "Analysis", ax: Axes) -> None:
        start = analysis.jacobian["start"]
        spectra = {"start, pointwise" if start.label else "start": start}
        for label, spectrum in analysis.spectra_at_end(None).items():
            spectra[f"end, {label}" if label else "end"] = spectrum
        plot_eigenvalues(spectra, ax).set(xlabel="real part", ylabel="imaginary part")

    figure, _ = draw_grid(analyses, width, draw)
    one_legend(figure)
    return figure


def hessians_figure(analyses: Analyses, player: str, width: float | None = None) -> Figure:
    def draw(analysis: "Analysis", ax: Axes) -> None:
        plot_hessian(analysis.spectra_at_end(player), ax).set_ylabel("eigenvalue")

    having = {name: one for name, one in analyses.items() if player in one.hessians}
    figure, _ = draw_grid(having, width, draw)
    figure.suptitle(plain(f"The {player}'s Hessian at the end of training"), fontsize="medium")
    one_legend(figure)
    return figure


def curvatures_figure(analyses: Analyses, width: float | None = None) -> Figure:
    def draw(analysis: "Analysis", ax: Axes) -> None:
        plot_predictions([one for one in analysis.directions if one.player is not None], ax)

    figure, _ = draw_grid(analyses, width, draw, aspect=0.65)
    one_legend(figure)
    return figure


def portraits_figure(analyses: Analyses, width: float | None = None) -> Figure:
    def draw(analysis: "Analysis", ax: Axes) -> str:
        assert analysis.portrait is not None
        plot_stream(analysis.portrait, ax, density=0.55).set(xlabel="", ylabel="")
        return analysis.portrait.caption

    return draw_grid(analyses, width, draw, aspect=0.8)[0]


def walks_figure(analyses: Analyses, width: float | None = None) -> Figure:
    """A row for each run: its samples, and beside them its score."""
    width = width or PAGE
    cells = [cell for row in arrange(analyses, 1) for cell in row if cell]
    figure = Figure((width, len(cells) * (0.36 + 0.14 * width) + 0.2), layout="constrained")
    panels = figure.subplots(len(cells), 2, squeeze=False, width_ratios=(3.3, 1))
    for cell, (left, right) in zip(cells, panels, strict=True):
        walk = cell.analysis.walk
        assert walk is not None
        if walk.samples is None:
            left.set_axis_off()
        else:
            plot_samples(walk, left).set_xlabel("")
        if walk.headline is None:
            right.set_axis_off()
        else:
            plot_score(walk, right).set_xlabel("")
        set_title(left, cell.title, 0.7 * width)
    figure.supxlabel(ALPHA_LABEL, fontsize="medium")
    return figure


def archetypes_figure(kinds: "Mapping[str, Archetype]", width: float | None = None) -> Figure:
    """Above, each field with the flow and the straight line. Below, the path-angle on that line."""
    width = width or PAGE
    figure = Figure((width, 1.1 + 0.35 * width), layout="constrained")
    above, below = figure.subplots(2, len(kinds), height_ratios=(1.2, 1))
    for (name, kind), top, bottom in zip(kinds.items(), above, below, strict=True):
        _archetype_field(kind, top)
        set_title(top, name, width / len(kinds))
        plot_path(kind.path, bottom)
        bottom.set(ylim=(-1.1, 1.1), xlabel="α", xticks=[0, 0.5, 1, 1.5], yticks=[-1, 0, 1])
        bottom.set_ylabel(COSINE_LABEL if bottom is below[0] else "", color=BLUE)
    _label_norm_once([list(below)])
    figure.legend(handles=above[0].lines[:2], loc="outside upper center", ncols=2, frameon=False)
    return figure


def _archetype_field(kind: "Archetype", ax: Axes) -> None:
    side = np.linspace(-1.1, 1.1, 10)
    points = np.stack(np.meshgrid(side, side)).reshape(2, -1)
    arrows = -kind.matrix @ points
    ax.quiver(*points, *arrows, color=GREY, alpha=0.6, angles="xy", pivot="middle", scale=13)
    ax.plot(*kind.flow.T, color=GREEN, linewidth=1.6, label="training, along −v")
    ax.plot(*kind.line.T, color="black", linestyle="--", linewidth=0.8, label="the line")
    ax.plot(*kind.flow[0], "o", color="black", markersize=3)
    ax.set(xlim=(-1.25, 1.25), ylim=(-1.25, 1.25), xticks=[], yticks=[], aspect="equal")
