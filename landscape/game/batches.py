"""Batches of any nesting, held as tensors."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from landscape.errors import LandscapeError

MAX_BATCHES = 100_000
MAX_BYTES = 8 * 2**30


def map_tensors(function: Callable[[Tensor], Tensor], batch: Any) -> Any:
    return tree_map(lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, batch)


def tensors_in(batch: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(batch) if isinstance(leaf, Tensor)]


def convert(tensor: Tensor, device: torch.device, dtype: torch.dtype, copy: bool = True) -> Tensor:
    """A detached copy on `device`; floating-point values take `dtype` and integers stay integers."""
    return tensor.detach().to(device, dtype if tensor.is_floating_point() else None, copy=copy)


def rows(batch: Any) -> int:
    """The length of the batch's first array, which is its weight in the field."""
    return next((len(leaf) for leaf in tree_leaves(batch) if isinstance(leaf, Tensor | np.ndarray) and leaf.ndim), 1)


def first_rows(batch: Any, count: int) -> Any:
    size = rows(batch)
    return map_tensors(lambda tensor: tensor[:count] if tensor.ndim and len(tensor) == size else tensor, batch)


def hold(batches: Iterable[Any], device: torch.device, dtype: torch.dtype) -> list[Any]:
    """Read every batch once and keep it, so that each evaluation sees the same sample."""
    if isinstance(batches, Tensor | np.ndarray | Mapping | str) or not isinstance(batches, Iterable):
        raise LandscapeError(
            f"`batches` must be a DataLoader or a list of batches, not a {type(batches).__name__}. "
            "Pass [data] for one batch, or data.split(100) for several."
        )
    held: list[Any] = []
    size = 0
    for batch in batches:
        size += sum(tensor.nbytes for tensor in tensors_in(batch))
        if size > MAX_BYTES or len(held) == MAX_BATCHES:
            raise LandscapeError(
                f"The sample is held in memory, up to {MAX_BYTES / 2**30:.0f} GiB and {MAX_BATCHES:,} batches, "
                "and `batches` gives more. Pass a part of it, such as itertools.islice(loader, 50)."
            )
        if rows(batch):
            held.append(map_tensors(lambda tensor: convert(tensor, device, dtype), batch))
    if not held:
        raise LandscapeError("There is no data: `batches` is empty.")
    return held
