"""A folder of checkpoints from a training loop, in order of their step or epoch."""

import re
from collections import defaultdict
from pathlib import Path

from landscape.errors import CheckpointError
from landscape.files import PathLike
from landscape.loading.names import is_averaged, words
from landscape.loading.read import file_format

_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors")
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)([kKmM](?![a-zA-Z]))?")
_LABELS = {"ep": 0, "epoch": 0, "step": 1, "iter": 1, "iteration": 1, "itr": 1, "it": 1}  # epochs sort first
_MEASURES = {"fid", "kid", "is", "loss", "acc", "score", "lr", "seed"}

Numbers = tuple[float, ...]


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
    inner = {path.name: files for path in root.iterdir() if path.is_dir() and (files := files_in(path))}
    entries |= inner
    if not (numbers := _numbers(list(entries))):  # perhaps a subfolder for each player
        entries = {f"{name}/{path.name}": [path] for name, files in inner.items() for path in files}
        numbers = _numbers(list(entries))
    grouped: dict[Numbers, list[Path]] = defaultdict(list)
    for name, found in numbers.items():
        grouped[found] += entries[name]
    ordered = sorted(grouped)
    steps = [int(found[-1]) for found in ordered]
    if steps != sorted(set(steps)):  # the last number restarts, as a batch count within epochs does
        steps = list(range(len(ordered)))
    return {step: grouped[found] for step, found in zip(steps, ordered, strict=True)}


def _numbers(names: list[str]) -> dict[str, Numbers]:
    """The main patterns of names set the steps. Any other name counts only if its number is one of them."""
    patterns: dict[str, dict[str, Numbers]] = defaultdict(dict)
    for name in names:
        if found := _NUMBER.findall(name):
            factors = {"": 1, "k": 10**3, "m": 10**6}
            patterns[_NUMBER.sub("\0", name)][name] = tuple(float(n) * factors[unit.lower()] for n, unit in found)
    read = {pattern: _counts(pattern, alike) for pattern, alike in patterns.items()}
    ranks = {
        p: (bool(counts), not is_averaged(words(p)), len(counts) > 1, labelled)
        for p, (counts, labelled) in read.items()
    }
    steps = {count for p, (counts, _) in read.items() if ranks[p] == max(ranks.values()) for count in counts.values()}
    return {name: count for counts, _ in read.values() for name, count in counts.items() if count in steps}


def _counts(pattern: str, alike: dict[str, Numbers]) -> tuple[dict[str, Numbers], bool]:
    """Of the numbers in names of one pattern, those that count steps; and whether a word says so."""
    texts, columns = pattern.split("\0"), list(zip(*alike.values(), strict=True))
    before = [[word.removesuffix("s") if len(word) > 4 else word for word in words(text)][-1:] for text in texts[:-1]]
    after = [re.findall(r"^(epoch|step|iter)", text.lower()) for text in texts[1:]]
    taken = [[], *after]  # in `5epoch_64` the word belongs to the 5
    labels = [next(iter(after[i] or ([] if taken[i] == before[i] else before[i])), "") for i in range(len(columns))]
    chosen = sorted((i for i, label in enumerate(labels) if label in _LABELS), key=lambda i: _LABELS[labels[i]])
    if not (labelled := bool(chosen)):
        plain = [i for i, label in enumerate(labels) if label not in _MEASURES and not any(n % 1 for n in columns[i])]
        chosen = [i for i in plain if len(set(columns[i])) > 1] or plain[-1:]
        chosen = chosen[:1] if chosen and len(set(columns[chosen[0]])) == len(alike) else chosen
    return {name: tuple(numbers[i] for i in chosen) for name, numbers in alike.items() if chosen}, labelled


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
