"""What can be seen by looking everywhere, when a game has two parameters."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from landscape.equilibria.flat import FlatGame
from landscape.errors import DivergenceError

ARROWS = 15  # along each side of a phase portrait
SEARCH_POINTS = 21  # along each side of the box, which puts one at its centre
MARGIN = 1.5  # a portrait without a box reaches this many times as far as the trajectory
FURTHEST = 1.6  # times the start's distance: a trajectory that spirals out is followed this far


class _Grid(NamedTuple):
    """Indexed by x, then y. The values are NaN where the game is undefined."""

    field: Tensor
    losses: Tensor


def _evaluate_on(flat: FlatGame, xs: Tensor, ys: Tensor) -> _Grid:
    field = torch.full((len(xs), len(ys), 2), torch.nan, dtype=torch.float64)
    losses = field.new_full((len(xs), len(ys), len(flat.game.players)), torch.nan)
    for i, j in np.ndindex(len(xs), len(ys)):
        try:
            field[i, j], losses[i, j] = flat.evaluate(torch.stack([xs[i], ys[j]]).to(flat.start))
        except DivergenceError:
            continue
    return _Grid(field, losses)


def _axes(low: Tensor, high: Tensor, count: int) -> list[Tensor]:
    sides = zip(low.tolist(), high.tolist(), strict=True)
    return [torch.linspace(first, last, count, dtype=torch.float64) for first, last in sides]


def field_grid(flat: FlatGame, trajectory: np.ndarray) -> np.ndarray | None:
    """Rows (x, y, vₓ, vᵧ) over the box, or around the first part of the trajectory."""
    if len(flat.start) != 2:
        return None
    distances = np.abs(trajectory).max(1)
    reach = min(distances.max(), FURTHEST * (distances[0] or distances.max()))
    side = MARGIN * reach or 1.0
    xs, ys = _axes(flat.low.nan_to_num(neginf=-side), flat.high.nan_to_num(posinf=side), ARROWS)
    field = _evaluate_on(flat, xs, ys).field.flatten(0, 1)
    return torch.cat([torch.cartesian_prod(xs, ys), field], dim=1).numpy()


class SaddleSearch(NamedTuple):
    duality_gap: float | None = None
    has_saddle: bool | None = None


def search_for_saddle(flat: FlatGame, w: Tensor) -> SaddleSearch:
    """For a zero-sum game of two numbers on a box: the gap at `w`, and whether a saddle exists."""
    if len(w) != 2 or len(flat.game.players) != 2 or not flat.is_boxed():
        return SaddleSearch()
    xs, ys = _axes(flat.low, flat.high, SEARCH_POINTS)
    x, y = w.cpu().split(1)
    value, opposite = _evaluate_on(flat, torch.cat([xs, x]), torch.cat([ys, y])).losses.unbind(-1)
    if not torch.allclose(value, -opposite):
        return SaddleSearch()
    min_max = value.amax(1).min()
    max_min = value.amin(0).max()
    # A saddle between grid points leaves those two apart by about what f changes across one cell.
    on_grid = value[:-1, :-1]
    resolution = on_grid.diff(dim=0).abs().max() + on_grid.diff(dim=1).abs().max()
    duality_gap = value[-1].max() - value[:, -1].min()
    return SaddleSearch(float(duality_gap), bool(min_max - max_min <= resolution))
