"""The three fields that the path-angle tells apart."""

from landscape.analysis.path import path_angle
from landscape.games.minmax import minmax
from landscape.results.path import PathAngle
from landscape.results.solution import Solution
from landscape.solving.solve import solve

KINDS = {"attraction": (1.0, 0.0), "rotation": (0.0, 1.0), "attraction and rotation": (0.5, 1.0)}
START, END = (-1.0, -0.06), (0.0, -0.06)  # a line through the very centre would show no bump


def archetypes() -> dict[str, tuple[Solution, PathAngle]]:
    """For v = [[a, b], [−b, a]]·w: the flow from the start, and the path-angle on a line that passes the centre."""
    return {name: _archetype(a, b) for name, (a, b) in KINDS.items()}


def _archetype(a: float, b: float) -> tuple[Solution, PathAngle]:
    game = minmax(lambda x, y: a * (x**2 - y**2) / 2 + b * x * y, *START)
    path = path_angle(game, None, game.checkpoint(END), span=(0, 1.5), tolerance=0.005, progress=False)
    return solve(game, "extragradient", lr=0.025, steps=250, progress=False), path
