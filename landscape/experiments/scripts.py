"""Recording or watching a training script from outside, with no line added to it."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path

from landscape.errors import LandscapeError
from landscape.experiments.watch import DEFAULT_KEPT, Watcher, is_first_rank, watch
from landscape.files import PathLike, make_folder
from landscape.recording.file import is_recording
from landscape.recording.game import RecordedGame
from landscape.recording.record import DEFAULT_ITERATIONS, record, require_script, run_script


def record_script(
    script: PathLike, arguments: Sequence[str], out: Path, iterations: int | None, quiet: bool
) -> RecordedGame | None:
    """Of several processes the first saves and returns the game. `quiet` spares standard output."""
    require_script(script)
    file = out.expanduser().absolute()  # the script may change the working directory
    if file.exists() and not is_recording(file):
        raise LandscapeError(f"{out} exists and is not a recording. Choose another --out.")
    if file.suffix == ".py":
        raise LandscapeError(f"{out} would be taken for a model file. End its name in .rec.")
    make_folder(file.parent)
    with redirect_stdout(sys.stderr) if quiet else nullcontext():
        count = DEFAULT_ITERATIONS if iterations is None else iterations
        game = record(partial(run_script, script, arguments), count, device="cpu")
    if not is_first_rank():
        return None
    game.save(file)
    return game


def watch_script(
    script: PathLike,
    arguments: Sequence[str],
    out: Path,
    every: int,
    iterations: int | None,
    keep: int | None,
) -> Watcher:
    require_script(script)
    iterations = DEFAULT_ITERATIONS if iterations is None else iterations
    with watch(
        out, every, iterations=iterations, keep=DEFAULT_KEPT if keep is None else keep
    ) as watcher:
        run_script(script, arguments)
    return watcher
