"""Runs as a grid of panels, at the size of a printed page."""

import math
import textwrap
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from landscape.errors import LandscapeError
from landscape.figures.style import plain

if TYPE_CHECKING:
    from landscape.experiments.studies.analyse import Analysis

PAGE = 6.75  # inches
COLUMN = 3.25
NARROWEST_PANEL = 1.6
MOST_COLUMNS = 3
LETTERS_PER_INCH = 14

_TICKS = {
    "labelsize": 6.5,
    "major.pad": 1.5,
    "major.size": 2.5,
    "minor.size": 1.3,
    "major.width": 0.6,
    "minor.width": 0.4,
}
PRINT: Any = {  # matplotlib's settings for these figures, which the caller puts in force
    "font.size": 7.5,
    "axes.titlesize": 7.5,
    "axes.titlepad": 3,
    "axes.labelpad": 2,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in _TICKS.items()},
}
_DATASETS = {"mog": "MoG", "ring": "ring", "grid": "grid", "mnist": "MNIST", "cifar10": "CIFAR-10"}


class Cell(NamedTuple):
    title: str
    analysis: "Analysis"


Cells = list[list[Cell | None]]


def require_width(width: float | None) -> None:
    if width is not None and not 2 <= width <= 30:
        raise LandscapeError(f"The width is in inches, from 2 to 30; got {width}.")


def arrange(analyses: "Mapping[str, Analysis]", most_columns: int) -> Cells:
    """Losses by datasets if that tells the runs apart, and otherwise by name."""
    by_loss = _by_loss_and_dataset(analyses)
    if by_loss is None:
        cells = [Cell(name, analysis) for name, analysis in analyses.items()]
    else:
        by_dataset = [list(column) for column in zip(*by_loss, strict=True)]
        has_one_dataset = len(by_dataset) == 1
        for rows in (by_dataset, by_loss) if has_one_dataset else (by_loss, by_dataset):
            if len(rows[0]) <= most_columns:
                return rows
        cells = [cell for row in by_dataset for cell in row if cell]
    row_count = math.ceil(len(cells) / most_columns)
    columns = math.ceil(len(cells) / row_count)
    padded = [*cells, *[None] * (-len(cells) % columns)]
    return [padded[start : start + columns] for start in range(0, len(padded), columns)]


def _by_loss_and_dataset(analyses: "Mapping[str, Analysis]") -> Cells | None:
    cells = {}
    for analysis in analyses.values():
        loss, dataset = analysis.settings.get("loss"), analysis.settings.get("dataset")
        if loss and dataset in _DATASETS:
            cells[loss, dataset] = Cell(f"{loss.upper()}, {_DATASETS[dataset]}", analysis)
    if not 1 < len(cells) == len(analyses):
        return None
    losses = sorted({loss for loss, _ in cells})
    datasets = [name for name in _DATASETS if any(name == dataset for _, dataset in cells)]
    return [[cells.get((loss, dataset)) for dataset in datasets] for loss in losses]


def set_title(ax: Axes, text: str, inches: float, below: str | None = None) -> None:
    letters = max(12, int(LETTERS_PER_INCH * inches))
    lines = textwrap.wrap(text, letters, max_lines=3, placeholder="…")
    ax.set_title(plain("\n".join([*lines, below] if below else lines)))


def draw_grid(
    analyses: "Mapping[str, Analysis]",
    width: float | None,
    draw: "Callable[[Analysis, Axes], str | None]",
    aspect: float = 0.55,
) -> tuple[Figure, list[list[Axes]]]:
    """`draw` may return a second line for the title. Only the outer panels keep their labels."""
    fitting = int((width or PAGE) / NARROWEST_PANEL)
    cells = arrange(analyses, max(1, min(MOST_COLUMNS, fitting)))
    columns = len(cells[0])
    width = width or (PAGE if columns > 1 else COLUMN)
    panel_width = width / columns
    height = len(cells) * (0.55 + aspect * panel_width) + 0.3
    figure = Figure((width, height), layout="constrained")
    rows: list[list[Axes]] = [[] for _ in cells]
    for (row, column), ax in np.ndenumerate(figure.subplots(len(cells), columns, squeeze=False)):
        cell = cells[row][column]
        if cell is None:
            ax.remove()
            continue
        set_title(ax, cell.title, panel_width - 0.4, draw(cell.analysis, ax))
        if any(later[column] for later in cells[row + 1 :]):
            ax.set_xlabel("")
        if rows[row]:
            ax.set_ylabel("")
        rows[row].append(ax)
    return figure, rows


def one_legend(figure: Figure) -> None:
    """Replace the panels' legends by one above them all."""
    entries: dict[str, Artist] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
        legend = ax.get_legend()
        if legend is not None:
            legend.remove()
    columns = 3 if figure.get_figwidth() > COLUMN + 1 else 1
    figure.legend(
        list(entries.values()),
        list(entries),
        loc="outside lower center",
        ncols=columns,
        frameon=False,
    )
