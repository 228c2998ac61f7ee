"""Decoding picture files to bytes of one size."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from landscape.errors import LandscapeError, cause
from landscape.gans.data.limits import require_memory
from landscape.gans.data.pixels import DIMMEST_PEAK, Range, fit, pixel_range, to_bytes

# How Pillow names the stored layout of 16 bits per channel, in any byte order.
_SIXTEEN_BITS = re.compile(r";16[BLN]")


class _Picture(NamedTuple):
    values: np.ndarray  # of shape (1, channels, height, width)
    lost_low_bytes: bool  # Pillow keeps only the high byte of 16-bit colour


def read_pictures(
    paths: Sequence[Path], size: int | None, channels: int | None, source: Path
) -> Tensor:
    """The pictures as bytes of shape (count, channels, height, width)."""
    pictures: dict[Path, Tensor] = {}
    deep: list[Path] = []
    colour_peaks: list[int] = []
    for path in paths:
        picture = _decode(path)
        if path == paths[0]:
            require_memory(len(paths) * _float32_size(picture, size, channels), source)
        if picture.lost_low_bytes:
            colour_peaks.append(int(picture.values[:, :3].max()))
        if picture.values.dtype == np.uint8:
            pictures[path] = fit(torch.from_numpy(picture.values), size, channels)
        else:
            deep.append(path)
    if colour_peaks and max(colour_peaks) < DIMMEST_PEAK:
        raise LandscapeError(
            f"The 16-bit colour pictures in {source} use 14 bits or fewer, and would be read as "
            "nearly black. Convert them to 8 bits, or save them as one uint16 array."
        )
    if deep:
        span = _common_range(deep, source)
        for path in deep:
            pictures[path] = fit(to_bytes(_decode(path).values, span), size, channels)
    return _stack(paths, pictures)


def _float32_size(picture: _Picture, size: int | None, channels: int | None) -> int:
    """The bytes that a picture takes in the end."""
    _, own_channels, height, width = picture.values.shape
    area = height * width if size is None else size**2
    kept_channels = channels or min(own_channels, 3)
    return kept_channels * area * torch.float32.itemsize


def _common_range(paths: Sequence[Path], source: Path) -> Range:
    """One range for all pictures of more than 8 bits, so that a dark one stays dark."""
    lows = []
    highs = []
    all_integers = True
    for path in paths:
        values = _decode(path).values
        lows.append(float(values.min()))
        highs.append(float(values.max()))
        if values.dtype.kind == "f":
            all_integers = False
    # Unlike Python's min and max, NumPy's pass a NaN on.
    return pixel_range(float(np.min(lows)), float(np.max(highs)), all_integers, source)


def _stack(paths: Sequence[Path], pictures: dict[Path, Tensor]) -> Tensor:
    """Grey pictures become RGB if any of the others is."""
    first = paths[0]
    for path in paths:
        if pictures[path].shape[2:] != pictures[first].shape[2:]:
            raise LandscapeError(f"{path} and {first} differ in size; choose one with `size`.")
    channels = max(picture.shape[1] for picture in pictures.values())
    return torch.cat([pictures[path].expand(-1, channels, -1, -1) for path in paths])


def _decode(path: Path) -> _Picture:
    try:
        with Image.open(path) as image:
            image.verify()  # decoding alone skips the checksums of a PNG's pixel data
        with Image.open(path) as image:
            stored_in_16_bits = _SIXTEEN_BITS.search(str(image.tile)) is not None
            lost_low_bytes = stored_in_16_bits and image.mode in ("RGB", "RGBA")
            values = _values(ImageOps.exif_transpose(image))
    except Exception as error:  # Pillow's decoders share no error type
        raise LandscapeError(f"Cannot read the picture {path} ({cause(error)}).") from error
    return _Picture(np.atleast_3d(values).transpose(2, 0, 1)[None], lost_low_bytes)


def _values(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):  # grey, as integers of 16 or 32 bits or as floats
        return np.array(image)
    if image.mode in ("1", "L"):
        return np.array(image.convert("L"))
    return np.array(image.convert("RGBA"))
