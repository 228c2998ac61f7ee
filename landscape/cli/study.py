"""`landscape figures`, `study` and `export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from landscape.cli import options as o
from landscape.cli.output import analysing, note, show
from landscape.errors import LandscapeError

Copies = Annotated[
    list[str] | None,
    Option(
        "--data", metavar="[DATASET=]PATH", help="Where the data is, or one dataset's. Repeatable."
    ),
]


def _copies(values: list[str] | None) -> dict[str | None, str]:
    """Paths by dataset, and under None the one for any dataset."""
    from landscape.experiments.settings import IMAGE_CHANNELS

    copies: dict[str | None, str] = {}
    for value in values or ():
        dataset, _, path = value.partition("=")
        copies |= {dataset: path} if path and dataset in IMAGE_CHANNELS else {None: value}
    return copies


@analysing
def figures(
    folders: Annotated[
        list[Path], Argument(metavar="RUN...", help="Runs, or with --model folders of checkpoints.")
    ],
    out: Annotated[Path, Option(help="The folder for the figures.")] = Path("runs/figures"),
    model: o.Model = None,
    arguments: o.Arguments = None,
    data: Copies = None,
    ends: Annotated[int | None, Option(help="Last checkpoints for the bands. [default: 5]")] = None,
    samples: Annotated[int | None, Option(help="Images for paths. [default: 5000]")] = None,
    spectrum_samples: Annotated[
        int | None, Option(help="Images for spectra. [default: 1000]")
    ] = None,
    k: Annotated[
        int | None, Option("-k", "--k", help="How many eigenvalues. [default: 20]")
    ] = None,
    score: Annotated[str | None, Option(help="As for train. [default: the run's]")] = None,
    width: Annotated[
        float | None, Option(help="In inches. [default: 6.75, or 3.25 for one run]")
    ] = None,
    trust: o.Trust = False,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """The paper's figures, and those that count kinks, as PDF, PNG and CSV."""
    from landscape.experiments.studies.analyse import analyse_all
    from landscape.experiments.studies.publish import write_figures
    from landscape.figures.grid import require_width
    from landscape.files import OutputFolder

    require_width(width)
    analyses = analyse_all(
        folders,
        model,
        o.parse_arguments(arguments),
        _copies(data),
        ends=ends,
        samples=samples,
        spectrum_samples=spectrum_samples,
        k=k,
        score=score,
        device=device,
        trust=trust,
        store=OutputFolder(out).path / "cache",
    )
    written = write_figures(analyses, out, width)
    text = "\n\n".join(f"{name}\n{analysis.summary()}" for name, analysis in analyses.items())
    show(text, {"files": [str(file) for file in written], "runs": analyses}, as_json)
    stems = [file.stem for file in written if file.suffix == ".pdf"]
    note(f"Wrote {', '.join(stems)} as PDF, PNG and CSV in {out}")


@analysing
def study(
    recipe: Annotated[str, Argument(help="landscapes, controls or optimizers.")] = "landscapes",
    scale: Annotated[str, Option(help="quick, for two cores, or paper, for a GPU.")] = "quick",
    out: Annotated[Path | None, Option(help="The folder. [default: runs/RECIPE-SCALE]")] = None,
    only: Annotated[list[str] | None, Option(help="Just this run or dataset. Repeatable.")] = None,
    seeds: Annotated[
        int | None, Option(help="How many of each run. [default: the recipe's]")
    ] = None,
    steps: Annotated[
        int | None, Option(help="Train every run for this many steps instead.")
    ] = None,
    data: Annotated[
        list[str] | None,
        Option(metavar="DATASET=PATH", help="A copy to use in place of a download. Repeatable."),
    ] = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Train a set of runs, analyse them and draw the figures. It goes on from where it stopped."""
    from landscape.experiments.studies.study import study

    copies = _copies(data)
    if None in copies:
        raise LandscapeError(f"--data takes mnist=PATH or cifar10=PATH, not {copies[None]!r}.")
    named = {str(dataset): path for dataset, path in copies.items()}
    try:
        runs = study(
            recipe, out, scale=scale, only=only, seeds=seeds, data=named, device=device, steps=steps
        )
    except KeyboardInterrupt:
        note("Stopped. The same command goes on from here.")
        raise typer.Exit(130) from None
    folder = runs[0].path.parent / "figures"
    content = {"runs": [str(run.path) for run in runs], "figures": str(folder)}
    show(f"The figures are in {folder}", content, as_json)


def export(
    run: Annotated[Path, Argument(help="A run folder.")],
    out: Annotated[Path, Option(help="A new folder for the copy.")],
) -> None:
    """A small copy of a run to publish, with the commands that made it."""
    from landscape.experiments.studies.export import export

    note(f"Wrote {export(run, out).path}")
