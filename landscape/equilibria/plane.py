"""What can be seen by looking everywhere, when a game has two parameters."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from landscape.equilibria.flat import FlatGame
from landscape.errors import DivergenceError

ARROWS, SEARCH = 15, 21  # points along each side


def _everywhere(flat: FlatGame, xs: Tensor, ys: Tensor) -> Tensor:
    """The field and then the losses, at each (x, y); NaN where the game is undefined."""

    def at(w: Tensor) -> Tensor:
        try:
            return torch.cat(flat.evaluate(w.to(flat.start))).cpu()
        except DivergenceError:
            return torch.full((2 + len(flat.blocks),), torch.nan)

    return torch.stack([at(w) for w in torch.cartesian_prod(xs.double(), ys.double())]).view(len(xs), len(ys), -1)


def field_grid(flat: FlatGame, trajectory: np.ndarray) -> np.ndarray | None:
    """Rows (x, y, vₓ, vᵧ) over the box, or around the first part of the trajectory."""
    if len(flat.start) != 2:
        return None
    reach = np.abs(trajectory).max(1)
    side = 1.5 * min(reach.max(), 1.6 * (reach[0] or reach.max())) or 1.0
    low, high = flat.low.nan_to_num(neginf=-side).tolist(), flat.high.nan_to_num(posinf=side).tolist()
    xs, ys = (torch.linspace(a, b, ARROWS) for a, b in zip(low, high, strict=True))
    return torch.cat([torch.cartesian_prod(xs, ys), _everywhere(flat, xs, ys)[..., :2].flatten(0, 1)], 1).numpy()


def saddle_gaps(flat: FlatGame, w: Tensor) -> dict[str, Any]:
    """For a zero-sum game of two numbers on a box: the point's duality gap, and whether any saddle point exists."""
    unknown = {"duality_gap": None, "has_saddle": None}
    if len(w) != 2 or len(flat.blocks) != 2 or not (flat.high - flat.low).isfinite().all():
        return unknown
    xs, ys = (torch.linspace(a, b, SEARCH) for a, b in zip(flat.low.tolist(), flat.high.tolist(), strict=True))
    xs, ys = torch.cat([xs.double(), w[:1].cpu()]), torch.cat([ys.double(), w[1:].cpu()])
    f, opposite = _everywhere(flat, xs, ys)[..., 2:].unbind(-1)
    if not torch.allclose(f, -opposite):
        return unknown
    # A saddle between grid points leaves min-max and max-min apart by about what f changes across one cell.
    resolution = sum(float(f[:-1, :-1].diff(dim=axis).abs().max()) for axis in (0, 1))
    return {
        "duality_gap": float(f[-1].max() - f[:, -1].min()),
        "has_saddle": float(f.amax(1).min() - f.amin(0).max()) <= resolution,
    }
