"""Colours, new figures and saving, shared by every plot."""

import io
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from landscape.errors import require_choice
from landscape.files import PathLike, atomic_write

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW = COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#F0E442",
)
GREY = "#777777"
PANEL = (5.0, 3.3)  # inches
ALPHA_LABEL = "α (0 is the start, 1 the end)"


def new_figure(rows: int = 1, columns: int = 1, panel: tuple[float, float] = PANEL) -> tuple[Figure, list[Axes]]:
    """A figure that pyplot does not know of, so it needs no display and no closing."""
    figure = Figure((panel[0] * columns, panel[1] * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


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
    """A logarithmic y axis that reads 0.3 and 2, not 3 × 10⁻¹ and 2 × 10⁰."""
    ax.set_yscale("log", nonpositive="mask")
    ax.yaxis.set_major_formatter(_PlainLogFormatter())
    ax.yaxis.set_minor_formatter(_PlainLogFormatter(minor_thresholds=(1, 0.4)))


def plain(text: object) -> str:
    """A user's text as a label: no mathtext, and no leading underscore, which would hide a legend entry."""
    escaped = str(text).replace("$", r"\$")
    return " " + escaped if escaped.startswith("_") else escaped


def save_figure(figure: Figure, path: PathLike, dpi: int = 200) -> None:
    kind = Path(path).suffix.removeprefix(".").lower()
    require_choice("figure format", kind, ("png", "pdf", "svg"))
    with matplotlib.rc_context({"pdf.fonttype": 42}), atomic_write(path) as stream:
        figure.savefig(stream, format=kind, dpi=dpi)


def figure_png(figure: Figure, dpi: int = 150) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=dpi)
    return stream.getvalue()
