"""What all results share, and their file format: an .npz archive with a JSON header, and no pickle."""

import json
import math
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

from landscape.errors import LandscapeError, cause
from landscape.files import PathLike, atomic_write, require_version

FORMAT = "gan-landscape/result"
VERSION = 1

_KINDS: dict[str, type["Record"]] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        _KINDS[cls.kind] = cls

    def __post_init__(self) -> None:
        for name, value in self._values().items():
            object.__setattr__(self, name, _frozen(value))

    def _values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __reduce__(self) -> tuple[Any, ...]:
        arrays: list[np.ndarray] = []
        return _decode, (_encode(self, arrays), arrays)

    def summary(self) -> str:
        """What the result shows, in words."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.summary()

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values: lists for arrays, `{"real": ..., "imag": ...}` for complex ones, None for NaN."""
        return {"kind": self.kind, "version": VERSION} | as_json(self._values())

    def save(self, path: PathLike) -> None:
        arrays: list[np.ndarray] = []
        header = json.dumps({"format": FORMAT, "version": VERSION, "content": _encode(self, arrays)})
        with atomic_write(path) as stream:
            np.savez_compressed(stream, *arrays, header=np.array(header))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        record = load_result(path)
        if not isinstance(record, cls):
            raise LandscapeError(f"{path} holds a {type(record).__name__}, not a {cls.__name__}.")
        return record


def load_result(path: PathLike) -> Any:
    """A result of any kind, from the file that its `save` wrote."""
    try:
        with np.load(Path(path).expanduser(), allow_pickle=False) as archive:
            header = json.loads(str(archive["header"]))
            require_version(path, header["version"], VERSION)
            return _decode(header["content"], [archive[f"arr_{i}"] for i in range(len(archive.files) - 1)])
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise LandscapeError(f"Cannot read {path} as a saved result ({cause(error)}).") from error


def as_json(value: Any) -> Any:
    if isinstance(value, Record):
        return value.to_dict()
    if isinstance(value, np.ndarray) and np.iscomplexobj(value):
        return {"real": as_json(value.real), "imag": as_json(value.imag)}
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | tuple | list):
        return [as_json(item) for item in (value.tolist() if isinstance(value, np.ndarray) else value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.copy()
        value.flags.writeable = False
    elif isinstance(value, np.generic):
        return value.item()
    elif isinstance(value, Mapping):
        return MappingProxyType({key: _frozen(item) for key, item in value.items()})
    elif isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(_frozen(item) for item in value)
    return value


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, Record):
        return {"record": value.kind, "fields": _encode(value._values(), arrays)["mapping"]}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, Mapping):
        return {"mapping": {key: _encode(item, arrays) for key, item in value.items()}}
    return [_encode(item, arrays) for item in value] if isinstance(value, tuple) else value


def _decode(value: Any, arrays: list[np.ndarray]) -> Any:
    match value:
        case {"record": kind, "fields": content}:
            return _KINDS[kind](**_decode({"mapping": content}, arrays))
        case {"array": index}:
            return arrays[index]
        case {"mapping": content}:
            return {key: _decode(item, arrays) for key, item in content.items()}
        case list():
            return [_decode(item, arrays) for item in value]
    return value
