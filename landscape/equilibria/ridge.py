"""STay-ON-the-Ridge (Daskalakis, Golowich, Skoulakis and Zampetakis, 2023).

The box is rescaled to u ∈ [0, 1]ⁿ, and V = −v there. A coordinate is satisfied if Vⱼ = 0, or if it
lies on a face that V presses it against. While one coordinate is worked on, those that are `held`
keep Vⱼ = 0, the other earlier ones stay satisfied on their faces, and the later ones stay at 0.
Steps get Newton corrections, and events are located by bisection.
"""

from collections.abc import Generator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from torch import Tensor

from landscape.equilibria.flat import FlatGame
from landscape.errors import LandscapeError
from landscape.linalg.eigenpairs import rounding_error

STEP = 0.02  # of the box's side
LOCATED = 1e-11  # the length of path to which an event is narrowed down
NEWTON_STEPS = 12  # it converges in three or four, or else the step is too long
MOST_PARAMETERS = 200  # each step forms the whole Jacobian


class _Singular(Exception):
    """The ridge forks or ends: the method's assumptions do not hold for this game."""


class _Kind(Enum):
    REACHES_FACE = auto()
    FIELD_VANISHES = auto()
    PULLED_OFF_FACE = auto()


class _Event(NamedTuple):
    kind: _Kind
    coordinate: int


class _Trial(NamedTuple):
    u: np.ndarray
    event: _Event | None
    is_on_ridge: bool


class _Cube:
    def __init__(self, flat: FlatGame) -> None:
        self.flat = flat
        self.size = len(flat.start)
        self.low = flat.low.double().cpu().numpy()
        self.width = (flat.high - flat.low).double().cpu().numpy()
        self.rounding = rounding_error(flat.start.dtype)

    def point(self, u: np.ndarray) -> Tensor:
        return self.flat.start.new_tensor(self.low + self.width * u)

    def field(self, u: np.ndarray) -> np.ndarray:
        return -self.width * self.flat.evaluate(self.point(u)).vector.cpu().numpy()

    def jacobian(self, u: np.ndarray) -> np.ndarray:
        return -np.outer(self.width, self.width) * self.flat.jacobian(self.point(u)).cpu().numpy()

    def is_satisfied_at_zero(self, u: np.ndarray, coordinate: int) -> bool:
        field = self.field(u)
        return bool(field[coordinate] <= self.rounding * np.abs(field).max())


def follow_ridge(flat: FlatGame) -> Generator[Tensor, None, str]:
    """Yields the points of the path, and returns why it ended."""
    if not flat.is_boxed() or len(flat.start) > MOST_PARAMETERS:
        raise LandscapeError(
            "The ridge method needs finite `bounds` on every parameter, and at most "
            f"{MOST_PARAMETERS}."
        )
    cube = _Cube(flat)
    u = np.zeros(cube.size)
    current = 0
    held: set[int] = set()
    is_new = True  # `current` has not moved yet
    yield cube.point(u)
    while 0 <= current < cube.size:
        if is_new and cube.is_satisfied_at_zero(u, current):
            current += 1
            continue
        try:
            u, event = _advance(cube, u, current, sorted(held))
        except (_Singular, np.linalg.LinAlgError):
            return "singular"
        yield cube.point(u)
        is_new = False
        if event is None:
            continue
        if event.coordinate != current:
            held ^= {event.coordinate}
        elif event.kind is _Kind.FIELD_VANISHES or u[current] == 1:
            if event.kind is _Kind.FIELD_VANISHES:
                held.add(current)
            current += 1
            is_new = True
        else:  # it is back at its start, so the last coordinate that had moved takes over
            moved = [earlier for earlier in range(current) if earlier in held or u[earlier] > 0]
            current = max(moved, default=-1)
            held.discard(current)
    return "solved" if current >= 0 else "singular"


def _advance(
    cube: _Cube, u: np.ndarray, current: int, held: list[int]
) -> tuple[np.ndarray, _Event | None]:
    """One step along the ridge, cut short at the first event."""
    moving = [*held, current]
    direction = np.ones(1)
    corrector = np.zeros((len(moving), 0))
    if held:
        block = cube.jacobian(u)[np.ix_(held, moving)]
        _, singular_values, rows = np.linalg.svd(block)
        if singular_values[-1] <= cube.rounding * singular_values[0]:
            raise _Singular
        orientation = np.sign(np.linalg.det(np.vstack([block, rows[-1]]))) * (-1) ** len(held)
        direction = orientation * rows[-1]
        corrector = np.linalg.pinv(block)  # its steps are perpendicular to the direction

    def walk(distance: float) -> _Trial:
        there = u.copy()
        there[moving] += distance * direction
        for _ in range(NEWTON_STEPS):
            field = cube.field(there)
            correction = corrector @ field[held]
            if np.abs(correction).max() <= cube.rounding:
                return _Trial(there, _first_event(cube, there, field, current, held), True)
            there[moving] -= correction
        return _Trial(there, _first_event(cube, there, field, current, held), False)

    low, high = 0.0, STEP
    trial = walk(high)
    while not trial.is_on_ridge:
        high /= 2
        if high < LOCATED:
            raise _Singular
        trial = walk(high)
    while trial.event is not None and high - low > LOCATED:
        middle = (low + high) / 2
        shorter = walk(middle)
        if shorter.event is None:
            low = middle
        else:
            high, trial = middle, shorter
    return trial.u.clip(0, 1), trial.event


def _first_event(
    cube: _Cube, u: np.ndarray, field: np.ndarray, current: int, held: list[int]
) -> _Event | None:
    for coordinate in (*held, current):
        if not 0 <= u[coordinate] <= 1:
            return _Event(_Kind.REACHES_FACE, coordinate)
    if field[current] < 0:
        return _Event(_Kind.FIELD_VANISHES, current)
    inward_pull = field * (1 - 2 * u)
    for coordinate in range(current):
        if coordinate not in held and inward_pull[coordinate] > cube.rounding * np.abs(field).max():
            return _Event(_Kind.PULLED_OFF_FACE, coordinate)
    return None
