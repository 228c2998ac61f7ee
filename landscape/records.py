"""What all results share, and their file format: an .npz archive with a JSON header, no pickle."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

from landscape.errors import LandscapeError, cause
from landscape.files import PathLike, require_version, write_bytes

FORMAT = "gan-landscape/result"
# Version 2 added fields. Each has a default, which is what a file of version 1 means.
VERSION = 2

Settings = Mapping[str, Any]  # plain JSON values

_KINDS: dict[str, type["Record"]] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
class Record:
    """An immutable result that can be printed, saved and opened again. Subclasses list fields."""

    kind: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)
        _KINDS[cls.kind] = cls

    def __post_init__(self) -> None:
        for name, value in self._values().items():
            object.__setattr__(self, name, _frozen(value))

    def _values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """What the result shows, in words."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """JSON values: lists for arrays, `{"real", "imag"}` for complex ones, None for NaN."""
        return {"kind": self.kind, "version": VERSION, **as_json(self._values())}

    def to_bytes(self) -> bytes:
        """The content of the file that `save` writes."""
        arrays: list[np.ndarray] = []
        header = {"format": FORMAT, "version": VERSION, "content": _encode(self, arrays)}
        stream = io.BytesIO()
        np.savez_compressed(stream, *arrays, header=np.array(json.dumps(header)))
        return stream.getvalue()

    def save(self, path: PathLike) -> None:
        """Write the result to `path`, as an .npz file that `load_result` opens."""
        write_bytes(path, self.to_bytes())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open the file at `path`, which must hold a result of this kind."""
        try:
            record = cls._from_bytes(Path(path).expanduser().read_bytes(), path)
        except _DAMAGE as error:
            raise LandscapeError(
                f"Cannot read {path} as a saved result ({cause(error)})."
            ) from error
        if not isinstance(record, cls):
            raise LandscapeError(f"{path} holds a {type(record).__name__}, not a {cls.__name__}.")
        return record

    @classmethod
    def _from_bytes(cls, content: bytes, source: object = "The result") -> "Record":
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            header = json.loads(str(archive["header"]))
            require_version(source, header["version"], VERSION)
            arrays = [archive[f"arr_{index}"] for index in range(len(archive.files) - 1)]
        return _decode(header["content"], arrays)


# What NumPy, zipfile and json raise on a file that is cut short, changed, or of another kind.
_DAMAGE = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    EOFError,
    MemoryError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


def as_json(value: Any) -> Any:
    if isinstance(value, Record):
        return value.to_dict()
    if isinstance(value, np.ndarray | complex) and np.iscomplexobj(value):
        return {"real": as_json(value.real), "imag": as_json(value.imag)}
    if isinstance(value, np.ndarray):
        return as_json(value.tolist())
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [as_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        array = value.copy()
        array.flags.writeable = False
        return array
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return MappingProxyType({key: _frozen(item) for key, item in value.items()})
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(_frozen(item) for item in value)
    return value


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """JSON values, with each array added to `arrays` and replaced by its place there."""
    if isinstance(value, Record):
        return {"record": value.kind, "fields": _encode(value._values(), arrays)["mapping"]}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, Mapping):
        return {"mapping": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    return value


def _decode(value: Any, arrays: list[np.ndarray]) -> Any:
    match value:
        case {"record": kind, "fields": content}:
            return _KINDS[kind](**_decode({"mapping": content}, arrays))
        case {"array": index}:
            return arrays[index]
        case {"mapping": content}:
            return {key: _decode(item, arrays) for key, item in content.items()}
        case {"complex": [real, imaginary]}:
            return complex(real, imaginary)
        case list():
            return [_decode(item, arrays) for item in value]
    return value
