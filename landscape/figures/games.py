"""Phase portraits, and strategies on the simplex."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from landscape.errors import LandscapeError
from landscape.figures.style import BLUE, GREY, axes_or_new, colour, plain

if TYPE_CHECKING:
    from landscape.equilibria.solve import Solution

SHOWN_PARAMETERS = 6


def plot_portrait(solutions: "Iterable[Solution]", ax: Axes | None = None) -> Axes:
    """Draw several methods on one game: their trajectories, from a dot to a cross, over −v.

    With more than two parameters, the first few are drawn against the step.

    Args:
        solutions: What `solve` returned for each method.
        ax: Where to draw, or None for new axes.

    Returns:
        The axes.
    """
    ax = axes_or_new(ax)
    solutions = list(solutions)
    grids = [solution.grid for solution in solutions if solution.grid is not None]
    for index, solution in enumerate(solutions):
        points = solution.trajectory
        if grids:
            lines = ax.plot(*points.T, color=colour(index), linewidth=1)
            for point, marker in ((points[0], "o"), (points[-1], "X")):
                ax.plot(*point, marker, color=colour(index), mec="white", markersize=7, zorder=3)
        else:
            shown = points[:, :SHOWN_PARAMETERS]
            lines = ax.plot(solution.step, shown, color=colour(index), linewidth=0.9)
        lines[0].set_label(solution.settings["method"])
    if grids:
        _arrows(ax, max(grids, key=lambda grid: np.ptp(grid[:, 0])))
        players = solutions[0].settings["players"]
        ax.set(xlabel=plain(players[0]), ylabel=plain(players[-1]), box_aspect=1)
    else:
        ax.set(xlabel="step", ylabel="parameters")
    ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def _arrows(ax: Axes, grid: np.ndarray) -> None:
    x, y, across, up = grid.T
    lengths = np.hypot(across, up)
    lengths[lengths == 0] = np.inf
    directions = -across / lengths, -up / lengths
    ax.quiver(x, y, *directions, color=GREY, alpha=0.5, angles="xy", pivot="middle", scale=28)
    ax.set(xlim=_padded(x), ylim=_padded(y))


def _padded(values: np.ndarray) -> tuple[float, float]:
    margin = 0.04 * np.ptp(values)
    return values.min() - margin, values.max() + margin


def plot_simplex(points: ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw splits of a budget over three fields, in the triangle whose corners put all on one.

    Args:
        points: Rows of three numbers that sum to one.
        ax: Where to draw, or None for new axes.

    Returns:
        The axes.
    """
    splits = np.asarray(points)
    if splits.ndim != 2 or splits.shape[1] != 3:
        raise LandscapeError(
            f"The triangle shows rows of three numbers; these have shape {splits.shape}."
        )
    ax = axes_or_new(ax)
    corners = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])
    ax.fill(*corners.T, fill=False, edgecolor=GREY)
    across, up = (splits @ corners).T
    ax.scatter(across, up, s=3, color=BLUE, alpha=0.4, linewidths=0)
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax
