"""`study`: train a recipe's runs, analyse or compare them, and draw the figures."""

import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from landscape.errors import LandscapeError, require_choice, require_count
from landscape.experiments.compare import compare
from landscape.experiments.run import Run
from landscape.experiments.settings import IMAGE_CHANNELS, resolve
from landscape.experiments.studies.analyse import analyse
from landscape.experiments.studies.publish import write_comparison, write_figures
from landscape.experiments.studies.recipes import RECIPES, Options, Recipe
from landscape.experiments.training.train import train
from landscape.files import OutputFolder, PathLike
from landscape.gans.data.mixtures import MIXTURES
from landscape.runtime import Device
from landscape.sharding import is_first_process


def study(
    recipe: str = "landscapes",
    out: PathLike | None = None,
    *,
    scale: str = "quick",
    only: Collection[str] | None = None,
    seeds: int | None = None,
    data: Mapping[str, PathLike] | None = None,
    device: Device = None,
    progress: bool = True,
    **changes: Any,
) -> list[Run]:
    """Carry out a study, or go on from where it stopped.

    Args:
        recipe: `"landscapes"` for the figures of Berard et al., `"controls"` for their fixed
            generator and their Extra-Adam, or `"optimizers"` for the comparison of Gidel et al.
        out: The folder for the runs. The figures go to `figures` within it.
        scale: `"quick"` for two cores, or `"paper"` for a GPU.
        only: Just these runs, or the runs on these datasets.
        seeds: How many seeds of each run, by default the recipe's number.
        data: By dataset, a copy to use in place of a download.
        device: As for `Game`.
        progress: Show progress bars.
        **changes: Settings of `train`, for every run.

    Returns:
        The runs.
    """
    require_choice("recipe", recipe, RECIPES)
    require_choice("scale", scale, RECIPES[recipe])
    plan = RECIPES[recipe][scale]
    jobs = _jobs(plan, only, plan.seeds if seeds is None else seeds, data or {}, changes)
    folder = Path(out or f"runs/{recipe}-{scale}").expanduser()
    figures = OutputFolder(folder / "figures", belongs_to_run=True)

    runs = []
    analyses = {}
    for number, (name, settings) in enumerate(jobs.items(), start=1):
        if progress and is_first_process():
            print(f"{name} ({number} of {len(jobs)})", file=sys.stderr)
        runs.append(
            train(out=folder / name, resume=True, device=device, progress=progress, **settings)
        )
        if plan.analysis is not None:
            options = dict(plan.analysis)
            if settings["dataset"] in MIXTURES:  # their whole sample is the game that was trained
                options = {"ends": options["ends"]}
            analyses[name] = analyse(runs[-1], device=device, progress=progress, **options)
    if analyses:
        write_figures(analyses, figures.path)
    else:
        write_comparison(compare(runs, device=device), figures.path)
    return runs


def _jobs(
    plan: Recipe,
    only: Collection[str] | None,
    seeds: int,
    data: Mapping[str, PathLike],
    changes: Mapping[str, Any],
) -> dict[str, Options]:
    """Each run's settings by its folder's name. All are checked before any training."""
    require_count("`seeds`", seeds)
    if "seed" in changes:
        raise LandscapeError("A study's seeds count from 0; `seeds` says how many there are.")
    for dataset, path in data.items():
        require_choice("dataset", dataset, IMAGE_CHANNELS)
        if not Path(path).expanduser().exists():
            raise LandscapeError(f"There is no data at {path}.")
    wanted = [only] if isinstance(only, str) else list(only or plan.runs)
    choices = dict.fromkeys([*(settings["dataset"] for settings in plan.runs.values()), *plan.runs])
    for word in wanted:
        require_choice("run or dataset", word, choices)

    given = {name: value for name, value in changes.items() if value is not None}
    jobs = {}
    for seed in range(seeds):
        for name, settings in plan.runs.items():
            if name in wanted or settings["dataset"] in wanted:
                folder = f"{name}-seed{seed}" if seed > 0 or plan.seeds > 1 else name
                jobs[folder] = (
                    settings | {"seed": seed, "data": data.get(settings["dataset"])} | given
                )
                resolve(jobs[folder])
    return jobs
