"""STay-ON-the-Ridge (Daskalakis, Golowich, Skoulakis and Zampetakis, 2023), with Newton corrections and located events.

The box is rescaled to u ∈ [0, 1]ⁿ, and V = −v there. A coordinate is satisfied if Vⱼ = 0, or if it lies on a face
that V presses it against. While coordinate i is worked on, those in `held` keep Vⱼ = 0, the other earlier ones stay
satisfied on their faces, and the later ones stay at 0.
"""

from collections.abc import Generator

import numpy as np
import torch
from torch import Tensor

from landscape.equilibria.flat import FlatGame
from landscape.errors import LandscapeError

STEP = 0.02
LOCATED = 1e-11  # the length of path to which an event is narrowed down
MOST_PARAMETERS = 200


class _Singular(Exception):
    """The ridge forks or ends: the method's assumptions do not hold for this game."""


class _Cube:
    def __init__(self, flat: FlatGame) -> None:
        self.flat, self.size = flat, len(flat.start)
        self.low, self.width = flat.low.double().cpu().numpy(), (flat.high - flat.low).double().cpu().numpy()
        self.rounding = 100 * torch.finfo(flat.start.dtype).eps

    def point(self, u: np.ndarray) -> Tensor:
        return torch.from_numpy(self.low + self.width * u).to(self.flat.start)

    def field(self, u: np.ndarray) -> np.ndarray:
        return -self.width * self.flat.evaluate(self.point(u))[0].cpu().numpy()

    def slopes(self, u: np.ndarray) -> np.ndarray:
        return -np.outer(self.width, self.width) * self.flat.jacobian(self.point(u)).cpu().numpy()


def follow_ridge(flat: FlatGame) -> Generator[Tensor, None, str]:
    """Yields the points of the path, and returns why it ended."""
    if not (flat.high - flat.low).isfinite().all() or len(flat.start) > MOST_PARAMETERS:
        raise LandscapeError(
            f"The ridge method needs finite `bounds` on every parameter, and at most {MOST_PARAMETERS}."
        )
    cube = _Cube(flat)
    u, i, held = np.zeros(cube.size), 0, list[int]()
    entering = True
    yield cube.point(u)
    while 0 <= i < cube.size:
        if entering and (field := cube.field(u))[i] <= cube.rounding * np.abs(field).max():
            i += 1  # satisfied where it lies
            continue
        try:
            u, event = _advance(cube, u, i, held)
        except (_Singular, np.linalg.LinAlgError):
            return "singular"
        yield cube.point(u)
        kind, j = event or ("", i)
        entering = kind == "zero" or (kind == "face" and j == i and u[i] == 1)
        if entering:
            held, i = [*held, i] if kind == "zero" else held, i + 1
        elif kind == "face" and j == i:  # back at its start: go back to the last coordinate that had moved
            i = max((k for k in range(i) if k in held or u[k] > 0), default=-1)
            held = [k for k in held if k != i]
        elif kind:
            held = sorted(set(held) ^ {j})
    return "solved" if i >= 0 else "singular"


def _advance(cube: _Cube, u: np.ndarray, i: int, held: list[int]) -> tuple[np.ndarray, tuple[str, int] | None]:
    """One step along the ridge, cut short at the first event."""
    moving, direction = [*held, i], np.ones(1)
    corrector = np.zeros((len(moving), 0))
    if held:
        block = cube.slopes(u)[np.ix_(held, moving)]
        _, values, rows = np.linalg.svd(block)
        if values[-1] <= cube.rounding * values[0]:
            raise _Singular
        direction = rows[-1] * np.sign(np.linalg.det(np.vstack([block, rows[-1]]))) * (-1) ** len(held)
        corrector = np.linalg.pinv(block)  # its steps are perpendicular to the direction

    def walk(length: float) -> tuple[np.ndarray, tuple[str, int] | None, bool]:
        there, field = u.copy(), None
        there[moving] += length * direction
        for _ in range(12):
            field = cube.field(there)
            correction = corrector @ field[held]
            if settled := np.abs(correction).max() <= cube.rounding:
                break
            there[moving] -= correction
        assert field is not None
        outside = [("face", j) for j in moving if not 0 <= there[j] <= 1]
        noise = cube.rounding * np.abs(field).max()
        pulled = [("pulled", j) for j in range(i) if j not in held and field[j] * (1 - 2 * there[j]) > noise]
        return there, next(iter([*outside, *[("zero", i)] * int(field[i] < 0), *pulled]), None), settled

    low, high = 0.0, STEP
    while not (found := walk(high))[2]:
        if (high := high / 2) < LOCATED:
            raise _Singular
    while found[1] and high - low > LOCATED:
        if (trial := walk(middle := (low + high) / 2))[1]:
            high, found = middle, trial
        else:
            low = middle
    return found[0].clip(0, 1), found[1]
