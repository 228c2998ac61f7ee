"""Averages of the iterates. They never feed back into training."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from landscape.errors import LandscapeError
from landscape.torch_internals import foreach_lerp_


class Average:
    """The running mean of some tensors, starting from their present values.

    Args:
        tensors: What to average.
        decay: Makes the mean exponential. Without it, the start and every `update` weigh the same.

    Attributes:
        values: The averages, in the order of `tensors`.
    """

    def __init__(self, tensors: Iterable[Tensor], decay: float | None = None) -> None:
        if decay is not None and not 0 <= decay < 1:
            raise LandscapeError(f"`decay` must lie in [0, 1); it is {decay}.")
        self.tensors = list(tensors)
        self.decay = decay
        self.count = 1
        self.values = [tensor.detach().clone() for tensor in self.tensors]

    @torch.no_grad()
    def update(self) -> None:
        """Take the tensors' present values into the mean."""
        self.count += 1
        weight = 1 / self.count if self.decay is None else 1 - self.decay
        foreach_lerp_(self.values, self.tensors, weight)

    def state_dict(self) -> dict[str, Any]:
        """The count and the averages, for saving."""
        return {"count": self.count, "values": self.values}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from the `state` that `state_dict` gave."""
        self.count = state["count"]
        for value, saved in zip(self.values, state["values"], strict=True):
            value.copy_(saved)
