"""The players' state at one moment of training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from landscape.files import PathLike, atomic_write

FORMAT = "gan-landscape/checkpoint"
VERSION = 1
PRESENT = "snapshot"  # the source of the modules' own weights

Weights = Mapping[str, Mapping[str, Tensor]]


@dataclass(frozen=True, eq=False, repr=False)
class Checkpoint:
    """Each player's parameters and buffers by name, with whatever else was saved beside them.

    Attributes:
        weights: By player, then by name.
        optimizers: By player: the optimiser's `options`, and its `state` by parameter name. Under
            `groups` are the options of parameters whose own differ.
        step: The step or epoch, if it is known.
        source: Where it came from, for messages and summaries.
    """

    weights: Weights
    optimizers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    step: int | None = None
    source: str = PRESENT

    def __repr__(self) -> str:
        sizes = []
        for player, tensors in self.weights.items():
            count = sum(tensor.numel() for tensor in tensors.values())
            sizes.append(f"{player}: {count:,}")
        return f"<Checkpoint from {self.source}; {', '.join(sizes)}>"

    def save(self, path: PathLike, **extras: object) -> None:
        """Write a file that `landscape.load` and `torch.load(weights_only=True)` both open.

        Args:
            path: The file to write.
            **extras: Further entries of the saved dictionary.
        """
        content = {
            "format": FORMAT,
            "version": VERSION,
            "step": self.step,
            "weights": {player: dict(tensors) for player, tensors in self.weights.items()},
            "optimizers": dict(self.optimizers),
        }
        with atomic_write(path) as stream:
            torch.save(content | extras, stream)
