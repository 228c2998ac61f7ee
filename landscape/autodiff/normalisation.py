"""BatchNorm whose derivatives of every order are right, and whose second takes few passes over the feature maps.

With z the standardised input and r the reciprocal deviation, every derivative is a sum of feature maps with
one coefficient for each channel. The coefficients come from sums of products, which one fused kernel gives.
"""

from typing import Any

import torch
from torch import Tensor


def _sums(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Σa and Σab for each channel, shaped to broadcast."""
    if torch.is_grad_enabled():
        dims = (0, *range(2, a.ndim))
        return a.sum(dims, keepdim=True), (a * b).sum(dims, keepdim=True)
    ones, wanted = b.new_ones(b.shape[1]), [False, True, True]
    found = torch.ops.aten.native_batch_norm_backward(a, b, ones, None, None, 0 * ones, ones, True, 0.0, wanted)
    return _per_channel(found[2], b), _per_channel(found[1], b)


def _per_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.view(1, -1, *[1] * (like.ndim - 2))


class _Normalise(torch.autograd.Function):
    """weight·z + bias, and z and r, through which higher derivatives come back to the input."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Any:
        z, _, r = torch.native_batch_norm(x, None, None, None, None, True, 0.0, eps)
        r = _per_channel(r, x).clone()
        ctx.save_for_backward(z, r, weight)
        ctx.set_materialize_grads(False)
        return (z * weight).add_(bias), z, r

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, z_grad: Tensor | None, r_grad: Tensor | None) -> Any:
        z, r, weight = ctx.saved_tensors
        along = torch.zeros_like(r) if r_grad is None else -r_grad * r * r * (z.shape[1] / z.numel())
        project = _Project.apply if torch.is_grad_enabled() else _project
        if z_grad is None:
            x_grad, total, moment = project(torch.zeros_like(z) if grad is None else grad, z, r * weight, along)
        elif grad is None:
            return project(z_grad, z, r, along)[0], None, None, None
        else:
            x_grad, (total, moment) = project(z_grad.addcmul(grad, weight), z, r, along)[0], _sums(grad, z)
        return x_grad, moment, total, None


def _project(g: Tensor, z: Tensor, scale: Tensor, along: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """scale·(g − mean(g) − z·mean(gz)) + along·z, and Σg and Σgz."""
    (total, moment), share = _sums(g, z), z.shape[1] / z.numel()
    return _blend(g, scale, z, along - share * scale * moment, -share * scale * total), total.clone(), moment.clone()


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Any:
        outputs = _project(*inputs)
        ctx.save_for_backward(*inputs, *outputs[1:])
        return outputs

    @staticmethod
    def backward(ctx: Any, a: Tensor, total_grad: Tensor, moment_grad: Tensor) -> Any:
        g, z, scale, along, total, moment = ctx.saved_tensors
        (a_total, a_moment), share = _sums(a, z), z.shape[1] / z.numel()
        both = moment_grad - share * scale * a_moment
        return (
            _blend(a, scale, z, both, total_grad - share * scale * a_total),
            _blend(a, along - share * scale * moment, g, both),
            _sums(a, g)[1] - share * (a_total * total + a_moment * moment),
            a_moment,
        )


def _blend(first: Tensor, p: Tensor, second: Tensor, q: Tensor, constant: Tensor | None = None) -> Tensor:
    return (first * p if constant is None else torch.addcmul(constant, first, p)).addcmul_(second, q)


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
    if not training:
        return NotImplemented
    ones = input.new_ones(input.shape[1])
    weight, bias = ones if weight is None else weight, 0 * ones if bias is None else bias
    return _Normalise.apply(input, _per_channel(weight, input), _per_channel(bias, input), eps)[0]
