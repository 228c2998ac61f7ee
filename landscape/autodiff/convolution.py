"""2-D convolutions whose derivatives of every order use three fast kernels.

A convolution is a form that is linear in each of an image x, a weight w and a feature map y. Given any
two, a kernel returns the gradient for the third; the derivatives of each kernel are the other two.
PyTorch's own second derivative takes slower routes, and computes terms that nobody asked for.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

IMAGE, WEIGHT, FEATURES = range(3)
WIDE = 64  # the shortest side of a matrix for which the choice of kernel matters


class Geometry(NamedTuple):
    image: tuple[int, ...]
    weight: tuple[int, ...]
    stride: tuple[int, int]
    padding: tuple[int, int]

    @property
    def dense(self) -> bool:
        """The kernel covers the whole image, as in a DCGAN's first and last layers: a linear layer."""
        return self.padding == (0, 0) and self.image[2:] == self.weight[2:]


def channels_last(x: Tensor) -> Tensor:
    """With one channel a tensor fits both layouts, and only these strides select the fast kernels."""
    return _from_rows(_rows(x).contiguous(), x.shape)


def _rows(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).reshape(len(x), -1)


def _from_rows(rows: Tensor, shape: tuple[int, ...]) -> Tensor:
    return rows.view(shape[0], shape[2], shape[3], shape[1]).permute(0, 3, 1, 2)


def _inner(a: Tensor, b: Tensor) -> Tensor:
    """a·bᵀ. `matmul` goes to MKL, which leaves the widest instructions of AMD's processors unused."""
    large = min(len(a), *b.shape) >= WIDE and a.numel() * len(b) >= 2**22
    cheap = a.is_contiguous() or a.shape[1] <= 1024  # oneDNN copies a transposed operand
    if large and cheap and a.is_cpu and a.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        return torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], "")
    return a @ b.T


def _features(x: Tensor, w: Tensor, form: Geometry) -> Tensor:
    if form.dense:
        return _inner(_rows(x), _rows(w))[:, :, None, None]
    return functional.conv2d(channels_last(x), channels_last(w), None, form.stride, form.padding)


def _image(w: Tensor, y: Tensor, form: Geometry) -> Tensor:
    if form.dense:
        return _from_rows(_inner(y.flatten(1), _rows(w).T), form.image)
    if y.is_cpu and form.image[1] == 1:  # oneDNN takes five times as long for one channel
        patches = torch.bmm(w.flatten(1).T.expand(len(y), -1, -1), y.flatten(2))
        return functional.fold(patches, form.image[2:], form.weight[2:], 1, form.padding, form.stride)
    extra = [(form.image[2 + i] + 2 * form.padding[i] - form.weight[2 + i]) % form.stride[i] for i in (0, 1)]
    return functional.conv_transpose2d(channels_last(y), channels_last(w), None, form.stride, form.padding, extra)


def _weight(x: Tensor, y: Tensor, form: Geometry) -> Tensor:
    if form.dense:
        return _from_rows(_inner(y.flatten(1).T, _rows(x).T), form.weight)
    return conv2d_weight(channels_last(x), form.weight, channels_last(y), form.stride, form.padding)


_KERNELS = {IMAGE: _image, WEIGHT: _weight, FEATURES: _features}


class _Contract(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Tensor, missing: int, form: Geometry) -> Tensor:
        ctx.save_for_backward(first, second)
        ctx.missing, ctx.form = missing, form
        ctx.set_materialize_grads(False)
        return _KERNELS[missing](first, second, form).data  # not marked as a view, so it may be changed in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        roles = [role for role in _KERNELS if role != ctx.missing]
        known = dict(zip(roles, ctx.saved_tensors, strict=True)) | {ctx.missing: grad}
        grads = [
            contract(role, known, ctx.form) if grad is not None and is_awaited(node) else None
            for role, (node, _) in zip(roles, ctx.next_functions, strict=True)
        ]
        return *grads, None, None


def is_awaited(node: Any) -> bool:
    """Whether the running backward pass wants the gradient that would go to `node`."""
    return node is not None and torch._C._will_engine_execute_node(node)


def non_leaf(x: Tensor) -> Tensor:
    """`x` in a form that `is_awaited` can be asked about."""
    return x.view_as(x) if x.requires_grad and x.is_leaf else x


def contract(missing: int, known: dict[int, Any], form: Geometry) -> Tensor:
    first, second = (known[role] for role in _KERNELS if role != missing)
    if not torch.is_grad_enabled():
        return _KERNELS[missing](first, second, form)
    return _Contract.apply(non_leaf(first), non_leaf(second), missing, form)


def _pair(value: Any) -> tuple[int, int]:
    values = [value] if isinstance(value, int) else value
    return values[0], values[-1]


def _ordinary(x: Tensor, padding: Any, dilation: Any, groups: int) -> bool:
    autocast = torch.is_autocast_enabled(x.device.type)
    plain = groups == 1 and _pair(dilation) == (1, 1) and not isinstance(padding, str)
    return x.ndim == 4 and len(x) > 0 and plain and not autocast


def _with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y.add_(bias.view(-1, 1, 1))


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    if not _ordinary(input, padding, dilation, groups):
        return NotImplemented
    form = Geometry(input.shape, weight.shape, _pair(stride), _pair(padding))
    return _with_bias(contract(FEATURES, {IMAGE: input, WEIGHT: weight}, form), bias)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Any:
    if not _ordinary(input, padding, dilation, groups):
        return NotImplemented
    stride, padding, extra = _pair(stride), _pair(padding), _pair(output_padding)
    sides = ((input.shape[2 + i] - 1) * stride[i] - 2 * padding[i] + weight.shape[2 + i] + extra[i] for i in (0, 1))
    form = Geometry((len(input), weight.shape[1], *sides), weight.shape, stride, padding)
    return _with_bias(contract(IMAGE, {WEIGHT: weight, FEATURES: input}, form), bias)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    if input.ndim != 2 or weight.ndim != 2 or min(weight.shape) < WIDE or not input.is_cpu:
        return NotImplemented
    y = conv2d(input[:, :, None, None], weight[:, :, None, None], bias)
    return y if y is NotImplemented else y.flatten(1)
