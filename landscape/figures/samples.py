"""Pictures of generated samples."""

import io
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from landscape.figures.style import BLUE, GREY, figure_bytes, figure_of

MOST_IMAGES = 64
MOST_POINTS = 2000
IMAGES_BESIDE_DATA = (5, 4)  # rows, and the columns of each kind


def are_images(samples: np.ndarray) -> bool:
    return samples.ndim == 4 and samples.shape[1] in (1, 3)


def can_draw(samples: np.ndarray) -> bool:
    """Grey or RGB images, and points of one or two numbers."""
    return are_images(samples) or (samples.ndim == 2 and samples.shape[1] <= 2)


def samples_png(fake: np.ndarray, real: np.ndarray) -> bytes | None:
    """A grid of generated images, or a plot of generated points on the data's."""
    if are_images(fake):
        stream = io.BytesIO()
        Image.fromarray(image_grid(fake[:MOST_IMAGES], real, columns=8)).save(stream, "png")
        return stream.getvalue()
    if can_draw(fake):
        figure = figure_of([partial(plot_beside_data, fake, real)], panel=(4, 3))
        return figure_bytes(figure, dpi=110)
    return None


def image_grid(images: np.ndarray, real: np.ndarray, columns: int) -> np.ndarray:
    """RGB bytes, with the range of the `real` images from black to white."""
    low, high = float(real.min()), float(real.max())
    scaled = np.nan_to_num((images - low) / ((high - low) or 1)).clip(0, 1)
    missing = -len(images) % columns
    framed = np.pad(scaled, [(0, missing), (0, 0), (1, 1), (1, 1)], constant_values=1)
    channels, height, width = framed.shape[1:]
    grid = framed.reshape(-1, columns, channels, height, width).transpose(0, 3, 1, 4, 2)
    grid = grid.reshape(-1, columns * width, channels).repeat(3 // channels, axis=2)
    return (255 * grid).round().astype(np.uint8)


def plot_beside_data(fake: np.ndarray, real: np.ndarray, ax: Axes) -> None:
    if are_images(real):
        _two_grids(fake, real, ax)
        return
    fake = fake[np.isfinite(fake).all(1)][:MOST_POINTS]
    if real.shape[1] == 1:
        _two_histograms(fake, real, ax)
    else:
        for points, colour, name in ((real[:MOST_POINTS], GREY, "data"), (fake, BLUE, "generated")):
            across, up = points.T
            ax.scatter(across, up, s=4, color=colour, alpha=0.5, linewidths=0, label=name)
        ax.set_aspect("equal", "datalim")
    ax.legend(frameon=False, loc="upper right", fontsize="small", markerscale=3)


def _two_grids(fake: np.ndarray, real: np.ndarray, ax: Axes) -> None:
    rows, columns = IMAGES_BESIDE_DATA
    count = min(rows * columns, len(fake), len(real))
    left, right = (image_grid(images[:count], real, columns) for images in (fake, real))
    gap = np.full((len(left), left.shape[1] // 12, 3), 255, np.uint8)
    picture = np.hstack([left, gap, right])
    ax.imshow(picture, interpolation="none")
    middle = left.shape[1] / 2
    ax.set_xticks([middle, picture.shape[1] - middle], ["generated", "data"])
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.set(yticks=[], frame_on=False)


def _two_histograms(fake: np.ndarray, real: np.ndarray, ax: Axes) -> None:
    both = np.concatenate([real, fake]).astype(float)
    margin = 0.05 * (np.ptp(both) or 1)
    edges = np.linspace(both.min() - margin, both.max() + margin, 61)
    for points, colour, name in ((real, GREY, "data"), (fake, BLUE, "generated")):
        shares = np.histogram(points, edges)[0] / max(len(points), 1)
        is_data = name == "data"
        ax.stairs(
            shares, edges, fill=is_data, color=colour, alpha=0.35 if is_data else 1, label=name
        )
    ax.set(xlabel="x", ylabel="share of samples", ylim=(0, 1.2 * ax.get_ylim()[1]))
