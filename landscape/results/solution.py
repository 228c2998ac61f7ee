"""The record of a method's run on a game."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from landscape.results.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ENDINGS = {
    "steps": "took {:,} steps",
    "solved": "finished in {:,} steps",
    "diverged": "DIVERGED after {:,} steps",
    "singular": "STOPPED after {:,} steps, where the ridge forks or ends",
}


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Record):
    """Points are flat vectors, which `Game.checkpoint` turns into checkpoints.

    Attributes:
        trajectory, step: The iterates from the start on, thinned to five million values, and their numbers.
        gap: How far the players' linearised losses can fall within their sets, summed, with the norm of the
            field standing in where they are unbounded. In a matrix game it is the exploitability.
        value: The first player's loss, which is f in a min-max game.
        average, average_gap: The uniform average of the iterates, and its gap.
        duality_gap, has_saddle: For a zero-sum game of two numbers on a box, from a grid search: max f(x*, ·) −
            min f(·, y*), and whether min-max and max-min agree to the grid's resolution. Otherwise None.
        stopped: "steps", "solved", "diverged" or "singular".
        grid: Rows (x, y, vₓ, vᵧ) for the phase portrait of a game with two parameters.
    """

    kind = "solution"

    point: np.ndarray
    trajectory: np.ndarray
    step: np.ndarray
    gap: float
    value: float
    average: np.ndarray
    average_gap: float
    duality_gap: float | None
    has_saddle: bool | None
    stopped: str
    grid: np.ndarray | None
    settings: Mapping[str, Any]

    def summary(self) -> str:
        def spell(point: np.ndarray) -> str:
            return f"({', '.join(f'{x:.6g}' for x in point[:8])}{', ...' * (len(point) > 8)})"

        method = self.settings["method"]
        ending = (
            "REACHED ITS CAP of {:,} steps" if (method, self.stopped) == ("ridge", "steps") else _ENDINGS[self.stopped]
        )
        lines = [
            f"{method} {ending.format(self.step[-1])}",
            f"  Last: {spell(self.point)}, gap {self.gap:.3g}, value {self.value:.6g}",
        ]
        if method != "ridge":
            lines.append(f"  Average: {spell(self.average)}, gap {self.average_gap:.3g}")
        if self.has_saddle is False:
            lines.append("  This game has no saddle point: min-max and max-min differ, so a gap of zero is only local.")
        if self.duality_gap is not None:
            lines.append(f"  Best replies anywhere in the box would gain {self.duality_gap:.3g} from the last point.")
        return "\n".join(lines)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The phase portrait for two parameters, and otherwise the first parameters against the step."""
        from landscape.figures.games import plot_portrait

        return plot_portrait([self], ax)
