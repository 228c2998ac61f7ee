"""NumPy files, and pixel arrays in whichever layout and range they were saved."""

import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from landscape.errors import LandscapeError, cause, listing

_CHANNELS = (1, 3, 4)
_LABEL_NAMES = ("labels", "label", "y", "targets", "target")


def read_arrays(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """The data of an .npy or .npz file, and its labels if it has any. Of several splits, the training one."""
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded, None
        with loaded:
            names = [name for name in loaded.files if "train" in name.lower()] or loaded.files
            arrays = {name: array for name in names if (array := _member(loaded, name)) is not None}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise LandscapeError(f"Cannot read {path} as a NumPy file of numbers ({cause(error)}).") from error
    stems = {name: name.lower().replace("train", "").strip("_") for name in arrays}
    named_labels = [name for name in arrays if stems[name] in _LABEL_NAMES]
    rest = [name for name in arrays if name not in named_labels and arrays[name].dtype.kind in "buif"]
    most = max((arrays[name].ndim for name in rest), default=0)
    candidates = [name for name in rest if arrays[name].ndim == most]
    if len(candidates) != 1:
        shapes = listing(f"{name} {array.shape}" for name, array in arrays.items()) or "no arrays of numbers"
        raise LandscapeError(f"Cannot tell which array of {path} is the data. It has {shapes}; keep just one.")
    data = arrays[candidates[0]]
    rows = data.shape[:1]
    labels = named_labels or [n for n in rest if arrays[n].shape == rows and arrays[n].dtype.kind in "ui"]
    if len(labels) != 1 or labels == candidates:
        return data, None
    if arrays[labels[0]].shape[:1] != rows:
        raise LandscapeError(f"{path} has {len(data)} samples and labels of shape {arrays[labels[0]].shape}.")
    columns = arrays[labels[0]].reshape(len(data), -1)
    return data, columns[:, 0] if columns.shape[1] == 1 else columns.argmax(1)


def _member(archive: np.lib.npyio.NpzFile, name: str) -> np.ndarray | None:
    try:
        return archive[name]
    except ValueError:  # pickled objects, such as a list of class names
        return None


def read_points(path: Path) -> Tensor:
    """Low-dimensional samples, one per row."""
    array, _ = read_arrays(path)
    if array.ndim not in (1, 2) or not array.size or array.dtype.kind not in "uif" or not np.isfinite(array).all():
        raise LandscapeError(f"{path} must hold finite points, one per row; it has {array.dtype} {array.shape}.")
    return torch.from_numpy(array.astype(np.float32)).reshape(len(array), -1)


def as_pixels(array: np.ndarray, source: object) -> Tensor:
    """Images as bytes of shape (count, channels, height, width)."""
    shape = array.shape
    if array.ndim == 3:
        array = array[:, None]
    elif array.ndim != 4 or (shape[1] in _CHANNELS) == (shape[3] in _CHANNELS):
        raise LandscapeError(
            f"{source} has shape {shape}. Images must be (N, H, W), (N, C, H, W) or (N, H, W, C), "
            "with 1, 3 or 4 channels and sides that cannot be mistaken for them."
        )
    elif shape[3] in _CHANNELS:
        array = array.transpose(0, 3, 1, 2)
    if not array.size or array.dtype.kind not in "buif":
        raise LandscapeError(f"There is no image data in {source}: it has {array.dtype} values of shape {shape}.")
    low, high = float(array.min()), float(array.max())
    if array.dtype != np.uint8 or high == 1:
        bottom, top = _range(low, high, array.dtype, source)
        array = np.rint((array.astype(np.float32) - bottom) * (255 / (top - bottom))).clip(0, 255).astype(np.uint8)
    return torch.from_numpy(np.array(array, order="C"))


def _range(low: float, high: float, dtype: np.dtype, source: object) -> tuple[float, float]:
    if low >= -0.01 and high <= 1.01:
        return 0, 1
    if low >= -1.01 and high <= 1.01:
        return -1, 1
    if low >= 0 and 64 <= high <= 255:
        return 0, 255
    if dtype == np.uint16 and high > 255:
        return 0, 65535
    raise LandscapeError(
        f"The values in {source} run from {low:g} to {high:g}. Pixels must span 0 to 255, 0 to 1 or −1 to 1: "
        "undo any other scaling, and remove NaNs."
    )
