"""Pictures of generated samples."""

import io

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from landscape.figures.style import BLUE, GREY, figure_png, new_figure


def samples_png(fake: Tensor, real: Tensor) -> bytes | None:
    """A grid of images, a histogram or a scatter plot, whichever suits the data. Other kinds get no picture."""
    if fake.ndim == 4 and fake.shape[1] in (1, 3):
        stream = io.BytesIO()
        Image.fromarray(image_grid(fake[:64], float(real.min()), float(real.max()))).save(stream, "png")
        return stream.getvalue()
    if fake.ndim == 2 and fake.shape[1] <= 2:
        figure, (axes,) = new_figure(panel=(4, 3))
        if fake.shape[1] == 1:
            edges = np.linspace(float(real.min()) - 1, float(real.max()) + 1, 61)
            for points, colour, name in ((real, GREY, "data"), (fake, BLUE, "generated")):
                density = np.histogram(points.numpy(), edges)[0] / len(points) / np.diff(edges)
                axes.stairs(
                    density, edges, fill=name == "data", color=colour, alpha=0.35 if name == "data" else 1, label=name
                )
            axes.set(xlabel="x", ylabel="density", ylim=(0, 1.2 * axes.get_ylim()[1]))
        else:
            for points, colour, name in ((real, GREY, "data"), (fake, BLUE, "generated")):
                axes.scatter(points[:2000, 0], points[:2000, 1], s=3, color=colour, alpha=0.5, linewidths=0, label=name)
            axes.set_aspect("equal", "datalim")
        axes.legend(frameon=False, loc="upper right", fontsize="small", markerscale=3)
        return figure_png(figure, dpi=110)
    return None


def image_grid(images: Tensor, low: float, high: float, columns: int = 8) -> np.ndarray:
    """RGB bytes, with the data's range `low` to `high` from black to white."""
    scaled = ((images.float() - low) / ((high - low) or 1)).clamp(0, 1).expand(-1, 3, -1, -1)
    framed = torch.nn.functional.pad(scaled, (1, 1, 1, 1, 0, 0, 0, -len(images) % columns), value=1)
    rows = [torch.cat(list(row), dim=2) for row in framed.split(columns)]
    return (torch.cat(rows, dim=1) * 255).round().byte().permute(1, 2, 0).numpy()
