"""Faster equivalents of common layers. A game uses them once they have matched its plain field.

Feature maps become channels-last, which the convolution kernels prefer. The other replacements
keep that layout from showing.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from landscape.autodiff.calls import Function, Replacements
from landscape.autodiff.layers import convolution, exact, normalisation


class _Rectifier(torch.autograd.Function):
    """(Leaky) ReLU whose slope is a constant in derivatives.

    PyTorch differentiates the slope too, gets zeros, and carries them back through every layer.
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
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, None, None]:
        if grad is None:
            return None, None, None
        output = ctx.saved_tensors[0].detach()  # it has the input's sign
        return torch.ops.aten.leaky_relu_backward(grad, output, ctx.slope, False), None, None


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Any:
    if negative_slope < 0 or not (input.requires_grad and torch.is_grad_enabled()):
        return NotImplemented
    return _Rectifier.apply(input, negative_slope, inplace)


def relu(input: Tensor, inplace: bool = False) -> Any:
    return leaky_relu(input, 0.0, inplace)


def view(x: Tensor, *shape: Any, **options: Any) -> Any:
    """Code written for contiguous feature maps flattens them with `view`, which others refuse."""
    if x.is_contiguous() or options or isinstance(shape[0], torch.dtype):
        return NotImplemented
    return x.reshape(*shape)


def view_as(x: Tensor, other: Tensor) -> Any:
    return view(x, other.shape)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    """With the mask that a contiguous input would get."""
    if input.is_contiguous() or not training:
        return NotImplemented
    mask = torch.empty_like(input).copy_(functional.dropout(input.new_ones(input.shape), p))
    return input.mul_(mask) if inplace else input * mask


def _contiguous_draw(draw: Function, input: Tensor, **options: Any) -> Tensor:
    return draw(input, **options | {"memory_format": torch.contiguous_format})


def batch_norm(input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """On the CPU, PyTorch's channels-last kernel is inaccurate."""
    if input.is_contiguous() or not input.is_cpu:
        return NotImplemented
    return normalisation.batch_norm(input, *args, **kwargs)


def group_norm(input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Its channels-last kernel takes the variance from raw moments, which loses digits."""
    if input.is_contiguous():
        return NotImplemented
    return functional.group_norm(input.contiguous(), *args, **kwargs)


FAST_LAYERS: Replacements = {
    torch.conv2d: convolution.conv2d,
    torch.conv_transpose2d: convolution.conv_transpose2d,
    functional.batch_norm: batch_norm,
    functional.group_norm: group_norm,
    # PyTorch's own copies to the plain layout, and at batch 1 mistakes one layout for the other.
    functional.instance_norm: exact.instance_norm,
    Tensor.view: view,
    Tensor.view_as: view_as,
    functional.dropout: dropout,
    torch.randn_like: partial(_contiguous_draw, torch.randn_like),
    torch.rand_like: partial(_contiguous_draw, torch.rand_like),
    functional.leaky_relu: leaky_relu,
    functional.relu: relu,
    torch.relu: relu,
    Tensor.relu: relu,
}
