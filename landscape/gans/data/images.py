"""Image data from a torchvision folder, a NumPy file or a folder of pictures."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from landscape.errors import LandscapeError, require_count
from landscape.files import PathLike
from landscape.gans.data.arrays import read_arrays
from landscape.gans.data.folders import find_pictures
from landscape.gans.data.limits import require_memory
from landscape.gans.data.pictures import read_pictures
from landscape.gans.data.pixels import array_range, channels_first, fit, to_bytes
from landscape.gans.data.standard import CIFAR_FOLDER, download, read_standard

# Values converted at a time. Their float32 copies then take 32 MiB each.
_CHUNK_VALUES = 2**23


class Images(NamedTuple):
    """Images with their classes.

    Attributes:
        pixels: float32 values in [0, 1], of shape (count, channels, height, width).
        labels: One int64 class for each image, or None if the data has no labels.
    """

    pixels: Tensor
    labels: Tensor | None


def read_images(
    source: PathLike | None = None,
    size: int | None = None,
    channels: int | None = None,
    dataset: str | None = None,
) -> Images:
    """Read training images into memory, rounded to 8 bits and scaled to [0, 1].

    Grey pictures and uint16 arrays of more than 8 bits are taken to have 10, 12, 14 or 16: the
    fewest that hold the brightest pixel in all of the data.

    Args:
        source: A torchvision folder, an .npz or .npy file, or a folder of pictures, whose
            subfolders are classes. Of several splits, the one called `train` is read.
        size: Crop the centre to a square, and scale its side to this many pixels.
        channels: Convert to grey (1) or RGB (3).
        dataset: `"mnist"` or `"cifar10"`: what to look for in a folder, and what to download if
            `source` is None.

    Returns:
        The pixels, and the labels if there are any.

    Raises:
        LandscapeError: If the data is missing, damaged or larger than the machine's memory, or if
            its layout or its range of values is ambiguous.
    """
    if size is not None:
        require_count("`size`", size)
    if channels not in (None, 1, 3):
        raise LandscapeError(f"`channels` must be 1 for grey or 3 for RGB, not {channels!r}.")
    path = download(dataset) if source is None else Path(source).expanduser()
    if not path.exists():
        raise LandscapeError(f"There is no data at {path}.")
    arrays = read_arrays(path) if path.is_file() else read_standard(path, dataset)
    if arrays is None:
        pixels, labels = _read_folder(path, size, channels)
    else:
        pixels = _convert_array(arrays.samples, size, channels, path)
        labels = arrays.labels
    return Images(pixels.float().div_(255), _class_indices(labels))


def read_test_images(
    source: PathLike | None, size: int, channels: int, dataset: str
) -> Images | None:
    """The test split beside the training images, if `source` has the dataset's own files."""
    path = download(dataset) if source is None else Path(source).expanduser()
    arrays = read_standard(path, dataset, train=False) if path.is_dir() else None
    if arrays is None:
        return None
    pixels = _convert_array(arrays.samples, size, channels, path)
    return Images(pixels.float().div_(255), _class_indices(arrays.labels))


def _read_folder(
    root: Path, size: int | None, channels: int | None
) -> tuple[Tensor, np.ndarray | None]:
    paths, labels = find_pictures(root)
    if not paths:
        raise LandscapeError(
            f"There are no images in {root}. Expected pictures, MNIST's IDX files or "
            f"{CIFAR_FOLDER}; for an .npz or .npy file, give the file itself."
        )
    return read_pictures(paths, size, channels, root), labels


def _convert_array(array: np.ndarray, size: int | None, channels: int | None, path: Path) -> Tensor:
    array = channels_first(array, path)
    span = array_range(array, path)
    first = fit(to_bytes(array[:1], span), size, channels)
    require_memory(len(array) * first.numel() * torch.float32.itemsize, path)
    images_per_chunk = max(1, _CHUNK_VALUES // array[0].size)
    chunks = []
    for start in range(0, len(array), images_per_chunk):
        chunk = to_bytes(array[start : start + images_per_chunk], span)
        chunks.append(fit(chunk, size, channels))
    return torch.cat(chunks)


def _class_indices(labels: np.ndarray | None) -> Tensor | None:
    """Labels as they are if they can index a table, and otherwise numbered in sorted order."""
    if labels is None:
        return None
    is_numeric = labels.dtype.kind in "uif" and np.isfinite(labels).all()
    if not is_numeric or labels.min() < 0 or (labels % 1).any():
        _, labels = np.unique(labels, return_inverse=True)
    return torch.from_numpy(labels.astype(np.int64))
