"""Pixel arrays in whichever layout and range they were saved, as bytes of one size."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from landscape.errors import LandscapeError

_CHANNEL_COUNTS = (1, 3, 4)  # grey, RGB and RGBA
_GREY_WEIGHTS = (0.299, 0.587, 0.114)  # ITU-R BT.601, which Pillow uses too
_SENSOR_BITS = (10, 12, 14, 16)  # what cameras and scanners store in 16-bit integers
_OVERSHOOT = 0.01  # rounding and resampling leave values a little outside their range
# Data whose brightest pixel is below a quarter of 255 was probably scaled in another way.
DIMMEST_PEAK = 64
# In (N, H, W), a last axis this many times longer than both others is more likely to be N.
_LONGEST_WIDTH_RATIO = 4


class Range(NamedTuple):
    """The values of black and of white."""

    black: float
    white: float


def channels_first(array: np.ndarray, source: object) -> np.ndarray:
    """A view of the images with shape (count, channels, height, width)."""
    shape = array.shape
    if array.size == 0 or array.dtype.kind not in "buif":
        raise LandscapeError(
            f"There is no image data in {source}: it has {array.dtype} values of shape {shape}."
        )
    if array.ndim == 3:
        _require_count_first(shape, source)
        return array[:, None]
    if array.ndim == 4:
        may_be_first = shape[1] in _CHANNEL_COUNTS
        may_be_last = shape[3] in _CHANNEL_COUNTS
        if may_be_first and not may_be_last:
            return array
        if may_be_last and not may_be_first:
            return array.transpose(0, 3, 1, 2)
    raise LandscapeError(
        f"{source} has shape {shape}. Images must be (N, H, W), (N, C, H, W) or (N, H, W, C), "
        "with 1, 3 or 4 channels and sides that cannot be mistaken for them."
    )


def _require_count_first(shape: tuple[int, ...], source: object) -> None:
    """Refuse three axes that could as well be (H, W, N), as MATLAB saves them, or one picture."""
    first, middle, last = shape
    if middle == last:
        return
    starts_with_a_square = first == middle
    ends_in_a_count = last > _LONGEST_WIDTH_RATIO * max(first, middle)
    if starts_with_a_square or ends_in_a_count or last in _CHANNEL_COUNTS:
        raise LandscapeError(
            f"{source} has shape {shape}, which could be {first} images of {middle}×{last} or "
            f"{last} of {first}×{middle}. Save it as (N, 1, H, W): array[:, None] for the first, "
            "or array.transpose(2, 0, 1)[:, None] for the second."
        )


def pixel_range(low: float, high: float, may_be_deep: bool, source: object) -> Range:
    """The usual range that data with these extremes was saved in.

    `may_be_deep` says that the values are integers of a type that is used for 9 to 16 bits.
    """
    if low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT:
        return Range(0, 1)
    if low >= -1 - _OVERSHOOT and high <= 1 + _OVERSHOOT:
        return Range(-1, 1)
    if low >= 0 and DIMMEST_PEAK <= high <= 255:
        return Range(0, 255)
    if may_be_deep and low >= 0 and high > 255:
        for bits in _SENSOR_BITS:
            if high < 2**bits:
                return Range(0, 2**bits - 1)
    raise LandscapeError(
        f"The values in {source} run from {low:g} to {high:g}. Pixels must span 0 to 255, "
        "0 to 1 or −1 to 1: undo any other scaling, and remove NaNs."
    )


def array_range(array: np.ndarray, source: object) -> Range:
    """The range that a whole array of pixels was saved in."""
    low = float(array.min())
    high = float(array.max())
    if array.dtype == np.uint8 and high != 1:
        return Range(0, 255)
    is_16_bit = array.dtype.kind == "u" and array.dtype.itemsize == 2
    return pixel_range(low, high, is_16_bit, source)


def to_bytes(array: np.ndarray, span: Range) -> Tensor:
    """The pixels, rounded to whole numbers from 0 to 255."""
    scale = 255 / (span.white - span.black)
    scaled = (array.astype(np.float32) - span.black) * scale
    rounded = np.rint(scaled).clip(0, 255)
    return torch.from_numpy(rounded.astype(np.uint8, order="C"))


def fit(pixels: Tensor, size: int | None, channels: int | None) -> Tensor:
    """Bytes with the wanted size and channels. Transparent pixels become black."""
    images = pixels.float()
    if images.shape[1] == 4:
        colour, opacity = images.split([3, 1], dim=1)
        images = colour * opacity / 255
    if channels == 1 and images.shape[1] == 3:
        weights = torch.tensor(_GREY_WEIGHTS).view(3, 1, 1)
        images = (images * weights).sum(dim=1, keepdim=True).round()
    if size is not None and images.shape[2:] != (size, size):
        images = interpolate(_central_square(images), size, mode="bilinear", antialias=True)
    pixels = images.round().byte()
    if channels is not None:
        pixels = pixels.expand(-1, channels, -1, -1)
    return pixels


def _central_square(images: Tensor) -> Tensor:
    height, width = images.shape[2:]
    side = min(height, width)
    top = (height - side) // 2
    left = (width - side) // 2
    return images[:, :, top : top + side, left : left + side]
