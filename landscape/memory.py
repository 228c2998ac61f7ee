"""How much memory a job may take, and where its long vectors live."""

import logging
import tempfile
from dataclasses import dataclass

import numpy as np
import psutil
import torch
from torch import Tensor

from landscape.sharding import least_of_all

log = logging.getLogger(__name__)

GIB = 2**30

# Shares of the memory that is free as a job starts. The rest is for the batch in hand.
BASIS_SHARE = 0.3
GRAPH_SHARE = 0.3
# On the host the memory is shared with other programs, so kept graphs stop here.
MOST_HOST_GRAPHS = 3 * GIB
MOST_STACKED = 16  # more than this in one launch would only lengthen the wait between results


def free_memory(device: torch.device) -> int:
    """The bytes that are free on the device. Processes that share a job agree on the least."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return least_of_all(torch.cuda.mem_get_info(device)[0] + cached)
    return least_of_all(psutil.virtual_memory().available)


@dataclass(frozen=True)
class Budget:
    """One job's bytes for the solver's vectors, and for forward passes kept between products."""

    basis: int
    graphs: int

    @classmethod
    def on(cls, device: torch.device) -> "Budget":
        free = free_memory(device)
        graphs = int(GRAPH_SHARE * free)
        if device.type == "cpu":
            graphs = min(graphs, MOST_HOST_GRAPHS)
        return cls(basis=int(BASIS_SHARE * free), graphs=graphs)


def allocate_rows(count: int, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Room for `count` vectors: on the device if they fit, else on the host, else in a file."""
    needed = count * size * dtype.itemsize
    for place in dict.fromkeys([device, torch.device("cpu")]):
        if needed <= Budget.on(place).basis:
            return torch.empty(count, size, dtype=dtype, device=place)
    log.info("%d vectors take %.1f GiB, so they are kept in a temporary file.", count, needed / GIB)
    with tempfile.TemporaryFile() as file:
        mapped = np.memmap(file, np.uint8, "w+", shape=needed)
    return torch.from_numpy(mapped).view(dtype).view(count, size)


def stack_width(room: float, bytes_each: int) -> int:
    """How many points or vectors can share one launch on a GPU."""
    return max(1, min(MOST_STACKED, int(room // max(bytes_each, 1))))
