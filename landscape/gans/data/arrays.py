"""Samples and labels from NumPy's .npy and .npz files."""

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import torch
from numpy.lib import format as npy
from torch import Tensor

from landscape.errors import LandscapeError, cause, listing
from landscape.gans.data.limits import require_memory

# What the labels are called in an .npz file, once "train" is taken out of the name.
_LABEL_NAMES = ("labels", "label", "y", "targets", "target")


class Labelled(NamedTuple):
    """Samples along the first axis, and one label for each if there are any."""

    samples: np.ndarray
    labels: np.ndarray | None


def read_points(path: Path) -> Tensor:
    """Read low-dimensional samples.

    Args:
        path: An .npy or .npz file with one point per row.

    Returns:
        A float32 tensor of shape (count, dimensions).

    Raises:
        LandscapeError: If the file is damaged, or holds anything but finite points.
    """
    array = read_arrays(path).samples
    is_table = array.ndim in (1, 2) and array.size > 0 and array.dtype.kind in "uif"
    if not is_table or not (np.abs(array) <= np.finfo(np.float32).max).all():
        raise LandscapeError(
            f"{path} must hold finite points, one per row; it has {array.dtype} {array.shape}."
        )
    return torch.from_numpy(array.astype(np.float32)).reshape(len(array), -1)


def read_arrays(path: Path) -> Labelled:
    """The samples and labels of an .npy or .npz file. Of several splits, the training one."""
    try:
        arrays = _read_file(path)
    except LandscapeError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy's header parser share no error type
        raise LandscapeError(
            f"Cannot read {path} as a NumPy file of numbers; "
            f"it may be damaged or cut short ({cause(error)})."
        ) from error
    samples_name = _find_samples(arrays, path)
    samples = arrays.pop(samples_name)
    return Labelled(samples, _find_labels(arrays, samples, path))


def _read_file(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as stream:
        if stream.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            array = _read_npy(stream, path.stat().st_size, path)
            return {} if array is None else {"data": array}
        with zipfile.ZipFile(stream) as archive:
            return _read_npz(archive, path)


def _read_npz(archive: zipfile.ZipFile, path: Path) -> dict[str, np.ndarray]:
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    training = [member for member in members if "train" in member.filename.lower()]
    arrays = {}
    for member in training or members:
        with archive.open(member) as stream:
            array = _read_npy(stream, member.file_size, path)
            stream.read()  # zipfile compares the checksum when it reaches the member's end
        if array is not None:
            arrays[member.filename.removesuffix(".npy")] = array
    return arrays


def _read_npy(stream: IO[bytes], stream_size: int, path: Path) -> np.ndarray | None:
    """One array, or None for pickled objects such as a list of class names.

    NumPy allocates whatever a header claims, so the header is checked first.
    """
    stream.seek(0)
    if npy.read_magic(stream) == (1, 0):
        shape, _, dtype = npy.read_array_header_1_0(stream)
    else:
        shape, _, dtype = npy.read_array_header_2_0(stream)
    if dtype.hasobject:
        return None
    claimed = math.prod(shape) * dtype.itemsize
    present = stream_size - stream.tell()
    if claimed > present:
        raise LandscapeError(
            f"{path} is damaged or cut short: its header claims {claimed:,} bytes for an array "
            f"of shape {shape}, and there are only {present:,}."
        )
    require_memory(claimed, path)
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _is_named_as_labels(name: str) -> bool:
    return name.lower().replace("train", "").strip("_") in _LABEL_NAMES


def _find_samples(arrays: Mapping[str, np.ndarray], path: Path) -> str:
    """The name of the one array of numbers that has the most axes."""
    axes = {}
    for name, array in arrays.items():
        if array.dtype.kind in "buif" and not _is_named_as_labels(name):
            axes[name] = array.ndim
    candidates = [name for name in axes if axes[name] == max(axes.values())]
    if not candidates:
        raise LandscapeError(f"{path} has no array of numbers that could be the data.")
    if len(candidates) > 1:
        shapes = listing(f"{name} {array.shape}" for name, array in arrays.items())
        raise LandscapeError(
            f"Cannot tell which array of {path} is the data. It has {shapes}; keep just one."
        )
    return candidates[0]


def _find_labels(
    arrays: Mapping[str, np.ndarray], samples: np.ndarray, path: Path
) -> np.ndarray | None:
    """The one array that is named as labels, or else that has one integer for each sample."""
    candidates = [array for name, array in arrays.items() if _is_named_as_labels(name)]
    if not candidates:
        integers = [array for array in arrays.values() if array.dtype.kind in "ui"]
        candidates = [array for array in integers if array.shape == samples.shape[:1]]
    if len(candidates) != 1 or samples.ndim == 0 or samples.size == 0:
        return None
    labels = candidates[0]
    if labels.shape[:1] != samples.shape[:1] or labels.size == 0:
        raise LandscapeError(
            f"{path} has {len(samples)} samples and labels of shape {labels.shape}."
        )
    columns = labels.reshape(len(samples), -1)
    if columns.shape[1] == 1:
        return columns[:, 0]
    return columns.argmax(axis=1)  # one-hot
