"""`landscape record` and `landscape watch`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from landscape.cli import options as o
from landscape.cli.output import note, show

Command = Annotated[
    list[str],
    Argument(metavar="-- SCRIPT [ARGS]...", help="Your training script, and its arguments."),
]
Iterations = Annotated[int | None, Option(help="How many iterations to record. [default: 20]")]


def record(
    command: Command,
    out: Annotated[Path, Option(help="The file for the recording.")] = Path("game.rec"),
    iterations: Iterations = None,
    as_json: o.Json = False,
) -> None:
    """Run a training script for a few iterations, and save the game that it plays."""
    from landscape.experiments.scripts import record_script

    script, *arguments = command
    note(f"Running {script} as Python would, and stopping it once enough is recorded.")
    game = record_script(script, arguments, out, iterations, quiet=as_json)
    if game is not None:
        content = {"file": str(out), "players": list(game.players), "notes": game.notes}
        show(game.summary(), content | {"samples": game.samples}, as_json)
        note(f"Wrote {out}, which holds some of your training data. Use it as --model {out}")


def watch(
    command: Command,
    out: Annotated[Path, Option(help="The run folder.")],
    every: Annotated[int, Option(help="Iterations between snapshots.")] = 1000,
    iterations: Iterations = None,
    keep: Annotated[int | None, Option(help="The most snapshots to keep. [default: 20]")] = None,
) -> None:
    """Run a training script to its end, and leave a run folder that the other commands open."""
    from landscape.experiments.scripts import watch_script

    script, *arguments = command
    note(f"Running {script} as Python would, and watching it.")
    watcher = watch_script(script, arguments, out, every, iterations, keep)
    if watcher.has_recording:
        note(f"The run is in {out}, which holds some training data. Next: landscape health {out}")
