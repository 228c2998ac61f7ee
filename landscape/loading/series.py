"""A folder of checkpoints from a training loop, in order of their step or epoch."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from landscape.errors import CheckpointError, cause, listing
from landscape.files import PathLike
from landscape.loading.contents import Contents
from landscape.loading.formats import Format, file_format
from landscape.loading.order.notation import AmbiguousOrder
from landscape.loading.order.steps import Order, order_of
from landscape.loading.read import read
from landscape.loading.sharded import advice_for_file

# A file with one of these counts even if it is damaged, so that the damage is reported.
_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".distcp")
# Accelerate saves a file for each network, optimiser and process. More than this are a series.
_MOST_FILES_OF_ONE_CHECKPOINT = 64


def list_checkpoints(folder: PathLike) -> dict[int, list[Path]]:
    """Group a folder's files into checkpoints, in the order of training.

    The step is the number beside `step`, `iter` or `epoch` in the name of a file or subfolder.
    Without such a label, it is the whole number that differs between names of one pattern.

    Args:
        folder: A folder of checkpoints, or one whose subfolder `checkpoints` holds them.

    Returns:
        The files of each checkpoint by step, earliest first. If the steps are fractions, or
        restart with each epoch, the checkpoints are numbered from 0 instead.

    Raises:
        CheckpointError: If there is no such folder, or the names do not settle the order.
    """
    return find_series(Path(folder).expanduser()).checkpoints


@dataclass(frozen=True)
class Series:
    """A folder's numbered checkpoints, and the files beside them that belong to none."""

    folder: Path
    checkpoints: dict[int, list[Path]]
    unnumbered: list[Path]
    order: Order

    @property
    def numbered(self) -> list[Path]:
        return [path for paths in self.checkpoints.values() for path in paths]

    @property
    def may_be_strays(self) -> bool:
        """Whether the numbered files may be odd ones, as vgg19.pth is beside G.pt and D.pt."""
        return not self.order.is_labelled and not self.order.is_repeated

    @property
    def may_count_networks(self) -> bool:
        """Whether the numbers may count networks, as in model.bin, model_1.bin and model_2.bin."""
        if self.order.is_labelled or len(self.numbered) > _MOST_FILES_OF_ONE_CHECKPOINT:
            return False
        return all(number <= len(self.checkpoints) for number in self.checkpoints)

    def require_step(self, step: object) -> None:
        if step not in self.checkpoints:
            present = listing(self.checkpoints, most=12) or "none"
            raise CheckpointError(
                f"{self.folder} has no checkpoint number {step}. It has: {present}."
            )


def find_series(folder: Path) -> Series:
    """The series in a folder. It is empty if no names are numbered."""
    if not folder.is_dir():
        raise CheckpointError(f"There is no folder {folder}.")
    try:
        return _find_series(folder, keep=lambda path: True)
    except AmbiguousOrder:
        # Saved samples or losses may be numbered in another way than the networks are.
        return _series_of_networks(folder)
    except OSError as error:
        raise CheckpointError(f"Cannot read the folder {folder} ({cause(error)}).") from error


def _series_of_networks(folder: Path) -> Series:
    try:
        return _find_series(folder, keep=lambda path: holds_layers(read(path, mmap=True)))
    except AmbiguousOrder as error:
        raise CheckpointError(
            f"The order of the checkpoints in {folder} is ambiguous: {error}. Name the files "
            "themselves, or give every name one label, as in step_1000.pt."
        ) from error


def holds_layers(file: Contents) -> bool:
    """Whether a file may hold a network, rather than only samples, noise or optimiser states."""
    if file.native is not None or file.sharding_advice is not None:
        return True
    return any("weight" in key or "." in key.strip("0123456789.") for key in file.tensors)


def _find_series(folder: Path, keep: Callable[[Path], bool]) -> Series:
    files = list(filter(keep, files_in(folder)))
    inner = folder / "checkpoints"
    if inner.is_dir() and not files:
        return _find_series(inner, keep)
    subfolders = {}
    for subfolder in _visible(folder):
        if subfolder.is_dir():
            subfolders[subfolder.name] = list(filter(keep, files_under(subfolder)))
    # Each entry is a file, or a subfolder that holds one checkpoint.
    # The numbers in the name of one process's shard are ranks.
    entries = {path.name: [path] for path in files if advice_for_file(path) is None}
    entries |= {name: paths for name, paths in subfolders.items() if paths}
    series = _series_of(folder, entries, files)
    if series.checkpoints and not series.may_be_strays:
        return series
    # Perhaps there is a subfolder for each player, with a series in each.
    inner_entries = {}
    for name in subfolders:
        for path in filter(keep, files_in(folder / name)):
            if advice_for_file(path) is None:
                inner_entries[f"{name}/{path.name}"] = [path]
    if series.checkpoints and not _is_labelled(inner_entries):
        return series
    return _series_of(folder, inner_entries, files)


def _is_labelled(entries: Mapping[str, list[Path]]) -> bool:
    """Whether the files inside subfolders have several labelled steps."""
    order = order_of([paths[0].name for paths in entries.values()])
    return order.is_labelled and len(set(order.steps.values())) > 1


def _series_of(folder: Path, entries: Mapping[str, list[Path]], files: list[Path]) -> Series:
    order = order_of(list(entries))
    grouped: dict[int, list[Path]] = defaultdict(list)
    for name in sorted(order.steps):
        grouped[order.steps[name]] += entries[name]
    checkpoints = {step: grouped[step] for step in sorted(grouped)}
    unnumbered = [path for path in files if path.name not in order.steps]
    return Series(folder, checkpoints, unnumbered, order)


def files_in(folder: Path) -> list[Path]:
    """The folder's own files that hold, or are named as if they held, saved tensors."""
    files = [path for path in _visible(folder) if path.is_file()]
    patterns = {_pattern(path) for path in files if _is_checkpoint(path)}
    # Going by patterns takes in a file that was cut short before its format could show.
    return [path for path in files if _pattern(path) in patterns]


def files_under(folder: Path) -> list[Path]:
    """The same, with those of its subfolders: a checkpoint may have one for each network."""
    files = files_in(folder)
    for subfolder in _visible(folder):
        if subfolder.is_dir():
            files += files_in(subfolder)
    return files


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _pattern(path: Path) -> str:
    return re.sub(r"\d+", "#", path.name)


def _is_checkpoint(path: Path) -> bool:
    if path.suffix in _CHECKPOINT_SUFFIXES:
        return True
    return file_format(path) not in (None, Format.OTHER_ZIP)
