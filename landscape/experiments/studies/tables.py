"""The numbers behind the figures, as rows for CSV files."""

from collections.abc import Iterable, Iterator, Mapping

from landscape.analysis.spectrum import Spectrum
from landscape.experiments.comparison import Comparison
from landscape.experiments.studies.analyse import Analysis
from landscape.experiments.studies.archetypes import Archetype

Rows = Iterator[dict[str, object]]
Analyses = Mapping[str, Analysis]


def _rows(labels: Mapping[str, object], **columns: Iterable[object]) -> Rows:
    for values in zip(*columns.values(), strict=True):
        yield {**labels, **dict(zip(columns, values, strict=True))}


def _spectrum_rows(labels: Mapping[str, object], spectrum: Spectrum) -> Rows:
    values = spectrum.eigenvalues
    columns = {"eigenvalue": values.real}
    if spectrum.player is None:
        columns = {"real": values.real, "imaginary": values.imag}
    columns["residual"] = spectrum.residuals
    if spectrum.standard_errors is not None:
        columns["standard_error"] = spectrum.standard_errors
    return _rows(labels, **columns)


def archetype_rows(kinds: Mapping[str, Archetype]) -> Rows:
    for name, kind in kinds.items():
        path = kind.path
        yield from _rows({"field": name}, alpha=path.alpha, cosine=path.cosine, norm=path.norm)


def path_rows(analyses: Analyses) -> Rows:
    for name, analysis in analyses.items():
        bands = analysis.bands
        columns = {}
        for curve, quartiles in (("cosine", bands.cosine), ("norm", bands.norm)):
            for part, values in zip(("q1", "median", "q3"), quartiles, strict=True):
                columns[f"{curve}_{part}"] = values
        yield from _rows({"run": name, "paths": len(bands.paths)}, alpha=bands.alpha, **columns)


def spectrum_rows(analyses: Analyses, player: str | None, kinks: bool) -> Rows:
    """The game's spectra, or one player's."""
    for name, analysis in analyses.items():
        if player is None:
            spectra = {"end": analysis.jacobian_with_kinks} if kinks else dict(analysis.jacobian)
        else:
            spectra = {
                "": (analysis.hessians_with_kinks if kinks else analysis.hessians).get(player)
            }
        for when, spectrum in spectra.items():
            if spectrum is not None:
                yield from _spectrum_rows(
                    {"run": name, "at": when} if when else {"run": name}, spectrum
                )


def direction_rows(analyses: Analyses) -> Rows:
    for name, analysis in analyses.items():
        for direction in analysis.directions:
            yield {
                "run": name,
                "player": direction.player,
                "direction": direction.name,
                "pointwise_real": direction.pointwise.real,
                "pointwise_imag": direction.pointwise.imag,
                **direction.response.numbers(),
            }


def portrait_rows(analyses: Analyses) -> Rows:
    for name, analysis in analyses.items():
        portrait = analysis.portrait
        assert portrait is not None
        for x, column in zip(portrait.offsets, portrait.field, strict=True):
            across, up = column.T
            yield from _rows({"run": name, "x": x}, y=portrait.offsets, field_x=across, field_y=up)


def score_rows(analyses: Analyses) -> Rows:
    for name, analysis in analyses.items():
        assert analysis.walk is not None
        yield from _rows({"run": name}, alpha=analysis.walk.alpha, **analysis.walk.scores)


def comparison_rows(comparison: Comparison) -> Rows:
    for group, curves in comparison.steps.items():
        for name, steps in curves.items():
            labels = {"runs": group, "seeds": len(comparison.runs[group]), "name": name}
            mean, spread = comparison.mean[group][name], comparison.spread[group][name]
            yield from _rows(labels, step=steps, mean=mean, sd=spread)
