"""A game near one point: a Jacobian to search, new data to test on, and the field as referee."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from landscape.analysis.response import Estimate, Response, estimate
from landscape.analysis.update_rule import Scaling
from landscape.autodiff.graph import BatchGraph
from landscape.autodiff.jacobian import Jacobian, jacobian_at
from landscape.autodiff.probe import evaluator_for, has_kinks, route_name
from landscape.autodiff.sandbox import Point
from landscape.autodiff.sums import table_of_batches
from landscape.game.batches import Batch
from landscape.game.game import Game
from landscape.game.layout import Layout
from landscape.linalg.eigenpairs import Request, length, rounding_error
from landscape.linalg.operators import Operator, Scaled
from landscape.runtime import Stream, derive_seed

DEFAULT_TOL = 5e-3  # far below what another draw of the sample changes, which is 5% or more
CHEAP = 10**6  # parameters × samples up to which the default goes on to nearly full precision
PRODUCTS_PER_VALUE = 30
FEWEST_PRODUCTS = 600
FEWEST_SEARCHED = 256  # samples. The shipped image runs were searched on this many.

# The referee's first step, as a share of ‖w‖. On the shipped image runs it is 0.001 to 0.003, about
# what a minibatch's noise moves the weights along a stiff direction. At ten times that the response
# of stiff directions begins to fall away (docs/methods.md).
FIRST_STEP = 5e-5
STEP_RATIO = 3
MOST_STEPS = 5
STEPS_AGREE = 0.2  # a longer step is tried while two in a row differ by more than this share


class Linearisation:
    """The Jacobian of `game` at `point` within `layout`, under an optional `scaling`.

    Few samples lie near any one kink, so a solver finds directions that only fit their noise. With
    kinks, directions are therefore found on one draw of the sample and valued on another.

    Attributes:
        kinks: Whether kinks are counted, which is never so for a game without any.
        short_search: Where values come from another draw, search on half of a large sample.
    """

    def __init__(
        self,
        game: Game,
        point: Point,
        layout: Layout | None = None,
        *,
        kinks: bool = True,
        scaling: Scaling | None = None,
        cache: float | None = None,
        check: bool = True,
        short_search: bool = False,
    ) -> None:
        self.game = game
        self.point = point
        self.layout = layout or game.layout()
        self.kinks = kinks and has_kinks(game, point)
        self.scaling = scaling
        self.cache = cache
        self.check = check
        self.short_search = short_search

    def rescaled(self, scaling: Scaling | None) -> "Linearisation":
        """The same under another scaling. It shares the draws and the kept graphs."""
        other = Linearisation(self.game, self.point, self.layout, kinks=self.kinks, scaling=scaling)
        other.cache, other.check = self.cache, self.check
        other._draws = self._draws
        other.jacobian = self.jacobian
        return other

    def without_kinks(self) -> "Linearisation":
        """The pointwise Jacobian, on the draw that is searched."""
        game = self._draws[0]
        return Linearisation(
            game, self.point, self.layout, kinks=False, scaling=self.scaling, check=self.check
        )

    def settings(self) -> dict[str, Any]:
        return self.game.settings() | {
            "kinks": self.kinks,
            "route": route_name(self.game, self.point),
        }

    @cached_property
    def _draws(self) -> tuple[Game, Game]:
        search, test = self.game.independent_draws()
        is_whole_sample = search is self.game and test is not self.game
        is_large = search.samples >= 2 * FEWEST_SEARCHED and len(search.batches) > 1
        if self.short_search and is_whole_sample and is_large:
            search = search.on_batches(search.batches[::2])
        return search, test

    @property
    def test_game(self) -> Game:
        return self._draws[1]

    @property
    def holds_out(self) -> bool:
        """Whether reported values come from other data than their directions do."""
        return self.kinks and self.test_game is not self.game

    def _jacobian_on(self, game: Game) -> Jacobian:
        return jacobian_at(
            game, self.point, self.layout, kinks=self.kinks, cache=self.cache, check=self.check
        )

    def scaled(self, jacobian: Jacobian) -> Operator:
        return jacobian if self.scaling is None else Scaled(jacobian, *self.scaling)

    @cached_property
    def jacobian(self) -> Jacobian:
        """On the draw that is searched."""
        return self._jacobian_on(self._draws[0] if self.kinks else self.game)

    @property
    def operator(self) -> Operator:
        return self.scaled(self.jacobian)

    def reporting_jacobian(self) -> Jacobian:
        """On the draw that values are reported from."""
        return self._jacobian_on(self.test_game) if self.holds_out else self.jacobian

    @property
    def is_cheap(self) -> bool:
        return self.layout.size * self.game.samples <= CHEAP

    def request(
        self, k: int, tol: float | None = None, max_products: int | None = None, **options: Any
    ) -> Request:
        if tol is None and self.is_cheap:
            tol = 1e-9 if self.game.dtype == torch.float64 else 1e-4
        return Request(
            k=min(k, self.layout.size),
            tol=tol or DEFAULT_TOL,
            max_products=max_products or max(PRODUCTS_PER_VALUE * k, FEWEST_PRODUCTS),
            seed=self.seed(),
            **options,
        )

    def seed(self, number: int = 0) -> int:
        return derive_seed(self.game.seed, Stream.SOLVER, number)

    # A plane is one or two orthonormal rows, in the scaled coordinates.

    def _displacement(self, row: Tensor) -> Tensor:
        return row if self.scaling is None else row * self.scaling.right

    def _readout(self, row: Tensor) -> Tensor:
        return row if self.scaling is None else row * self.scaling.left

    def _estimate(self, matrices: np.ndarray, plane: Tensor) -> Estimate:
        if self.scaling is not None and self.scaling.shift is not None:
            matrices = matrices + ((plane * self.scaling.shift) @ plane.T).cpu().numpy()
        return estimate(matrices, self.test_game.batch_weights)

    def retest(self, spans: Sequence[Tensor]) -> list[Estimate]:
        """The Jacobian's eigenvalues on the test draw, within the plane of each set of rows."""
        jacobian = self._jacobian_on(self.test_game)

        def project(batch: Batch, number: int) -> Tensor:
            graph = BatchGraph(jacobian.evaluator, batch, number, self.layout, self.kinks)
            matrices = torch.zeros(len(spans), 2, 2, dtype=torch.float64, device=self.game.device)
            for matrix, rows in zip(matrices, spans, strict=True):
                plane = orthonormal(rows, self.game.device)
                for index, row in enumerate(plane):
                    product = graph.multiply(jacobian.pieces(self._readout(row)), transpose=True)
                    matrix[index, : len(plane)] = plane @ self._displacement(
                        self.layout.flatten(product)
                    )
            return matrices

        with jacobian.evaluator.opened():
            table = table_of_batches(self.test_game, (len(spans), 2, 2), project)
        estimates = []
        for index, rows in enumerate(spans):
            plane = orthonormal(rows, self.game.device)
            estimates.append(self._estimate(table[:, index, : len(plane), : len(plane)], plane))
        return estimates

    def referee(self, rows: Tensor, predicted: Estimate | None = None) -> Response:
        """Measure the plane of `rows` by central differences of the field, on the test draw."""
        predicted = predicted or self.retest([rows])[0]
        plane = orthonormal(rows, self.game.device)
        probe = FieldProbe(self.test_game, self.point, self.layout, self._readout(plane))
        steps = [
            FIRST_STEP * max(probe.weight_norm, 1.0) * STEP_RATIO**i for i in range(MOST_STEPS)
        ]
        tables: list[np.ndarray] = []
        values: list[complex] = []
        chosen = slice(0, 2)
        for step in steps:
            slopes = [probe.slope(self._displacement(row), step) for row in plane]
            tables.append(np.stack(slopes, axis=-1))
            values.append(self._estimate(tables[-1], plane).value)
            if len(values) > 1 and abs(values[-1] - values[-2]) <= STEPS_AGREE * abs(values[-1]):
                chosen = slice(-2, None)
                break
            is_noisy = len(probe.game.batches) > 1 and len(values) > 2
            if is_noisy:  # the batches' scatter will tell what the value is worth
                break
        measured = self._estimate(np.mean(tables[chosen], axis=0), plane)
        used_steps = np.array(steps[: len(values)][chosen])
        scale = max(length(self._displacement(row)) for row in plane)
        return Response(
            predicted=predicted.value,
            predicted_error=predicted.error,
            measured=measured.value,
            measured_error=measured.error,
            steps=used_steps,
            by_step=np.array(values[chosen]),
            rounding=rounding_error(self.game.dtype)
            * probe.largest_reading
            * scale
            / used_steps[0],
            batches=len(self.test_game.batches),
        )


class FieldProbe:
    """Each batch's field near a point, along some `readouts`.

    Spectral norm keeps the singular vectors of the point itself, as it does in J and, for a few
    steps, in training.
    """

    def __init__(self, game: Game, point: Point, layout: Layout, readouts: Tensor) -> None:
        self.game = game
        self.point = point
        self.layout = layout
        self.readouts = readouts
        self.weights = layout.flatten(point)
        self.weight_norm = length(self.weights)
        self.largest_reading = 0.0
        self.evaluator = evaluator_for(game, point)
        with self.evaluator.opened(point):
            self.singular_vectors = self.evaluator.singular_vectors

    def read(self, displacement: Tensor) -> np.ndarray:
        """A row for each batch, and a column for each readout."""

        def components(batch: Batch, number: int) -> Tensor:
            received = self.evaluator.gradients(batch, number, self.layout)
            return self.readouts @ self.layout.flatten(received.gradients)

        moved = self.point | self.layout.unflatten(self.weights + displacement)
        with self.evaluator.opened():
            self.evaluator.place(moved, self.singular_vectors)
            table = table_of_batches(self.game, (len(self.readouts),), components)
        self.largest_reading = max(self.largest_reading, np.abs(table).max())
        return table

    def slope(self, direction: Tensor, step: float) -> np.ndarray:
        """The derivative along `direction`, from points a distance `step` to either side."""
        multiple = step / (length(direction) or 1)
        ahead = self.read(multiple * direction)
        behind = self.read(-multiple * direction)
        return (ahead - behind) / (2 * multiple)


def orthonormal(rows: Tensor, device: torch.device) -> Tensor:
    """Unit rows at right angles, with the same span as one or two given ones."""
    plane = rows.to(device, copy=True)
    plane[0] /= length(plane[0]) or 1
    if len(plane) == 2:
        for _ in range(2):  # the parts of a nearly real eigenvector are nearly parallel
            plane[1] -= (plane[1] @ plane[0]) * plane[0]
            plane[1] /= length(plane[1]) or 1
    return plane
