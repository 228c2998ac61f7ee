"""The allow-list: the only calls that a recording's file can name, and their arguments as JSON."""

import functools
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from landscape.autodiff.calls import Function
from landscape.autodiff.stop_gradients import PROPERTIES
from landscape.autodiff.tape.tape import Call, Ref
from landscape.torch_internals import fused_weight_norm

_NAMESPACES = {
    "torch": torch,
    "Tensor": Tensor,
    "functional": functional,
    "linalg": torch.linalg,
    "fft": torch.fft,
    "special": torch.special,
}
_OPERATORS = "add sub mul truediv div floordiv mod pow matmul and or xor lshift rshift"
_OTHER_METHODS = (
    "__getitem__ __setitem__ __neg__ __pos__ __abs__ __invert__ __eq__ __ne__ __lt__ __le__ __gt__ "
    "__ge__ bool byte char short int long new new_empty new_full new_ones new_tensor new_zeros "
    "unflatten"
)
_OTHER_FUNCTIONS = "tensor as_tensor normal rand_like randn_like randint_like"
_OTHER_LAYERS = "hardsigmoid hardswish upsample upsample_nearest upsample_bilinear"
# These reach memory, files or a backend directly, and no network needs them.
_REFUSED = (
    *("set", "resize", "as_strided", "storage", "share_memory", "record_stream", "pin_memory"),
    *("backward", "from_file", "data", "unsafe", "native", "batch_norm_", "sparse", "to_sparse"),
    *("cudnn", "miopen", "mkldnn", "to_mkldnn", "fbgemm", "quantize", "dequantize", "q_", "fused"),
)
_ENUMERATIONS = (torch.dtype, torch.layout, torch.memory_format)


def _allowed() -> Iterator[tuple[str, Function]]:
    """Functions that PyTorch lists as taking tensors, and that are kernels or layers."""
    on_tensors = {
        f for group in torch.overrides.get_overridable_functions().values() for f in group
    }
    for prefix, namespace in _NAMESPACES.items():
        names = dir(namespace) if namespace is Tensor else vars(namespace)
        for name in names:
            function = getattr(namespace, name)
            if name.startswith(("_", *_REFUSED)) or not callable(function):
                continue
            is_layer = namespace not in (torch, Tensor)
            out_of_place = getattr(namespace, name.removesuffix("_"), function)
            takes_tensors = function in on_tensors or out_of_place in on_tensors
            if takes_tensors and (is_layer or hasattr(torch.ops.aten, name)):
                yield f"{prefix}.{name}", function
    operators = [f"__{form}{name}__" for name in _OPERATORS.split() for form in ("", "r", "i")]
    others = {
        "Tensor": [*operators, *_OTHER_METHODS.split()],
        "torch": _OTHER_FUNCTIONS.split(),
        "functional": _OTHER_LAYERS.split(),
    }
    for prefix, names in others.items():
        for name in names:
            if hasattr(_NAMESPACES[prefix], name):
                yield f"{prefix}.{name}", getattr(_NAMESPACES[prefix], name)
    for name in ("T", "mT", "real", "imag"):
        yield f"Tensor.{name}", getattr(PROPERTIES, name).__get__
    yield "autograd.grad", torch.autograd.grad
    yield "torch.weight_norm", fused_weight_norm


@functools.cache
def operations() -> dict[str, Function]:
    return dict(_allowed())


@functools.cache
def operation_names() -> dict[Function, str]:
    return {function: name for name, function in reversed(operations().items())}


def encode(value: Any) -> Any:
    """An argument as JSON. It raises TypeError for anything but plain data."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, bool | str | float):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, Ref):
        return {"tensor": value.number}
    if isinstance(value, list | range):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [encode(item) for item in value]}
    if isinstance(value, slice):
        return {"slice": encode([value.start, value.stop, value.step])}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, torch.device):
        return {"device": value.type}
    if isinstance(value, _ENUMERATIONS):
        return {"torch": str(value).removeprefix("torch.")}
    if value is Ellipsis:
        return {"ellipsis": True}
    raise TypeError(f"an argument of the type {type(value).__name__}")


def decode(value: Any) -> Any:
    match value:
        case {"tensor": int(number)}:
            return Ref(number)
        case {"tuple": list(items)}:
            return tuple(decode(items))
        case {"slice": list(items)}:
            return slice(*decode(items))
        case {"complex": [real, imaginary]}:
            return complex(real, imaginary)
        case {"device": str()}:
            return torch.device("cpu")  # a replay puts its own device in the place of any
        case {"torch": str(name)} if isinstance(vars(torch).get(name), _ENUMERATIONS):
            return vars(torch)[name]
        case {"ellipsis": True}:
            return ...
        case list():
            return [decode(item) for item in value]
        case dict():
            raise ValueError(f"unknown argument {value}")
    return value


def has_plain_arguments(call: Call) -> bool:
    try:
        encode([*call.args, *call.kwargs.values()])
    except TypeError:
        return False
    return True
