"""The numbers behind the figures, as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from landscape.files import PathLike, atomic_write
from landscape.results.analysis import Analysis, Archetype
from landscape.results.comparison import Comparison
from landscape.results.spectrum import Spectrum

Rows = Iterator[dict[str, Any]]


def write_csv(path: PathLike, rows: Iterable[Mapping[str, Any]]) -> None:
    rows = [{name: _cell(value) for name, value in row.items()} for row in rows]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows(rows)
    with atomic_write(path) as stream:
        stream.write(text.getvalue().encode())


def _cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    if isinstance(value, str):
        return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return "" if value is None or np.isnan(value) else value


def _rows(labels: Mapping[str, Any], **columns: Any) -> Rows:
    for values in zip(*columns.values(), strict=True):
        yield {**labels, **dict(zip(columns, values, strict=True))}


def _spectrum_rows(labels: Mapping[str, Any], spectrum: Spectrum) -> Rows:
    values = spectrum.eigenvalues
    parts = {"real": values.real, "imaginary": values.imag} if spectrum.player is None else {"eigenvalue": values.real}
    return _rows(labels, **parts, residual=spectrum.residuals)


def archetype_rows(kinds: Mapping[str, Archetype]) -> Rows:
    for name, (_, _, path) in kinds.items():
        yield from _rows({"field": name}, alpha=path.alpha, cosine=path.cosine, norm=path.norm)


def path_rows(analyses: Mapping[str, Analysis]) -> Rows:
    for name, analysis in analyses.items():
        bands = analysis.bands
        columns = {
            f"{curve}_{part}": row
            for curve, rows in (("cosine", bands.cosine), ("norm", bands.norm))
            for part, row in zip(("q1", "median", "q3"), rows, strict=True)
        }
        yield from _rows({"run": name, "paths": len(bands.paths)}, alpha=bands.alpha, **columns)


def jacobian_rows(analyses: Mapping[str, Analysis]) -> Rows:
    for name, analysis in analyses.items():
        for when, spectrum in analysis.jacobian.items():
            yield from _spectrum_rows({"run": name, "at": when}, spectrum)


def hessian_rows(analyses: Mapping[str, Analysis], player: str) -> Rows:
    for name, analysis in analyses.items():
        if player in analysis.hessians:
            yield from _spectrum_rows({"run": name}, analysis.hessians[player])


def score_rows(analyses: Mapping[str, Analysis]) -> Rows:
    for name, analysis in analyses.items():
        if analysis.walk:
            yield from _rows({"run": name}, alpha=analysis.walk.alpha, **analysis.walk.scores)


def comparison_rows(comparison: Comparison) -> Rows:
    for group, curves in comparison.steps.items():
        for name, steps in curves.items():
            labels = {"runs": group, "seeds": len(comparison.runs[group]), "name": name}
            yield from _rows(labels, step=steps, mean=comparison.mean[group][name], sd=comparison.spread[group][name])
