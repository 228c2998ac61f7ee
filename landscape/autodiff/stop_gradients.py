"""Stop-gradients that hold in the field and give way in its Jacobian.

`fake.detach()` tells training which terms to leave out of a gradient. The gradient that remains
still changes when the generator does, and that change is the rotation. So every way of cutting the
graph becomes a gate: an identity that passes nothing while the field is computed, and everything
afterwards.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from landscape.autodiff.calls import (
    Args,
    Function,
    Interceptor,
    Kwargs,
    map_tensor_arguments,
    name_of,
    tensor_arguments,
    writes_in_place,
)
from landscape.torch_internals import inside_custom_function

PROPERTIES: Any = Tensor  # a mode sees a property as its descriptor's `__get__` or `__set__`
_CUTS = {Tensor.detach, torch.detach, PROPERTIES.data.__get__}
_SWITCHES = {Tensor.requires_grad_, PROPERTIES.requires_grad.__set__}
_EXPORTS = {Tensor.numpy, Tensor.__array__, Tensor.__float__, Tensor.item}
_TRANSPOSES = {PROPERTIES.T.__get__, PROPERTIES.mT.__get__}


class Gates:
    """Whether the gates of one graph let gradients through."""

    def __init__(self) -> None:
        self.open = False

    def __call__(self, x: Tensor) -> Tensor:
        with torch.enable_grad():
            return _Gate.apply(x, self) if x.requires_grad else x.detach()


class _Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gates: Gates) -> Tensor:
        ctx.gates = gates
        ctx.set_materialize_grads(False)
        return x.data  # not marked as a view, so it may be changed in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, None]:
        return grad if ctx.gates.open else None, None


class CutsAsGates(Interceptor):
    """Turns each stop-gradient into one of `gates`."""

    def __init__(self, gates: Gates) -> None:
        super().__init__()
        self.gates = gates
        self._overwritten: dict[int, Tensor] = {}  # buffers that took values from the graph

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> Any:
        if inside_custom_function():
            return function(*args, **kwargs)
        if function in _CUTS and args:
            return self.gates(args[0])
        if function in _SWITCHES and args[0].requires_grad:
            return args[0] if function is Tensor.requires_grad_ else None
        if function in _EXPORTS:
            return function(args[0].detach(), *args[1:], **kwargs)
        if function is torch.autograd.grad and not kwargs.get("create_graph"):
            kept: Kwargs = kwargs | {"create_graph": True, "retain_graph": True}
            return map_tensor_arguments(self.gates, function(*args, **kept))
        if function is functional.gumbel_softmax and kwargs.get("hard"):
            return self._hard_gumbel_softmax(args, kwargs)
        if function is functional.embedding and kwargs.get("padding_idx") is not None:
            return self._padded_embedding(args, kwargs)
        if function is torch.tensor and args and getattr(args[0], "requires_grad", False):
            return self.gates(args[0]).to(kwargs.get("device"), kwargs.get("dtype"), copy=True)
        if not torch.is_grad_enabled() and self._continues_graph(function, args, kwargs):
            return self._behind_gates(function, args, kwargs)
        return function(*args, **kwargs)

    def _hard_gumbel_softmax(self, args: Args, kwargs: Kwargs) -> Tensor:
        """Its own `detach` is out of a mode's sight."""
        softly: Kwargs = kwargs | {"hard": False}
        soft = functional.gumbel_softmax(*args, **softly)
        chosen = soft.argmax(kwargs["dim"], keepdim=True)
        hard = torch.zeros_like(soft).scatter_(kwargs["dim"], chosen, 1.0)
        return hard - self.gates(soft) + soft

    def _padded_embedding(self, args: Args, kwargs: Kwargs) -> Tensor:
        """The padding row gets no gradient."""
        indices, table = args
        unpadded: Kwargs = kwargs | {"padding_idx": None}
        rows = functional.embedding(indices, table, **unpadded)
        is_padding = indices == kwargs["padding_idx"] % len(table)
        return torch.where(is_padding[..., None], self.gates(rows), rows)

    def _continues_graph(self, function: Function, args: Args, kwargs: Kwargs) -> bool:
        """Whether a call under `no_grad` computes from the graph, unlike a query or an edit."""
        if name_of(function) == "__get__" and function not in _TRANSPOSES:
            return False
        if kwargs.get("out") is not None:
            return False
        if args and writes_in_place(function, kwargs):
            target = args[0]
            if not isinstance(target, Tensor) or (target.is_leaf and target.requires_grad):
                return False
        return any(tensor.requires_grad for tensor in tensor_arguments((args, kwargs)))

    def _behind_gates(self, function: Function, args: Args, kwargs: Kwargs) -> Any:
        def gated(tensor: Tensor) -> Tensor:
            # Code under `no_grad` feels free to overwrite a buffer that it has just read.
            may_change = not tensor.requires_grad or id(tensor) in self._overwritten
            return self.gates(tensor.clone() if may_change else tensor)

        untouched = 1 if writes_in_place(function, kwargs) else 0
        if untouched and not args[0].requires_grad:
            self._overwritten[id(args[0])] = args[0]
        with torch.enable_grad():
            inputs, kwargs = map_tensor_arguments(gated, (args[untouched:], kwargs))
            return function(*args[:untouched], *inputs, **kwargs)
