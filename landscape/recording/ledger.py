"""What reaches each parameter's `.grad`, and what an optimiser then finds there."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from landscape.autodiff.tape.program import Term
from landscape.errors import RecordingError
from landscape.torch_internals import has_gradient_hooks, write_count

PROPORTIONAL = 1e-3  # a gradient this near to a multiple of what was delivered was only rescaled


@dataclass(eq=False)
class Backward:
    """One call of `backward()`, or one assignment to `.grad`, after `time` optimiser steps."""

    place: str
    time: int
    losses: list[Term]


@dataclass(eq=False)
class Delivery:
    """The gradient that one backward pass gave one parameter.

    Attributes:
        number: Its number on the tape.
        value: What the real pass gave, until a replay has been checked against it.
        users: The optimisers that have stepped on it.
    """

    backward: Backward
    number: int
    value: Tensor | None
    users: list[torch.optim.Optimizer] = field(default_factory=list)


class Taken(NamedTuple):
    """What an optimiser found in one parameter's `.grad`.

    Attributes:
        loss_scale: The factor that undoes a GradScaler's.
        rescaling: The factor by which the loop changed the gradient after the last backward pass.
            It is None if the change was no plain factor, or if the gradient was zero.
    """

    deliveries: list[Delivery]
    loss_scale: float
    rescaling: float | None
    was_edited: bool


@dataclass(eq=False)
class _Account:
    deliveries: list[Delivery]
    after_backward: Tensor  # a copy of `.grad` then, which includes other processes' shares
    write_count: int
    loss_scale: float = 1.0


class Ledger:
    """For each parameter, the deliveries that its `.grad` is the sum of."""

    def __init__(self) -> None:
        self.has_hooks = False
        self._accounts: dict[Tensor, _Account] = {}

    def forget_cleared(self) -> None:
        for parameter, account in list(self._accounts.items()):
            if _was_cleared(parameter.grad, account):
                del self._accounts[parameter]

    def deliver(self, parameter: Tensor, delivery: Delivery, replaces: bool = False) -> None:
        gradient = parameter.grad
        if gradient is None:
            return
        if has_gradient_hooks(parameter):  # they change what arrives, and belong to the optimiser
            self.has_hooks = True
            delivery.value = None
        account = self._accounts.get(parameter)
        earlier = [] if account is None or replaces else account.deliveries
        copy = gradient.detach().to_dense().clone()
        self._accounts[parameter] = _Account([*earlier, delivery], copy, write_count(gradient))

    def note_unscaling(self, gradients: list[Tensor], inverse_scale: float) -> None:
        unscaled = {id(gradient) for gradient in gradients}
        for parameter, account in self._accounts.items():
            if id(parameter.grad) in unscaled:
                account.loss_scale = inverse_scale

    def take(self, parameter: Tensor, scale_in_step: float) -> Taken | None:
        """What a step finds. A fused optimiser divides by `scale_in_step` itself."""
        account = self._accounts.get(parameter)
        if parameter.grad is None:
            return None
        found = parameter.grad.detach().to_dense().double()
        if account is None:
            if found.any():
                raise RecordingError(
                    "An optimiser stepped on a gradient that no recorded backward pass gave. "
                    "Begin recording before the first one, and fill `.grad` with autograd."
                )
            return None
        delivered = account.after_backward.double() * account.loss_scale
        loss_scale = account.loss_scale / scale_in_step
        if not delivered.any():
            return Taken(account.deliveries, loss_scale, None, was_edited=bool(found.any()))
        factor = float((found * delivered).sum() / delivered.square().sum())
        is_rescaled = bool((found - factor * delivered).norm() <= PROPORTIONAL * found.norm())
        rescaling = factor if is_rescaled else None
        return Taken(account.deliveries, loss_scale, rescaling, was_edited=not is_rescaled)


def _was_cleared(gradient: Tensor | None, account: _Account) -> bool:
    """A gradient of zero, such as a satisfied hinge's, still counts until somebody writes to it."""
    if gradient is None:
        return True
    if gradient.to_dense().any():
        return False
    return bool(account.after_backward.any()) or write_count(gradient) != account.write_count
