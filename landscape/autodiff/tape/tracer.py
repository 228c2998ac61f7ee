"""Writing a tape while code runs.

A call goes on the tape if it depends on a weight. Any other tensor that it uses (data, latents,
labels, noise) is copied at that moment, and becomes an input of the tape.
"""

import functools
import itertools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from landscape.autodiff.calls import (
    Args,
    Function,
    Interceptor,
    Kwargs,
    map_arguments,
    name_of,
    tensor_arguments,
    writes_in_place,
)
from landscape.autodiff.stop_gradients import PROPERTIES
from landscape.autodiff.tape.tape import Autocast, Call, RandomState, Ref, Tape, result_items
from landscape.torch_internals import inside_custom_function, write_count

_CASTS = {Tensor.to, Tensor.cpu, Tensor.cuda, Tensor.type, Tensor.type_as}
_CASTS |= {Tensor.float, Tensor.double, Tensor.half, Tensor.bfloat16}
_CUTS = {PROPERTIES.data.__get__, torch.detach, Tensor.__deepcopy__}
# The properties that compute a tensor from another. The rest inspect one, or do bookkeeping.
_COMPUTED = {getattr(PROPERTIES, name).__get__ for name in ("data", "T", "mT", "real", "imag")}
_BOOKKEEPING = {Tensor.register_hook, Tensor.retain_grad, Tensor.share_memory_, Tensor.backward}
_LIBRARY_FOLDERS = (str(Path(torch.__file__).parent), str(Path(__file__).parents[2]))


@dataclass
class Leaf:
    """An input of the tape: one tensor, from one change of its values to the next.

    Attributes:
        weight: The tensor itself, if it is a parameter, a buffer or needs gradients.
        is_untraced: It came out of a computation that the tracer did not see, such as TorchScript.
    """

    number: int
    value: Tensor
    requires_grad: bool
    weight: Tensor | None
    is_untraced: bool = False


@dataclass
class _Result:
    """A tensor that a call on the tape made, and the tracer's clock at the time."""

    number: int
    time: int
    may_be_cut: bool = False  # a custom Function hides whether it ran under no_grad


class Tracer(Interceptor):
    """Puts the calls in its `with` block on `tape`.

    Attributes:
        clock: Advanced by the owner. Results from before `horizon` count as constants.
        checksums: The sum of each result, to find where a replay departs.
    """

    def __init__(self) -> None:
        super().__init__()
        self.tape = Tape()
        self.leaves: dict[int, Leaf] = {}
        self.checksums: dict[int, Tensor] = {}
        self.clock = 0
        self.horizon = 0
        self.is_paused = False
        self._numbers = itertools.count()
        self._weights = WeakIdKeyDictionary()
        self._results = WeakIdKeyDictionary()
        self._latest_leaves = WeakIdKeyDictionary()
        self._custom: type | None = None
        self._thread = threading.get_ident()

    def add_weight(self, tensor: Tensor) -> None:
        """Follow a tensor that is no Parameter, such as a buffer."""
        self._weights[tensor] = True

    @property
    def is_active(self) -> bool:
        """Whether what runs now is being traced. Hooks and patches also fire in other threads."""
        return not self.is_paused and threading.get_ident() == self._thread

    @contextmanager
    def paused(self, is_paused: bool = True) -> Iterator[None]:
        before = self.is_paused
        self.is_paused = is_paused
        try:
            yield
        finally:
            self.is_paused = before

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> Any:
        return self.trace(function, args, kwargs, lambda: function(*args, **kwargs))

    def trace(self, function: Function, args: Args, kwargs: Kwargs, run: Callable[[], Any]) -> Any:
        """`run` the call, and put it on the tape if it depends on a weight."""
        if self.is_paused or not _computes(function):
            return run()
        tensors = list(tensor_arguments((args, kwargs)))
        if not any(self.is_followed(tensor) for tensor in tensors):
            return run()
        with self.paused():
            return self._add_call(function, args, kwargs, run, tensors)

    def _add_call(
        self,
        function: Function,
        args: Args,
        kwargs: Kwargs,
        run: Callable[[], Any],
        tensors: list[Tensor],
    ) -> Any:
        target = kwargs.get("out")
        if target is None and args and writes_in_place(function, kwargs):
            target = args[0]
        if target is not None and (not isinstance(target, Tensor) or self._is_in_weight(target)):
            # A change to a weight is no part of the game, and is noticed at its next use.
            return run()
        if function in (Tensor.detach_, PROPERTIES.data.__set__):
            source = self.ref(args[-1])
            result = run()
            self._results[args[0]] = _Result(self._detached(source).number, self.clock)
            return result

        generators = _Generators(tensors)
        if target is not None:
            self.ref(target)  # its values are about to change
        result = run()
        if target is None and not any(True for _ in tensor_arguments(result)):
            return result
        if target is not None and self._result(target) is None:
            self._results[target] = _Result(self._latest_leaves[target].number, self.clock)
        if isinstance(kwargs.get("generator"), torch.Generator) and target is None:
            return result  # a draw from a generator of the code's own is a constant
        if function in _CASTS and result is args[0]:
            return result

        function, args, kwargs = _in_portable_form(function, args, kwargs, result)
        args, kwargs = self.refs((args, kwargs))
        call = Call(
            function,
            args,
            kwargs,
            outputs=self._number_results(result, tensors),
            written=None if target is None else self.ref(target).number,
            grad_enabled=torch.is_grad_enabled() or self._custom is not None,
            random=generators.state_if_used(),
            autocast=_autocast(tensors),
            place=users_line(),
            custom=self._custom,
        )
        self.tape.calls.append(call)
        return result

    def _is_weight(self, tensor: Tensor) -> bool:
        return isinstance(tensor, nn.Parameter) or tensor in self._weights

    def _result(self, tensor: Tensor) -> _Result | None:
        result = self._results.get(tensor)
        if result is not None and result.time < self.horizon and tensor.grad_fn is None:
            return None
        return result

    def _is_in_weight(self, tensor: Tensor) -> bool:
        """Whether it is a weight, or shares memory with one."""
        result = self._result(tensor)
        if result is None:
            return self._is_weight(tensor)
        leaf = self.leaves.get(self.tape.storage(result.number))
        return leaf is not None and leaf.weight is not None and self._is_weight(leaf.weight)

    def is_followed(self, tensor: Tensor) -> bool:
        return tensor.requires_grad or self._is_weight(tensor) or self._result(tensor) is not None

    def refs(self, arguments: Any) -> Any:
        return map_arguments(lambda x: self.ref(x) if isinstance(x, Tensor) else x, arguments)

    def ref(self, tensor: Tensor) -> Ref:
        """The tape's number for a tensor as it is now."""
        result = self._result(tensor)
        ref = Ref(self.leaf(tensor).number if result is None else result.number)
        may_be_cut = isinstance(tensor, nn.Parameter) if result is None else result.may_be_cut
        if may_be_cut and not tensor.requires_grad and tensor.is_floating_point():
            return self._detached(ref)
        return ref

    def leaf(self, tensor: Tensor) -> Leaf:
        # Comparing values notices every kind of write, also through `.data` or NumPy.
        is_parameter = isinstance(tensor, nn.Parameter)
        leaf: Leaf | None = self._latest_leaves.get(tensor)
        if leaf is not None and _same_values(leaf.value, tensor):
            if is_parameter:
                leaf.requires_grad |= tensor.requires_grad
            if is_parameter or leaf.requires_grad == tensor.requires_grad:
                return leaf
        is_followed = self._is_weight(tensor) or tensor.requires_grad
        leaf = Leaf(
            number=next(self._numbers),
            value=tensor.detach().clone(),
            requires_grad=tensor.requires_grad,
            weight=tensor if is_followed else None,
            is_untraced=tensor.grad_fn is not None,
        )
        self.leaves[leaf.number] = self._latest_leaves[tensor] = leaf
        return leaf

    def number_of(self, tensor: Tensor) -> int:
        """Like `ref`, for a tensor whose gradient does not matter."""
        return (self._result(tensor) or self.leaf(tensor)).number

    def is_latest(self, leaf: Leaf) -> bool:
        """Whether the leaf holds the present values of a weight."""
        return leaf.weight is not None and self._latest_leaves.get(leaf.weight) is leaf

    def new_number(self) -> int:
        return next(self._numbers)

    def _detached(self, source: Ref) -> Ref:
        number = self.new_number()
        self.tape.storages[number] = self.tape.storage(source.number)
        self.tape.calls.append(Call(Tensor.detach, (source,), {}, (number,), place=users_line()))
        return Ref(number)

    def _number_results(self, result: object, inputs: list[Tensor]) -> tuple[int | None, ...]:
        numbers: list[int | None] = []
        for item in result_items(result):
            if not isinstance(item, Tensor) or any(item is tensor for tensor in inputs):
                numbers.append(None)
                continue
            number = self.new_number()
            for tensor in inputs:
                if _share_memory(item, tensor):
                    self.tape.storages[number] = self.tape.storage(self._known_number(tensor))
            self._results[item] = _Result(number, self.clock)
            self.checksums[number] = checksum(item)
            numbers.append(number)
        return tuple(numbers)

    def _known_number(self, tensor: Tensor) -> int:
        known = self._result(tensor) or self._latest_leaves.get(tensor) or self.leaf(tensor)
        return known.number

    def wrap_custom(self, cls: type, forward: Callable[..., Any]) -> Callable[..., Any]:
        """The `forward` of a custom autograd Function, made to put both its forms on the tape."""

        @functools.wraps(forward)
        def traced(*args: Any, **kwargs: Any) -> Any:
            if not self.is_active or self._custom is not None or not inside_custom_function():
                return forward(*args, **kwargs)
            has_context = bool(args) and isinstance(args[0], torch.autograd.function.FunctionCtx)
            inputs = args[1:] if has_context else args
            with self.paused():
                refs = self.refs(inputs)
                write_counts = {id(x): write_count(x) for x in tensor_arguments(inputs)}
            self._custom = cls
            try:
                result = forward(*args, **kwargs)
                items = [self._own_result(item, write_counts) for item in result_items(result)]
            finally:
                self._custom = None
            with self.paused():
                self._add_apply(cls, refs, kwargs, items)
            return tuple(items) if isinstance(result, tuple) else items[0]

        return traced

    def _own_result(self, item: object, write_counts: dict[int, int]) -> object:
        """An output of a custom Function, as a result of its own on the tape."""
        if not isinstance(item, Tensor):
            return item
        with self.paused():
            is_unchanged_input = write_counts.get(id(item)) == write_count(item)
            if is_unchanged_input:
                source, item = self.ref(item), item.view_as(item)  # as autograd would do next
            elif self._result(item) is None:  # it came from a compiled kernel, or from NumPy
                source = self.ref(item)
            else:
                return item
            number = self.new_number()
            self._results[item] = _Result(number, self.clock)
            self.tape.calls.append(
                Call(Tensor.clone, (source,), {}, (number,), custom=self._custom)
            )
        return item

    def _add_apply(self, cls: Any, refs: Args, kwargs: Kwargs, items: list[object]) -> None:
        numbers: list[int | None] = []
        for item in items:
            result = self._result(item) if isinstance(item, Tensor) else None
            numbers.append(result.number if result else None)
            if result is not None:
                result.may_be_cut = True
        call = Call(
            cls.apply, refs, kwargs, tuple(numbers), place=users_line(), custom=cls, is_apply=True
        )
        self.tape.calls.append(call)


def _computes(function: Function) -> bool:
    name = name_of(function)
    if name == "__get__":
        return function in _COMPUTED
    if name == "__set__":
        return function in (PROPERTIES.data.__set__, PROPERTIES.requires_grad.__set__)
    return function not in _BOOKKEEPING


def _in_portable_form(
    function: Function, args: Args, kwargs: Kwargs, result: Any
) -> tuple[Function, Args, Kwargs]:
    """One spelling for each kind of cut and cast, with any device as a `torch.device`."""
    if function in _CUTS:
        return Tensor.detach, args[:1], {}
    if function == PROPERTIES.requires_grad.__set__:
        return Tensor.requires_grad_, args, {}
    if function in _CASTS:
        return Tensor.to, args[:1], {"device": result.device, "dtype": result.dtype, "copy": True}
    if function is torch.autograd.grad:
        return function, args, kwargs | {"retain_graph": True}
    kwargs = {name: value for name, value in kwargs.items() if name != "generator"}
    if kwargs.get("device") is not None:
        kwargs["device"] = torch.device(kwargs["device"])
    return function, args, kwargs


class _Generators:
    """The state of the global generator that a call on these tensors would draw from."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self.device = next((tensor.device for tensor in tensors if tensor.is_cuda), None)
        self.before = self._state()

    def _state(self) -> Tensor:
        if self.device is None:
            return torch.get_rng_state()
        return torch.cuda.get_rng_state(self.device)

    def state_if_used(self) -> RandomState | None:
        if torch.equal(self._state(), self.before):
            return None
        return RandomState("cpu" if self.device is None else "cuda", self.before)


def _autocast(tensors: list[Tensor]) -> Autocast | None:
    device_type = "cuda" if any(tensor.is_cuda for tensor in tensors) else "cpu"
    if not torch.is_autocast_enabled(device_type):
        return None
    return Autocast(device_type, torch.get_autocast_dtype(device_type))


def _same_values(first: Tensor, second: Tensor) -> bool:
    is_alike = (first.dtype, first.device) == (second.dtype, second.device)
    return is_alike and torch.equal(first, second)


def _share_memory(first: Tensor, second: Tensor) -> bool:
    are_dense = first.layout == second.layout == torch.strided
    return are_dense and first.untyped_storage() is second.untyped_storage()


def checksum(tensor: Tensor) -> Tensor:
    return tensor.detach().sum(dtype=torch.float32) if tensor.is_floating_point() else tensor.sum()


def users_line() -> str:
    """The innermost file and line on the stack that is neither PyTorch's nor ours."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_LIBRARY_FOLDERS):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
