"""Stop-gradients that hold in the field and give way in its Jacobian.

`fake.detach()` tells training which terms to leave out of a gradient. The gradient that remains still
changes when the generator does, and that change is the rotation. So every way of cutting the graph
becomes a gate: an identity that passes nothing while the field is computed, and everything afterwards.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from landscape.autodiff.substitution import writes_in_place
from landscape.game.batches import map_tensors, tensors_in

_TENSOR: Any = Tensor  # for the descriptors behind properties, which is how modes see them
_CUTS = {Tensor.detach, torch.detach, _TENSOR.data.__get__}
_SWITCHES = {Tensor.requires_grad_, _TENSOR.requires_grad.__set__}
_EXPORTS = {Tensor.numpy, Tensor.__array__, Tensor.__float__, Tensor.item}


class _Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gates: "Gates") -> Tensor:
        ctx.gates = gates
        ctx.set_materialize_grads(False)
        return x.data

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        return grad if ctx.gates.open else None, None


class Gates:
    """Whether the gates of one graph let gradients through."""

    def __init__(self) -> None:
        self.open = False

    def __call__(self, x: Tensor) -> Tensor:
        with torch.enable_grad():
            return _Gate.apply(x, self) if x.requires_grad else x.detach()

    @contextmanager
    def replacing_cuts(self, buffers: Sequence[Tensor]) -> Iterator[None]:
        """Turn the stop-gradients of the code inside into these gates. `buffers` may be drawn into the graph."""

        def variable(cls: type, *args: Any, **kwargs: Any) -> Tensor:
            if args and isinstance(args[0], Tensor) and args[0].requires_grad:
                return args[0].detach()
            return type.__call__(cls, *args, **kwargs)

        # `Variable(x, requires_grad=True)`, common in gradient penalties, cuts the graph where no mode sees it.
        variable_type: Any = type(torch.autograd.Variable)
        variable_type.__call__ = variable
        try:
            with _ReplaceCuts(self, buffers):
                yield
        finally:
            del variable_type.__call__


class _ReplaceCuts(TorchFunctionMode):
    def __init__(self, gates: Gates, buffers: Sequence[Tensor]) -> None:
        super().__init__()
        self.gates, self.buffers = gates, {id(buffer) for buffer in buffers}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Forward-mode gradients are off inside a custom Function and in inference mode, but not under no_grad.
        if not torch._C._is_fwd_grad_enabled():
            return func(*args, **kwargs)
        if func in _CUTS and args:
            return self.gates(args[0])
        if func in _SWITCHES and args[0].requires_grad:
            return args[0] if func is Tensor.requires_grad_ else None
        if func in _EXPORTS:
            return func(args[0].detach(), *args[1:], **kwargs)
        if func is torch.autograd.grad and not kwargs.get("create_graph"):
            return map_tensors(self.gates, func(*args, **kwargs | {"create_graph": True, "retain_graph": True}))
        if func is functional.gumbel_softmax and kwargs.get("hard"):  # its own detach is out of this mode's sight
            soft = func(*args, **kwargs | {"hard": False})
            hard = torch.zeros_like(soft).scatter_(kwargs["dim"], soft.argmax(kwargs["dim"], keepdim=True), 1.0)
            return hard - self.gates(soft) + soft
        if func is functional.embedding and kwargs.get("padding_idx") is not None:  # that row gets no gradient
            rows = func(*args, **kwargs | {"padding_idx": None})
            return torch.where((args[0] == kwargs["padding_idx"] % len(args[1]))[..., None], self.gates(rows), rows)
        if func is torch.tensor and args and getattr(args[0], "requires_grad", False):
            return self.gates(args[0]).to(kwargs.get("device"), kwargs.get("dtype"), copy=True)
        if not torch.is_grad_enabled() and self._continues_graph(func, args, kwargs):
            kept = int(writes_in_place(func, kwargs))
            with torch.enable_grad():
                return func(*args[:kept], *map_tensors(self._input, args[kept:]), **map_tensors(self._input, kwargs))
        return func(*args, **kwargs)

    def _input(self, tensor: Tensor) -> Tensor:
        """A buffer is copied, since code under `no_grad` feels free to overwrite what it has just read."""
        return self.gates(tensor.clone() if id(tensor) in self.buffers else tensor)

    def _continues_graph(self, func: Any, args: Any, kwargs: Any) -> bool:
        """Whether a call under `no_grad` computes from tracked tensors, and does not inspect or update one."""
        if getattr(func, "__name__", "") == "__get__" and func not in (_TENSOR.T.__get__, _TENSOR.mT.__get__):
            return False
        if kwargs.get("out") is not None:
            return False
        if (
            writes_in_place(func, kwargs)
            and args
            and getattr(args[0], "is_leaf", True)
            and id(args[0]) not in self.buffers
        ):
            return False
        return any(tensor.requires_grad for tensor in tensors_in((args, kwargs)))
