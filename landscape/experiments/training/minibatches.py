"""The batches that training sees."""

from typing import Any

import torch
from torch import Tensor

from landscape.errors import LandscapeError
from landscape.game.batches import map_tensors
from landscape.game.game import Game
from landscape.gans.gan import GAN
from landscape.runtime import derive_seed
from landscape.sharding import processes, rank


class Minibatches:
    """Reshuffled passes over the data, with new latents. The count `drawn` is the only state.

    A GAN whose batch holds all of its data keeps its fixed latents if `fixed`; a general Game goes
    through its own batches. Several processes each take a batch of their own, or a part of the fixed one.
    """

    def __init__(self, game: Game, batch_size: int | None, fixed: bool, copy: bool) -> None:
        self.game, self.drawn, self._copy = game, 0, copy
        self._order: tuple[int, Tensor] | None = None
        self._gan: GAN | None = None
        self._rows, self._size = len(game.batches), 1
        self.share = 1 / processes()  # this process's weight in each gradient
        if isinstance(game, GAN):
            if game.source.size is None:
                raise LandscapeError(
                    "Training needs data that can be indexed, so that it can resume; this is a stream."
                )
            size = min(batch_size or len(game.batches[0].real), game.source.size)
            if not (fixed and size == game.source.size):
                self._gan, self._rows, self._size = game, game.source.size, size
            else:
                self.share = len(torch.arange(size).tensor_split(processes())[rank()]) / size

    def __next__(self) -> Any:
        epoch, position = divmod(self.drawn * processes() + rank(), self._rows // self._size)
        self.drawn += 1
        if self._order is None or self._order[0] != epoch:
            device = self._gan.source.device if self._gan else torch.device("cpu")
            random = torch.Generator(device).manual_seed(derive_seed(self.game.seed, 1, epoch))
            self._order = epoch, torch.randperm(self._rows, generator=random, device=device)
        index = self._order[1][position * self._size : (position + 1) * self._size]
        if self._gan is None:
            batch = self.game.batches[int(index)]
            if isinstance(self.game, GAN):
                batch = map_tensors(lambda column: column.tensor_split(processes())[rank()], batch)
            return map_tensors(torch.clone, batch) if self._copy else batch
        return self._gan.make_batch(index, self._gan.source.read(index), self.game.device)
