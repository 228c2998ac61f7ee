"""Phase portraits, and strategies on the simplex."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from landscape.errors import LandscapeError
from landscape.figures.style import BLUE, COLOURS, GREY, axes_or_new, plain
from landscape.results.solution import Solution

SHOWN_PARAMETERS = 6


def plot_portrait(solutions: Iterable[Solution], ax: Axes | None = None) -> Axes:
    """Several methods on one game: their trajectories over the direction −v, from a dot to a cross.

    With more than two parameters, the first few are drawn against the step.
    """
    ax, solutions = axes_or_new(ax), list(solutions)
    grids = [solution.grid for solution in solutions if solution.grid is not None]
    for index, solution in enumerate(solutions):
        colour, points = COLOURS[index % 6], solution.trajectory
        if grids:
            line = ax.plot(*points.T, color=colour, linewidth=1)[0]
            for point, marker in ((points[0], "o"), (points[-1], "X")):
                ax.plot(*point, marker=marker, color=colour, markeredgecolor="white", markersize=7, zorder=3)
        else:
            line = ax.plot(solution.step, points[:, :SHOWN_PARAMETERS], color=colour, linewidth=0.9)[0]
        line.set_label(solution.settings["method"])
    if grids:
        x, y, across, up = max(grids, key=lambda grid: np.ptp(grid[:, 0])).T
        lengths = np.where((sizes := np.hypot(across, up)) > 0, sizes, np.inf)
        ax.quiver(x, y, -across / lengths, -up / lengths, color=GREY, alpha=0.5, angles="xy", pivot="middle", scale=28)
        names = [plain(name) for name in solutions[0].settings["players"]]
        ax.set(xlabel=names[0], ylabel=names[-1], xlim=_padded(x), ylim=_padded(y))
        ax.set_box_aspect(1)
    else:
        ax.set(xlabel="step", ylabel="parameters")
    ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def _padded(values: np.ndarray) -> tuple[float, float]:
    return values.min() - 0.04 * np.ptp(values), values.max() + 0.04 * np.ptp(values)


def plot_simplex(points: Any, ax: Axes | None = None) -> Axes:
    """Splits of a budget over three fields, in the triangle whose corners put everything on one."""
    points = np.asarray(points)
    if points.ndim != 2 or points.shape[1] != 3:
        raise LandscapeError(f"The triangle shows rows of three numbers; these have shape {points.shape}.")
    ax, corners = axes_or_new(ax), np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])
    ax.fill(*corners.T, fill=False, edgecolor=GREY)
    flat = points @ corners
    ax.scatter(flat[:, 0], flat[:, 1], s=3, color=BLUE, alpha=0.4, linewidths=0)
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax
