"""Eigenvalues in the complex plane, and as bars."""

from collections.abc import Mapping

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator

from landscape.figures.style import BLUE, COLOURS, GREY, axes_or_new, new_figure, plain
from landscape.results.spectrum import Spectrum
from landscape.results.spread import Spread

OUTLIER = 12  # beyond this many times the median, an axis turns logarithmic


def _colours(count: int) -> list[str]:
    """The last spectrum, usually the end of training, is the blue one."""
    return [*(COLOURS[1 + index % (len(COLOURS) - 1)] for index in range(count - 1)), BLUE]


def _label(name: str, spectrum: Spectrum) -> str:
    return plain(name + ("" if spectrum.converged else " (not converged)"))


def _tame(ax: Axes, axis: str, values: np.ndarray, floor: float) -> None:
    """Keep a few huge values from flattening the rest."""
    typical = max(float(np.median(np.abs(values))), floor) if values.size else 0
    if typical and np.abs(values).max() > OUTLIER * typical:
        threshold = 10.0 ** round(float(np.log10(typical)))
        (ax.set_xscale if axis == "x" else ax.set_yscale)("symlog", linthresh=threshold, subs=range(2, 10))
        ticks = threshold * 10.0 ** np.arange(np.log10(np.abs(values).max() / threshold) + 1)
        short = [side * threshold / 2 for side in (-1, 1) if (side * values).max() < threshold]
        scale = ax.xaxis if axis == "x" else ax.yaxis
        scale.set_major_locator(FixedLocator(sorted([*-ticks, 0, *short, *ticks])))
        scale.set_major_formatter(lambda value, _: f"{value:g}".replace("-", "−"))


def _finish(ax: Axes, spectra: Mapping[str, Spectrum]) -> Axes:
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    if any(_label(name, spectrum) for name, spectrum in spectra.items()):
        ax.legend(fontsize="small", handletextpad=0.4, framealpha=0.7)
    return ax


def plot_eigenvalues(spectra: Mapping[str, Spectrum], ax: Axes | None = None) -> Axes:
    """Labelled spectra, such as `{"start": ..., "end": ...}`, in the complex plane."""
    ax = axes_or_new(ax)
    for index, ((name, spectrum), colour) in enumerate(zip(spectra.items(), _colours(len(spectra)), strict=True)):
        values, marker = spectrum.eigenvalues, "ox+^sv"[(len(spectra) - 1 - index) % 6]
        label, area = _label(name, spectrum), 0.6 * rcParams["lines.markersize"] ** 2
        ax.scatter(values.real, values.imag, s=area, color=colour, marker=marker, alpha=0.8, label=label)
    return _finish(_complex_plane(ax, np.concatenate([s.eigenvalues for s in spectra.values()])), spectra)


def _complex_plane(ax: Axes, values: np.ndarray) -> Axes:
    typical = float(np.median(np.abs(values))) if values.size else 0
    _tame(ax, "x", values.real, typical)
    _tame(ax, "y", values.imag, typical)
    # Rounding error in a part that is zero must not be magnified into a pattern.
    ax.update_datalim([(-0.3 * typical, -0.3 * typical), (0.3 * typical, 0.3 * typical)])
    ax.autoscale_view()
    ax.axvline(0, color=GREY, linewidth=0.6, zorder=0)
    ax.set(xlabel="real part (positive attracts)", ylabel="imaginary part (rotation)")
    return ax


def plot_hessian(spectra: Mapping[str, Spectrum], ax: Axes | None = None) -> Axes:
    """Labelled spectra of one player as bars, from the most positive to the most negative."""
    ax = axes_or_new(ax)
    width = 0.8 / len(spectra)
    for index, ((name, spectrum), colour) in enumerate(zip(spectra.items(), _colours(len(spectra)), strict=True)):
        values = np.sort(spectrum.eigenvalues.real)[::-1]
        places = np.arange(1, len(values) + 1) + (index - (len(spectra) - 1) / 2) * width
        ax.bar(places, values, width, color=colour, label=_label(name, spectrum))
    values = np.concatenate([spectrum.eigenvalues.real for spectrum in spectra.values()])
    _tame(ax, "y", values, 1e-4 * np.abs(values).max(initial=0))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=6, min_n_ticks=1))
    ax.set(
        xlabel="rank", ylabel="Hessian eigenvalue", xlim=(0.3, max(len(s.eigenvalues) for s in spectra.values()) + 0.7)
    )
    ax.set_title(plain(next(iter(spectra.values())).player), fontsize="medium")
    return _finish(ax, spectra)


def jacobian_figure(spectra: Mapping[str, Spectrum]) -> Figure:
    figure, (ax,) = new_figure()
    plot_eigenvalues(spectra, ax)
    return figure


def hessians_figure(players: Mapping[str, Mapping[str, Spectrum]]) -> Figure:
    figure, panels = new_figure(columns=len(players))
    for spectra, ax in zip(players.values(), panels, strict=True):
        plot_hessian(spectra, ax)
    return figure


def plot_spread(spread: Spread, ax: Axes | None = None) -> Axes:
    ax, draws = axes_or_new(ax), spread.eigenvalues
    ax.scatter(draws.real, draws.imag, s=6, color=GREY, alpha=0.6, linewidths=0)
    across, up = (part.std(0, ddof=1) for part in (draws.real, draws.imag))
    ax.errorbar(spread.mean.real, spread.mean.imag, up, across, "o", color=BLUE, markersize=3, elinewidth=1)
    return _finish(_complex_plane(ax, draws.ravel()), {})
