"""The game's vector field."""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor

from landscape.derivatives.evaluator import accumulate, point_of
from landscape.derivatives.survey import survey
from landscape.errors import DivergenceError
from landscape.games.game import Game, Layers
from landscape.games.players import Slot
from landscape.loading.load import Loadable, load


def field(game: Game, at: Loadable = None, *, layers: Layers = None) -> Tensor:
    """v(w): each player's gradient of its own loss on the whole sample, concatenated. Training follows −v.

    The order is the players', then `parameters()`; frozen parameters are left out, as are those that
    `layers` does not match (see `Game.select`). The result is on the game's device.
    """
    slots = game.select(layers=layers)
    point = point_of(game, load(game, at))
    with survey(game, point).evaluator(game).held() as evaluator:
        evaluator.place(point)
        totals: list[Tensor | None] = [None] * len(slots)
        losses = []
        for number, (batch, weight) in enumerate(zip(game.batches, game.batch_weights, strict=True)):
            gradients = evaluator.gradients(batch, number, slots)
            accumulate(totals, gradients.pieces, weight)
            losses.append(gradients.losses)
        require_finite(losses, totals, slots)
        return evaluator.flatten(totals, slots)


def require_finite(
    losses: Iterable[Mapping[str, Tensor]], pieces: Sequence[Tensor | None], slots: Sequence[Slot], where: str = ""
) -> None:
    """Name the first loss or gradient that is NaN or infinite."""
    named = [(f"The loss of {name!r}", value) for batch in losses for name, value in batch.items()]
    named += [(f"The gradient of {s.label}", p) for s, p in zip(slots, pieces, strict=True) if p is not None]
    finite = torch.stack([value.detach().mul(0).sum().float() for _, value in named]).isfinite().tolist()
    if not all(finite):
        raise DivergenceError(f"{named[finite.index(False)][0]} is NaN or infinite{where}.")
