"""Rows of real data, and latents, from whatever holds them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, RandomSampler, SequentialSampler, default_collate

from landscape.errors import LandscapeError, cause
from landscape.game.batches import MAX_BYTES

Data = Tensor | np.ndarray | Dataset | DataLoader | Sequence[Any]
Latent = int | Sequence[int] | Tensor | np.ndarray | torch.distributions.Distribution | Callable[[int], Any]
Rows = tuple[Tensor, ...]  # the data, then its labels if there are any


class Source:
    """A tensor, array, pair (data, labels), Dataset or DataLoader, read by row."""

    def __init__(self, data: Data) -> None:
        self._stream: Iterable[Any] = ()
        self._read: Callable[[Tensor], Any]
        self.size: int | None = None
        self.device = torch.device("cpu")  # where row numbers should be
        if isinstance(data, Tensor | np.ndarray) or _is_pair(data):
            arrays: list[Any] = list(data) if isinstance(data, tuple | list) else [data]
            self.size = len(arrays[0]) if arrays[0].ndim else 0
            if all(isinstance(a, Tensor) and a.is_cuda for a in arrays):
                self.device = torch.device(arrays[0].device)
            self._read = lambda index: [a[index if isinstance(a, Tensor) else index.numpy()] for a in arrays]
        elif isinstance(data, IterableDataset):
            self._stream = DataLoader(data, batch_size=100)
        elif isinstance(data, DataLoader) and (isinstance(data.dataset, IterableDataset) or not data.batch_sampler):
            self._stream = data
        elif isinstance(data, DataLoader):
            self._index(data.dataset, data.collate_fn, _loader_rows(data))
        elif isinstance(data, Sized) and hasattr(data, "__getitem__") and not isinstance(data, str | Mapping):
            self._index(data, default_collate, range(len(data)))
        else:
            raise LandscapeError(f"`data` must be a tensor, array, Dataset or DataLoader, not {type(data).__name__}.")

    def _index(self, dataset: Any, collate: Callable[[list], Any], order: Sequence[int]) -> None:
        self.size = len(order)
        self._read = lambda index: collate([dataset[order[i]] for i in index.tolist()])

    def read(self, index: Tensor) -> Rows:
        try:
            return _as_rows(self._read(index))
        except (TypeError, RuntimeError) as error:
            raise LandscapeError(
                f"The data's items cannot be stacked into a batch ({cause(error)}). "
                "They must be tensors of one shape: images need a transform such as ToTensor()."
            ) from error

    def draw(self, count: int) -> tuple[Tensor, Rows]:
        """Row numbers and rows: everything in order if there are no more than `count`, else a random choice."""
        if self.size is None:
            with torch.random.fork_rng([]):  # a loader draws seeds, which must not shift the latents
                rows = self._head(count)
            return torch.arange(len(rows[0])), rows
        if not self.size:
            raise LandscapeError("There is no data: `data` is empty.")
        index = torch.arange(self.size) if self.size <= count else torch.randperm(self.size)[:count]
        _require_room(len(index), self.read(index[:1]))
        return index, self.read(index)

    def _head(self, count: int) -> Rows:
        chunks: list[Rows] = []
        for batch in self._stream:
            chunks.append(_as_rows(batch))
            if sum(len(chunk[0]) for chunk in chunks) >= count:
                break
        if not chunks:
            raise LandscapeError("There is no data: `data` is empty.")
        return tuple(torch.cat(column)[:count] for column in zip(*chunks, strict=True))


def draw_latents(latent: Latent, index: Tensor, rows: int | None, device: torch.device | None) -> Tensor:
    """One latent for each of the data rows `index`, out of `rows` in all."""
    count = len(index)
    if isinstance(latent, Tensor | np.ndarray):
        drawn = _tensor(latent)
        drawn = drawn[index.to(drawn.device)] if drawn.ndim and len(drawn) == rows else drawn
    elif isinstance(latent, torch.distributions.Distribution):
        drawn = latent.sample((count,))
    elif callable(latent):
        try:
            drawn = _tensor(latent(count))
        except TypeError as error:
            raise LandscapeError(f"`latent` is called with the number of samples: {cause(error)}.") from error
    else:
        shape = tuple(latent) if isinstance(latent, Sequence) else (latent,)
        if not all(isinstance(side, int | np.integer) and side > 0 for side in shape):
            raise LandscapeError(f"`latent` must be a shape, a sampler or a tensor, not {latent!r}.")
        drawn = torch.randn(count, *shape, device=device)
    if not drawn.ndim or len(drawn) < count:
        raise LandscapeError(f"`latent` must give one row for each of {count} samples; it gave {tuple(drawn.shape)}.")
    return drawn[:count]


def _is_pair(data: object) -> bool:
    if not (
        isinstance(data, tuple | list) and len(data) == 2 and all(isinstance(a, Tensor | np.ndarray) for a in data)
    ):
        return False
    if isinstance(data, list) and data[0].shape == data[1].shape:  # two samples
        return False
    if len(data[0]) != len(data[1]):
        raise LandscapeError(f"The data has {len(data[0])} rows and its labels have {len(data[1])}.")
    return True


def _loader_rows(loader: Any) -> Sequence[int]:
    """The rows that a loader serves. Plain shuffling is left out: the game's seed chooses the sample."""
    sampler = getattr(loader.batch_sampler, "sampler", None)
    if type(sampler) in (SequentialSampler, RandomSampler):
        return range(len(sampler.data_source))  # type: ignore[union-attr]
    return [row for batch in loader.batch_sampler for row in batch]


def _tensor(array: Any) -> Tensor:
    try:
        return array if isinstance(array, Tensor) else torch.from_numpy(np.array(array, order="C"))
    except (TypeError, ValueError) as error:
        raise LandscapeError(f"Expected an array of numbers and got a {type(array).__name__}.") from error


def _as_rows(batch: Any) -> Rows:
    """The data, and the labels after it. Columns that hold no numbers, such as file names, are dropped."""
    if isinstance(batch, Mapping):
        names = sorted((name for name in batch if isinstance(batch[name], Tensor)), key=lambda n: -batch[n][:1].numel())
        columns = [batch[name] for name in (*names[:1], *filter(is_label, names[1:]))]
        columns = columns if len(columns) <= 2 else columns[:1]
    else:
        columns = list(batch) if isinstance(batch, tuple | list) else [batch]
    if not columns:
        raise LandscapeError("The data's items hold no tensors.")
    labels = [
        c for c in columns[1:2] if isinstance(c, Tensor) or (isinstance(c, np.ndarray) and c.dtype.kind in "buif")
    ]
    return _tensor(columns[0]), *map(_tensor, labels)


def is_label(name: object) -> bool:
    return bool(re.fullmatch(r"y|c|cls|(.*_)?(label|target|class|cond).*", str(name), re.I))


def _require_room(count: int, one: Rows) -> None:
    size = count * sum(column.nbytes for column in one)
    if size > MAX_BYTES:
        raise LandscapeError(
            f"{count:,} samples take {size / 2**30:.0f} GiB, and the limit is {MAX_BYTES / 2**30:.0f}. Lower `samples`."
        )
