"""A folder of checkpoints from a training loop, in order of their step or epoch."""

import re
from collections import defaultdict
from pathlib import Path

from landscape.errors import CheckpointError
from landscape.files import PathLike
from landscape.loading.read import file_format

_LABELLED = (
    re.compile(r"ep(?:och)?s?[-_=. ]?(\d+)", re.I),
    re.compile(r"(?:step|iter(?:ation)?|itr)s?[-_=. ]?(\d+)", re.I),
)
_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors")
_NUMBER = re.compile(r"\d+")


def files_in(folder: Path) -> list[Path]:
    """The folder's files that hold, or are named as if they held, saved tensors."""
    visible = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    return [path for path in visible if path.suffix in _CHECKPOINT_SUFFIXES or file_format(path)]


def list_checkpoints(folder: PathLike) -> dict[int, list[Path]]:
    """The files of each numbered checkpoint in a folder, by step or epoch: 10 comes after 9.

    The number is the one after "step" or "epoch" in a file's or subfolder's name, or else the one that
    differs between names of the same pattern.
    """
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise CheckpointError(f"There is no folder {root}.")
    if (root / "checkpoints").is_dir() and not files_in(root):
        root = root / "checkpoints"
    entries = {path.name: [path] for path in files_in(root)}
    entries |= {path.name: files for path in root.iterdir() if path.is_dir() and (files := files_in(path))}
    grouped: dict[tuple[int, ...], list[Path]] = defaultdict(list)
    for name, numbers in _numbers(list(entries)).items():
        grouped[numbers] += entries[name]
    ordered = sorted(grouped)
    steps = [numbers[-1] for numbers in ordered]
    if steps != sorted(set(steps)):  # the last number restarts, as a batch count within epochs does
        steps = list(range(len(ordered)))
    return {step: grouped[numbers] for step, numbers in zip(steps, ordered, strict=True)}


def _numbers(names: list[str]) -> dict[str, tuple[int, ...]]:
    found: dict[str, tuple[int, ...]] = {}
    patterns: dict[str, dict[str, list[int]]] = defaultdict(dict)
    for name in names:
        steps = _LABELLED[1].search(name)
        epochs = _LABELLED[0].search(_LABELLED[1].sub("", name))
        if steps or epochs:
            found[name] = tuple(int(match[1]) for match in (epochs, steps) if match)
        elif numbers := _NUMBER.findall(name):
            patterns[_NUMBER.sub("#", name)][name] = [int(number) for number in numbers]
    for alike in patterns.values():
        columns = zip(*alike.values(), strict=True)
        varying = next((index for index, column in enumerate(columns) if len(set(column)) > 1), -1)
        repeats = len({numbers[varying] for numbers in alike.values()}) < len(alike)
        found |= {name: tuple(numbers[varying:] if repeats else [numbers[varying]]) for name, numbers in alike.items()}
    return found


def checkpoint_files(path: Path) -> list[Path]:
    """A file itself, a small folder's files, or those of the last checkpoint in a series."""
    if not path.is_dir():
        return [path]
    files, series = files_in(path), list_checkpoints(path)
    if not (files or series):
        raise CheckpointError(f"There are no checkpoints in {path}.")
    return files if may_be_one_checkpoint(files, series) or not series else series[max(series)]


def may_be_one_checkpoint(files: list[Path], series: dict[int, list[Path]]) -> bool:
    """Whether the numbers in a folder could count networks (`model`, `model_1`) and not steps."""
    numbered = {path for group in series.values() for path in group}
    return len(files) <= 16 and not numbered.issuperset(files)
