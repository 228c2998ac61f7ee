"""A `pickle_module` for `torch.load` that imports nothing and runs nothing.

Tensors and NumPy scalars are rebuilt by the functions below. Every other class or function that a
file names becomes an `Opaque`, which only records what it was given. Each stand-in is made afresh,
so a file that sets attributes on one changes nothing else.
"""

import io
import pickle
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, Self

import numpy as np
import torch
from torch import Tensor

from landscape import torch_internals

# Python 2 wrote bytes as strings, and only Latin-1 maps each byte to one character.
_ENCODING = "latin1"
_NUMBER_TYPE_CODE = re.compile(r"b1|[iu][1248]|f[248]")  # NumPy's booleans, integers and floats


class Opaque(dict):
    """An object of a class that was not imported, with its items, arguments and state."""

    __hash__ = object.__hash__  # type: ignore[assignment]  # it may have been a dict's key
    arguments: tuple[object, ...] = ()
    state: object = None

    def __new__(cls, *arguments: object, **options: object) -> Self:
        instance = super().__new__(cls)
        instance.arguments = arguments
        return instance

    def __init__(self, *arguments: object, **options: object) -> None:
        super().__init__()

    def __setstate__(self, state: object) -> None:
        self.state = state

    def __call__(self, *arguments: object) -> "Opaque":
        return Opaque(*arguments)

    def append(self, item: object) -> None:
        self[len(self)] = item

    add = append


class _OrderedDict(Opaque):
    """Unlike a plain dict, it can take the attributes that a state dict is pickled with."""

    def __init__(self, items: Iterable[tuple[object, object]] = ()) -> None:
        super().__init__()
        self.update(items)


def is_stand_in(value: object) -> bool:
    """Whether the file held an object here that was not rebuilt."""
    return isinstance(value, Opaque) and not isinstance(value, _OrderedDict)


def _view(
    storage: torch.TypedStorage,
    dtype: torch.dtype,
    offset: int,
    size: Sequence[int],
    stride: Sequence[int],
) -> Tensor:
    tensor = torch.empty(0, dtype=dtype, device="cpu")
    return tensor.set_(torch_internals.untyped_storage(storage), offset, size, stride)


def _tensor(
    storage: torch.TypedStorage,
    offset: int,
    size: Sequence[int],
    stride: Sequence[int],
    *unused: object,
) -> Tensor:
    return _view(storage, storage.dtype, offset, size, stride)


def _tensor_with_dtype(
    storage: torch.TypedStorage,
    offset: int,
    size: Sequence[int],
    stride: Sequence[int],
    requires_grad: bool,
    hooks: object,
    dtype: torch.dtype,
    *unused: object,
) -> Tensor:
    return _view(storage, dtype, offset, size, stride)


def _parameter(data: Tensor, *unused: object) -> Tensor:
    return data


def _tensor_subclass(
    build: Callable[..., object], subclass: type, arguments: Sequence[object], state: object
) -> object:
    """A plain tensor, or for a wrapper such as DTensor a stand-in that keeps its class's name."""
    tensor = build(*arguments)
    return tensor if isinstance(tensor, Tensor) else subclass()


def _storage(content: bytes) -> object:
    """Plain pickles hold each storage as a small torch.save file."""
    return load_torch(io.BytesIO(content))


def _bytes(text: str, encoding: str) -> bytes:
    """Pickle's protocol 2 stores bytes as text."""
    return text.encode(_ENCODING)


def _numpy_scalar(dtype: Opaque, content: object = None) -> object:
    """A Python number, such as a rate that a scheduler left as np.float64."""
    if isinstance(content, str):
        content = content.encode(_ENCODING)
    code = str(dtype.arguments[0])
    is_number = _NUMBER_TYPE_CODE.fullmatch(code) is not None
    if not is_number or not isinstance(content, bytes) or not isinstance(dtype.state, tuple):
        return Opaque(dtype, content)
    _, byte_order, *_ = dtype.state
    return np.frombuffer(content, np.dtype(code).newbyteorder(byte_order)).item()


_BUILDERS: dict[str, Callable[..., object]] = {
    **dict.fromkeys(torch_internals.REBUILD_TENSOR, _tensor),
    **dict.fromkeys(torch_internals.REBUILD_PARAMETER, _parameter),
    torch_internals.REBUILD_TENSOR_WITH_DTYPE: _tensor_with_dtype,
    torch_internals.REBUILD_SUBCLASS: _tensor_subclass,
    torch_internals.LOAD_STORAGE: _storage,
    "collections.OrderedDict": _OrderedDict,
    "builtins.set": list,
    "__builtin__.set": list,
    "_codecs.encode": _bytes,
    "numpy.core.multiarray.scalar": _numpy_scalar,  # NumPy 1
    "numpy._core.multiarray.scalar": _numpy_scalar,  # NumPy 2
}


class Unpickler(pickle.Unpickler):
    """Resolves every name in a pickle to a builder, a dtype or a stand-in."""

    def find_class(self, module: str, name: str) -> Any:
        build = _BUILDERS.get(f"{module}.{name}")
        if build is not None:
            # A new function each time, since a pickle can set attributes on what it is given.
            return lambda *arguments: build(*arguments)
        if module == "torch" and isinstance(vars(torch).get(name), torch.dtype):
            return vars(torch)[name]
        if name == "UntypedStorage":
            return type(name, (Opaque,), {"dtype": torch.uint8})  # torch.load asks for its dtype
        return type(name, (Opaque,), {})

    def load(self) -> Any:
        load_storage = getattr(self, "persistent_load", None)

        def persistent_load(key: Sequence[object]) -> object:
            # Old files give each module's class with its source code, which torch would compare
            # with the class's and may write out as a patch.
            if key[0] in ("module", b"module"):
                return key[1]
            if load_storage is None:
                raise pickle.UnpicklingError("The pickle refers to data outside itself.")
            return load_storage(key)

        self.persistent_load = persistent_load  # type: ignore[method-assign]
        return super().load()


def load(stream: IO[bytes], **unused_options: object) -> object:
    """The object in a plain pickle."""
    return Unpickler(stream, encoding=_ENCODING).load()


def load_torch(source: Path | IO[bytes], mmap: bool = False) -> object:
    """The object in a file that torch.save wrote, with its tensors on the CPU."""
    return torch.load(
        source,
        map_location="cpu",
        pickle_module=SimpleNamespace(__name__=__name__, Unpickler=Unpickler, load=load),
        weights_only=False,  # the unpickler above takes the place of PyTorch's restricted one
        mmap=mmap,
        encoding=_ENCODING,
    )
