"""Options that several commands share, and printing."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from landscape.errors import LandscapeError

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N. [default: CUDA when there is one]")]
Model = Annotated[Path | None, Option(help="A Python file whose game() builds your GAN.")]
Arguments = Annotated[
    list[str] | None, Option("--arg", metavar="NAME=VALUE", help="An argument for game(). Repeatable.")
]
Data = Annotated[Path | None, Option(help="A torchvision folder, an .npz or .npy file, or a folder of images.")]

Folder = Annotated[Path | None, Argument(metavar="[RUN]", help="A run, or with --model a folder of your checkpoints.")]
_WHERE = "a file, a folder, a step in RUN, or PLAYER=FILE[:KEY]. Repeatable."
Start = Annotated[list[str] | None, Option(metavar="WHERE", help=f"The first checkpoint: {_WHERE}")]
End = Annotated[list[str] | None, Option(metavar="WHERE", help=f"The last checkpoint: {_WHERE}")]
Out = Annotated[Path | None, Option(help="The folder for results and figures. [default: RUN/results]")]
Samples = Annotated[
    int | None, Option(help="Images to evaluate on. [default: 5000 for paths, 200 for history, else 1000]")
]
BatchSize = Annotated[int | None, Option(help="Part of the game under BatchNorm. [default: as trained]")]
Seed = Annotated[int | None, Option(help="Fixes the sample, latents and dropout masks.")]
Layers = Annotated[list[str] | None, Option(metavar="PATTERN", help="Only these layers, as 'generator.*'. Repeatable.")]
Averaged = Annotated[bool, Option("--averaged", help="Use averaged weights at the end.")]
Average = Annotated[str | None, Option(metavar="KIND", help="Which of a run's averages: ema or uniform.")]
Modes = Annotated[int, Option("-k", "--k", help="How many leading modes.")]


def parse_arguments(pairs: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE pairs; a value that reads as JSON is a number, truth value or list, and any other is text."""
    arguments = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not equals:
            raise LandscapeError(f"--arg takes NAME=VALUE, not {pair!r}.")
        try:
            arguments[name] = json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
        except ValueError:
            arguments[name] = text
    return arguments


def shardable(command: Callable[..., None]) -> Callable[..., None]:
    """Under `torchrun`, the command's processes share its batches."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        from landscape.sharding import sharded

        with sharded():
            command(**options)

    return run


def is_first_process() -> bool:
    from landscape.sharding import rank

    return rank() == 0


def show(text: str, content: Any, as_json: bool) -> None:
    if as_json:
        from landscape.results.record import as_json as plain

        text = json.dumps(plain(content), allow_nan=False)
    if is_first_process():
        typer.echo(text)


def deliver(result: Any, stem: Path, as_json: bool, draw: Callable[[Any], Any] | None = None) -> None:
    """Save a result and its figure under `stem`, and print it."""
    from landscape.figures.style import new_figure, save_figure

    if is_first_process():
        result.save(stem.with_suffix(".npz"))
        save_figure(draw(result) if draw else result.plot(new_figure()[1][0]).figure, stem.with_suffix(".png"))
    show(result.summary(), result, as_json)
    note(f"Wrote {stem.name}.npz and {stem.name}.png in {stem.parent}")


def note(message: object) -> None:
    if is_first_process():
        typer.echo(message, err=True)
