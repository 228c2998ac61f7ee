"""Writing results out for a paper or a colleague."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from landscape.analysis.spread import bands
from landscape.errors import LandscapeError
from landscape.experiments.compare import joint_name
from landscape.experiments.report import report
from landscape.experiments.studies.archetypes import archetypes
from landscape.figures import paper, tables
from landscape.figures.curves import comparison_figure, scores_figure
from landscape.figures.style import save_figure
from landscape.files import PathLike, file_name, make_folder
from landscape.results.analysis import Analysis
from landscape.results.comparison import Comparison


def write_figures(analyses: Mapping[str, Analysis], out: PathLike, width: float | None = None) -> list[Path]:
    """Draw the paper's figures of named analyses into `out`, each as PDF and PNG with its numbers as CSV.

    `width` is in inches: by default 6.75, or 3.25 for a figure with one column of panels.
    """
    if not analyses:
        raise LandscapeError("There is nothing to draw: name at least one run.")
    paper.require_width(width)
    folder, kinds, pooled, written = make_folder(out), archetypes(), pool_seeds(analyses), []

    def write(name: str, figure: Figure, rows: tables.Rows) -> None:
        written.extend(_save(figure, folder / name))
        written.append(folder / f"{name}.csv")
        tables.write_csv(written[-1], rows)

    with matplotlib.rc_context(paper.PRINT):
        write("archetypes", paper.archetypes_figure(kinds, width), tables.archetype_rows(kinds))
        write("path-angle", paper.paths_figure(pooled, width), tables.path_rows(pooled))
        write("jacobian", paper.jacobians_figure(analyses, width), tables.jacobian_rows(analyses))
        for player in dict.fromkeys(name for analysis in analyses.values() for name in analysis.hessians):
            figure = paper.hessians_figure(analyses, player, width)
            write(f"hessian-{file_name(player)}", figure, tables.hessian_rows(analyses, player))
        if any(analysis.walk for analysis in analyses.values()):
            write("samples", paper.walks_figure(analyses, width), tables.score_rows(analyses))
    return written


def pool_seeds(analyses: Mapping[str, Analysis]) -> dict[str, Analysis]:
    """Runs that differ only in their seed as one, with bands over all of their paths and the mean of their scores."""
    groups: dict[object, dict[str, Analysis]] = {}
    for name, analysis in analyses.items():
        key = [analysis.settings.get(part) for part in ("model", "step", "samples")]
        groups.setdefault((analysis.settings.get("group", name), *key), {})[name] = analysis
    pooled = {}
    for members in groups.values():
        first, walks = next(iter(members.values())), [one.walk for one in members.values() if one.walk]
        walk = first.walk and replace(
            first.walk, scores={name: np.mean([w.scores[name] for w in walks], axis=0) for name in first.walk.scores}
        )
        paths = [path for one in members.values() for path in one.bands.paths]
        pooled[joint_name(list(members))] = replace(first, bands=bands(paths), walk=walk)
    return pooled


def _save(figure: Figure, stem: Path) -> list[Path]:
    paths = [stem.with_name(f"{stem.name}.{kind}") for kind in ("pdf", "png")]
    for path in paths:
        save_figure(figure, path, dpi=300)
        figure.set_layout_engine("none")  # it is laid out now, which is most of the time that drawing takes
    return paths


def write_comparison(comparison: Comparison, out: PathLike) -> None:
    """The record, its curves, its last scores and the report."""
    folder = make_folder(out)
    comparison.save(folder / "comparison.npz")
    save_figure(comparison_figure(comparison), folder / "comparison.png")
    tables.write_csv(folder / "comparison.csv", tables.comparison_rows(comparison))
    if comparison.scores:
        with matplotlib.rc_context(paper.PRINT):
            _save(scores_figure(comparison), folder / "scores")
    report(comparison, folder / "comparison.html")
