"""The paper's figures, as grids of runs. They are laid out for `PRINT`, which the caller puts in force."""

import math
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.linalg import expm

from landscape.errors import LandscapeError
from landscape.figures.path import COSINE_LABEL, plot_bands, plot_path
from landscape.figures.spectrum import plot_eigenvalues, plot_hessian
from landscape.figures.style import ALPHA_LABEL, BLUE, GREEN, GREY, plain
from landscape.figures.walk import plot_samples, plot_score
from landscape.results.analysis import Analysis, Archetype, score_label

PAGE, COLUMN = 6.75, 3.25  # inches
PRINT: Any = {
    "font.size": 7.5,
    "axes.titlesize": 7.5,
    "axes.titlepad": 3,
    "axes.labelpad": 2,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in {"labelsize": 6.5, "major.pad": 1.5}.items()},
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in {"major.size": 2.5, "minor.size": 1.3}.items()},
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in {"major.width": 0.6, "minor.width": 0.4}.items()},
}
NARROWEST_PANEL = 1.6
_DATASETS = {"mog": "MoG", "ring": "ring", "grid": "grid", "mnist": "MNIST", "cifar10": "CIFAR-10"}


def require_width(width: float | None) -> None:
    if width is not None and not 2 <= width <= 30:
        raise LandscapeError(f"The width is in inches, from 2 to 30; got {width}.")


def _arrange(analyses: Mapping[str, Analysis], most: int) -> list[list[tuple[str, Analysis] | None]]:
    """Rows of titled runs: losses by datasets if that tells the runs apart, and otherwise by name."""
    cells = {(one.settings.get("loss"), one.settings.get("dataset")): one for one in analyses.values()}
    if len(cells) == len(analyses) > 1 and all(loss and dataset in _DATASETS for loss, dataset in cells):
        titled = {key: (f"{str(key[0]).upper()}, {_DATASETS[str(key[1])]}", one) for key, one in cells.items()}
        losses = sorted({str(loss) for loss, _ in cells})
        datasets = [name for name in _DATASETS if any(name == dataset for _, dataset in cells)]
        rows = [[titled.get((loss, dataset)) for dataset in datasets] for loss in losses]
        turned = [list(column) for column in zip(*rows, strict=True)]
        for grid in (turned, rows) if len(datasets) == 1 else (rows, turned):
            if len(grid[0]) <= most:
                return grid
        named = [cell for row in turned for cell in row if cell]
    else:
        named = list(analyses.items())
    columns = math.ceil(len(named) / math.ceil(len(named) / most))
    padded = [*named, *[None] * (-len(named) % columns)]
    return [padded[start : start + columns] for start in range(0, len(padded), columns)]


def _title(ax: Axes, text: str, inches: float, below: str | None = None) -> None:
    lines = textwrap.wrap(text, max(12, int(14 * inches)), max_lines=3, placeholder="…")
    ax.set_title("\n".join(map(plain, filter(None, [*lines, below]))))


def _grid(
    analyses: Mapping[str, Analysis], width: float | None, draw: Callable[[Analysis, Axes], str | None]
) -> tuple[Figure, list[list[Axes]]]:
    """`draw` may return a second line for the title. Only the outer panels keep their axis labels."""
    cells = _arrange(analyses, max(1, min(3, int((width or PAGE) / NARROWEST_PANEL))))
    width = width or (PAGE if len(cells[0]) > 1 else COLUMN)
    across = width / len(cells[0])
    figure = Figure((width, len(cells) * (0.55 + 0.55 * across) + 0.3), layout="constrained")
    rows: list[list[Axes]] = [[] for _ in cells]
    for (row, column), ax in np.ndenumerate(figure.subplots(len(cells), len(cells[0]), squeeze=False)):
        if (cell := cells[row][column]) is None:
            ax.remove()
            continue
        _title(ax, cell[0], across - 0.4, draw(cell[1], ax))
        if any(later[column] for later in cells[row + 1 :]):
            ax.set_xlabel("")
        if rows[row]:
            ax.set_ylabel("")
        rows[row].append(ax)
    return figure, rows


def _label_norm_once(rows: list[list[Axes]]) -> None:
    for ax in (ax for row in rows for ax in row[:-1]):
        for twin in ax.get_shared_x_axes().get_siblings(ax):
            if twin is not ax:
                twin.set_ylabel("")


def paths_figure(analyses: Mapping[str, Analysis], width: float | None = None) -> Figure:
    def draw(analysis: Analysis, ax: Axes) -> str | None:
        plot_bands(analysis.bands, ax)
        name = analysis.walk and analysis.walk.headline
        return f"{score_label(name)} {analysis.walk.at_end(name):.3g}" if name and analysis.walk else None

    figure, rows = _grid(analyses, width, draw)
    _label_norm_once(rows)
    return figure


def jacobians_figure(analyses: Mapping[str, Analysis], width: float | None = None) -> Figure:
    def draw(analysis: Analysis, ax: Axes) -> str | None:
        plot_eigenvalues(analysis.jacobian, ax).set(xlabel="real part", ylabel="imaginary part")
        ax.get_legend().remove()  # type: ignore[union-attr]
        return None if all(spectrum.converged for spectrum in analysis.jacobian.values()) else "(not converged)"

    figure, rows = _grid(analyses, width, draw)
    handles = rows[0][0].get_legend_handles_labels()[0]
    figure.legend(handles, ["start of training", "end of training"], loc="outside upper center", ncols=2, frameon=False)
    return figure


def hessians_figure(analyses: Mapping[str, Analysis], player: str, width: float | None = None) -> Figure:
    def draw(analysis: Analysis, ax: Axes) -> None:
        plot_hessian({"": analysis.hessians[player]}, ax).set_ylabel("eigenvalue")

    figure = _grid({name: one for name, one in analyses.items() if player in one.hessians}, width, draw)[0]
    figure.suptitle(plain(f"The {player}'s Hessian at the end of training"), fontsize="medium")
    return figure


def walks_figure(analyses: Mapping[str, Analysis], width: float | None = None) -> Figure:
    """A row for each run: its samples, and beside them its score."""
    width = width or PAGE
    walks = [(cell[0], cell[1].walk) for row in _arrange(analyses, 1) for cell in row if cell and cell[1].walk]
    figure = Figure((width, len(walks) * (0.36 + 0.14 * width) + 0.2), layout="constrained")
    panels = figure.subplots(len(walks), 2, squeeze=False, width_ratios=(3.3, 1))
    for (title, walk), (left, right) in zip(walks, panels, strict=True):
        plot_samples(walk, left) if walk.samples is not None else left.set_axis_off()
        plot_score(walk, right) if walk.headline else right.set_axis_off()
        _title(left, title, 0.7 * width)
        left.set_xlabel("")
        right.set_xlabel("")
    figure.supxlabel(ALPHA_LABEL, fontsize="medium")
    return figure


def archetypes_figure(kinds: Mapping[str, Archetype], width: float | None = None) -> Figure:
    """Above, each field with the flow and the straight line; below, the path-angle on that line."""
    width = width or PAGE
    figure = Figure((width, 1.1 + 0.35 * width), layout="constrained")
    above, below = figure.subplots(2, len(kinds), height_ratios=(1.2, 1))
    for (name, kind), top, bottom in zip(kinds.items(), above, below, strict=True):
        _archetype_field(kind, top)
        _title(top, name, width / len(kinds))
        plot_path(kind.path, bottom).set(ylim=(-1.1, 1.1), xlabel="α", xticks=[0, 0.5, 1, 1.5], yticks=[-1, 0, 1])
        bottom.set_ylabel(COSINE_LABEL if bottom is below[0] else "", color=BLUE)
    _label_norm_once([list(below)])
    figure.legend(handles=above[0].lines[:2], loc="outside upper center", ncols=2, frameon=False)
    return figure


def _archetype_field(kind: Archetype, ax: Axes) -> None:
    matrix, (start, end), path = kind
    points = np.stack(np.meshgrid(*[np.linspace(-1.1, 1.1, 10)] * 2)).reshape(2, -1)
    ax.quiver(*points, *(-matrix @ points), color=GREY, alpha=0.6, angles="xy", pivot="middle", scale=13)
    flow = expm(-np.linspace(0, 2 * np.pi, 200)[:, None, None] * matrix) @ start
    ax.plot(*flow.T, color=GREEN, linewidth=1.6, label="training, along −v")
    line = start + path.alpha[[0, -1], None] * (end - start)
    ax.plot(*line.T, color="black", linestyle="--", linewidth=0.8, label="the line")
    ax.plot(*start, "o", color="black", markersize=3)
    ax.set(xlim=(-1.25, 1.25), ylim=(-1.25, 1.25), xticks=[], yticks=[], aspect="equal")
