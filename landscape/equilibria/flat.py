"""A game as functions of one flat vector, within its bounds."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from landscape.autodiff.evaluator import Evaluator
from landscape.autodiff.field import FieldValue, mean_field
from landscape.autodiff.jacobian import Jacobian
from landscape.autodiff.probe import evaluator_for
from landscape.autodiff.sandbox import Point, point_of
from landscape.autodiff.sums import Share
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.optim.projection import project
from landscape.sharding import processes


class FlatGame:
    """The field, the Jacobian and the constraints of a game whose evaluator is open.

    Attributes:
        start: The vector of the point that it was opened at.
        low, high: The box. They are infinite where a parameter has no bounds.
    """

    def __init__(self, evaluator: Evaluator, point: Point) -> None:
        self.evaluator = evaluator
        self.game = evaluator.game
        self.layout = self.game.layout()
        self._point = point
        self.start = self.layout.flatten(point)
        self.low = torch.full_like(self.start, -torch.inf)
        self.high = torch.full_like(self.start, torch.inf)
        for player, box in self.game.constraints.boxes.items():
            block = self.layout.blocks[player]
            self.low[block], self.high[block] = box

    def is_boxed(self, block: slice = slice(None)) -> bool:
        return bool((self.high - self.low)[block].isfinite().all())

    def projected(self, w: Tensor) -> Tensor:
        w = w.clamp(self.low, self.high)
        for slot, part in self.layout.unflatten(w).items():
            project(part, None, slot.player in self.game.constraints.simplex)
        return w

    def _place(self, w: Tensor) -> None:
        self.evaluator.place(self._point | self.layout.unflatten(w))

    def evaluate(self, w: Tensor, draw: int | None = None) -> FieldValue:
        """On the whole sample, or for a `draw` on one batch with new noise."""
        self._place(w)
        shares = None
        if draw is not None:
            batch = self.game.batches[draw % len(self.game.batches)]
            shares = [Share(batch, draw, 1 / processes())]
        with torch.enable_grad():
            return mean_field(self.evaluator, self.layout, shares)

    def jacobian(self, w: Tensor) -> Tensor:
        self._place(w)
        return Jacobian(self.evaluator, self.layout).multiply(torch.eye(len(w)), transpose=True)

    def gaps(self, w: Tensor, v: Tensor) -> dict[str, float]:
        """By player, the most that its linearised loss can fall within its set.

        Along parameters that can fall without end, the norm of the field stands in.
        """
        room = torch.where(v > 0, w - self.low, self.high - w)
        bounded_gains = (v.abs() * room).nan_to_num(nan=0, posinf=0)
        free_slopes = torch.where(room.isinf(), v, 0)
        gaps = dict.fromkeys(self.game.players, 0.0)
        for player, block in self.layout.blocks.items():
            if player not in self.game.constraints.simplex:
                gaps[player] = float(bounded_gains[block].sum() + free_slopes[block].norm())
        slopes = self.layout.unflatten(v)
        for slot, strategy in self.layout.unflatten(w).items():
            if slot.player in self.game.constraints.simplex:
                best_pure = slopes[slot].amin(-1).sum()
                gaps[slot.player] += float((strategy * slopes[slot]).sum() - best_pure)
        return gaps


@contextmanager
def flattened(game: Game, at: Checkpoint) -> Iterator[FlatGame]:
    point = point_of(game, at.weights)
    with evaluator_for(game, point).opened(point) as evaluator:
        yield FlatGame(evaluator, point)
