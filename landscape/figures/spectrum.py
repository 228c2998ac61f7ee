"""Eigenvalues in the complex plane, and as bars."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from landscape.figures.style import BLUE, COLOURS, GREY, RED, axes_or_new, plain, signed_log_scale

if TYPE_CHECKING:
    from landscape.analysis.spectrum import Spectrum
    from landscape.analysis.spread import Spread

OUTLIER = 12  # beyond this many times the median, an axis turns logarithmic
MARKERS = "ox+^sv"


def _style(index: int, count: int) -> tuple[str, str]:
    """A colour and a marker. The last spectrum, usually the end of training, has blue dots."""
    from_last = count - 1 - index
    return COLOURS[from_last % len(COLOURS)], MARKERS[from_last % len(MARKERS)]


def _label(name: str, spectrum: "Spectrum") -> str:
    return plain(name if spectrum.converged else f"{name} (not converged)")


def _tame_outliers(ax: Axes, axis: str, values: np.ndarray, floor: float) -> None:
    """Keep a few huge values from flattening the rest."""
    typical = max(float(np.median(np.abs(values))), floor) if values.size else 0
    if typical and np.abs(values).max() > OUTLIER * typical:
        signed_log_scale(ax, axis, 10.0 ** round(float(np.log10(typical))), values)


def _finish(ax: Axes) -> Axes:
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", handletextpad=0.4, framealpha=0.7)
    return ax


def _limit(spectra: "Mapping[str, Spectrum]") -> float | None:
    return min((one.limit for one in spectra.values() if one.limit is not None), default=None)


def plot_eigenvalues(spectra: "Mapping[str, Spectrum]", ax: Axes | None = None) -> Axes:
    """Draw spectra of the game in the complex plane.

    Args:
        spectra: By their labels, such as `{"start": ..., "end": ...}`.
        ax: Where to draw, or None for new axes.

    Returns:
        The axes.
    """
    ax = axes_or_new(ax)
    area = 0.6 * rcParams["lines.markersize"] ** 2
    for index, (name, spectrum) in enumerate(spectra.items()):
        colour, marker = _style(index, len(spectra))
        values, label = spectrum.eigenvalues, _label(name, spectrum)
        ax.scatter(values.real, values.imag, area, colour, marker=marker, alpha=0.8, label=label)
    limit = _limit(spectra)
    if limit is not None:
        ax.axvline(limit, color=RED, linewidth=1, linestyle="--", label="limit for real values")
    _complex_plane(ax, np.concatenate([spectrum.eigenvalues for spectrum in spectra.values()]))
    return _finish(ax)


def _complex_plane(ax: Axes, values: np.ndarray) -> None:
    typical = float(np.median(np.abs(values))) if values.size else 0
    _tame_outliers(ax, "x", values.real, typical)
    _tame_outliers(ax, "y", values.imag, typical)
    # Rounding error in a part that is zero must not be magnified into a pattern.
    least = 0.3 * typical
    ax.update_datalim([(-least, -least), (least, least)])
    ax.autoscale_view()
    ax.axvline(0, color=GREY, linewidth=0.6, zorder=0)
    ax.set(xlabel="real part (positive attracts)", ylabel="imaginary part (rotation)")


def plot_hessian(spectra: "Mapping[str, Spectrum]", ax: Axes | None = None) -> Axes:
    """Draw spectra of one player as bars, from the most positive to the most negative.

    Args:
        spectra: By their labels.
        ax: Where to draw, or None for new axes.

    Returns:
        The axes.
    """
    ax = axes_or_new(ax)
    width = 0.8 / len(spectra)
    for index, (name, spectrum) in enumerate(spectra.items()):
        values = np.sort(spectrum.eigenvalues.real)[::-1]
        offset = (index - (len(spectra) - 1) / 2) * width
        ranks = np.arange(1, len(values) + 1)
        colour, _ = _style(index, len(spectra))
        ax.bar(ranks + offset, values, width, color=colour, label=_label(name, spectrum))
    limit = _limit(spectra)
    if limit is not None:
        ax.axhline(limit, color=RED, linewidth=1, linestyle="--", label="stability limit")
    values = np.concatenate([spectrum.eigenvalues.real for spectrum in spectra.values()])
    _tame_outliers(ax, "y", values, 1e-4 * np.abs(values).max(initial=0))
    longest = max(len(spectrum.eigenvalues) for spectrum in spectra.values())
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=6, min_n_ticks=1))
    ax.set(xlabel="rank", ylabel="Hessian eigenvalue", xlim=(0.3, longest + 0.7))
    ax.set_title(plain(next(iter(spectra.values())).player), fontsize="medium")
    return _finish(ax)


def plot_spread(spread: "Spread", ax: Axes | None = None) -> Axes:
    ax = axes_or_new(ax)
    draws, mean = spread.eigenvalues, spread.mean
    ax.scatter(draws.real, draws.imag, s=6, color=GREY, alpha=0.6, linewidths=0)
    across, up = draws.real.std(0, ddof=1), draws.imag.std(0, ddof=1)
    ax.errorbar(mean.real, mean.imag, up, across, "o", color=BLUE, markersize=3, elinewidth=1)
    _complex_plane(ax, draws.ravel())
    return _finish(ax)
