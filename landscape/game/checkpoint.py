"""The players' state at one moment of training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from landscape.files import PathLike, atomic_write

FORMAT = "gan-landscape/checkpoint"
VERSION = 1

Weights = Mapping[str, Mapping[str, Tensor]]


@dataclass(frozen=True, eq=False, repr=False)
class Checkpoint:
    """Each player's parameters and buffers by name, with whatever else was saved beside them.

    `optimizers` maps a player to `{"options": {"lr": ...}, "state": {parameter name: {"exp_avg": ...}}}`.
    """

    weights: Weights
    optimizers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    step: int | None = None
    source: str = "snapshot"

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {sum(t.numel() for t in own.values()):,}" for name, own in self.weights.items())
        return f"<Checkpoint from {self.source}; {sizes}>"

    def save(self, path: PathLike, **extras: Any) -> None:
        """Write a file that `landscape.load` and `torch.load(weights_only=True)` both open."""
        content = {
            "format": FORMAT,
            "version": VERSION,
            "step": self.step,
            "weights": {name: dict(own) for name, own in self.weights.items()},
            "optimizers": dict(self.optimizers),
        }
        with atomic_write(path) as stream:
            torch.save(content | extras, stream)
