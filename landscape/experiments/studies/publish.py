"""Writing results out for a paper or a colleague."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from landscape.analysis.path.bands import bands
from landscape.errors import LandscapeError
from landscape.experiments.compare import joint_name
from landscape.experiments.comparison import Comparison
from landscape.experiments.report import report_page
from landscape.experiments.studies import tables
from landscape.experiments.studies.analyse import Analysis
from landscape.experiments.studies.archetypes import archetypes
from landscape.figures import paper
from landscape.figures.curves import comparison_figure, scores_figure
from landscape.figures.grid import PRINT, require_width
from landscape.figures.style import figure_bytes
from landscape.files import OutputFolder, PathLike, csv_bytes, file_name

PRINT_DPI = 300


def write_figures(
    analyses: Mapping[str, Analysis], out: PathLike, width: float | None = None
) -> list[Path]:
    """Draw the paper's figures and those that count kinks, as PDF and PNG with the numbers as CSV.

    Args:
        analyses: What `analyse` returned, by the runs' names.
        out: The folder to write to.
        width: In inches. By default it is 6.75, or 3.25 for a figure with one column of panels.

    Returns:
        The files.
    """
    if not analyses:
        raise LandscapeError("There is nothing to draw: name at least one run.")
    require_width(width)
    files: dict[str, bytes] = {}

    def add(stem: str, figure: Figure, rows: tables.Rows) -> None:
        files.update(_in_print(stem, figure))
        files[f"{stem}.csv"] = csv_bytes(rows)

    def add_spectra(stem: str, figure: Figure, player: str | None) -> None:
        add(stem, figure, tables.spectrum_rows(analyses, player, kinks=False))
        with_kinks = list(tables.spectrum_rows(analyses, player, kinks=True))
        if with_kinks:
            files[f"{stem}-kinks.csv"] = csv_bytes(with_kinks)

    def having(part: str) -> dict[str, Analysis]:
        return {name: one for name, one in analyses.items() if getattr(one, part)}

    folder, kinds, pooled = OutputFolder(out), archetypes(), pool_seeds(analyses)
    players = dict.fromkeys(player for one in analyses.values() for player in one.hessians)
    with matplotlib.rc_context(PRINT):
        add("archetypes", paper.archetypes_figure(kinds, width), tables.archetype_rows(kinds))
        add("path-angle", paper.paths_figure(pooled, width), tables.path_rows(pooled))
        add_spectra("jacobian", paper.jacobians_figure(analyses, width), None)
        for player in players:
            figure = paper.hessians_figure(analyses, player, width)
            add_spectra(f"hessian-{file_name(player)}", figure, player)
        for stem, part, draw, rows in (
            ("curvature", "directions", paper.curvatures_figure, tables.direction_rows),
            ("portraits", "portrait", paper.portraits_figure, tables.portrait_rows),
            ("samples", "walk", paper.walks_figure, tables.score_rows),
        ):
            if having(part):
                add(stem, draw(having(part), width), rows(having(part)))
    return folder.write_all(files)


def pool_seeds(analyses: Mapping[str, Analysis]) -> dict[str, Analysis]:
    """Runs that differ only in their seed as one, with all their paths and their mean scores."""
    groups: dict[object, dict[str, Analysis]] = {}
    for name, analysis in analyses.items():
        key = [analysis.settings.get(part) for part in ("model", "step", "samples", "score")]
        groups.setdefault((analysis.settings.get("group", name), *key), {})[name] = analysis
    pooled = {}
    for members in groups.values():
        first = next(iter(members.values()))
        walk = first.walk
        if walk is not None:
            scores = [one.walk.scores for one in members.values() if one.walk]
            means = {name: np.mean([own[name] for own in scores], axis=0) for name in walk.scores}
            walk = replace(walk, scores=means)
        paths = [path for one in members.values() for path in one.bands.paths]
        pooled[joint_name(list(members))] = replace(first, bands=bands(paths), walk=walk)
    return pooled


def _in_print(stem: str, figure: Figure) -> dict[str, bytes]:
    pdf = figure_bytes(figure, "pdf", PRINT_DPI)
    figure.set_layout_engine("none")  # it is laid out now, which is most of the cost of drawing
    return {f"{stem}.pdf": pdf, f"{stem}.png": figure_bytes(figure, "png", PRINT_DPI)}


def write_comparison(comparison: Comparison, out: PathLike) -> None:
    """The record, its curves, its last scores and the report."""
    files = {
        "comparison.npz": comparison.to_bytes(),
        "comparison.png": figure_bytes(comparison_figure(comparison)),
        "comparison.csv": csv_bytes(tables.comparison_rows(comparison)),
        "comparison.html": report_page(comparison, "Comparison of runs"),
    }
    if comparison.scores:
        with matplotlib.rc_context(PRINT):
            files |= _in_print("scores", scores_figure(comparison))
    OutputFolder(out).write_all(files)
