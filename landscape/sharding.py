"""Sharing batches between the processes that `torchrun` starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor
from torch import distributed as dist

from landscape.errors import LandscapeError


@dataclass
class _Place:
    rank: int = 0
    processes: int = 1


# Sharing is asked for, never inferred: a script may analyse on one rank of its own training job.
_place = _Place()


@contextmanager
def sharded() -> Iterator[None]:
    """Split the batches of every analysis in this block between processes.

    All processes must make the same calls, and all get the same results. Only the first writes
    files and shows progress. An existing process group is used. Otherwise one is started from
    `torchrun`'s environment, with a GPU for each process if there are any; build the game inside
    the block, so that it lands on that GPU. In a process that runs alone, the block does nothing.
    """
    has_group = dist.is_available() and dist.is_initialized()
    is_alone = not has_group and int(os.environ.get("WORLD_SIZE", 1)) == 1
    if is_alone or _place.processes > 1:
        yield
        return
    if not has_group:
        _start_group()
    _place.rank, _place.processes = dist.get_rank(), dist.get_world_size()
    try:
        yield
        wait_for_all()
    finally:
        _place.rank, _place.processes = 0, 1
        if not has_group:
            dist.destroy_process_group()


def _start_group() -> None:
    backend = "gloo"
    if torch.cuda.is_available():
        local_rank = int(os.environ.get("LOCAL_RANK", 0))
        if local_rank >= torch.cuda.device_count():
            raise LandscapeError(
                "There are more processes than GPUs. Start fewer, or set CUDA_VISIBLE_DEVICES=''."
            )
        torch.cuda.set_device(local_rank)
        if dist.is_nccl_available():
            backend = "cpu:gloo,cuda:nccl"
    dist.init_process_group(backend)


def rank() -> int:
    return _place.rank


def processes() -> int:
    return _place.processes


def is_first_process() -> bool:
    return _place.rank == 0


def is_mine(batch_number: int) -> bool:
    return processes() == 1 or batch_number % processes() == rank()


def require_own_gpu(device: torch.device) -> None:
    """Refuse a game that every process would run on the same GPU."""
    if processes() > 1 and device.type == "cuda" and device.index != torch.cuda.current_device():
        raise LandscapeError(
            f"The game is on {device}, and this process has cuda:{torch.cuda.current_device()}. "
            "Build it inside the sharded() block, or call game.replace(device='cuda') there."
        )


def _reduced(tensor: Tensor, operation: dist.ReduceOp.RedOpType) -> Tensor:
    """A tensor combined over the processes, on a device that the group has a backend for."""
    serves_device = f"{tensor.device.type}:" in dist.get_backend_config()
    other_device = "cuda" if tensor.is_cpu else "cpu"
    device = tensor.device if serves_device else other_device
    shared = tensor.to(device, copy=True, memory_format=torch.contiguous_format)
    dist.all_reduce(shared, operation)
    return shared.to(tensor.device)


def summed(tensor: Tensor) -> Tensor:
    """The sum over all processes."""
    return tensor if processes() == 1 else _reduced(tensor, dist.ReduceOp.SUM)


def least_of_all(number: int) -> int:
    return number if processes() == 1 else int(_reduced(torch.tensor(number), dist.ReduceOp.MIN))


def anywhere(condition: bool) -> bool:
    """Whether `condition` holds in any process."""
    return not least_of_all(int(not condition))


def wait_for_all() -> None:
    least_of_all(0)


@contextmanager
def alone() -> Iterator[None]:
    """For work that the processes do out of step: each takes every batch, and waits for nobody."""
    count = _place.processes
    _place.processes = 1
    try:
        yield
    finally:
        _place.processes = count


@contextmanager
def first_process_first() -> Iterator[None]:
    """For work that may download something: the others wait, and then find it there."""
    if not is_first_process():
        wait_for_all()
    with alone():
        yield
    if is_first_process():
        wait_for_all()
