"""Swapping PyTorch functions for equivalents while the user's code runs."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from landscape.game.batches import map_tensors, tensors_in

Rules = Mapping[Callable[..., Any], Callable[..., Any]]


def writes_in_place(func: Any, kwargs: Mapping[str, Any]) -> bool:
    name = getattr(func, "__name__", "")
    assigning = name in ("__setitem__", "__set__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__")
    return assigning or (name.endswith("_") and not name.endswith("__")) or bool(kwargs.get("inplace"))


class Substitute(TorchFunctionMode):
    """Calls `rules[func]` in place of `func`. A rule declines a call by returning NotImplemented."""

    def __init__(self, rules: Rules) -> None:
        super().__init__()
        self.rules = rules

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (rule := self.rules.get(func)) and (result := rule(*args, **kwargs)) is not NotImplemented:
            return result
        return func(*args, **kwargs)


class Promote(TorchFunctionMode):
    """Lets code written for one dtype and device run on weights of another.

    Constants that the code brings along are converted when they meet a converted tensor, and casts
    back down are skipped.
    """

    _CASTS = frozenset({Tensor.float, Tensor.half, Tensor.bfloat16, Tensor.to, Tensor.type, Tensor.type_as})

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.device, self.dtype = device, dtype

    def _converted(self, tensor: Tensor) -> bool:
        return tensor.device == self.device and (tensor.dtype == self.dtype or not tensor.is_floating_point())

    def _convert(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, self.dtype if tensor.is_floating_point() else None)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in self._CASTS:
            result = func(*args, **kwargs)
            floats = isinstance(result, Tensor) and result.is_floating_point() and args[0].is_floating_point()
            return args[0] if floats and self._converted(args[0]) and result.itemsize < args[0].itemsize else result
        states = {self._converted(t) for t in tensors_in((args, kwargs))}
        if len(states) == 2 and func is not torch.autograd.grad and kwargs.get("out") is None:
            kept = int(writes_in_place(func, kwargs))
            args = (*args[:kept], *map_tensors(self._convert, args[kept:]))
            kwargs = map_tensors(self._convert, kwargs)
        return func(*args, **kwargs)
