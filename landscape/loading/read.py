"""What a checkpoint file holds: its tensors under dotted names, and its optimiser states."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from landscape.errors import CheckpointError, LandscapeError, cause
from landscape.files import require_version
from landscape.game import checkpoint
from landscape.game.players import add_plainly
from landscape.loading import unpickle

_LEGACY_MAGIC = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")
_STEP_KEYS = ("step", "global_step", "steps", "iteration", "iter", "it", "epoch")
_MAX_ENTRIES = 2_000_000


@dataclass
class Contents:
    """One file, or one object in memory."""

    source: str
    tensors: dict[str, Tensor] = field(default_factory=dict)
    optimizers: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    step: int | None = None
    native: Mapping[str, Any] | None = None  # the whole content, when `Checkpoint.save` wrote it

    def locate(self, key: str) -> str:
        """How a user names `key` in this file."""
        return f"{self.source}:{key.rstrip('.')}" if key else self.source


def file_format(path: Path) -> str | None:
    """The format, going by the first bytes, since checkpoints have any extension or none."""
    with path.open("rb") as stream:
        head = stream.read(32)
    if head.startswith(b"PK\x03\x04"):
        return None if path.suffix in (".npz", ".zip", ".xlsx") and not _has_member(path, "/data.pkl") else "zip"
    if head[8:9] == b"{" and int.from_bytes(head[:8], "little") < path.stat().st_size:
        return "safetensors"
    if head.startswith(b"\x80"):
        return "legacy" if _LEGACY_MAGIC in head else "pickle"
    return None


def _has_member(path: Path, ending: str) -> bool:
    with zipfile.ZipFile(path) as archive:
        return any(name.lower().endswith(ending) for name in archive.namelist())


def read_object(path: Path) -> Any:
    """The object saved in a file. No code from the file runs."""
    if not path.is_file():
        raise CheckpointError(f"There is no file {path}.")
    try:
        kind = file_format(path)
        if kind is None:
            raise CheckpointError(
                f"{path} is not a torch.save, safetensors or pickle file. It may be empty, compressed, "
                "or a Git LFS pointer or web page that stands in for a download."
            )
        if kind == "zip" and _has_member(path, "/constants.pkl"):
            raise CheckpointError(
                f"{path} is a TorchScript program, and opening it would run its code. If you trust it, convert it: "
                f"torch.save(torch.jit.load({str(path)!r}).state_dict(), 'weights.pt')"
            )
        if kind == "safetensors":
            return safetensors.torch.load(path.read_bytes())
        with path.open("rb") as stream:
            if kind == "pickle":
                return unpickle.load(stream)
            # Given a real file, torch would first try to unpack it as a tar archive.
            return unpickle.load_torch(stream if kind == "zip" else io.BytesIO(stream.read()))
    except LandscapeError:
        raise
    except Exception as error:  # damaged files raise nearly anything
        raise CheckpointError(f"Cannot read {path}; it may be damaged or cut short ({cause(error)}).") from error


def read(path: Path) -> Contents:
    return contents_of(read_object(path), str(path))


def contents_of(root: Any, source: str) -> Contents:
    found = Contents(source)
    if isinstance(root, Mapping):
        found.step = next((root[key] for key in _STEP_KEYS if type(root.get(key)) is int), None)
        if isinstance(root.get("format"), str) and root["format"] == checkpoint.FORMAT:
            require_version(source, root.get("version"), checkpoint.VERSION)
            found.native, root = root, {key: root[key] for key in ("weights", "averages") if key in root}
    pending: list[tuple[str, Any, frozenset[int]]] = [("", root, frozenset())]
    for _ in range(_MAX_ENTRIES):
        if not pending:
            return found
        key, value, parents = pending.pop()
        if isinstance(value, Tensor):
            add_plainly(found.tensors, key, value.detach())
        elif isinstance(value, Mapping) and isinstance(value.get("state"), Mapping) and "param_groups" in value:
            found.optimizers[key] = value
        elif id(value) not in parents:
            inner = parents | {id(value)}
            pending += reversed([(f"{key}.{name}".strip("."), child, inner) for name, child in _children(value)])
    raise CheckpointError(f"{source} has more than {_MAX_ENTRIES:,} entries. Save the state dicts on their own.")


def _children(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, nn.Module):
        value = value.state_dict()
    if isinstance(value, unpickle.Opaque):
        # NVIDIA's persistent classes pass a module's state to the function that rebuilds it.
        wrapped = [a.get("state") for a in value.arguments[:1] if isinstance(a, Mapping)]
        yield from (("", state) for state in [value.state, *wrapped] if isinstance(state, Mapping))
    if isinstance(value, Mapping) and "_parameters" in value and "_modules" in value:
        unsaved = value.get("_non_persistent_buffers_set", ())
        buffers = {name: tensor for name, tensor in value.get("_buffers", {}).items() if name not in unsaved}
        yield from (("", part) for part in (value["_parameters"], buffers, value["_modules"]))
    elif isinstance(value, Mapping | list | tuple):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        yield from ((k, v) for k, v in items if isinstance(v, Tensor | Mapping | list | tuple | nn.Module))
