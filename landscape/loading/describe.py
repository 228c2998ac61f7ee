"""What is in a checkpoint, for somebody who has no modules to compare it with."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from landscape.errors import listing
from landscape.files import PathLike
from landscape.loading.names import is_averaged, words
from landscape.loading.read import Contents, read
from landscape.loading.series import checkpoint_files


def weight_groups(tensors: Mapping[str, Tensor], prefix: str = "") -> Iterator[tuple[str, dict[str, Tensor]]]:
    """Split the names at the deepest level that still lies above single layers."""
    branches: dict[str, dict[str, Tensor]] = {}
    loose = {key: tensor for key, tensor in tensors.items() if "." not in key}
    for key, tensor in tensors.items():
        head, dot, rest = key.partition(".")
        if dot:
            branches.setdefault(head, {})[rest] = tensor
    networks = {head: own for head, own in branches.items() if any("." in key for key in own)}
    is_network = any(head.isdigit() for head in branches) or len(branches) - len(networks) > len(networks)
    if not networks or (is_network and prefix):
        yield prefix, dict(tensors)
        return
    for head, own in branches.items():
        inner = list(weight_groups(own, f"{prefix}{head}."))
        yield from inner if len(inner) > 1 else [(f"{prefix}{head}.", own)]
    yield from ((prefix + key, {"": tensor}) for key, tensor in loose.items())


def describe(file: Contents) -> dict[str, Any]:
    groups = [
        {
            "name": file.locate(prefix),
            "key": prefix.rstrip("."),
            "tensors": len(own),
            "values": sum(tensor.numel() for tensor in own.values()),
            "dtypes": sorted({str(t.dtype).removeprefix("torch.") for t in own.values() if t.is_floating_point()}),
            "first": next(f"{name} {tuple(tensor.shape)}".strip() for name, tensor in own.items()),
            "averaged": is_averaged(words(prefix)),
        }
        for prefix, own in weight_groups(file.tensors)
        if own
    ]
    saved = {key: (own["options"], own["state"]) for key, own in (file.native or {}).get("optimizers", {}).items()}
    saved |= {key: (next(iter(own["param_groups"]), {}), own["state"]) for key, own in file.optimizers.items()}
    optimizers = [
        {
            "key": key,
            "parameters": len(state),
            "holds": sorted({str(name) for entry in state.values() if isinstance(entry, Mapping) for name in entry}),
            "lr": options["lr"] if isinstance(options, Mapping) and isinstance(options.get("lr"), float) else None,
        }
        for key, (options, state) in saved.items()
    ]
    return {"file": file.source, "step": file.step, "groups": groups, "optimizers": optimizers}


def inspect(path: PathLike) -> list[dict[str, Any]]:
    """The weight groups and optimiser states of a file, or of each file of a folder's last checkpoint."""
    return [describe(read(file)) for file in checkpoint_files(Path(path).expanduser())]


def summarise(files: Sequence[Contents]) -> str:
    """One sentence for error messages."""
    found = [
        f"{group['name']} ({group['tensors']} tensors, first {group['first']})"
        for file in files
        for group in describe(file)["groups"]
    ]
    return f"Found: {listing(found, 8)}." if found else "There are no tensors."
