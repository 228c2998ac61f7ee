"""Averages of the iterates. They never feed back into training."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from landscape.errors import LandscapeError


class Average:
    """The running mean of some tensors, starting from their present values.

    It is uniform over the start and every `update`, or exponential when `decay` is given.
    `values` holds the averages in the order of `tensors`.
    """

    def __init__(self, tensors: Iterable[Tensor], decay: float | None = None) -> None:
        if decay is not None and not 0 <= decay < 1:
            raise LandscapeError(f"`decay` must lie in [0, 1); it is {decay}.")
        self.tensors, self.decay, self.count = list(tensors), decay, 1
        self.values = [tensor.detach().clone() for tensor in self.tensors]

    @torch.no_grad()
    def update(self) -> None:
        self.count += 1
        torch._foreach_lerp_(self.values, self.tensors, 1 / self.count if self.decay is None else 1 - self.decay)

    def state_dict(self) -> dict[str, Any]:
        return {"count": self.count, "values": self.values}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.count = state["count"]
        torch._foreach_copy_(self.values, state["values"])
