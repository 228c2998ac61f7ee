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
from landscape.experiments.studies.recipes import RECIPES
from landscape.experiments.training.train import train
from landscape.files import PathLike, make_folder
from landscape.gans.data.mixtures import MIXTURES
from landscape.runtime import Device
from landscape.sharding import rank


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
    """Carry out a study in the folder `out`, or go on from where it stopped. Its figures go to `out/figures`.

    Args:
        recipe: `"landscapes"` for Berard et al.'s figures, or `"optimizers"` for Gidel et al.'s comparison.
        scale: `"quick"` for two cores, or `"paper"` for a GPU.
        only: Just these runs, or the runs on these datasets.
        data: By dataset, a copy to use in place of a download.
        changes: Settings of `train`, for every run.
    """
    require_choice("recipe", recipe, RECIPES)
    require_choice("scale", scale, RECIPES[recipe])
    plan, folder = RECIPES[recipe][scale], Path(out or f"runs/{recipe}-{scale}").expanduser()
    seeds = plan.seeds if seeds is None else seeds
    require_count("`seeds`", seeds)
    wanted = _chosen(plan.runs, only)
    for dataset, path in (data or {}).items():
        require_choice("dataset", dataset, IMAGE_CHANNELS)
        if not Path(path).expanduser().exists():
            raise LandscapeError(f"There is no data at {path}.")
    if "seed" in changes:
        raise LandscapeError("A study's seeds count from 0; `seeds` says how many there are.")
    jobs: dict[str, dict[str, Any]] = {
        name + f"-seed{seed}" * (seed > 0 or plan.seeds > 1): own
        | {"seed": seed, "data": (data or {}).get(own["dataset"])}
        | {name: value for name, value in changes.items() if value is not None}
        for seed in range(seeds)
        for name, own in wanted.items()
    }
    for settings in jobs.values():
        resolve(settings)
    make_folder(folder)
    runs, analyses = [], {}
    for number, (name, settings) in enumerate(jobs.items(), 1):
        if progress and rank() == 0:
            print(f"{name} ({number} of {len(jobs)})", file=sys.stderr)
        runs.append(train(out=folder / name, resume=True, device=device, progress=progress, **settings))
        if plan.analysis is not None:
            whole = settings["dataset"] in MIXTURES  # their sample is the game that was trained
            options: dict[str, Any] = {n: v for n, v in plan.analysis.items() if not (whole and n.endswith("samples"))}
            analyses[name] = analyse(runs[-1], device=device, progress=progress, **options)
    if rank() == 0 and analyses:
        write_figures(analyses, folder / "figures")
    elif rank() == 0:
        write_comparison(compare(runs), folder / "figures")
    return runs


def _chosen(runs: Mapping[str, dict[str, Any]], only: Collection[str] | None) -> dict[str, dict[str, Any]]:
    words = [only] if isinstance(only, str) else list(only or runs)
    for word in words:
        require_choice("run or dataset", word, {own["dataset"]: None for own in runs.values()} | dict(runs))
    return {name: own for name, own in runs.items() if name in words or own["dataset"] in words}
