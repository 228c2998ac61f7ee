"""What the optimiser's steps run into: each player's stiffest mode, and rotation between them.

Products are differences of the field over a step of training's size. So they count every kink, need
no second derivative, and keep no graph.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from landscape.analysis.linearisation import Linearisation
from landscape.analysis.response import Estimate, Response
from landscape.analysis.stability import limit_of_real_values
from landscape.analysis.update_rule import UpdateRule
from landscape.autodiff.field import mean_field
from landscape.autodiff.probe import evaluator_for
from landscape.autodiff.sandbox import Point
from landscape.game.game import Game
from landscape.game.layout import Layout
from landscape.linalg.eigenpairs import length
from landscape.linalg.lanczos import grow_space
from landscape.linalg.operators import Scaled
from landscape.linalg.space import KrylovSpace
from landscape.optim.linearised import Block, LinearRule

# The search starts from the gradient, which already leans towards the stiffest modes.
STIFFNESS_PRODUCTS = 5
ROTATION_PRODUCTS = 8
# Of the weights' length. A step of the zoo's working runs is 0.004 to 0.05, and over a much shorter
# one the few units that cross their kinks are mostly noise.
SEARCH_STEP = 2e-3


class MeasuredJacobian:
    """The field's forward differences at `point`, as an `Operator` without a transpose."""

    symmetric = False

    def __init__(self, game: Game, point: Point, layout: Layout) -> None:
        self.point = point
        self.layout = layout
        self.size = layout.size
        self.dtype = layout.dtype
        self.device = layout.device
        self.weights = layout.flatten(point)
        self.step = SEARCH_STEP * max(length(self.weights), 1.0)
        self.evaluator = evaluator_for(game, point)
        with self.evaluator.opened(point):
            self.field = mean_field(self.evaluator, layout).vector

    def multiply(self, rows: Tensor, transpose: bool = False) -> Tensor:
        assert not transpose
        products = torch.empty_like(rows)
        with self.evaluator.opened() as evaluator:
            for row, product in zip(rows, products, strict=True):
                multiple = self.step / (length(row) or 1)
                moved = self.layout.unflatten(self.weights + multiple * row)
                evaluator.place(self.point | moved, evaluator.singular_vectors)
                product.copy_(mean_field(evaluator, self.layout).vector.sub_(self.field) / multiple)
        return products


class _Search(NamedTuple):
    """The modes of (step sizes × J) that training's next step lies in."""

    linearisation: Linearisation
    space: KrylovSpace
    values: np.ndarray
    coordinates: np.ndarray  # a column for each value

    def response(self, index: int) -> Response:
        """Of one mode, on other data. It uses up the search."""
        value, column = complex(self.values[index]), self.coordinates[:, index]
        parts = [column.real, column.imag] if value.imag else [column.real]
        predicted = Estimate(np.array([value]), 0j)
        return self.linearisation.referee(self.space.into_vectors(np.array(parts)), predicted)


def _search(game: Game, point: Point, rule: UpdateRule, player: str | None) -> _Search:
    layout = game.layout(player)
    scaling = rule.step_scaling(layout)
    jacobian = MeasuredJacobian(game, point, layout)
    start = jacobian.field * scaling.left
    products = STIFFNESS_PRODUCTS if player else ROTATION_PRODUCTS
    linearisation = Linearisation(game, point, layout, kinks=False, scaling=scaling, check=False)
    with jacobian.evaluator.opened():
        operator = Scaled(jacobian, *scaling)
        space = grow_space(
            operator, products, linearisation.seed(), start=start if start.any() else None
        )
    square = (space.square + space.square.T) / 2 if player else space.square
    return _Search(linearisation, space, *np.linalg.eig(square))


class Stiffness(NamedTuple):
    """A player's stiffest mode times its step sizes, and the most that its optimiser can take."""

    response: Response
    limit: float

    @property
    def share(self) -> float:
        """Above 1, each step overshoots that mode by more than it corrects."""
        return max(self.response.measured.real, 0.0) / self.limit


def measure_stiffness(game: Game, point: Point, rule: UpdateRule, player: str) -> Stiffness:
    search = _search(game, point, rule, player)
    response = search.response(int(search.values.real.argmax()))
    return Stiffness(response, limit_of_real_values(rule, game.layout(player)))


class Rotation(NamedTuple):
    """A mode that turns faster than it attracts or repels.

    Attributes:
        response: Of the mode times the step sizes, so its imaginary part is in radians a step.
        share: How much of training's next step lies in the mode's plane.
        growth: What the update rule multiplies the mode by in each iteration.
    """

    response: Response
    share: float
    growth: float


def measure_rotation(game: Game, point: Point, rule: UpdateRule) -> Rotation | None:
    """The rotating mode that holds most of training's next step, if there is one."""
    search = _search(game, point, rule, None)
    shares = {}
    for index in np.flatnonzero(search.values.imag > np.abs(search.values.real)).tolist():
        column = search.coordinates[:, index]
        plane, _ = np.linalg.qr(np.column_stack([column.real, column.imag]))
        shares[index] = float(plane[0] @ plane[0])  # the step is the space's first vector
    if not shares:
        return None
    index = max(shares, key=lambda index: shares[index])
    response = search.response(index)
    return Rotation(response, shares[index], _growth(game, rule, response))


def _growth(game: Game, rule: UpdateRule, response: Response) -> float:
    """With the mode split evenly between the first player and the last."""
    value = response.measured
    real = value.real if abs(value.real) > response.rounding else 0.0
    matrix = np.array([[real, value.imag], [-value.imag, real]])
    first, *_, last = rule.steps
    blocks = [Block(1, rule.dynamics(game.select(player)[0])) for player in (first, last)]
    return float(np.abs(LinearRule(rule.scheme, matrix, blocks).multipliers(np.ones(1))).max())
