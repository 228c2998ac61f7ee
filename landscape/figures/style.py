"""Colours, new figures and saving, shared by every plot."""

import io
import textwrap
from collections.abc import Callable, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogFormatter

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9")
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = COLOURS
GREY = "#777777"
PANEL = (5.0, 3.3)  # inches
ALPHA_LABEL = "α (0 is the start, 1 the end)"

Plot = Callable[[Axes], object]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def new_figure(
    rows: int = 1, columns: int = 1, panel: tuple[float, float] = PANEL
) -> tuple[Figure, list[Axes]]:
    """A figure that pyplot does not know of, so it needs no display and no closing."""
    figure = Figure((panel[0] * columns, panel[1] * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def figure_of(
    plots: Sequence[Plot], columns: int = 3, panel: tuple[float, float] = PANEL, title: str = ""
) -> Figure:
    """A panel for each plot, in rows of up to `columns`."""
    columns = max(1, min(columns, len(plots)))
    figure, panels = new_figure(max(1, -(-len(plots) // columns)), columns, panel)
    for plot, ax in zip(plots, panels, strict=False):
        plot(ax)
    for ax in panels[len(plots) :]:
        ax.remove()
    if title:
        letters = int(12 * panel[0] * columns)
        figure.suptitle(plain(textwrap.fill(title, letters)), fontsize="medium")
    return figure


def axes_or_new(axes: Axes | None) -> Axes:
    """The caller's axes, or new ones that `plt.show()` and notebooks display."""
    if axes is not None:
        return axes
    from matplotlib import pyplot

    return pyplot.subplots(figsize=PANEL, layout="constrained")[1]


class _PlainLogFormatter(LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def log_scale(ax: Axes) -> None:
    """A logarithmic y axis that reads 0.3 and 2, in place of 3 × 10⁻¹ and 2 × 10⁰."""
    if np.isfinite(ax.dataLim.minposy):
        ax.set_yscale("log", nonpositive="mask")
        ax.yaxis.set_major_formatter(_PlainLogFormatter())
        ax.yaxis.set_minor_formatter(_PlainLogFormatter(minor_thresholds=(1, 0.4)))


def signed_log_scale(ax: Axes, axis: str, threshold: float, values: np.ndarray) -> None:
    """An axis that is linear within ± `threshold`, a power of ten, and logarithmic beyond."""
    set_scale, scale = (ax.set_xscale, ax.xaxis) if axis == "x" else (ax.set_yscale, ax.yaxis)
    set_scale("symlog", linthresh=threshold, subs=range(2, 10))
    decades = np.log10(max(np.abs(values).max(), threshold) / threshold)
    powers = threshold * 10.0 ** np.arange(decades + 1)
    halves = [side * threshold / 2 for side in (-1, 1) if 0 < (side * values).max() < threshold]
    scale.set_major_locator(FixedLocator(sorted([*-powers, 0, *halves, *powers])))
    scale.set_major_formatter(lambda value, _: f"{value:g}".replace("-", "−"))


def plain(text: object) -> str:
    """A user's text as a label: no mathtext, and no leading underscore to hide it in a legend."""
    escaped = str(text).replace("$", r"\$")
    return " " + escaped if escaped.startswith("_") else escaped


def figure_bytes(figure: Figure, kind: str = "png", dpi: int = 200) -> bytes:
    stream = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # TrueType, which journals ask for
        figure.savefig(stream, format=kind, dpi=dpi)
    return stream.getvalue()
