"""Letting code that was written for the CPU, or for half precision, run on a game's device."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from landscape.autodiff.calls import (
    Args,
    Function,
    Interceptor,
    Kwargs,
    map_tensor_arguments,
    tensor_arguments,
    writes_in_place,
)

_CASTS = {Tensor.float, Tensor.half, Tensor.bfloat16, Tensor.to, Tensor.type, Tensor.type_as}


class Conversions(Interceptor):
    """Converts a tensor of the code's own when it meets one that is on `device` and in `dtype`.

    Casts to fewer digits than `dtype` are skipped. Without a `dtype`, precision is left alone.
    """

    def __init__(self, device: torch.device, dtype: torch.dtype | None = None) -> None:
        super().__init__()
        self.device = device
        self.dtype = dtype

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> Any:
        return self.call_converted(function, args, kwargs, list(tensor_arguments((args, kwargs))))

    def call_converted(
        self, function: Function, args: Args, kwargs: Kwargs, tensors: Sequence[Tensor]
    ) -> Any:
        if function in _CASTS:
            result = function(*args, **kwargs)
            is_narrowed = isinstance(result, Tensor) and self._is_narrow(result)
            return self._convert(args[0]) if is_narrowed and args[0].is_floating_point() else result
        is_mixed = len(tensors) > 1 and len({self._fits(tensor) for tensor in tensors}) == 2
        if not is_mixed or kwargs.get("out") is not None:
            return function(*args, **kwargs)
        if function is torch.autograd.grad:  # its inputs must stay the tensors that they are
            seeds = map_tensor_arguments(self._convert, kwargs.get("grad_outputs"))
            return function(*args, **kwargs | {"grad_outputs": seeds})
        if writes_in_place(function, kwargs) and isinstance(args[0], Tensor):
            target = args[0]
            sources, kwargs = map_tensor_arguments(
                lambda tensor: self._convert(tensor).to(target.device), (args[1:], kwargs)
            )
            return function(target, *sources, **kwargs)
        args, kwargs = map_tensor_arguments(self._convert, (args, kwargs))
        return function(*args, **kwargs)

    def _is_narrow(self, tensor: Tensor) -> bool:
        dtype = tensor.dtype
        return bool(self.dtype and dtype.is_floating_point and dtype.itemsize < self.dtype.itemsize)

    def _fits(self, tensor: Tensor) -> bool:
        return not self._is_narrow(tensor) and tensor.device == self.device

    def _convert(self, tensor: Tensor) -> Tensor:
        if self._fits(tensor):
            return tensor
        return tensor.to(self.device, self.dtype if self._is_narrow(tensor) else None)
