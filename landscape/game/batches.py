"""Batches of any nesting, held as tensors."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from landscape.errors import LandscapeError
from landscape.memory import GIB, free_memory
from landscape.runtime import CPU
from landscape.torch_internals import tree_leaves, tree_map

Batch = Any  # whatever a game's losses take: a tensor, None, or any nesting of containers
Nest = TypeVar("Nest")

MAX_BATCHES = 100_000
MAX_BYTES = 8 * GIB
DEVICE_SHARE = 0.1  # a sample that would take more of a GPU's free memory stays on the host


def map_tensors(function: Callable[[Tensor], Tensor], nest: Nest) -> Nest:
    """A copy of the containers, with `function` applied to each tensor in them."""
    return tree_map(lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, nest)


def tensors_in(nest: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, Tensor)]


def convert(tensor: Tensor, device: torch.device, dtype: torch.dtype, copy: bool = True) -> Tensor:
    """Detached, on `device`. Floating-point values take `dtype`, and integers stay integers."""
    return tensor.detach().to(device, dtype if tensor.is_floating_point() else None, copy=copy)


def count_rows(batch: Batch) -> int:
    """The length of the batch's first array, or 1 if it has none."""
    for leaf in tree_leaves(batch):
        if isinstance(leaf, Tensor | np.ndarray) and leaf.ndim > 0:
            return len(leaf)
    return 1


def select_rows(batch: Batch, rows: slice) -> Batch:
    """Those rows of each tensor that has one row for each sample."""
    size = count_rows(batch)

    def select(tensor: Tensor) -> Tensor:
        return tensor[rows] if tensor.shape[:1] == (size,) else tensor

    return map_tensors(select, batch)


def hold(batches: Iterable[Batch], device: torch.device, dtype: torch.dtype) -> list[Batch]:
    """Read every batch once and keep it, so that each evaluation sees the same sample."""
    is_one_batch = isinstance(batches, Tensor | np.ndarray | Mapping | str)
    if is_one_batch or not isinstance(batches, Iterable):
        raise LandscapeError(
            f"`batches` must be a DataLoader or a list of batches, not a {type(batches).__name__}. "
            "Pass [data] for one batch, or data.split(100) for several."
        )
    room_on_device = DEVICE_SHARE * free_memory(device)
    held: list[Batch] = []
    total_bytes = 0

    def keep(tensor: Tensor) -> Tensor:
        return convert(tensor, device if total_bytes <= room_on_device else CPU, dtype)

    for batch in batches:
        total_bytes += sum(tensor.nbytes for tensor in tensors_in(batch))
        if total_bytes > MAX_BYTES or len(held) == MAX_BATCHES:
            raise LandscapeError(
                f"The sample is held in memory, up to {MAX_BYTES / GIB:.0f} GiB and "
                f"{MAX_BATCHES:,} batches, and `batches` gives more. Pass a part of it, such as "
                "itertools.islice(loader, 50)."
            )
        if count_rows(batch) > 0:
            held.append(map_tensors(keep, batch))
    if not held:
        raise LandscapeError("There is no data: `batches` is empty.")
    return held
