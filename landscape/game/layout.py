"""The one codec between named parameters and flat vectors."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from landscape.game.players import Slot


class Layout:
    """Where each of some parameters lies in a flat vector. Iterating gives their slots in order.

    Attributes:
        size: The vector's length.
        spans: Each parameter's slice.
        blocks: Each player's slice.
    """

    def __init__(
        self, shapes: Mapping[Slot, torch.Size], dtype: torch.dtype, device: torch.device
    ) -> None:
        self.shapes = dict(shapes)
        self.dtype = dtype
        self.device = device
        self.size = 0
        self.spans: dict[Slot, slice] = {}
        self.blocks: dict[str, slice] = {}
        for slot, shape in self.shapes.items():
            span = slice(self.size, self.size + shape.numel())
            block_start = self.blocks.get(slot.player, span).start
            self.spans[slot] = span
            self.blocks[slot.player] = slice(block_start, span.stop)
            self.size = span.stop

    def __iter__(self) -> Iterator[Slot]:
        return iter(self.shapes)

    @property
    def players(self) -> list[str]:
        return list(self.blocks)

    def zeros(self, *leading: int) -> Tensor:
        return torch.zeros(*leading, self.size, dtype=self.dtype, device=self.device)

    def unflatten(self, vector: Tensor) -> dict[Slot, Tensor]:
        """Views of `vector` in the parameters' shapes."""
        return {slot: vector[self.spans[slot]].view(shape) for slot, shape in self.shapes.items()}

    def flatten(self, tensors: Mapping[Slot, Tensor]) -> Tensor:
        """These parameters' tensors as one vector, with zeros for any that are absent."""
        return self.add_to(self.zeros(), tensors)

    def add_to(self, vector: Tensor, tensors: Mapping[Slot, Tensor], weight: float = 1) -> Tensor:
        """vector += weight · flatten(tensors), with no second vector."""
        for slot, tensor in tensors.items():
            if slot in self.spans:
                part = vector[self.spans[slot]].view(tensor.shape)
                part.add_(tensor.detach().to_dense().to(vector.device), alpha=weight)
        return vector
