"""Rows of real data, from whatever holds them."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    default_collate,
)

from landscape.errors import LandscapeError, cause
from landscape.game.batches import MAX_BYTES
from landscape.memory import GIB
from landscape.runtime import CPU, private_randomness

Data = Tensor | np.ndarray | Dataset | DataLoader | Sequence[Any]

STREAM_BATCH = 100  # rows that are read at a time from an iterable dataset
# A dataset that makes its rows on demand may take an epoch to read, so its digest stops here.
MOST_DIGESTED_ROWS = 5000
FINGERPRINT_ROWS = 256


class Rows(NamedTuple):
    real: Tensor
    labels: Tensor | None

    def first(self, count: int) -> "Rows":
        return Rows(self.real[:count], None if self.labels is None else self.labels[:count])


class Source:
    """A tensor, array, pair (data, labels), Dataset or DataLoader, read by row.

    Attributes:
        size: The number of rows, or None for a stream.
        device: Where row numbers should be.
        shuffles: Whether training sees the rows in a random order.
        batch_size, drop_last: A DataLoader's.
    """

    def __init__(self, data: Data) -> None:
        self.size: int | None = None
        self.device = CPU
        self.shuffles = False
        self.batch_size: int | None = None
        self.drop_last = False
        self._stream: Iterable[Any] = ()
        self._is_in_memory = False
        self._read: Callable[[Tensor], Any]
        if isinstance(data, Tensor | np.ndarray):
            self._use_arrays([data])
        elif isinstance(data, tuple | list) and _is_data_and_labels(data):
            self._use_arrays(data)
        elif isinstance(data, DataLoader):
            self._use_loader(data)
        elif isinstance(data, IterableDataset):
            self._stream = DataLoader(data, batch_size=STREAM_BATCH)
        elif _is_indexed(data):
            self._use_dataset(data, default_collate, range(len(data)))  # type: ignore[arg-type]
        else:
            raise LandscapeError(
                f"`data` must be a tensor, array, Dataset or DataLoader, not {type(data).__name__}."
            )

    def _use_arrays(self, arrays: Sequence[Any]) -> None:
        self._is_in_memory = True
        self.size = len(arrays[0]) if arrays[0].ndim else 0
        if all(isinstance(array, Tensor) and array.is_cuda for array in arrays):
            self.device = arrays[0].device

        def read(index: Tensor) -> list[Any]:
            return [a[index] if isinstance(a, Tensor) else a[index.numpy()] for a in arrays]

        self._read = read

    def _use_loader(self, loader: DataLoader) -> None:
        batch_sampler: Any = loader.batch_sampler
        self.batch_size = loader.batch_size
        self.drop_last = getattr(batch_sampler, "drop_last", False)
        if isinstance(loader.dataset, IterableDataset) or batch_sampler is None:
            self._stream = loader
            return
        sampler = getattr(batch_sampler, "sampler", None)
        if type(sampler) in (SequentialSampler, RandomSampler):
            # The game's seed does the shuffling, so the loader's own generator is not used up.
            self.shuffles = type(sampler) is RandomSampler
            self.batch_size = getattr(batch_sampler, "batch_size", None)
            order: Sequence[int] = range(len(sampler.data_source))  # type: ignore[union-attr]
        else:
            batches = [list(batch) for batch in batch_sampler]
            self.batch_size = max(map(len, batches), default=None)
            order = [row for batch in batches for row in batch]
        self._use_dataset(loader.dataset, loader.collate_fn, order)

    def _use_dataset(
        self, dataset: Any, collate: Callable[[list], Any], order: Sequence[int]
    ) -> None:
        self.size = len(order)
        self._read = lambda index: collate([dataset[order[row]] for row in index.tolist()])

    def read(self, index: Tensor) -> Rows:
        try:
            return _as_rows(self._read(index))
        except (TypeError, RuntimeError) as error:
            raise LandscapeError(
                f"The data's items cannot be stacked into a batch ({cause(error)}). "
                "They must be tensors of one shape: images need a transform such as ToTensor()."
            ) from error

    def draw(self, count: int, avoiding: Tensor | None = None) -> tuple[Tensor, Rows]:
        """Row numbers and rows: a random choice of `count`, or all if there are no more.

        All the rows come in order, unless the data is from a loader that shuffles. The rows in
        `avoiding` are taken only once the others have run out.
        """
        if self.size is None:
            # A loader draws seeds, which must not shift the latents.
            with torch.random.fork_rng([]):
                rows = self._head(count)
            return torch.arange(len(rows.real)), rows
        if self.size == 0:
            raise LandscapeError("There is no data: `data` is empty.")
        if self.size <= count and not self.shuffles:
            index = torch.arange(self.size)
        else:
            order = torch.randperm(self.size)
            if avoiding is not None and self.size > count:
                order = order[torch.isin(order, avoiding).argsort(stable=True)]
            index = order[:count]
        _require_room(len(index), self.read(index[:1]))
        return index, self.read(index)

    def digest(self) -> str | None:
        """A name for the data's contents. Every row of an array counts. A stream has none."""
        return self._digest_of(None if self._is_in_memory else MOST_DIGESTED_ROWS)

    def fingerprint(self) -> str | None:
        """The digest of a few rows, by which runs of every format version name their data."""
        return self._digest_of(FINGERPRINT_ROWS)

    def _digest_of(self, most_rows: int | None) -> str | None:
        if not self.size:
            return None
        spacing = max(1, self.size // (most_rows or self.size))
        hasher = hashlib.sha256(str(self.size).encode())
        for index in torch.arange(0, self.size, spacing).split(4 * FINGERPRINT_ROWS):
            with private_randomness(0, CPU):
                columns = [column for column in self.read(index) if column is not None]
            for column in columns:
                hasher.update(column.detach().float().cpu().contiguous().numpy().data)
        return hasher.hexdigest()[:16]

    def _head(self, count: int) -> Rows:
        chunks: list[Rows] = []
        for batch in self._stream:
            chunks.append(_as_rows(batch))
            if sum(len(chunk.real) for chunk in chunks) >= count:
                break
        if not chunks:
            raise LandscapeError("There is no data: `data` is empty.")
        labels = [chunk.labels for chunk in chunks if chunk.labels is not None]
        real = torch.cat([chunk.real for chunk in chunks])
        return Rows(real, torch.cat(labels) if labels else None).first(count)


def is_label_name(name: object) -> bool:
    return bool(re.fullmatch(r"y|c|cls|(.*_)?(label|target|class|cond).*", str(name), re.I))


def _is_indexed(data: object) -> bool:
    is_sequence = isinstance(data, Sized) and hasattr(data, "__getitem__")
    return is_sequence and not isinstance(data, str | Mapping)


def _is_data_and_labels(pair: Sequence[Any]) -> bool:
    if len(pair) != 2 or not all(isinstance(array, Tensor | np.ndarray) for array in pair):
        return False
    data, labels = pair
    if isinstance(pair, list) and data.shape == labels.shape:  # a list of two samples
        return False
    if len(data) != len(labels):
        raise LandscapeError(f"The data has {len(data)} rows and its labels have {len(labels)}.")
    return True


def as_tensor(array: Any) -> Tensor:
    if isinstance(array, Tensor):
        return array
    try:
        return torch.from_numpy(np.array(array, order="C"))
    except (TypeError, ValueError) as error:
        raise LandscapeError(
            f"Expected an array of numbers and got a {type(array).__name__}."
        ) from error


def _as_rows(batch: Any) -> Rows:
    """The data, and the labels after it. Columns without numbers, such as names, are dropped."""
    if isinstance(batch, Mapping):
        columns = _named_columns(batch)
    else:
        columns = list(batch) if isinstance(batch, tuple | list) else [batch]
    if not columns:
        raise LandscapeError("The data's items hold no tensors.")
    second = columns[1] if len(columns) > 1 else None
    is_numeric_array = isinstance(second, np.ndarray) and second.dtype.kind in "buif"
    has_labels = isinstance(second, Tensor) or is_numeric_array
    return Rows(as_tensor(columns[0]), as_tensor(second) if has_labels else None)


def _named_columns(batch: Mapping[Any, Any]) -> list[Tensor]:
    """The widest tensor, and the one that is named for labels if there is just one."""
    tensors = {name: value for name, value in batch.items() if isinstance(value, Tensor)}
    if not tensors:
        return []
    data = tensors.pop(max(tensors, key=lambda name: tensors[name][:1].numel()))
    labels = [tensor for name, tensor in tensors.items() if is_label_name(name)]
    return [data, *labels] if len(labels) == 1 else [data]


def _require_room(count: int, one_row: Rows) -> None:
    size = count * sum(column.nbytes for column in one_row if column is not None)
    if size > MAX_BYTES:
        raise LandscapeError(
            f"{count:,} samples take {size / GIB:.0f} GiB, and the limit is "
            f"{MAX_BYTES / GIB:.0f}. Lower `samples`."
        )
