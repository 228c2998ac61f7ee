"""The sets that players must stay in."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from landscape.errors import LandscapeError, require_choice
from landscape.game.layout import Layout

Interval = tuple[ArrayLike, ArrayLike]
Bounds = Interval | Mapping[str, Interval | None] | None
Simplex = bool | Collection[str]


class Box(NamedTuple):
    """Flat lower and upper bounds."""

    low: Tensor
    high: Tensor


class Constraints(NamedTuple):
    """Each bounded player's box, and the players whose parameters' rows sum to one."""

    boxes: dict[str, Box]
    simplex: frozenset[str]


def constraints(layout: Layout, bounds: Bounds, simplex: Simplex) -> Constraints:
    if simplex is True:
        on_simplex = frozenset(layout.players)
    elif isinstance(simplex, str):
        on_simplex = frozenset([simplex])
    else:
        on_simplex = frozenset(simplex or ())
    boxes = _boxes(layout, bounds)
    for player in on_simplex:
        require_choice("player", player, layout.players)
        if player in boxes:
            raise LandscapeError(f"{player!r} can have bounds or a simplex, not both.")
    return Constraints(boxes, on_simplex)


def _boxes(layout: Layout, bounds: Bounds) -> dict[str, Box]:
    if bounds is None:
        return {}
    if not isinstance(bounds, Mapping):
        low, high = _box(bounds, layout.size)
        return {player: Box(low[block], high[block]) for player, block in layout.blocks.items()}
    boxes = {}
    for player, interval in bounds.items():
        require_choice("player", player, layout.players)
        block = layout.blocks[player]
        if interval is not None:
            boxes[player] = _box(interval, block.stop - block.start)
    return boxes


def _box(interval: Interval, size: int) -> Box:
    try:
        sides = [torch.as_tensor(side, dtype=torch.float64).detach() for side in interval]
        box = Box(*(side.flatten().expand(size) for side in sides))
    except (TypeError, ValueError, RuntimeError):
        raise LandscapeError(
            f"`bounds` must be (low, high), each a number or {size} of them."
        ) from None
    if not (box.low <= box.high).all():
        raise LandscapeError("`bounds` has a low side that is NaN or above its high side.")
    return box
