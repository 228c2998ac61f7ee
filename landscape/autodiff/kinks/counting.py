"""Putting the kinks back into the Jacobian.

A rectifier's slope is a step function of its input, so its second derivative is a spike at zero.
Averaged over the data, the spike is worth the density of inputs at zero, which a narrow kernel
estimates. Each kink adds a term to the gradient whose value is zero, so the field is unchanged, and
whose derivative is the upstream gradient times that kernel.
"""

from typing import Any

import torch
from torch import Tensor

from landscape.autodiff.calls import Args, Function, Interceptor, Kwargs, name_of, writes_in_place
from landscape.autodiff.kinks.catalogue import KINKS, WRITTEN_OUT, Kink
from landscape.autodiff.stop_gradients import Gates
from landscape.torch_internals import inside_custom_function

# The triangular kernel's half-width, in standard deviations of the channel. benchmarks/kinks.py
# compares widths with the measured response, and docs/methods.md has its figures.
KERNEL_WIDTH = 0.15
FEWEST_VALUES = 8  # a channel with fewer borrows the spread of its whole layer


class CountKinks(Interceptor):
    """Adds the kinks of the code inside to the graph. They take effect when `gates` open."""

    def __init__(self, gates: Gates) -> None:
        super().__init__()
        self.gates = gates
        self.found = False

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> Any:
        if inside_custom_function() or not torch.is_grad_enabled() or kwargs.get("out") is not None:
            return function(*args, **kwargs)
        if function in WRITTEN_OUT:
            with self:
                result = WRITTEN_OUT[function](*args, **kwargs)
            return function(*args, **kwargs) if result is NotImplemented else result
        list_kinks = KINKS.get(name_of(function).strip("_"))
        inputs = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
        # A kink in a parameter itself, as in an L1 penalty, does not vary with the data.
        if list_kinks is None or all(tensor.grad_fn is None for tensor in inputs):
            return function(*args, **kwargs)

        kinks = list_kinks(*args, **kwargs)
        if not kinks:
            return function(*args, **kwargs)
        self.found = True
        crossings = [(_Handle.apply(kink.distance), kernel_weights(kink)) for kink in kinks]
        result = function(*args, **kwargs)
        in_place = writes_in_place(function, kwargs) or (bool(args) and result is args[0])
        values = result[0] if isinstance(result, tuple) else result
        for handle, weights in crossings:
            values = _Kinked.apply(values, handle, weights, self.gates, in_place)
        if not isinstance(result, tuple):
            return values
        return type(result)((values, *result[1:]))


@torch.no_grad()
def kernel_weights(kink: Kink) -> Tensor:
    """The jump times the kernel, at each element's distance from the kink."""
    distance = torch.atleast_1d(kink.distance.detach())
    axes = [axis for axis in range(distance.ndim) if axis != 1]
    if distance.ndim > 1 and distance.numel() < FEWEST_VALUES * distance.shape[1]:
        axes = list(range(distance.ndim))
    if distance.numel() < FEWEST_VALUES:
        return torch.zeros_like(kink.distance)

    if kink.is_gap:
        # A gap is the size of a difference that could have either sign. Padding has no runner-up.
        spread = distance.nan_to_num(posinf=0).square().mean(axes, keepdim=True).sqrt()
        is_crossed = spread > 0
    else:
        centred = distance - distance.mean(axes, keepdim=True)
        spread = centred.square_().mean(axes, keepdim=True).sqrt()
        # Values that only pile up beside a kink, as above a guard against log(0), never cross it.
        is_crossed = (distance.amin(axes, True) <= 0) & (distance.amax(axes, True) > 0)
    inverse_width = torch.where(is_crossed, 1 / (KERNEL_WIDTH * spread), 0).nan_to_num(posinf=0)
    triangle = distance.abs().mul_(-inverse_width).add_(1).nan_to_num_(nan=0).clamp_(min=0)
    return triangle.mul_(inverse_width * kink.jump)


class _Handle(torch.autograd.Function):
    """Stands for a tensor in the graph. It takes no memory, and outlasts an in-place change."""

    @staticmethod
    def forward(ctx: Any, distance: Tensor) -> Tensor:
        ctx.set_materialize_grads(False)
        return distance.new_zeros(()).expand(distance.shape)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Tensor | None:
        return grad


class _Kinked(torch.autograd.Function):
    """The identity on a function's output. Its gradient sends a `_Spike` to the kink's distance."""

    @staticmethod
    def forward(
        ctx: Any, output: Tensor, handle: Tensor, weights: Tensor, gates: Gates, in_place: bool
    ) -> Tensor:
        ctx.save_for_backward(handle, weights)
        ctx.gates = gates
        ctx.set_materialize_grads(False)
        if in_place:
            ctx.mark_dirty(output)
            return output
        return output.data

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None or ctx.gates.open:
            return grad, None, None, None, None
        handle, weights = ctx.saved_tensors
        if grad.numel() == handle.numel():  # a maximum may have kept its axis
            spike = _Spike.apply(grad.reshape(handle.shape), handle, weights, ctx.gates)
        else:
            spike = _Spike.apply(grad.sum_to_size(handle.shape), handle, weights, ctx.gates)
        return grad, spike, None, None, None


class _Spike(torch.autograd.Function):
    """Zero, with the derivative upstream·weights along the kink's distance.

    It stands for upstream·(step − step): the step function's dependence on the distance, without
    its value. So it is linear in `upstream`, as a gradient penalty's second backward pass needs.
    """

    @staticmethod
    def forward(
        ctx: Any, upstream: Tensor, handle: Tensor, weights: Tensor, gates: Gates
    ) -> Tensor:
        curvature = weights * upstream
        ctx.save_for_backward(handle, weights, curvature)
        ctx.gates = gates
        ctx.set_materialize_grads(False)
        return torch.zeros_like(curvature)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return None, None, None, None
        handle, weights, curvature = ctx.saved_tensors
        if ctx.gates.open:
            return None, curvature * grad, None, None
        return _Spike.apply(grad, handle, weights, ctx.gates), None, None, None
