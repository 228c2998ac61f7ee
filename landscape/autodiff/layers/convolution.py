"""2-D convolutions whose derivatives of every order use three fast kernels.

A convolution is a form that is linear in each of an image x, a weight w and a feature map y. Given
any two, a kernel returns the gradient for the third; the derivatives of each kernel are the other
two. PyTorch's own second derivative takes slower routes, and computes terms that nobody asked for.
"""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from landscape.torch_internals import is_awaited

Size = int | Sequence[int]


class Role(Enum):
    IMAGE = "image"
    WEIGHT = "weight"
    FEATURES = "features"

    def others(self) -> list["Role"]:
        return [role for role in Role if role is not self]


class Geometry(NamedTuple):
    image: tuple[int, ...]
    weight: tuple[int, ...]
    stride: tuple[int, int]
    padding: tuple[int, int]

    @property
    def is_dense(self) -> bool:
        """The kernel covers the whole image, as in a DCGAN's outer layers: it is a linear layer."""
        return self.padding == (0, 0) and self.image[2:] == self.weight[2:]

    @property
    def unreached(self) -> list[int]:
        """The rows and columns at the image's far edge that no stride reaches."""
        sides = zip(self.image[2:], self.padding, self.weight[2:], self.stride, strict=True)
        return [(side + 2 * padding - kernel) % stride for side, padding, kernel, stride in sides]


def channels_last(x: Tensor) -> Tensor:
    """With one channel a tensor fits both layouts, and only these strides select fast kernels."""
    return _from_rows(_as_rows(x).contiguous(), x.shape)


def _as_rows(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).reshape(len(x), -1)


def _from_rows(rows: Tensor, shape: tuple[int, ...]) -> Tensor:
    count, channels, height, width = shape
    return rows.view(count, height, width, channels).permute(0, 3, 1, 2)


def _features(image: Tensor, weight: Tensor, form: Geometry) -> Tensor:
    if form.is_dense:
        return (_as_rows(image) @ _as_rows(weight).T)[:, :, None, None]
    return functional.conv2d(
        channels_last(image), channels_last(weight), None, form.stride, form.padding
    )


def _image(weight: Tensor, features: Tensor, form: Geometry) -> Tensor:
    if form.is_dense:
        return _from_rows(features.flatten(1) @ _as_rows(weight), form.image)
    if features.is_cpu and form.image[1] == 1:  # oneDNN takes five times as long for one channel
        patches = torch.bmm(weight.flatten(1).T.expand(len(features), -1, -1), features.flatten(2))
        return functional.fold(
            patches, form.image[2:], form.weight[2:], 1, form.padding, form.stride
        )
    return functional.conv_transpose2d(
        channels_last(features),
        channels_last(weight),
        stride=form.stride,
        padding=form.padding,
        output_padding=form.unreached,
    )


def _weight(image: Tensor, features: Tensor, form: Geometry) -> Tensor:
    if form.is_dense:
        return _from_rows(features.flatten(1).T @ _as_rows(image), form.weight)
    return conv2d_weight(
        channels_last(image), form.weight, channels_last(features), form.stride, form.padding
    )


_KERNELS = {Role.IMAGE: _image, Role.WEIGHT: _weight, Role.FEATURES: _features}


class _Contract(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Tensor, missing: Role, form: Geometry) -> Tensor:
        ctx.save_for_backward(first, second)
        ctx.missing = missing
        ctx.form = form
        ctx.set_materialize_grads(False)
        result = _KERNELS[missing](first, second, form)
        return result.data  # not marked as a view, so it may be changed in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return None, None, None, None
        roles = ctx.missing.others()
        known = dict(zip(roles, ctx.saved_tensors, strict=True))
        known[ctx.missing] = grad
        grads = []
        for role, (node, _) in zip(roles, ctx.next_functions, strict=True):
            grads.append(contract(role, known, ctx.form) if is_awaited(node) else None)
        return *grads, None, None


def _non_leaf(x: Tensor) -> Tensor:
    """`x` in a form that `is_awaited` can be asked about."""
    return x.view_as(x) if x.requires_grad and x.is_leaf else x


def contract(missing: Role, known: Mapping[Role, Tensor], form: Geometry) -> Tensor:
    """The gradient of the form for the `missing` role, given the other two."""
    first, second = (known[role] for role in missing.others())
    if not torch.is_grad_enabled():
        return _KERNELS[missing](first, second, form)
    return _Contract.apply(_non_leaf(first), _non_leaf(second), missing, form)


def _pair(value: Size) -> tuple[int, int]:
    values = [value] if isinstance(value, int) else value
    return values[0], values[-1]


def _is_ordinary(x: Tensor, padding: Size | str, dilation: Size, groups: int) -> bool:
    is_plain = groups == 1 and _pair(dilation) == (1, 1) and not isinstance(padding, str)
    is_batch = x.ndim == 4 and len(x) > 0
    return is_plain and is_batch


def _with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y.add_(bias.view(-1, 1, 1))


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Any:
    if not _is_ordinary(input, padding, dilation, groups):
        return NotImplemented
    form = Geometry(input.shape, weight.shape, _pair(stride), _pair(padding))
    return _with_bias(contract(Role.FEATURES, {Role.IMAGE: input, Role.WEIGHT: weight}, form), bias)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Any:
    if not _is_ordinary(input, padding, dilation, groups):
        return NotImplemented
    stride, padding, extra = _pair(stride), _pair(padding), _pair(output_padding)
    sides = []
    for axis in (0, 1):
        reach = (input.shape[2 + axis] - 1) * stride[axis] + weight.shape[2 + axis]
        sides.append(reach - 2 * padding[axis] + extra[axis])
    form = Geometry((len(input), weight.shape[1], *sides), weight.shape, stride, padding)
    return _with_bias(contract(Role.IMAGE, {Role.WEIGHT: weight, Role.FEATURES: input}, form), bias)
