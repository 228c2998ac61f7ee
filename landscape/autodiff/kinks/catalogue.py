"""Where each of PyTorch's piecewise functions has its kinks.

Each function here takes the arguments of the PyTorch function of its name.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

# SELU's slope is its scale on the right of zero, and its scale times α on the left.
SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


class Kink(NamedTuple):
    """The output's slope along `distance` rises by `jump` where `distance` passes zero.

    Attributes:
        distance: It has the output's shape, or broadcasts to it.
        is_gap: The distance is that between a maximum and its runner-up, so it is never negative.
    """

    distance: Tensor
    jump: float | Tensor
    is_gap: bool = False


def relu(input: Tensor, inplace: bool = False) -> list[Kink]:
    return [Kink(input, 1.0)]


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> list[Kink]:
    return [Kink(input, 1.0 - negative_slope)]


def rrelu(input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, **_: bool) -> list[Kink]:
    return [Kink(input, 1.0 - (lower + upper) / 2)]


def prelu(input: Tensor, weight: Tensor) -> list[Kink]:
    slopes = weight.detach()
    if slopes.numel() > 1:
        slopes = slopes.view(-1, *[1] * (input.ndim - 2))
    return [Kink(input, 1.0 - slopes.squeeze() if slopes.numel() == 1 else 1.0 - slopes)]


def elu(input: Tensor, alpha: float = 1.0, *_: object, **__: object) -> list[Kink]:
    return [] if alpha == 1 else [Kink(input, 1.0 - alpha)]


def selu(input: Tensor, inplace: bool = False) -> list[Kink]:
    return [Kink(input, SELU_SCALE * (1 - SELU_ALPHA))]


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> list[Kink]:
    return [Kink(input - threshold, 1.0)] if value == threshold else []  # otherwise it jumps


def clamp(input: Tensor, min: Any = None, max: Any = None) -> list[Kink]:
    lower = [] if min is None else [Kink(input - min, 1.0)]
    upper = [] if max is None else [Kink(input - max, -1.0)]
    return lower + upper


def clamp_max(input: Tensor, max: Any) -> list[Kink]:
    return clamp(input, max=max)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> list[Kink]:
    return clamp(input, min_val, max_val)


def relu6(input: Tensor, inplace: bool = False) -> list[Kink]:
    return clamp(input, 0.0, 6.0)


def hardsigmoid(input: Tensor, inplace: bool = False) -> list[Kink]:
    return [Kink(input + 3, 1 / 6), Kink(input - 3, -1 / 6)]


def hardswish(input: Tensor, inplace: bool = False) -> list[Kink]:
    return [Kink(input + 3, -1 / 2), Kink(input - 3, -1 / 2)]


def softshrink(input: Tensor, lambd: float = 0.5) -> list[Kink]:
    return [Kink(input + lambd, -1.0), Kink(input - lambd, 1.0)]


def absolute(input: Tensor) -> list[Kink]:
    return [Kink(input, 2.0)]


def maximum(input: Tensor, other: Tensor) -> list[Kink]:
    return [Kink(input - other, 1.0)]


def minimum(input: Tensor, other: Tensor) -> list[Kink]:
    return [Kink(input - other, -1.0)]


def where(condition: Tensor, input: Any, other: Any) -> list[Kink]:
    """A choice that always takes the larger value, or always the smaller, is a rectifier."""
    difference = input - other
    margins = torch.where(condition, difference, -difference)
    if (margins >= 0).all():
        return [Kink(difference, 1.0)]
    return [Kink(difference, -1.0)] if (margins <= 0).all() else []


def multiply(input: Any, other: Any) -> list[Kink]:
    """x * (x > 0)."""
    for mask, values in ((input, other), (other, input)):
        if isinstance(mask, Tensor) and mask.dtype == torch.bool:
            return where(mask, values, 0.0)
    return []


def _runner_up(candidates: Tensor, largest: bool) -> list[Kink]:
    """The kink of a maximum, or a minimum, over the last axis."""
    if candidates.shape[-1] < 2:
        return []
    first, second = candidates.topk(2, largest=largest).values.unbind(-1)
    if largest:
        return [Kink(first - second, 1.0, is_gap=True)]
    return [Kink(second - first, -1.0, is_gap=True)]


def _extreme(largest: bool) -> Callable[..., list[Kink]]:
    def kinks(input: Tensor, dim: Any = (), keepdim: bool = False, other: Any = None) -> list[Kink]:
        other = dim if isinstance(dim, Tensor) else other
        if other is not None:
            return maximum(input, other) if largest else minimum(input, other)
        dims = [dim] if isinstance(dim, int) else list(dim) or list(range(input.ndim))
        if not dims:
            return []
        last = list(range(-len(dims), 0))
        return _runner_up(input.movedim(dims, last).flatten(last[0]), largest)

    return kinks


def _per_axis(value: int | Sequence[int], axes: int) -> list[int]:
    values = [value] if isinstance(value, int) else list(value)
    return values * axes if len(values) == 1 else values


def _max_pool(axes: int) -> Callable[..., list[Kink]]:
    def kinks(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> list[Kink]:
        windows = input
        settings = (kernel_size, stride or kernel_size, padding, dilation)
        by_axis = zip(*(_per_axis(setting, axes) for setting in settings), strict=True)
        for axis, (size, step, pad, spacing) in enumerate(by_axis, start=input.ndim - axes):
            length = input.shape[axis]
            reach = spacing * (size - 1) + 1
            overhang = -(length + 2 * pad - reach) % step if ceil_mode else 0
            if length + 2 * pad + overhang - reach >= length + pad:
                overhang = 0  # the last window would start beyond the input
            if pad or overhang:
                later_axes = [0, 0] * (windows.ndim - 1 - axis)
                sides = [*later_axes, pad, pad + overhang]
                windows = functional.pad(windows, sides, value=-torch.inf)
            windows = windows.unfold(axis, reach, step)[..., ::spacing]
        return _runner_up(windows.flatten(-axes), largest=True)

    return kinks


def _adaptive_max_pool(axes: int) -> Callable[..., list[Kink]]:
    def kinks(input: Tensor, output_size: Any, return_indices: bool = False) -> list[Kink]:
        sides = list(zip(input.shape[-axes:], _per_axis(output_size, axes), strict=True))
        if any(side % (parts or side) for side, parts in sides):
            return []  # windows of uneven size
        return _max_pool(axes)(input, [side // (parts or side) for side, parts in sides])

    return kinks


_RECTIFIERS = (relu, leaky_relu, rrelu, prelu, elu, selu, threshold, softshrink)
_CLAMPS = (clamp, clamp_max, hardtanh, relu6, hardsigmoid, hardswish)
KINKS: dict[str, Callable[..., list[Kink]]] = {
    function.__name__: function
    for function in (*_RECTIFIERS, *_CLAMPS, absolute, maximum, minimum, multiply)
}
KINKS |= {"abs": absolute, "clip": clamp, "clamp_min": clamp, "fmax": maximum, "fmin": minimum}
KINKS |= {"mul": multiply, "rmul": multiply, "where": where}
KINKS |= {"max": _extreme(True), "amax": _extreme(True)}
KINKS |= {"min": _extreme(False), "amin": _extreme(False)}
for _axes in (1, 2, 3):
    for _ending in ("", "_with_indices"):
        KINKS[f"max_pool{_axes}d{_ending}"] = _max_pool(_axes)
        KINKS[f"adaptive_max_pool{_axes}d{_ending}"] = _adaptive_max_pool(_axes)


# Losses and norms that hide a kink inside one call, written out so that it shows.


def _reduced(terms: Tensor, options: dict[str, Any]) -> Any:
    unusual: Iterable[str] = ("size_average", "reduce", "weight")
    if any(options.get(name) is not None for name in unusual):
        return NotImplemented
    reduction = options.get("reduction", "mean")
    if reduction == "none":
        return terms
    return terms.mean() if reduction == "mean" else terms.sum()


def l1_loss(input: Tensor, target: Tensor, **options: Any) -> Any:
    return _reduced((input - target).abs(), options)


def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, **options: Any
) -> Any:
    return _reduced((margin - target * (input1 - input2)).relu(), options)


def hinge_embedding_loss(input: Tensor, target: Tensor, margin: float = 1.0, **options: Any) -> Any:
    terms = (target != -1).to(input) * input + (target != 1).to(input) * (margin - input).relu()
    return _reduced(terms, options)


def vector_norm(x: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, **_: Any) -> Any:
    return x.abs().sum(dim, keepdim) if ord == 1 else NotImplemented


def norm(input: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, **_: Any) -> Any:
    return vector_norm(input, p, dim, keepdim)


WRITTEN_OUT: dict[Callable[..., Any], Callable[..., Any]] = {
    functional.l1_loss: l1_loss,
    functional.margin_ranking_loss: margin_ranking_loss,
    functional.hinge_embedding_loss: hinge_embedding_loss,
    torch.linalg.vector_norm: vector_norm,
    torch.norm: norm,
    Tensor.norm: norm,
    Tensor.where: lambda input, condition, other: torch.where(condition, input, other),
}
