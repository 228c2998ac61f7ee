"""The three fields that the path-angle tells apart."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import expm

from landscape.analysis.path.angle import path_angle
from landscape.analysis.path.record import PathAngle
from landscape.equilibria.minmax import minmax

# The strengths (a, b) in v = [[a, b], [−b, a]]·w.
KINDS = {"attraction": (1.0, 0.0), "rotation": (0.0, 1.0), "attraction and rotation": (0.5, 1.0)}
START = np.array([-1.0, -0.06])
END = np.array([0.0, -0.06])  # a line through the very centre would show no bump
SPAN = (0.0, 1.5)


class Archetype(NamedTuple):
    """The field matrix·w in the plane, one turn of its flow, and the path along a line."""

    matrix: np.ndarray
    flow: np.ndarray
    line: np.ndarray
    path: PathAngle


def archetypes() -> dict[str, Archetype]:
    return {name: _archetype(*strengths) for name, strengths in KINDS.items()}


def _archetype(attraction: float, rotation: float) -> Archetype:
    game = minmax(lambda x, y: attraction * (x**2 - y**2) / 2 + rotation * x * y, *START.tolist())
    matrix = np.array([[attraction, rotation], [-rotation, attraction]])
    times = np.linspace(0, 2 * np.pi, 200)
    return Archetype(
        matrix=matrix,
        flow=expm(-times[:, None, None] * matrix) @ START,
        line=START + np.array(SPAN)[:, None] * (END - START),
        path=path_angle(game, START, END, span=SPAN, tolerance=0.005, progress=False),
    )
