"""The snapshots that a user's own training loop leaves in a run folder."""

import itertools
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch.optim import Optimizer

from landscape.errors import CheckpointError
from landscape.experiments.run import LOG, MANIFEST, RECORDING, Run, require_unused
from landscape.experiments.settings import tidy, validate
from landscape.files import PathLike
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.linalg.eigenpairs import length
from landscape.loading.load import load
from landscape.loading.optimizers import live_optimizers

# Two independent initialisations are √2 of their length apart, and training between two snapshots
# moves the weights by far less than this.
SAME_TRAINING = 0.7
KEPT_AT_THE_END = 5  # for bands over end points


def open_own_run(folder: Path, every: int, model: PathLike | None, facts: Mapping[str, Any]) -> Run:
    """A new run, or the one that the same loop left there before it was restarted."""
    if (folder / MANIFEST).exists() and Run(folder).is_monitored:
        facts = {**facts, **Run(folder).facts}
    else:
        require_unused(folder)
    settings = validate(tidy({"model": model, "checkpoint_every": every}))
    return Run.create(folder, settings, {"monitor": True, **facts})


def live_checkpoint(game: Game, optimizers: Sequence[Optimizer], step: int) -> Checkpoint:
    return replace(game.snapshot(), optimizers=live_optimizers(game, optimizers), step=step)


def resume_from(run: Run, game: Game, present: Checkpoint, step: int | None = None) -> int:
    """The step at which a restarted loop goes on: `step`, or what the nearest snapshot suggests.

    Snapshots from then on belong to a branch that was abandoned. They move into a folder of their
    own, so that nothing is lost and no path mixes two branches.
    """
    distances = {number: _distance(run, game, number, present) for number in run.steps}
    if step is None:
        nearest = min(distances, key=lambda number: distances[number], default=None)
        if nearest is None or distances[nearest] > SAME_TRAINING:
            step = 0
        else:
            step = nearest if distances[nearest] == 0 else nearest + 1
    abandoned = [n for n, distance in distances.items() if n > step or (n == step and distance)]
    if abandoned:
        names = (run.path / f"before-restart-{count}" for count in itertools.count(1))
        archive = next(folder for folder in names if not folder.exists())
        (archive / "checkpoints").mkdir(parents=True)
        for name in (MANIFEST, LOG, RECORDING):
            if (run.path / name).exists():
                shutil.copy(run.path / name, archive)
        for number in abandoned:
            run.checkpoint(number).rename(archive / "checkpoints" / run.checkpoint(number).name)
    return step


def _distance(run: Run, game: Game, step: int, present: Checkpoint) -> float:
    try:
        saved = game.flatten(load(game, run.checkpoint(step)))
    except CheckpointError:  # the networks have changed, or had diverged
        return np.inf
    return length(game.flatten(present) - saved) / (length(saved) or 1)


def thin_out(run: Run, most: int) -> None:
    """Delete the most crowded snapshots, until `most` are left. The first and last stay."""
    steps = run.steps
    while len(steps) > most:
        candidates = range(1, len(steps) - KEPT_AT_THE_END)
        index = min(candidates, key=lambda index: steps[index + 1] - steps[index - 1])
        run.checkpoint(steps.pop(index)).unlink()
