"""Looking at, and standing in for, the PyTorch calls that a user's code makes."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

Function = Callable[..., Any]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Replacements = Mapping[Function, Function]

_ASSIGNMENTS = frozenset(
    f"__{name}__"
    for name in (
        "setitem",
        "set",
        "iadd",
        "isub",
        "imul",
        "itruediv",
        "idiv",
        "ipow",
        "iand",
        "ior",
    )
)


class Interceptor(TorchFunctionMode):
    """Sees each call to PyTorch that is made within its `with` block."""

    def __torch_function__(
        self, func: Function, types: object, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        return self.intercept(func, args, kwargs or {})

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> Any:
        raise NotImplementedError


class Substitute(Interceptor):
    """Calls the first replacement in `tables` that does not decline by returning NotImplemented."""

    def __init__(self, *tables: Replacements) -> None:
        super().__init__()
        self.replacements: dict[Function, list[Function]] = {}
        for table in tables:
            for function, replacement in table.items():
                self.replacements.setdefault(function, []).append(replacement)

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> Any:
        for replacement in self.replacements.get(function, ()):
            if any(map(torch.is_autocast_enabled, ("cpu", "cuda"))):
                break  # autocast chooses a precision for PyTorch's own layer
            result = replacement(*args, **kwargs)
            if result is not NotImplemented:
                return result
        return function(*args, **kwargs)


def name_of(function: Function) -> str:
    return getattr(function, "__name__", "")


def writes_in_place(function: Function, kwargs: Kwargs) -> bool:
    """Whether the call changes its first argument."""
    name = name_of(function)
    if name.endswith("__"):
        return name in _ASSIGNMENTS
    return name.endswith("_") or bool(kwargs.get("inplace"))


def tensor_arguments(value: object) -> Iterator[Tensor]:
    """The tensors among a call's arguments or results. It is quicker than a general tree walk."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from tensor_arguments(item)
    elif isinstance(value, dict):
        yield from tensor_arguments(list(value.values()))


def map_arguments(change: Callable[[Any], Any], value: Any) -> Any:
    """A call's arguments, with `change` applied to all that are not plain containers."""
    kind = type(value)
    if kind is tuple or kind is list:
        return kind([map_arguments(change, item) for item in value])
    if kind is dict:
        return {name: map_arguments(change, item) for name, item in value.items()}
    if kind is slice:
        return slice(change(value.start), change(value.stop), change(value.step))
    return change(value)


def map_tensor_arguments(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    return map_arguments(lambda item: change(item) if isinstance(item, Tensor) else item, value)
