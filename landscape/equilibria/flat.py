"""A game as functions of one flat vector."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from landscape.autodiff.evaluator import Evaluator, point_of
from landscape.autodiff.field import FieldSum, own_batches
from landscape.autodiff.jacobian import Jacobian
from landscape.autodiff.probe import survey
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.optim.projection import project
from landscape.sharding import processes


class FlatGame:
    """`low` and `high` are infinite where a parameter has no bounds. `blocks` has each player's slice."""

    def __init__(self, evaluator: Evaluator, at: Checkpoint) -> None:
        self.evaluator, self.game, self.slots = evaluator, evaluator.game, evaluator.game.select()
        self._point = point_of(self.game, at)
        evaluator.place(self._point)
        self.start = self.game.flatten(at).to(self.game.device)
        self.low, self.high = torch.full_like(self.start, -torch.inf), torch.full_like(self.start, torch.inf)
        self.blocks: dict[str, slice] = {}
        stop = 0
        for name in self.game.players:
            block = self.blocks[name] = slice(stop, stop := stop + self.game.size(self.game.select(name)))
            if box := self.game.constraints.boxes.get(name):
                self.low[block], self.high[block] = box

    def parts(self, vector: Tensor) -> list[Tensor]:
        """Views of `vector` in the parameters' shapes."""
        shapes = [self._point[slot].shape for slot in self.slots]
        return [part.view(shape) for part, shape in zip(vector.split([s.numel() for s in shapes]), shapes, strict=True)]

    def projected(self, w: Tensor) -> Tensor:
        w = w.clamp(self.low, self.high)
        for slot, part in zip(self.slots, self.parts(w), strict=True):
            project(part, None, slot.player in self.game.constraints.simplex)
        return w

    def _place(self, w: Tensor) -> None:
        self.evaluator.place(self._point | dict(zip(self.slots, self.parts(w), strict=True)))

    def evaluate(self, w: Tensor, draw: int | None = None) -> tuple[Tensor, Tensor]:
        """The field and the players' losses: on the whole sample, or for a `draw` on one batch with new noise."""
        self._place(w)
        total, batches = FieldSum(self.evaluator, self.slots), self.game.batches
        with torch.enable_grad():
            for number, weight in own_batches(self.game) if draw is None else [(draw, 1 / processes())]:
                total.add(self.evaluator.gradients(batches[number % len(batches)], number, self.slots), weight)
        return total.checked(), total.losses

    def jacobian(self, w: Tensor) -> Tensor:
        self._place(w)
        return Jacobian(self.evaluator, self.slots, 0, False).apply(torch.eye(len(w)), transpose=True)

    def gaps(self, w: Tensor, v: Tensor) -> dict[str, float]:
        """By player: the most that its linearised loss can fall within its set, plus ‖v‖ where that is unbounded."""
        room = torch.where(v > 0, w - self.low, self.high - w)
        gains, free = (v.abs() * room).nan_to_num(0, 0), torch.where(room.isinf(), v, 0)
        found = {name: float(gains[block].sum() + free[block].norm()) for name, block in self.blocks.items()}
        found |= dict.fromkeys(self.game.constraints.simplex, 0.0)
        for slot, own, slope in zip(self.slots, self.parts(w), self.parts(v), strict=True):
            if slot.player in self.game.constraints.simplex:
                found[slot.player] += float((own * slope).sum() - slope.amin(-1).sum())
        return found


@contextmanager
def flattened(game: Game, at: Checkpoint) -> Iterator[FlatGame]:
    with survey(game, point_of(game, at)).evaluator(game).held() as evaluator:
        yield FlatGame(evaluator, at)
