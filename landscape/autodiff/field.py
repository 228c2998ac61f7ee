"""The game's vector field."""

from collections.abc import Sequence

import torch
from torch import Tensor

from landscape.autodiff.evaluator import Evaluator, Gradients, accumulate, point_of
from landscape.autodiff.probe import survey
from landscape.errors import DivergenceError
from landscape.game.game import Game, Layers
from landscape.game.players import Slot
from landscape.loading.load import Loadable, load
from landscape.sharding import is_mine, summed


def field(game: Game, at: Loadable = None, *, layers: Layers = None) -> Tensor:
    """v(w): each player's gradient of its own loss on the whole sample, concatenated. Training follows −v.

    The order is the players', then `parameters()`; frozen parameters are left out, as are those that
    `layers` does not match (see `Game.select`). The result is on the game's device.
    """
    slots = game.select(layers=layers)
    point = point_of(game, load(game, at))
    with survey(game, point).evaluator(game).held() as evaluator:
        evaluator.place(point)
        total = FieldSum(evaluator, slots)
        for number, weight in own_batches(game):
            total.add(evaluator.gradients(game.batches[number], number, slots), weight)
        return total.checked()


def own_batches(game: Game) -> list[tuple[int, float]]:
    """The numbers and weights of the batches that this process evaluates."""
    return [(number, weight) for number, weight in enumerate(game.batch_weights) if is_mine(number)]


class FieldSum:
    """The weighted sum of batches' gradients and losses, over all processes."""

    def __init__(self, evaluator: Evaluator, slots: Sequence[Slot]) -> None:
        self.evaluator, self.slots = evaluator, slots
        self._pieces: list[Tensor | None] = [None] * len(slots)
        zero = torch.zeros((), dtype=evaluator.dtype, device=evaluator.game.device)
        self._losses = dict.fromkeys((slot.player for slot in slots), zero)

    def add(self, gradients: Gradients, weight: float) -> None:
        with torch.no_grad():
            accumulate(self._pieces, gradients.pieces, weight)
            self._losses = {name: total + weight * gradients.losses[name] for name, total in self._losses.items()}

    def checked(self) -> Tensor:
        flat = summed(self.evaluator.flatten(self._pieces, self.slots))
        require_finite(self.evaluator, self.slots, flat, self.losses)
        return flat

    @property
    def losses(self) -> Tensor:
        return summed(torch.stack(list(self._losses.values())))


def require_finite(evaluator: Evaluator, slots: Sequence[Slot], flat: Tensor, losses: Tensor, where: str = "") -> None:
    """Name the first of the players' losses, or of the parameters' gradients, that is NaN or infinite."""
    if losses.isfinite().all() and flat.isfinite().all():
        return
    names = [f"The loss of {name!r}" for name in dict.fromkeys(slot.player for slot in slots)]
    names += [f"The gradient of {slot.label}" for slot in slots]
    values = zip(names, [*losses, *evaluator.unflatten(flat, slots)], strict=True)
    raise DivergenceError(
        f"{next(name for name, value in values if not value.isfinite().all())} is NaN or infinite{where}."
    )
