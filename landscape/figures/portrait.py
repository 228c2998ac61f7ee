"""The measured field in a plane, as stream lines."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from landscape.figures.style import BLUE, axes_or_new, plain

if TYPE_CHECKING:
    from landscape.analysis.portrait import Portrait


def plot_stream(portrait: "Portrait", ax: Axes | None = None, density: float = 0.8) -> Axes:
    """Training's flow −v. The drift at the checkpoint is taken off if it would hide the shape."""
    ax = axes_or_new(ax)
    offsets = portrait.offsets
    flow = -portrait.field
    if portrait.is_swept_along:
        flow = flow - flow.mean((0, 1))
    if flow.any():
        across, up = flow[..., 0].T, flow[..., 1].T
        ax.streamplot(
            offsets, offsets, across, up, density, linewidth=0.8, color=BLUE, arrowsize=0.8
        )
    ax.plot(0, 0, "o", color="black", markersize=4)
    reach = offsets[-1]
    ticks = np.array([-1, 0, 1]) * float(f"{0.7 * reach:.1g}")
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_xticks(ticks, [f"{tick:g}".replace("-", "−") for tick in ticks])
    ax.set_yticks(ticks, [f"{tick:g}".replace("-", "−") for tick in ticks])
    ax.set(xlabel=plain(portrait.axes[0]), ylabel=plain(portrait.axes[1]))
    ax.set_title(portrait.caption, fontsize="medium")
    return ax
