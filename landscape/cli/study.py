"""`landscape figures`, `study` and `export`."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from landscape.cli import options as o
from landscape.errors import LandscapeError
from landscape.files import last_parts, make_folder

if TYPE_CHECKING:
    from landscape.results.analysis import Analysis

Copies = Annotated[
    list[str] | None,
    Option("--data", metavar="[DATASET=]PATH", help="Where the data is, for all runs or one dataset's. Repeatable."),
]


def _copies(values: list[str] | None) -> dict[str | None, str]:
    """Paths by dataset, and under None the one for any dataset."""
    from landscape.experiments.settings import IMAGE_CHANNELS

    split = [(value, *value.partition("=")) for value in values or ()]
    return dict(
        (name, path) if equals and name in IMAGE_CHANNELS else (None, text) for text, name, equals, path in split
    )


@o.shardable
def figures(
    folders: Annotated[list[Path], Argument(metavar="RUN...", help="Runs, or with --model folders of checkpoints.")],
    out: Annotated[Path, Option(help="The folder for the figures.")] = Path("runs/figures"),
    model: o.Model = None,
    arguments: o.Arguments = None,
    data: Copies = None,
    ends: Annotated[int | None, Option(help="Bands are over this many last checkpoints. [default: 5]")] = None,
    samples: Annotated[int | None, Option(help="Images for paths. [default: 5000]")] = None,
    spectrum_samples: Annotated[int | None, Option(help="Images for spectra. [default: 1000]")] = None,
    k: Annotated[int | None, Option("-k", "--k", help="How many eigenvalues. [default: 20]")] = None,
    width: Annotated[float | None, Option(help="In inches. [default: 6.75, or 3.25 for one run]")] = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """The paper's figures as PDF, PNG and CSV. What is missing is computed once; a run keeps its last options."""
    from landscape.experiments.model_file import game_from_file
    from landscape.experiments.run import Run
    from landscape.experiments.studies.analyse import analyse, end_steps
    from landscape.experiments.studies.publish import write_figures
    from landscape.figures.paper import require_width
    from landscape.sharding import first_process_first, rank

    require_width(width)
    copies, unique = _copies(data), list({folder.expanduser().resolve(): folder for folder in folders}.values())
    depth = next(n for n in count(1) if len({last_parts(folder, n) for folder in unique}) == len(unique))
    jobs: dict[Path, dict[str, Any]]
    if model:
        if len(copies) > 1:
            raise LandscapeError("A --model file takes one --data.")
        given = {"data": next(iter(copies.values()))} if copies else {}
        with first_process_first():
            game = game_from_file(model, **o.parse_arguments(arguments) | given)
        jobs = {folder: {"game": game, "store": out / "cache"} for folder in unique}
    elif arguments:
        raise LandscapeError("--arg is for the game() of a --model file.")
    else:
        jobs = {folder: {"data": copies.get(Run(folder).settings.dataset, copies.get(None))} for folder in unique}
    for folder in unique:
        end_steps(folder, 1)
    out = out if rank() else make_folder(out)
    options: dict[str, Any] = {"ends": ends, "samples": samples, "spectrum_samples": spectrum_samples, "k": k}
    analyses = {last_parts(f, depth): analyse(f, device=device, **job, **options) for f, job in jobs.items()}
    if rank() == 0:
        written = write_figures(analyses, out, width)
        o.show(_overview(analyses), {"files": list(map(str, written)), "runs": analyses}, as_json)
        o.note(f"Wrote {', '.join(path.stem for path in written[::3])} as PDF, PNG and CSV in {out}")


def _overview(analyses: "dict[str, Analysis]") -> str:
    return "\n\n".join(f"{name}\n{analysis.summary()}" for name, analysis in analyses.items())


@o.shardable
def study(
    recipe: Annotated[str, Argument(help="landscapes (the paper's figures) or optimizers.")] = "landscapes",
    scale: Annotated[str, Option(help="quick, for two cores, or paper, for a GPU.")] = "quick",
    out: Annotated[Path | None, Option(help="The folder for runs and figures. [default: runs/RECIPE-SCALE]")] = None,
    only: Annotated[list[str] | None, Option(help="Just this run, or this dataset's runs. Repeatable.")] = None,
    seeds: Annotated[int | None, Option(help="How many seeds of each run. [default: the recipe's]")] = None,
    steps: Annotated[int | None, Option(help="Train every run for this many steps instead.")] = None,
    data: Annotated[
        list[str] | None, Option(metavar="DATASET=PATH", help="A copy to use in place of a download. Repeatable.")
    ] = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Train a set of runs, analyse them and draw the figures. The same command goes on from where it stopped."""
    from landscape.experiments.studies.study import study

    copies = _copies(data)
    if None in copies:
        raise LandscapeError(f"--data takes mnist=PATH or cifar10=PATH, not {copies[None]!r}.")
    named = {str(dataset): path for dataset, path in copies.items()}
    try:
        runs = study(recipe, out, scale=scale, only=only, seeds=seeds, data=named, device=device, steps=steps)
    except KeyboardInterrupt:
        o.note("Stopped. The same command goes on from here.")
        raise typer.Exit(130) from None
    folder = runs[0].path.parent / "figures"
    o.show(f"The figures are in {folder}", {"runs": [str(r.path) for r in runs], "figures": str(folder)}, as_json)


def export(
    run: Annotated[Path, Argument(help="A run folder.")],
    out: Annotated[Path, Option(help="A new folder for the copy.")],
) -> None:
    """A small copy of a run to publish: first and last weights, the stored analysis, and the commands that made it."""
    from landscape.experiments.studies.export import export

    o.note(f"Wrote {export(run, out).path}")
