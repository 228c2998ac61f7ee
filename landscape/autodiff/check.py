"""The self-check: a test, on a few samples, that products with J are derivatives of the field.

A finite difference needs float64, which the user's code did not ask for. So the code runs only in
its own dtype. It is traced, the tape is shown to give the same gradients and products, and the
finite difference is taken on the tape.
"""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import NoReturn

import torch
from torch import Tensor

from landscape.autodiff.evaluator import Evaluator
from landscape.autodiff.graph import BatchGraph
from landscape.autodiff.probe import REJECTIONS, Checked, Probe
from landscape.autodiff.sandbox import Point, SingularVectors
from landscape.autodiff.sums import loss_vector, require_finite
from landscape.autodiff.tape.functions import (
    has_higher_derivatives,
    layer_using,
    uses_of_custom_functions,
)
from landscape.autodiff.tape.program import Program
from landscape.autodiff.tape.replayed import ReplayedGame, Trace, trace
from landscape.errors import DerivativeError, cause
from landscape.game.batches import Batch
from landscape.game.game import Game
from landscape.linalg.eigenpairs import length, rounding_error

log = logging.getLogger(__name__)

TOLERANCE = 1e-4  # far above the error of a float64 difference, and far below any known fault
# A difference that straddles a kink is far off, but the next one, with another step and direction,
# is not. A wrong derivative fails them all.
STEPS = (1e-8, 1e-9, 1e-7, 1e-5, 1e-10)
# The same for code that cannot be traced, and so is differenced in float32.
COARSE_TOLERANCE = 0.05
COARSE_STEPS = (1e-3, 3e-4, 3e-3, 1e-4, 1e-3)
JITTER = 0.01  # of each tensor's size. It moves the test off kinks and symmetries of the point.
TRIES = 3  # at a moved point, in case the code takes another branch there

WAY_ROUND = "`check=False` (--no-check) skips this test."


def self_check(game: Game, point: Point, found: Probe) -> Checked:
    """Raise unless products with Jᵀ can be trusted."""
    return _SelfCheck(game, point, found).run()


def _refuse(reason: str) -> NoReturn:
    raise DerivativeError(f"Self-check failed: {reason} {WAY_ROUND}")


class _Function:
    """The field of one batch, as a function of a flat vector."""

    def __init__(
        self,
        evaluator: Evaluator,
        batch: Batch,
        rest: Point | None = None,
        vectors: SingularVectors | None = None,
    ) -> None:
        self.evaluator = evaluator
        self.layout = evaluator.game.layout()
        self.batch = batch
        self.rest = rest or {}
        self.vectors = vectors

    def point(self, weights: Tensor) -> Point:
        return self.rest | self.layout.unflatten(weights)

    def field(self, weights: Tensor, must_be_finite: bool = False) -> Tensor:
        with self.evaluator.opened():
            self.evaluator.place(self.point(weights), self.vectors)
            received = self.evaluator.gradients(self.batch, 0, self.layout)
        field = self.layout.flatten(received.gradients)
        if must_be_finite:
            require_finite(self.layout, field, loss_vector(self.layout, received.losses))
        return field

    def transposed_products(self, weights: Tensor) -> Callable[[Tensor], Tensor]:
        with self.evaluator.opened():
            self.evaluator.place(self.point(weights), self.vectors)
            graph = BatchGraph(self.evaluator, self.batch, 0, self.layout)

        def multiply(vector: Tensor) -> Tensor:
            pieces = self.layout.unflatten(vector)
            with self.evaluator.opened():
                return self.layout.flatten(graph.multiply(pieces, transpose=True))

        return multiply


class _SelfCheck:
    def __init__(self, game: Game, point: Point, found: Probe) -> None:
        self.game = game
        self.layout = game.layout()
        self.route = found.route
        self.order = 3 if found.penalised else 2  # of the derivatives that Jᵀ·u takes
        self.live = _Function(Evaluator(game, found.route, found.others), found.batch, point)
        sizes = {slot: length(point[slot]) / point[slot].numel() ** 0.5 for slot in self.layout}
        smallest = 0.01 * max(sizes.values()) or 1.0  # for a tensor that starts at zero
        self.scales = {slot: max(size, smallest) for slot, size in sizes.items()}
        self.centre = self.layout.flatten(point)
        self.agreement = rounding_error(game.dtype) ** 0.5 / 10

    def direction(self, seed: int, player: str | None = None) -> Tensor:
        """A random vector with each tensor at its own scale, in one player's block or in all."""
        generator = torch.Generator().manual_seed(seed)
        vector = self.layout.zeros()
        for slot, piece in self.layout.unflatten(vector).items():
            if player in (None, slot.player):
                piece.copy_(torch.randn(piece.shape, generator=generator)).mul_(self.scales[slot])
        return vector

    def replayed(self, program: Program, dtype: torch.dtype) -> _Function:
        return _Function(Evaluator(ReplayedGame(self.game, program, dtype), self.route), None)

    def agree(self, found: Tensor, expected: Tensor) -> bool:
        return length(found.sub_(expected)) <= self.agreement * length(expected)

    def run(self) -> Checked:
        self._choose_centre()
        with self.live.evaluator.opened() as evaluator:
            evaluator.place(self.live.point(self.centre), self.live.vectors)
            traced = trace(evaluator, self.live.batch)
        if traced.is_incomplete:
            self._check_untraceable()
        else:
            self._check_tape(traced)
        return Checked(self._symmetric_players(), self._fault_in_forward_products(traced))

    def _fault_in_forward_products(self, traced: Trace) -> str:
        """J·u differentiates each backward pass once more than Jᵀ·u does."""
        program = traced.program(applied=None)
        for cls, place in uses_of_custom_functions(program.tape).items():
            if not has_higher_derivatives(cls, program, traced.parameters, self.game, order=3):
                return _faulty_function(cls, place, self._layer_with(cls))
        return ""

    def _choose_centre(self) -> None:
        moved = self.direction(0).mul_(JITTER).add_(self.centre)
        field = self.live.field(moved)
        if field.isfinite().all():
            self.centre = moved
        else:
            field = self.live.field(self.centre, must_be_finite=True)
        self.live.vectors = self.live.evaluator.singular_vectors
        if not self.agree(self.live.field(self.centre), field):
            _refuse(
                "two evaluations on the same batch differ. The losses draw from a source that the "
                "seed cannot fix, such as an iterator or a new random generator. Use torch's "
                "global generator, and take data from the batch."
            )

    def _check_untraceable(self) -> None:
        log.info("Part of the game cannot be traced, so it is checked in its own precision.")
        if not self._matches_difference(self.live, COARSE_STEPS, COARSE_TOLERANCE):
            _refuse(
                "the game runs code whose calls cannot be seen, such as TorchScript, and its "
                "second derivatives could not be confirmed. Pass the modules as they were before "
                "scripting."
            )

    def _check_tape(self, traced: Trace) -> None:
        customs = uses_of_custom_functions(traced.program(applied=None).tape)
        opaque = [cls for cls in customs if not self._can_be_written_out(traced, cls, customs)]
        program = traced.program(applied=opaque)
        if not self._gives_the_live_field(program):
            _refuse(
                "the gradients depend on the weights in a way that autograd cannot follow. Look "
                "for gradient hooks, in-place changes to weights, or values that pass through "
                ".item() or NumPy. Plain detach() and no_grad are handled."
            )
        for cls in opaque:
            if not has_higher_derivatives(cls, program, traced.parameters, self.game, self.order):
                _refuse(_faulty_function(cls, customs[cls], self._layer_with(cls)))
        if not self._gives_the_live_products(program):
            for cls in customs:
                if not self._has_same_products(traced.program([*opaque, cls]), program):
                    _refuse(_faulty_function(cls, customs[cls], self._layer_with(cls)))
            _refuse(
                "part of the game is cut off from its second derivative, by inference_mode, by "
                "detach_() or by a custom autograd Function under no_grad. Use detach() instead."
            )
        if opaque:
            log.info("The game has custom kernels, so they are checked alone, in their precision.")
        elif not self._matches_difference(self.replayed(program, torch.float64), STEPS, TOLERANCE):
            _refuse(
                "autograd's second derivatives disagree with a finite difference of the field. "
                "Look for sampling whose parameters depend on the weights, and write it as a "
                "function of fixed noise, as rsample() does."
            )

    def _can_be_written_out(self, traced: Trace, cls: type, customs: dict[type, str]) -> bool:
        """Whether autograd on the Function's forward pass gives what its backward pass does."""
        others = [other for other in customs if other is not cls]
        try:
            field = self.replayed(traced.program(others), self.game.dtype).field(self.centre)
        except REJECTIONS as error:
            log.info("%s cannot be written out: %s", cls.__name__, cause(error))
            return False
        return self.agree(field, self.live.field(self.centre))

    def _gives_the_live_field(self, program: Program) -> bool:
        """Away from the traced weights, where a value that left autograd is out of date."""
        replayed = self.replayed(program, self.game.dtype)
        for attempt in range(1, TRIES + 1):
            moved = self.direction(attempt).mul_(JITTER / attempt**2).add_(self.centre)
            expected = self.live.field(moved)
            allowed = 10 * rounding_error(self.game.dtype) / attempt**2 * length(expected)
            if not length(replayed.field(moved).sub_(expected)) > allowed:
                return True
        return False

    def _rows(self, function: _Function) -> Iterator[Tensor]:
        """Jᵀ times a random vector in each player's block."""
        multiply = function.transposed_products(self.centre)
        for player in self.game.players:
            yield multiply(self.direction(0, player).to(function.layout.dtype))

    def _same_rows(self, found: _Function, expected: _Function) -> bool:
        try:
            rows = list(self._rows(found))
        except DerivativeError:
            return False
        return all(map(self.agree, rows, self._rows(expected)))

    def _gives_the_live_products(self, program: Program) -> bool:
        return self._same_rows(self.live, self.replayed(program, self.game.dtype))

    def _has_same_products(self, first: Program, second: Program) -> bool:
        dtype = self.game.dtype
        return self._same_rows(self.replayed(first, dtype), self.replayed(second, dtype))

    def _matches_difference(
        self, function: _Function, steps: tuple[float, ...], tolerance: float
    ) -> bool:
        """Whether rᵀ·J·d is the same by products and by differences, for each player's r."""
        dtype = function.layout.dtype
        for seed, step in enumerate(steps, start=1):
            # A loop would hold each row while the next is computed, which is the peak of memory.
            by_product = list(map(partial(self._along, seed), self._rows(function)))
            direction = self.direction(seed)
            slope = function.field(self.centre.to(dtype, copy=True).add_(direction, alpha=step))
            rounding = rounding_error(dtype) * float(slope.abs().max()) / step
            if dtype != torch.float64:
                rounding = 0  # it would excuse any error
            slope -= function.field(self.centre.to(dtype, copy=True).sub_(direction, alpha=step))
            slope /= 2 * step
            is_right = True
            for player, product in zip(self.game.players, by_product, strict=True):
                terms = self.direction(0, player).to(dtype)
                allowed = rounding * length(terms)
                terms *= slope
                allowed += tolerance * length(terms)
                is_right &= abs(product - float(terms.sum())) <= allowed
            if is_right:
                return True
        return False

    def _along(self, seed: int, row: Tensor) -> float:
        return float(row.mul_(self.direction(seed)).sum())

    def _symmetric_players(self) -> set[str]:
        multiply = self.live.transposed_products(self.centre)
        symmetric = set()
        for player in self.game.players:
            first, second = (self.direction(seed, player) for seed in (0, 1))
            one_way = multiply(first).mul_(second)
            other_way = multiply(second).mul_(first)
            allowed = self.agreement * (length(one_way) + length(other_way))
            if abs(float(one_way.sum() - other_way.sum())) <= allowed:
                symmetric.add(player)
        return symmetric

    def _layer_with(self, cls: type) -> str:
        """The name of the innermost module of a player that uses this custom Function."""
        return layer_using(cls, self.live.evaluator, self.live.batch)


def _faulty_function(cls: type, place: str, layer: str) -> str:
    return (
        f"the custom autograd Function {cls.__name__}, used at {place}{layer}, has a wrong or "
        "missing higher derivative. Write that layer with PyTorch's own operations, or build its "
        "backward pass from differentiable operations on the saved inputs."
    )
