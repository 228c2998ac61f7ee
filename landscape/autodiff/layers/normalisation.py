"""BatchNorm whose derivatives of every order are right, in few passes over the feature maps.

With z the standardised input and r the reciprocal deviation, every derivative is a sum of feature
maps with one coefficient for each channel. The sums behind those coefficients use `Tensor.sum`.
PyTorch's channels-last BatchNorm adds up in one running float32 instead, and is 1% off on images
with a constant background.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor


def _channel_sum(x: Tensor) -> Tensor:
    return x.sum((0, *range(2, x.ndim)), keepdim=True)


def _per_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.view(1, -1, *[1] * (like.ndim - 2))


def _count(x: Tensor) -> int:
    """How many values each channel has."""
    return x.numel() // x.shape[1]


class _Normalise(torch.autograd.Function):
    """weight·z + bias; z and r, through which higher derivatives reach the input; and the mean."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float
    ) -> tuple[Tensor, ...]:
        mean = _channel_sum(x) / _count(x)
        z = x - mean
        output = z * z
        variance = _channel_sum(output) / _count(x)
        r = (variance + eps).rsqrt()
        z.mul_(r)
        ctx.save_for_backward(z, r, weight)
        ctx.mark_non_differentiable(mean, variance)
        ctx.set_materialize_grads(False)
        return output.copy_(z).mul_(weight).add_(bias), z, r, mean, variance

    @staticmethod
    def backward(
        ctx: Any, grad: Tensor | None, z_grad: Tensor | None, r_grad: Tensor | None, *_: None
    ) -> tuple[Tensor | None, ...]:
        z, r, weight = ctx.saved_tensors
        # r = (variance + ε)^(−1/2), so its gradient reaches the input along z.
        along_z = torch.zeros_like(r) if r_grad is None else -r_grad * r * r / _count(z)
        project = _Project.apply if torch.is_grad_enabled() else _project
        if z_grad is None:
            upstream = torch.zeros_like(z) if grad is None else grad
            x_grad, bias_grad, weight_grad = project(upstream, z, r * weight, along_z)
            return x_grad, weight_grad, bias_grad, None
        if grad is None:
            return project(z_grad, z, r, along_z)[0], None, None, None
        x_grad = project(z_grad.addcmul(grad, weight), z, r, along_z)[0]
        return x_grad, _channel_sum(grad * z), _channel_sum(grad), None


class _Projection(NamedTuple):
    result: Tensor  # scale·(g − mean(g) − z·mean(gz)) + along_z·z
    total: Tensor  # Σg
    moment: Tensor  # Σgz


def _project(g: Tensor, z: Tensor, scale: Tensor, along_z: Tensor) -> _Projection:
    total = _channel_sum(g)
    moment = _channel_sum(g * z)
    mean_scale = scale / _count(z)
    result = _combine(g, scale, z, along_z - mean_scale * moment).sub_(mean_scale * total)
    return _Projection(result, total, moment)


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, ...]:
        projection = _project(*inputs)
        ctx.save_for_backward(*inputs, projection.total, projection.moment)
        return tuple(projection)

    @staticmethod
    def backward(
        ctx: Any, a: Tensor, total_grad: Tensor, moment_grad: Tensor
    ) -> tuple[Tensor, ...]:
        g, z, scale, along_z, total, moment = ctx.saved_tensors
        a_total = _channel_sum(a)
        a_moment = _channel_sum(a * z)
        mean_scale = scale / _count(z)
        through_moment = moment_grad - mean_scale * a_moment
        g_grad = _combine(a, scale, z, through_moment).add_(total_grad - mean_scale * a_total)
        z_grad = _combine(a, along_z - mean_scale * moment, g, through_moment)
        scale_grad = _channel_sum(a * g) - (a_total * total + a_moment * moment) / _count(z)
        return g_grad, z_grad, scale_grad, a_moment


def _combine(first: Tensor, first_scale: Tensor, second: Tensor, second_scale: Tensor) -> Tensor:
    return (first * first_scale).addcmul_(second, second_scale)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    is_half = input.itemsize < 4
    if not training or is_half or _count(input) < 2:
        return NotImplemented
    weight = input.new_ones(input.shape[1]) if weight is None else weight
    bias = input.new_zeros(input.shape[1]) if bias is None else bias
    output, _, _, mean, variance = _Normalise.apply(
        input, _per_channel(weight, input), _per_channel(bias, input), eps
    )
    if running_mean is not None and running_var is not None:
        unbiased = variance * (_count(input) / (_count(input) - 1))
        running_mean.data.lerp_(mean.flatten(), momentum)
        running_var.data.lerp_(unbiased.flatten(), momentum)
    return output
