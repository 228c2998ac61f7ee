"""A `pickle_module` for `torch.load` that imports nothing and runs nothing.

Tensors are rebuilt by the functions below. Every other class or function that a file names becomes an
`Opaque`, which only records what it was given. Each stand-in is made afresh, so a file that sets
attributes on one changes nothing else.
"""

import io
import pickle
from collections.abc import Callable
from typing import Any, BinaryIO, Self

import torch


class Opaque(dict):
    """An object of a class that was not imported, with its items, arguments and state."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *arguments: Any) -> "Opaque":
        return Opaque(*arguments)

    def append(self, item: Any) -> None:
        self[len(self)] = item

    add = append


def _tensor(storage: Any, offset: int, size: Any, stride: Any, *rest: Any) -> torch.Tensor:
    return torch._utils._rebuild_tensor(storage, offset, size, stride)


def _typed_tensor(
    storage: Any, offset: int, size: Any, stride: Any, _: Any, __: Any, dtype: Any, *rest: Any
) -> torch.Tensor:
    return torch.empty(0, dtype=dtype).set_(storage._untyped_storage, offset, size, stride)


def _ordered_dict(items: Any = ()) -> Opaque:
    made = Opaque()
    made.update(items)
    return made


_BUILDERS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_tensor_v3": _typed_tensor,
    "torch._utils._rebuild_parameter": lambda data, *rest: data,
    "torch._utils._rebuild_parameter_with_state": lambda data, *rest: data,
    "torch._tensor._rebuild_from_type_v2": lambda build, kind, arguments, state: build(*arguments),
    "torch.storage._load_from_bytes": lambda data: load_torch(io.BytesIO(data)),
    "collections.OrderedDict": _ordered_dict,
    "builtins.set": list,
    "__builtin__.set": list,
    "_codecs.encode": lambda text, encoding: text.encode("latin1"),
}


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if build := _BUILDERS.get(f"{module}.{name}"):
            return lambda *arguments: build(*arguments)
        if module == "torch" and isinstance(dtype := vars(torch).get(name), torch.dtype):
            return dtype
        return type("Opaque", (Opaque,), {"dtype": torch.uint8} if name == "UntypedStorage" else {})

    def load(self) -> Any:
        # Old files name each module class with its source, which torch would compare with ours and may write out.
        if storages := getattr(self, "persistent_load", None):
            self.persistent_load = lambda key: key[1] if key[0] in ("module", b"module") else storages(key)  # type: ignore[method-assign]
        return super().load()


def load(stream: BinaryIO, **options: Any) -> Any:
    return Unpickler(stream, encoding="latin1").load()


class _PickleModule:
    Unpickler, load = Unpickler, staticmethod(load)


def load_torch(stream: BinaryIO) -> Any:
    return torch.load(stream, "cpu", _PickleModule, weights_only=False, mmap=False, encoding="latin1")
