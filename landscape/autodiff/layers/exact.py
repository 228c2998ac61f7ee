"""Layers whose own higher derivatives are wrong or missing, in elementary operations.

PyTorch's fused normalisations treat their saved statistics as constants past some order: the first
derivative for weight norm, the second for the others. The Jacobian of a gradient penalty is a
third derivative.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from landscape.autodiff.calls import Function, Replacements
from landscape.autodiff.layers.normalisation import batch_norm
from landscape.torch_internals import fused_weight_norm


def _standardise(
    x: Tensor, dims: tuple[int, ...], eps: float, weight: Tensor | None, bias: Tensor | None
) -> Tensor:
    # Sums stand in for means, whose derivative would fill a tensor in a slow layout.
    count = math.prod(x.shape[dim] for dim in dims)
    centred = x + x.sum(dims, keepdim=True) / -count
    variance = (centred * centred).sum(dims, keepdim=True) / count
    scale = (variance + eps).rsqrt()
    scaled = centred * (scale if weight is None else scale * weight)
    return scaled if bias is None else scaled + bias


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int] | int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    axes = 1 if isinstance(normalized_shape, int) else len(normalized_shape)
    return _standardise(input, tuple(range(-axes, 0)), eps, weight, bias)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    if not use_input_stats:
        return NotImplemented
    shape = (-1, *[1] * (input.ndim - 2))
    weight = None if weight is None else weight.view(shape)
    bias = None if bias is None else bias.view(shape)
    return _standardise(input, tuple(range(2, input.ndim)), eps, weight, bias)


def weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / torch.norm_except_dim(v, 2, dim))


def embedding(*args: Any, sparse: bool = False, **kwargs: Any) -> Any:
    """A sparse gradient cannot be differentiated."""
    return functional.embedding(*args, **kwargs) if sparse else NotImplemented


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    result = (input / 6 + 0.5).clamp(0, 1)
    return input.copy_(result) if inplace else result


def transposed_convolution(
    convolve: Function,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    groups: int = 1,
    dilation: int | Sequence[int] = 1,
) -> Any:
    """PyTorch's third derivative refuses `output_padding`, so the full result is cut to size."""
    if not np.any(output_padding):
        return NotImplemented
    axes = weight.ndim - 2
    cuts, extras = (np.broadcast_to(sizes, axes).tolist() for sizes in (padding, output_padding))
    margins = []
    for cut, extra in zip(cuts[::-1], extras[::-1], strict=True):
        margins += [-cut, extra - cut]
    result = functional.pad(convolve(input, weight, None, stride, 0, 0, groups, dilation), margins)
    return result if bias is None else result + bias.view(-1, *[1] * axes)


FOR_THE_FIELD: Replacements = {
    functional.layer_norm: layer_norm,
    torch.layer_norm: layer_norm,
    fused_weight_norm: weight_norm,
    functional.embedding: embedding,
    functional.hardsigmoid: hardsigmoid,
}
# The field of a gradient penalty is a second derivative, which these get right by themselves.
FOR_THE_JACOBIAN: Replacements = {
    **FOR_THE_FIELD,
    functional.batch_norm: batch_norm,
    functional.instance_norm: instance_norm,
    **{
        convolve: partial(transposed_convolution, convolve)
        for convolve in (torch.conv_transpose1d, torch.conv_transpose2d, torch.conv_transpose3d)
    },
}
