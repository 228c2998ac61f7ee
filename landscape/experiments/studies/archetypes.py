"""The three fields that the path-angle tells apart."""

import numpy as np

from landscape.analysis.path import path_angle
from landscape.equilibria.minmax import minmax
from landscape.results.analysis import Archetype

KINDS = {"attraction": (1.0, 0.0), "rotation": (0.0, 1.0), "attraction and rotation": (0.5, 1.0)}
START, END = (-1.0, -0.06), (0.0, -0.06)  # a line through the very centre would show no bump


def archetypes() -> dict[str, Archetype]:
    """For v = [[a, b], [−b, a]]·w: the path-angle on a line that passes the centre."""
    return {name: _archetype(a, b) for name, (a, b) in KINDS.items()}


def _archetype(a: float, b: float) -> Archetype:
    game = minmax(lambda x, y: a * (x**2 - y**2) / 2 + b * x * y, *START)
    path = path_angle(game, None, game.checkpoint(END), span=(0, 1.5), tolerance=0.005, progress=False)
    return Archetype(np.array([[a, b], [-b, a]]), np.array([START, END]), path)
