"""Sharing batches between the processes that `torchrun` starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch import distributed as dist

from landscape.errors import LandscapeError

# Sharing is asked for, never inferred: a script may well analyse on one rank of its own training job.
_group = {"rank": 0, "size": 1}


@contextmanager
def sharded() -> Iterator[None]:
    """Inside this block all processes make the same calls, split the batches, and get the same results.

    Only the first writes files and shows progress. An existing process group is used; otherwise one is
    started from `torchrun`'s environment, with a GPU for each process if there are any. Run alone, it does nothing.
    """
    own = not (dist.is_available() and dist.is_initialized())
    if _group["size"] > 1 or (own and int(os.environ.get("WORLD_SIZE", 1)) == 1):
        yield
        return
    if own and torch.cuda.is_available():
        if (local := int(os.environ.get("LOCAL_RANK", 0))) >= torch.cuda.device_count():
            raise LandscapeError("There are more processes than GPUs. Start fewer, or set CUDA_VISIBLE_DEVICES=''.")
        torch.cuda.set_device(local)
    if own:
        dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    _group.update(rank=dist.get_rank(), size=dist.get_world_size())
    try:
        yield
        wait_for_all()
    finally:
        _group.update(rank=0, size=1)
        if own:
            dist.destroy_process_group()


def rank() -> int:
    return _group["rank"]


def processes() -> int:
    return _group["size"]


def is_mine(index: int) -> bool:
    return index % processes() == rank()


def summed(tensor: Tensor) -> Tensor:
    """The sum over all processes."""
    if processes() > 1:
        tensor = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(tensor)
    return tensor


def anywhere(condition: bool) -> bool:
    """Whether `condition` holds in any process."""
    if processes() == 1:
        return condition
    return bool(summed(torch.tensor(int(condition), device="cuda" if dist.get_backend() == "nccl" else "cpu")))


def wait_for_all() -> None:
    anywhere(False)


@contextmanager
def first_process_first() -> Iterator[None]:
    """For work that may download something: the others wait, and then find it there."""
    if rank():
        wait_for_all()
    yield
    if not rank():
        wait_for_all()
