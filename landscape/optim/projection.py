"""Euclidean projections, in place."""

from typing import Any

import torch
from torch import Tensor


def project(x: Tensor, bounds: tuple[Any, Any] | None, simplex: bool) -> None:
    """Onto the box `bounds`, or with `simplex` each row onto {x ≥ 0, Σx = 1}."""
    if simplex:
        ordered = x.sort(dim=-1, descending=True).values
        counts = torch.arange(1, x.shape[-1] + 1, device=x.device)
        x.sub_(((ordered.cumsum(-1) - 1) / counts).amax(-1, keepdim=True)).clamp_(min=0)
    elif bounds is not None:
        x.clamp_(min=bounds[0]).clamp_(max=bounds[1])
