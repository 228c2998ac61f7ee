"""`report`: a run's health, its diagnosis, or a comparison of runs, as one HTML file."""

import logging
import platform
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

from landscape.analysis.diagnosis.record import Diagnosis
from landscape.analysis.health.check import health
from landscape.analysis.health.record import MEANINGS, Health
from landscape.errors import LandscapeError
from landscape.experiments.comparison import Comparison
from landscape.experiments.run import Run
from landscape.experiments.settings import without_folders
from landscape.figures.curves import comparison_figure, scores_figure
from landscape.figures.health import plot_scores
from landscape.figures.page import Picture, Section, Verdict, render
from landscape.figures.samples import can_draw
from landscape.figures.style import PANEL, Plot, figure_bytes, figure_of
from landscape.files import PathLike, write_bytes
from landscape.game.game import Game
from landscape.loading.load import Loadable
from landscape.records import Settings
from landscape.wording import checkpoint_name

log = logging.getLogger(__name__)

DPI = 130
LIBRARIES = ("gan-landscape", "torch", "numpy", "scipy", "matplotlib")


def report(
    result: Health | Diagnosis | Comparison,
    path: PathLike,
    title: str | None = None,
    game: Game | None = None,
    at: Loadable = None,
) -> None:
    """Write a page that needs no other file and runs no script.

    The page of a health or a diagnosis shows a few samples of the training data.

    Args:
        result: What to show. A comparison takes samples and settings from its runs' folders, where
            they still exist.
        path: The file to write.
        title: The page's heading.
        game: For a diagnosis in format version 1, which has no health and no samples of its own.
        at: The checkpoint of that diagnosis.
    """
    if isinstance(result, Diagnosis) and result.health is None and game is not None:
        result = replace(result, health=health(game, at))
    write_bytes(path, report_page(result, title))


def report_page(result: Health | Diagnosis | Comparison, title: str | None) -> bytes:
    if isinstance(result, Comparison):
        verdict, sections = Verdict(result.verdict()), _comparison(result)
    elif isinstance(result, Health):
        verdict, sections = _verdict(result), [*_health(result), _settings(result.settings)]
    elif isinstance(result, Diagnosis):
        verdict = (
            _verdict(result.health) if result.health else Verdict(["The health was not checked."])
        )
        sections = _health(result.health) if result.health else []
        sections += [*_landscape(result), _settings(result.settings)]
    else:
        raise LandscapeError(
            f"A report shows a health, a diagnosis or a comparison, not a {type(result).__name__}."
        )
    versions = [(name, version(name)) for name in LIBRARIES]
    sections.append(
        Section("Versions", rows=[*versions, ("Python", platform.python_version())], folded=True)
    )
    return render(title or type(result).__name__, verdict, sections)


def _picture(plot: Plot, caption: str, panel: tuple[float, float] = PANEL) -> Picture:
    return Picture(figure_bytes(figure_of([plot], panel=panel), dpi=DPI), caption)


def _verdict(found: Health) -> Verdict:
    change = f"{found.change} {found.roll_back}".strip()
    return Verdict([found.verdict], change, "bad" if found.problems else "good")


def _health(found: Health) -> list[Section]:
    pictures = []
    if found.real is not None and can_draw(found.real):
        caption = f"What the generator makes at {checkpoint_name(found.settings)}, and the data."
        pictures.append(_picture(found.plot, caption))
    if found.scores:
        caption = (
            "How the discriminator scores each kind of sample. A wide, empty gap means that the "
            "generator is far behind. Held-out data should score like the real training data."
        )
        pictures.append(_picture(partial(plot_scores, found), caption))
    problems = [
        (name, f"{MEANINGS[name].capitalize()}. {problem.evidence}{problem.onset}", problem.change)
        for name, problem in found.details.items()
    ]
    header, *rows = found.table() or [[]]
    return [
        Section("Samples", pictures=pictures),
        Section("What is wrong", header=("", "evidence", "what to try"), rows=problems),
        Section("The plain facts", found.observations() + found.not_checked(), header, rows),
    ]


def _landscape(diagnosis: Diagnosis) -> list[Section]:
    introduction = (
        "Training follows both players' gradients, which together make a field. These answers are "
        "about that field around the checkpoint. Each value is predicted from derivatives, and "
        "then measured by moving the weights a little on other data. Working GANs rarely come to "
        "rest."
    )
    findings = [(asked, found.answer, found.text) for asked, found in diagnosis.questions()]
    pictures = []
    if diagnosis.portrait is not None:
        caption = (
            "The way that training pushes the weights, in one plane through the checkpoint (the "
            "dot). A spiral means that the players turn each other."
        )
        pictures.append(_picture(diagnosis.portrait.plot, caption, (4.2, 3.9)))
    if diagnosis.path is not None:
        caption = (
            f"The straight line from {diagnosis.path.ends}. Blue is above zero where training "
            "pushes towards the end, and orange is how hard it pushes."
        )
        pictures.append(_picture(diagnosis.path.plot, caption))
    details = [_picture(diagnosis.attribution.plot, "The layers in which the stiffest modes lie.")]
    for player, density in diagnosis.densities.items():
        details.append(_picture(density.plot, f"All the curvatures of the loss of {player}."))
    shares = [line.strip() for line in diagnosis.attribution.summary().splitlines()]
    return [
        Section(
            "The landscape", [introduction, *diagnosis.notes], rows=findings, pictures=pictures
        ),
        Section("Layers and curvatures", shares, pictures=details, folded=True),
        Section(
            "Step sizes for each update rule",
            diagnosis.own_limit(),
            rows=diagnosis.limits(),
            folded=True,
        ),
    ]


def _settings(settings: Settings) -> Section:
    rows = [(name, _shown(value)) for name, value in settings.items()]
    return Section("Settings", rows=rows, folded=True)


def _comparison(comparison: Comparison) -> list[Section]:
    header, *rows = comparison.table()
    figures = []
    if comparison.names:
        curves = figure_bytes(comparison_figure(comparison), dpi=DPI)
        figures.append(Picture(curves, "Means over seeds, with one standard deviation."))
    scores = []
    if comparison.scores:
        scores.append(
            Picture(figure_bytes(scores_figure(comparison), dpi=DPI), "At the last step.")
        )

    samples = []
    settings: dict[str, dict[str, Any]] = {}
    for group, folders in comparison.runs.items():
        try:
            runs = [Run(folder) for folder in folders]
        except LandscapeError as error:
            log.info("The report has no samples or settings of %s. %s", group, error)
            continue
        settings[group] = _settings_of(runs)
        for file in sorted(runs[0].path.glob("samples/*.png"))[-1:]:
            samples.append(
                Picture(file.read_bytes(), f"{runs[0].path.resolve().name}, {file.stem}")
            )

    names = [name for own in settings.values() for name in own if own[name] not in (None, {})]
    table = [
        [name, *(_shown(own[name]) for own in settings.values())] for name in dict.fromkeys(names)
    ]
    differing = [row for row in table if len(set(row[1:])) > 1]
    return [
        Section("Health", rows=comparison.health_table()),
        Section("Samples", pictures=samples),
        Section("Last values", header=header, rows=rows, pictures=scores),
        Section("Curves", pictures=figures),
        Section("Settings that differ", header=["", *settings], rows=differing),
        Section("Settings", rows=[row[:2] for row in table if row not in differing], folded=True),
    ]


def _settings_of(runs: list[Run]) -> dict[str, Any]:
    first = runs[0]
    return first.settings.portable().model_dump() | {
        "seed": [run.settings.seed for run in runs],
        "trained with": {name: first.facts.get(name) for name in ("gan-landscape", "torch")},
        "scores": first.facts.get("scores"),
    }


def _shown(value: object) -> str:
    """A setting as text. The page is for sharing, so a file is named without its folders."""
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_shown(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value))
    if isinstance(value, str):
        return ", ".join(without_folders(part) for part in value.split(", "))
    if isinstance(value, float):
        return f"{value:g}"
    return "–" if value is None else str(value)
