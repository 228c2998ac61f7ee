"""Image data from a torchvision folder, a NumPy file or a folder of pictures."""

import gzip
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn.functional import interpolate

from landscape.errors import LandscapeError, cause
from landscape.files import PathLike, cache_folder
from landscape.gans.data.arrays import as_pixels, read_arrays

_PICTURES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm"}
_IDX_FOLDERS = ("", "raw", "MNIST/raw", "FashionMNIST/raw")
_CIFAR_FOLDER = "cifar-10-batches-py"


class Images(NamedTuple):
    pixels: Tensor  # float32 in [0, 1], of shape (count, channels, height, width)
    labels: Tensor | None


def read_images(
    source: PathLike | None = None, size: int | None = None, channels: int | None = None, dataset: str | None = None
) -> Images:
    """Training images, rounded to 8 bits and scaled to [0, 1], with their labels if there are any.

    Args:
        source: A torchvision folder, an .npz or .npy file, or a folder of pictures, whose subfolders are classes.
        size: Scale the shorter side to this and crop the centre to a square.
        channels: Convert to grey (1) or RGB (3).
        dataset: `"mnist"` or `"cifar10"`: what to look for in a folder, and to download if `source` is None.
    """
    path = _download(dataset) if source is None else Path(source).expanduser()
    if not path.exists():
        raise LandscapeError(f"There is no data at {path}.")
    if path.is_file():
        array, labels = read_arrays(path)
    elif dataset != "cifar10" and (found := _read_idx(path)):
        array, labels = found
    elif dataset != "mnist" and _CIFAR_FOLDER in (path.name, *(child.name for child in path.iterdir())):
        array, labels = _read_cifar(path.parent if path.name == _CIFAR_FOLDER else path)
    else:
        return _read_pictures(path, size, channels)
    pixels = torch.cat([_fit(chunk, size, channels) for chunk in as_pixels(array, path).split(2000)])
    return _finish(pixels, labels)


def _finish(pixels: Tensor, labels: np.ndarray | None) -> Images:
    if labels is not None and (labels.dtype.kind not in "uif" or labels.min() < 0 or (labels % 1).any()):
        labels = np.unique(labels, return_inverse=True)[1]
    return Images(pixels.float().div_(255), None if labels is None else torch.from_numpy(labels.astype(np.int64)))


def _fit(pixels: Tensor, size: int | None, channels: int | None) -> Tensor:
    """Bytes with the wanted size and channels. Transparent pixels become black."""
    x = pixels.float()
    if x.shape[1] == 4:
        x = x[:, :3] * x[:, 3:] / 255
    if channels == 1 and x.shape[1] == 3:
        x = (x * torch.tensor([0.299, 0.587, 0.114]).view(3, 1, 1)).sum(1, keepdim=True).round()
    if size is not None and x.shape[2:] != (size, size):
        side = min(x.shape[2:])
        top, left = (x.shape[2] - side) // 2, (x.shape[3] - side) // 2
        x = interpolate(x[:, :, top : top + side, left : left + side], size, mode="bilinear", antialias=True)
    return x.round().byte().expand(-1, channels or -1, -1, -1)


def _download(dataset: str | None) -> Path:
    from torchvision import datasets  # slow to import, and most data does not need it

    if dataset not in ("mnist", "cifar10"):
        raise LandscapeError("There is no data: give a path (--data), or the dataset 'mnist' or 'cifar10'.")
    root = cache_folder() / dataset
    try:
        (datasets.MNIST if dataset == "mnist" else datasets.CIFAR10)(root, download=True)
    except (OSError, RuntimeError) as error:
        raise LandscapeError(
            f"Could not download {dataset} into {root} ({cause(error).rstrip(':')}). With a copy at hand, "
            "pass --data: a torchvision folder, an .npz or .npy file, or a folder of images."
        ) from error
    return root


def _read_idx(root: Path) -> tuple[np.ndarray, np.ndarray | None] | None:
    """MNIST's own files, packed or not. torchvision would need them all unpacked, in a folder it can write to."""
    for folder in (root / name for name in _IDX_FOLDERS):
        images, labels = (
            next((path for path in sorted(folder.glob(f"train-{kind}?idx?-ubyte*")) if path.is_file()), None)
            for kind in ("images", "labels")
        )
        if images:
            return _idx_array(images), _idx_array(labels) if labels else None
    return None


def _idx_array(path: Path) -> np.ndarray:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (OSError, EOFError, ValueError, IndexError, zlib.error) as error:
        raise LandscapeError(f"Cannot read {path}; it may be damaged or cut short ({cause(error)}).") from error


def _read_cifar(root: Path) -> tuple[np.ndarray, np.ndarray]:
    from torchvision.datasets import CIFAR10

    try:
        data = CIFAR10(root)
    except RuntimeError as error:
        raise LandscapeError(f"{root / _CIFAR_FOLDER} is incomplete or damaged; download it again.") from error
    return data.data, np.array(data.targets)


def _read_pictures(root: Path, size: int | None, channels: int | None) -> Images:
    if (root / "train").is_dir():
        root = root / "train"
    paths = [
        path
        for path in sorted(root.rglob("*"))
        if path.suffix.lower() in _PICTURES
        and path.is_file()
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts)
    ]
    if not paths:
        raise LandscapeError(
            f"There are no images in {root}. Expected pictures, MNIST's IDX files or {_CIFAR_FOLDER}; "
            "for an .npz or .npy file, give the file itself."
        )
    pictures = [_fit(_read_picture(path), size, channels) for path in paths]
    for path, picture in zip(paths, pictures, strict=True):
        if picture.shape[2:] != pictures[0].shape[2:]:
            raise LandscapeError(f"{path} and {paths[0]} differ in size; choose one with `size`.")
    most = max(picture.shape[1] for picture in pictures)
    classes = [str(path.parent.relative_to(root)) for path in paths]
    labels = None if "." in classes or len(set(classes)) < 2 else np.array(classes)
    if labels is not None and all(name.isdecimal() for name in classes):
        labels = labels.astype(np.int64)
    return _finish(torch.cat([picture.expand(-1, most, -1, -1) for picture in pictures]), labels)


def _read_picture(path: Path) -> Tensor:
    try:
        with Image.open(path) as opened:
            picture = ImageOps.exif_transpose(opened)
            if picture.mode.startswith("I;16"):
                array = np.rint(np.array(picture) / 257).astype(np.uint8)
            elif picture.mode in ("I", "F"):
                return as_pixels(np.array(picture)[None], path)
            else:
                array = np.array(picture.convert("L" if picture.mode in ("1", "L") else "RGBA"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise LandscapeError(f"Cannot read the picture {path} ({cause(error)}).") from error
    return torch.from_numpy(np.atleast_3d(array)).permute(2, 0, 1)[None]
