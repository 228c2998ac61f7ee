"""`report`: a diagnosis or a comparison as one HTML file."""

import base64
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from jinja2 import Environment, PackageLoader

from landscape.autodiff.evaluator import point_of
from landscape.errors import LandscapeError
from landscape.experiments.run import Run
from landscape.experiments.settings import portable
from landscape.figures.curves import comparison_figure, scores_figure
from landscape.figures.diagnosis import diagnosis_figure
from landscape.figures.samples import samples_png
from landscape.figures.style import figure_png
from landscape.files import PathLike, atomic_write
from landscape.game.game import Game
from landscape.gans.gan import GAN
from landscape.gans.scores import generate
from landscape.loading.load import Loadable, load
from landscape.results.comparison import Comparison
from landscape.results.diagnosis import LIMITS, Diagnosis, question


@dataclass
class Section:
    heading: str
    text: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()
    pictures: Mapping[str, bytes] = field(default_factory=dict)
    small: bool = False


def report(
    result: Diagnosis | Comparison,
    path: PathLike,
    title: str | None = None,
    game: Game | None = None,
    at: Loadable = None,
) -> None:
    """Write a page that needs no other file and runs no script.

    A diagnosis shows samples if it is given its `game` and checkpoint `at`. A comparison takes samples and settings
    from its runs' folders, where they still exist.
    """
    if isinstance(result, Diagnosis):
        kind, sections = "Diagnosis", _diagnosis(result, game, at)
    elif isinstance(result, Comparison):
        kind, sections = "Comparison of runs", _comparison(result)
    else:
        raise LandscapeError(f"A report shows a diagnosis or a comparison, not a {type(result).__name__}.")
    versions = [(name, version(name)) for name in ("gan-landscape", "torch", "numpy", "scipy", "matplotlib")]
    sections.append(Section("Versions", rows=[*versions, ("Python", platform.python_version())]))
    pages = Environment(loader=PackageLoader("landscape.figures", ""), autoescape=True, trim_blocks=True)
    pages.filters["base64"] = lambda png: base64.b64encode(png).decode()
    page = pages.get_template("page.html").render(title=title or kind, sections=sections)
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="replace"))


def _diagnosis(diagnosis: Diagnosis, game: Game | None, at: Loadable) -> list[Section]:
    findings = [(question(name), one.answer, one.text) for name, one in diagnosis.findings.items()]
    samples = None
    if isinstance(game, GAN):
        real = torch.cat([batch.real for batch in game.batches[:20]]).float().cpu()
        samples = samples_png(generate(game, point_of(game, load(game, at)), 2000 if real.ndim == 2 else 64), real)
    figures = {"The path, the leading modes and each player's curvature": figure_png(diagnosis_figure(diagnosis))}
    return [
        Section("Verdict", diagnosis.advice(), rows=findings),
        Section("Figures", pictures=figures),
        Section("Where the leading modes live", [line.strip() for line in diagnosis.attribution.summary().split("\n")]),
        Section(LIMITS, diagnosis.caveats(), rows=diagnosis.limits()),
        Section("Samples", pictures={"From the diagnosed checkpoint": samples} if samples else {}, small=True),
        Section("Settings", rows=[(name, _shown(value)) for name, value in diagnosis.settings.items()]),
    ]


def _comparison(comparison: Comparison) -> list[Section]:
    header, *rows = comparison.table()
    figures = {"Means over seeds, with one standard deviation": figure_png(comparison_figure(comparison))}
    if comparison.scores:
        figures["Scores at the last step"] = figure_png(scores_figure(comparison))
    samples: dict[str, bytes] = {}
    settings = {}
    for group, folders in comparison.runs.items():
        with suppress(LandscapeError):  # the folder has gone
            runs = [Run(folder) for folder in folders]
            settings[group] = portable(runs[0].settings).model_dump() | {"seed": [run.settings.seed for run in runs]}
            versions = {name: runs[0].facts.get(name) for name in ("gan-landscape", "torch")}
            settings[group] |= {"trained with": versions, "scores": runs[0].facts.get("scores")}
            for picture in sorted(runs[0].path.glob("samples/*.png"))[-1:]:
                samples[f"{runs[0].path.resolve().name}, {picture.stem}" + " " * len(samples)] = picture.read_bytes()
    names = dict.fromkeys(name for own in settings.values() for name, value in own.items() if value not in (None, {}))
    table = [[name, *(_shown(own[name]) for own in settings.values())] for name in names]
    shared = [row[:2] for row in table if len(set(row[1:])) == 1]
    return [
        Section("Verdict", comparison.verdict()),
        Section("Last values", header=header, rows=rows),
        Section("Figures", pictures=figures),
        Section("Samples", pictures=samples, small=True),
        Section("Settings that differ", header=["", *settings], rows=[row for row in table if row[:2] not in shared]),
        Section("Settings", rows=shared),
    ]


def _shown(value: Any) -> str:
    """A setting as text. The page is for sharing, so a file is named without its folders."""
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_shown(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value))
    if isinstance(value, str):
        return ", ".join(Path(part).name if Path(part).anchor else part for part in value.split(", "))
    return "–" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
