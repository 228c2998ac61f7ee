"""The one sum over batches, and over the processes that share them."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from landscape.errors import DivergenceError
from landscape.game.batches import Batch
from landscape.game.game import Game
from landscape.game.layout import Layout
from landscape.game.players import Slot
from landscape.sharding import is_mine, summed


class Share(NamedTuple):
    """A batch, the number that fixes its random draws, and its weight in the whole sample."""

    batch: Batch
    number: int
    weight: float


def own_batches(game: Game) -> Iterator[Share]:
    """The batches that this process evaluates."""
    for number, weight in enumerate(game.batch_weights.tolist()):
        if is_mine(number):
            yield Share(game.batches[number], number, weight)


class BatchSum:
    """A weighted sum of batches' gradients or products, and of their losses."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._vector = layout.zeros()
        self._losses = self._vector.new_zeros(len(layout.players))

    def add(
        self, pieces: Mapping[Slot, Tensor], weight: float, losses: Mapping[str, Tensor] = {}
    ) -> None:
        self.layout.add_to(self._vector, pieces, weight)
        if losses:
            self._losses += weight * loss_vector(self.layout, losses)

    def vector(self) -> Tensor:
        return summed(self._vector)

    def losses(self) -> Tensor:
        return summed(self._losses)


def loss_vector(layout: Layout, losses: Mapping[str, Tensor]) -> Tensor:
    """The players' losses in order, with zero for a player that has none."""
    zero = torch.zeros((), dtype=layout.dtype, device=layout.device)
    return torch.stack([losses.get(player, zero).detach().to(zero) for player in layout.players])


def table_of_batches(
    game: Game, shape: tuple[int, ...], evaluate: Callable[[Batch, int], Tensor]
) -> np.ndarray:
    """`evaluate(batch, number)`, which has this shape, for every batch."""
    table = torch.zeros(len(game.batches), *shape, dtype=torch.float64, device=game.device)
    for batch, number, _ in own_batches(game):
        table[number] = evaluate(batch, number)
    return summed(table).cpu().numpy()


def require_finite(layout: Layout, field: Tensor, losses: Tensor, where: str = "") -> None:
    """Name the first of the players' losses, or of the gradients, that is NaN or infinite."""
    if losses.isfinite().all() and field.isfinite().all():
        return
    for player, loss in zip(layout.players, losses, strict=True):
        if not loss.isfinite():
            raise DivergenceError(f"The loss of {player!r} is NaN or infinite{where}.")
    for slot, gradient in layout.unflatten(field).items():
        if not gradient.isfinite().all():
            raise DivergenceError(f"The gradient of {slot.label} is NaN or infinite{where}.")
