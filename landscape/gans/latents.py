"""Latents, from whatever describes them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from landscape.errors import LandscapeError, cause
from landscape.game.source import as_tensor

Latent = (
    int
    | Sequence[int]
    | Tensor
    | np.ndarray
    | torch.distributions.Distribution
    | Callable[[int], Any]
)


def draw_latents(
    latent: Latent, index: Tensor, data_size: int | None, device: torch.device | None
) -> Tensor:
    """One latent for each of the data's rows `index`."""
    count = len(index)
    if isinstance(latent, Tensor | np.ndarray):
        drawn = as_tensor(latent)
        if drawn.ndim and len(drawn) == data_size:
            drawn = drawn[index.to(drawn.device)]
    elif isinstance(latent, torch.distributions.Distribution):
        drawn = latent.sample((count,))
    elif callable(latent):
        try:
            drawn = as_tensor(latent(count))
        except TypeError as error:
            raise LandscapeError(
                f"`latent` is called with the number of samples: {cause(error)}."
            ) from error
    else:
        shape = tuple(latent) if isinstance(latent, Sequence) else (latent,)
        if not all(isinstance(side, int | np.integer) and side > 0 for side in shape):
            raise LandscapeError(
                f"`latent` must be a shape, a sampler or a tensor, not {latent!r}."
            )
        drawn = torch.randn(count, *shape, device=device)
    if not drawn.ndim or len(drawn) < count:
        raise LandscapeError(
            f"`latent` must give one row for each of {count} samples; it gave {tuple(drawn.shape)}."
        )
    return drawn[:count]
