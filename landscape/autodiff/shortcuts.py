"""Faster equivalents of common layers. A game uses them once they have matched its plain evaluation."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from landscape.autodiff import convolution
from landscape.autodiff.substitution import Rules


class _Rectifier(torch.autograd.Function):
    """(Leaky) ReLU whose slope is a constant in derivatives.

    PyTorch differentiates the slope too, gets a tensor of zeros, and carries it back through every layer.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, slope: float, inplace: bool) -> Tensor:
        y = functional.leaky_relu(x, slope, inplace) if slope else functional.relu(x, inplace)
        if inplace:
            ctx.mark_dirty(x)
        ctx.save_for_backward(y)
        ctx.slope = slope
        ctx.set_materialize_grads(False)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        if grad is None:
            return None, None, None
        return torch.ops.aten.leaky_relu_backward(grad, ctx.saved_tensors[0].detach(), ctx.slope, False), None, None


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Any:
    if negative_slope < 0 or not (input.requires_grad and torch.is_grad_enabled()):
        return NotImplemented
    return _Rectifier.apply(input, negative_slope, inplace)


def relu(input: Tensor, inplace: bool = False) -> Any:
    return leaky_relu(input, 0.0, inplace)


def view(x: Tensor, *shape: Any, **options: Any) -> Any:
    """Code written for contiguous feature maps flattens them with `view`, which channels-last ones refuse."""
    if x.is_contiguous() or options or isinstance(shape[0], torch.dtype):
        return NotImplemented
    return x.reshape(*shape)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    """The mask that a contiguous input would get."""
    if input.is_contiguous() or not training:
        return NotImplemented
    mask = torch.empty_like(input).copy_(functional.dropout(input.new_ones(input.shape), p))
    return input.mul_(mask) if inplace else input * mask


def _contiguous_draw(draw: Any, input: Tensor, **options: Any) -> Tensor:
    return draw(input, **options | {"memory_format": torch.contiguous_format})


LAYOUT_SHORTCUTS: Rules = {
    torch.conv2d: convolution.conv2d,
    torch.conv_transpose2d: convolution.conv_transpose2d,
    functional.linear: convolution.linear,
    Tensor.view: view,
    functional.dropout: dropout,
    **{draw: partial(_contiguous_draw, draw) for draw in (torch.randn_like, torch.rand_like)},
}
SHORTCUTS: Rules = {
    **LAYOUT_SHORTCUTS,
    functional.leaky_relu: leaky_relu,
    functional.relu: relu,
    torch.relu: relu,
    Tensor.relu: relu,
}
