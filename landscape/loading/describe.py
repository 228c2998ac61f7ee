"""What is in a checkpoint, for somebody who has no modules to compare it with."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from torch import Tensor

from landscape.errors import CheckpointError, listing
from landscape.files import PathLike
from landscape.loading.contents import Contents
from landscape.loading.names import is_averaged, words
from landscape.loading.optimizer_values import plain_options
from landscape.loading.read import read
from landscape.loading.series import files_under, find_series
from landscape.loading.sharded import shards_of


class WeightGroup(TypedDict):
    """Tensors that look like one network."""

    name: str
    key: str
    tensors: int
    values: int
    dtypes: list[str]
    first: str
    averaged: bool


class OptimizerSummary(TypedDict):
    """One saved optimiser."""

    key: str
    parameters: int
    holds: list[str]
    lr: float | None


def inspect(path: PathLike) -> list[dict[str, Any]]:
    """List the weights and optimiser states in a checkpoint. No code from it runs.

    Args:
        path: A file, or a folder, which stands for its last checkpoint.

    Returns:
        A dict for each file, with its name under `"file"` and its saved `"step"`, if any.
        `"groups"` lists its networks, each with the `"name"` that `load` takes for it, its
        `"key"`, its numbers of `"tensors"` and `"values"`, its `"dtypes"`, its `"first"` tensor
        and whether it is `"averaged"`. `"optimizers"` lists each optimiser's `"key"`, its number
        of `"parameters"`, the state that it `"holds"` and its first `"lr"`.

    Raises:
        CheckpointError: If a file cannot be read, or holds only shards that must be converted.
    """
    first_shards = [shards_of(file)[0] for file in _files_at(Path(path).expanduser())]
    files = [read(file, mmap=True) for file in dict.fromkeys(first_shards)]
    advice = [file.sharding_advice for file in files if file.sharding_advice is not None]
    whole_files = [file for file in files if file.sharding_advice is None]
    if advice and not any(file.tensors for file in whole_files):
        raise CheckpointError(advice[0])
    return [_describe(file) for file in whole_files]


def summarise(files: Sequence[Contents]) -> str:
    """One sentence on what the files hold, for error messages."""
    found = []
    for file in files:
        for group in _weight_groups(file):
            found.append(f"{group['name']} ({group['tensors']} tensors, first {group['first']})")
    if not found:
        return "There are no tensors."
    return f"Found: {listing(found, most=8)}."


def _files_at(path: Path) -> list[Path]:
    """A file itself, the files of a folder that is one checkpoint, or the last of a series."""
    if not path.is_dir():
        return [path]
    series = find_series(path)
    if not series.checkpoints:
        files = series.unnumbered or files_under(series.folder)
        if not files:
            raise CheckpointError(f"There are no checkpoints in {path}.")
        return files
    if series.unnumbered and (series.may_be_strays or series.may_count_networks):
        return sorted(series.unnumbered + series.numbered)
    return series.checkpoints[max(series.checkpoints)]


def _describe(file: Contents) -> dict[str, Any]:
    return {
        "file": file.source,
        "step": file.step,
        "groups": _weight_groups(file),
        "optimizers": _optimizer_summaries(file),
    }


def _weight_groups(file: Contents) -> list[WeightGroup]:
    groups = []
    for prefix, tensors in _split_into_networks(file.tensors, prefix=""):
        if not tensors:
            continue
        first_name, first = next(iter(tensors.items()))
        dtypes = {tensor.dtype for tensor in tensors.values() if tensor.is_floating_point()}
        group = WeightGroup(
            name=file.locate(prefix),
            key=prefix.rstrip("."),
            tensors=len(tensors),
            values=sum(tensor.numel() for tensor in tensors.values()),
            dtypes=sorted(str(dtype).removeprefix("torch.") for dtype in dtypes),
            first=f"{first_name} {tuple(first.shape)}".strip(),
            averaged=is_averaged(words(prefix)) or file.holds_average_at(prefix),
        )
        groups.append(group)
    return groups


def _split_into_networks(
    tensors: dict[str, Tensor], prefix: str
) -> Iterator[tuple[str, dict[str, Tensor]]]:
    """Split the names at the deepest level that still lies above single layers."""
    branches: dict[str, dict[str, Tensor]] = {}
    loose: dict[str, Tensor] = {}
    for key, tensor in tensors.items():
        head, dot, rest = key.partition(".")
        if dot:
            branches.setdefault(head, {})[rest] = tensor
        else:
            loose[key] = tensor

    layers = [head for head, branch in branches.items() if _is_one_layer(branch)]
    blocks = len(branches) - len(layers)
    is_network = len(layers) > blocks or any(head.isdigit() for head in branches)
    if blocks == 0 or (is_network and prefix):
        yield prefix, tensors
        return
    for head, branch in branches.items():
        branch_prefix = f"{prefix}{head}."
        networks = list(_split_into_networks(branch, branch_prefix))
        if len(networks) > 1:
            yield from networks
        else:
            yield branch_prefix, branch
    for key, tensor in loose.items():
        yield prefix + key, {"": tensor}


def _is_one_layer(tensors: Mapping[str, Tensor]) -> bool:
    return not any("." in key for key in tensors)


def _optimizer_summaries(file: Contents) -> list[OptimizerSummary]:
    summaries = []
    if file.native is not None:
        for player, stored in file.native["optimizers"].items():
            summaries.append(_summary(player, stored.get("options"), stored.get("state", {})))
    for key, saved in file.optimizers.items():
        groups = saved["param_groups"]
        options = groups[0] if isinstance(groups, list) and groups else None
        summaries.append(_summary(key, options, saved["state"]))
    return summaries


def _summary(key: str, options: object, states: Mapping[Any, object]) -> OptimizerSummary:
    holds: set[str] = set()
    for state in states.values():
        if isinstance(state, Mapping):
            holds.update(map(str, state))
    rate = plain_options(options).get("lr") if isinstance(options, Mapping) else None
    return OptimizerSummary(
        key=key,
        parameters=len(states),
        holds=sorted(holds),
        lr=rate if isinstance(rate, float) else None,
    )
