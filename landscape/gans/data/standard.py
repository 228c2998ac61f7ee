"""MNIST and CIFAR-10 in the files that their authors publish."""

import gzip
import zlib
from pathlib import Path

import numpy as np

from landscape.errors import LandscapeError, cause
from landscape.files import cache_folder
from landscape.gans.data.arrays import Labelled

CIFAR_FOLDER = "cifar-10-batches-py"
_IDX_FOLDERS = ("", "raw", "MNIST/raw", "FashionMNIST/raw")  # each level of torchvision's layout


def download(dataset: str | None) -> Path:
    """The folder in the cache that holds the dataset, which is fetched if it is not there."""
    from torchvision import datasets  # slow to import, and most data does not need it

    classes = {"mnist": datasets.MNIST, "cifar10": datasets.CIFAR10}
    if dataset is None or dataset not in classes:
        raise LandscapeError(
            "There is no data: give a path (--data), or the dataset 'mnist' or 'cifar10'."
        )
    root = cache_folder() / dataset
    try:
        classes[dataset](root, download=True)
    except (OSError, RuntimeError) as error:
        raise LandscapeError(
            f"Could not download {dataset} into {root} ({cause(error).rstrip(':')}). "
            "With a copy at hand, pass --data: a torchvision folder, an .npz or .npy file, "
            "or a folder of images."
        ) from error
    return root


def read_standard(root: Path, dataset: str | None, train: bool = True) -> Labelled | None:
    """The training or the test split in a folder, if it has MNIST's or CIFAR-10's files."""
    if dataset != "cifar10":
        for name in _IDX_FOLDERS:
            mnist = _read_mnist(root / name, "train" if train else "t10k")
            if mnist is not None:
                return mnist
    if dataset != "mnist":
        if root.name == CIFAR_FOLDER:
            return _read_cifar(root.parent, train)
        if (root / CIFAR_FOLDER).exists():
            return _read_cifar(root, train)
    return None


def _read_mnist(folder: Path, split: str) -> Labelled | None:
    """Packed or not. torchvision would need them all unpacked, in a folder it can write to."""
    images = _read_idx(folder, f"{split}-images")
    if images is None:
        return None
    labels = _read_idx(folder, f"{split}-labels")
    if labels is not None and labels.shape != images.shape[:1]:
        raise LandscapeError(
            f"{folder} has images of shape {images.shape} and labels of shape {labels.shape}."
        )
    return Labelled(images, labels)


def _read_idx(folder: Path, stem: str) -> np.ndarray | None:
    paths = [path for path in folder.glob(f"{stem}?idx?-ubyte*") if path.is_file()]
    if not paths:
        return None
    path = min(paths)
    try:
        content = path.read_bytes()
        if path.suffix == ".gz":
            content = gzip.decompress(content)
        # Four bytes, of which the last counts the axes; each axis's length; then the values.
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (OSError, EOFError, ValueError, IndexError, zlib.error) as error:
        raise LandscapeError(
            f"Cannot read {path}; it may be damaged or cut short ({cause(error)})."
        ) from error


def _read_cifar(root: Path, train: bool) -> Labelled:
    from torchvision.datasets import CIFAR10

    try:
        cifar = CIFAR10(root, train)
    except RuntimeError as error:
        raise LandscapeError(
            f"{root / CIFAR_FOLDER} is incomplete or damaged; download it again."
        ) from error
    return Labelled(cifar.data, np.array(cifar.targets))
