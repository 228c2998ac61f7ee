"""The sets that players must stay in."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from landscape.errors import LandscapeError, require_choice

Bounds = tuple[Any, Any] | Mapping[str, tuple[Any, Any] | None] | None
Simplex = bool | Collection[str]


class Constraints(NamedTuple):
    """Flat lower and upper bounds by player, and the players whose parameters' rows sum to one."""

    boxes: dict[str, tuple[Tensor, Tensor]]
    simplex: frozenset[str]


def constraints(sizes: Mapping[str, int], bounds: Bounds, simplex: Simplex) -> Constraints:
    """`sizes` has each player's number of trained parameters."""
    on_simplex = frozenset(sizes if simplex is True else [simplex] if isinstance(simplex, str) else simplex or ())
    if isinstance(bounds, Mapping):
        boxes = {name: _box(pair, sizes.get(name, 1)) for name, pair in bounds.items() if pair is not None}
    elif bounds is not None:
        low, high = (side.split(list(sizes.values())) for side in _box(bounds, sum(sizes.values())))
        boxes = dict(zip(sizes, zip(low, high, strict=True), strict=True))
    else:
        boxes = {}
    for name in (*boxes, *on_simplex):
        require_choice("player", name, sizes)
        if name in boxes and name in on_simplex:
            raise LandscapeError(f"{name!r} can have bounds or a simplex, not both.")
    return Constraints(boxes, on_simplex)


def _box(pair: Any, size: int) -> tuple[Tensor, Tensor]:
    try:
        low, high = (torch.as_tensor(side, dtype=torch.float64).detach().flatten().expand(size) for side in pair)
    except (TypeError, ValueError, RuntimeError):
        raise LandscapeError(f"`bounds` must be (low, high), each a number or {size} of them.") from None
    if not (low <= high).all():
        raise LandscapeError("`bounds` has a low side that is NaN or above its high side.")
    return low, high
