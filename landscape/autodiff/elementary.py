"""Layers whose own higher derivatives are wrong or missing, in elementary operations.

PyTorch's fused normalisations treat their saved statistics as constants past some order: the first derivative
for weight norm, the second for the others. The Jacobian of a gradient penalty is a third derivative.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from landscape.autodiff.normalisation import batch_norm
from landscape.autodiff.substitution import Rules


def _standardise(x: Tensor, dims: tuple[int, ...], eps: float, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    share = 1 / math.prod(x.shape[dim] for dim in dims)  # the derivative of `mean` would fill a tensor in a slow layout
    centred = x + x.sum(dims, keepdim=True) * -share
    scale = ((centred * centred).sum(dims, keepdim=True) * share + eps).rsqrt()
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
    count = 1 if isinstance(normalized_shape, int) else len(normalized_shape)
    return _standardise(input, tuple(range(-count, 0)), eps, weight, bias)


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
    weight, bias = (None if t is None else t.view(-1, *[1] * (input.ndim - 2)) for t in (weight, bias))
    return _standardise(input, tuple(range(2, input.ndim)), eps, weight, bias) if use_input_stats else NotImplemented


def weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / torch.norm_except_dim(v, 2, dim))


def embedding(*args: Any, **kwargs: Any) -> Any:
    """Sparse gradients cannot be differentiated."""
    return functional.embedding(*args, **kwargs) if kwargs.pop("sparse", False) else NotImplemented


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    result = (input / 6 + 0.5).clamp(0, 1)
    return input.copy_(result) if inplace else result


FIELD_RULES: Rules = {
    functional.layer_norm: layer_norm,
    torch.layer_norm: layer_norm,
    torch._weight_norm: weight_norm,
    functional.embedding: embedding,
    functional.hardsigmoid: hardsigmoid,
}
# The field of a gradient penalty is a second derivative, which the fused BatchNorm gets right, and faster.
JACOBIAN_RULES: Rules = {**FIELD_RULES, functional.batch_norm: batch_norm, functional.instance_norm: instance_norm}
