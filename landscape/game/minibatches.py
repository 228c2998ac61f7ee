"""The batches that training sees."""

from collections.abc import Callable

import torch
from torch import Tensor

from landscape.game.batches import Batch
from landscape.runtime import CPU, Stream, derive_seed
from landscape.sharding import processes, rank


class Minibatches:
    """Reshuffled passes over `count` items, `size` at a time. The number `drawn` is the only state.

    Args:
        fetch: Makes a batch from the numbers of its items.
        device: Where those numbers should be.
        share: This process's weight in each gradient. By default the processes take turns at the
            batches, and weigh the same.
    """

    def __init__(
        self,
        fetch: Callable[[Tensor], Batch],
        count: int,
        size: int,
        seed: int,
        device: torch.device = CPU,
        share: float | None = None,
    ) -> None:
        self.fetch = fetch
        self.count = count
        self.size = size
        self.seed = seed
        self.device = device
        self.share = 1 / processes() if share is None else share
        self.drawn = 0
        self._epoch = -1
        self._order = torch.empty(0)

    def __next__(self) -> Batch:
        batches_per_epoch = self.count // self.size
        epoch, position = divmod(self.drawn * processes() + rank(), batches_per_epoch)
        self.drawn += 1
        if epoch != self._epoch:
            seed = derive_seed(self.seed, Stream.TRAINING_ORDER, epoch)
            generator = torch.Generator(self.device).manual_seed(seed)
            self._order = torch.randperm(self.count, generator=generator, device=self.device)
            self._epoch = epoch
        start = position * self.size
        return self.fetch(self._order[start : start + self.size])
