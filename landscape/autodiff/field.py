"""The game's vector field."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from landscape.autodiff.evaluator import Evaluator
from landscape.autodiff.probe import evaluator_for
from landscape.autodiff.sandbox import Point, point_of
from landscape.autodiff.sums import BatchSum, Share, own_batches, require_finite
from landscape.game.game import Game, Layers
from landscape.game.layout import Layout
from landscape.loading.load import Loadable, load


class FieldValue(NamedTuple):
    vector: Tensor
    losses: Tensor  # one for each player


def field(game: Game, at: Loadable = None, *, layers: Layers = None) -> Tensor:
    """Compute v(w), the gradient that each player receives from the whole sample.

    Training follows −v.

    Args:
        game: The game.
        at: Anything that `load` takes. None is the modules' present weights.
        layers: Keep only the parameters that match these patterns (see `Game.select`).

    Returns:
        One vector on the game's device, in the order of the players and then of `parameters()`.
        Frozen parameters are left out.

    Raises:
        DivergenceError: A loss or a gradient is NaN or infinite.

    Examples:
        >>> ls.field(ls.named_game("bilinear"), np.array([1.0, 2.0])).tolist()
        [2.0, -1.0]
    """
    layout = game.layout(layers=layers)
    point = point_of(game, load(game, at).weights)
    with evaluator_for(game, point).opened(point) as evaluator:
        vector = mean_field(evaluator, layout).vector
        blocked = blocked_by_clip(game, layout, evaluator.point, vector)
        return vector if blocked is None else vector.masked_fill_(blocked, 0)


def mean_field(
    evaluator: Evaluator, layout: Layout, shares: Iterable[Share] | None = None
) -> FieldValue:
    """The weighted sum of what the batches give, by default over the whole sample."""
    total = BatchSum(layout)
    for batch, number, weight in own_batches(evaluator.game) if shares is None else shares:
        received = evaluator.gradients(batch, number, layout)
        total.add(received.gradients, weight, received.losses)
    value = FieldValue(total.vector(), total.losses())
    require_finite(layout, *value)
    return value


def blocked_by_clip(game: Game, layout: Layout, point: Point, vector: Tensor) -> Tensor | None:
    """Which weights lie at their clip while the field presses them outward, if any are clipped.

    Training cannot move them, so they count neither in the field nor in its Jacobian.
    """
    if not game.clips:
        return None
    weights = layout.flatten(point)
    limits = torch.full_like(weights, torch.inf)
    for player, block in layout.blocks.items():
        limits[block] = game.clips.get(player, torch.inf)
    return (weights.abs() >= limits) & (weights * vector < 0)
