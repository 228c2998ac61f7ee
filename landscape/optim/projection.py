"""Euclidean projections, in place."""

import torch
from torch import Tensor

Bound = float | Tensor


def project(x: Tensor, bounds: tuple[Bound, Bound] | None, simplex: bool) -> None:
    """Onto the box `bounds`, or with `simplex` each row onto {x ≥ 0, Σx = 1}."""
    if simplex:
        # The projection lowers every entry by one threshold (Held, Wolfe and Crowder, 1974).
        ordered = x.sort(dim=-1, descending=True).values
        counts = torch.arange(1, x.shape[-1] + 1, device=x.device)
        threshold = ((ordered.cumsum(-1) - 1) / counts).amax(-1, keepdim=True)
        x.sub_(threshold).clamp_(min=0)
    elif bounds is not None:
        low, high = bounds
        x.clamp_min_(low).clamp_max_(high)
