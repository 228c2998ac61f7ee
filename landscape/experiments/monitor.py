"""Recording somebody's own training loop as a run."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from landscape.analysis.history import collect, measure
from landscape.errors import require_count
from landscape.experiments.run import Row, Run
from landscape.experiments.settings import tidy, validate
from landscape.experiments.training.train import require_unused
from landscape.files import PathLike
from landscape.game.game import Game
from landscape.loading.optimizers import live_optimizers
from landscape.results.history import History


class Monitor:
    """Stores step 0 and every `every`-th step of a training loop, and logs the field there. Training is unaffected.

    Args:
        game: Built on the modules that are being trained. A few hundred samples keep it quick.
        out: A new run folder.
        optimizers: Their state is stored too, which `stability` needs for Adam.
        k: How many eigenvalues to log; 0 stores snapshots only.
        model: A model file for the game, so that commands open the run with no further arguments.
    """

    def __init__(
        self,
        game: Game,
        out: PathLike,
        every: int = 1000,
        optimizers: Iterable[torch.optim.Optimizer] = (),
        k: int = 4,
        model: PathLike | None = None,
    ) -> None:
        require_count("`every`", every)
        require_count("k", k or 1)
        require_unused(folder := Path(out).expanduser())
        self.game, self.every, self.optimizers, self.k, self.steps = game, every, list(optimizers), k, 0
        self._measured: dict[int, dict[str, Any]] = {}
        self.run = Run.create(folder, validate(tidy({"model": model, "checkpoint_every": every})), {"monitor": True})
        self.record()

    def step(self) -> None:
        """Call this once per training step, after the updates."""
        self.steps += 1
        if self.steps % self.every == 0:
            self.record()

    def record(self) -> None:
        """Store and log the present step, whichever it is: the last one, for instance."""
        at = replace(self.game.snapshot(), optimizers=live_optimizers(self.game, self.optimizers), step=self.steps)
        at.save(self.run.checkpoint(self.steps))
        if self.k:
            self._measured[self.steps] = measure(self.game, at, self.k)
            self.history.save(self.run.path / "results" / "history.npz")
            self.run.write_log([_row(step, measured) for step, measured in self._measured.items()])

    @property
    def history(self) -> History:
        return collect(self.game, self._measured)


def _row(step: int, measured: dict[str, Any]) -> Row:
    values = measured["eigenvalues"]
    sizes = {"norm/field": measured["norm"], "skew": measured["skew"], "symmetric": measured["symmetric"]}
    return {"step": step, **sizes, "modulus": np.abs(values).max(), "imaginary": values.imag.max()}
