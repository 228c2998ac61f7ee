"""Measuring the landscape from within somebody's own training loop."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from landscape.analysis.cache import stored_result
from landscape.analysis.history import History, Measurement, collect, measure
from landscape.errors import LandscapeError, require_count
from landscape.experiments.run import Row
from landscape.experiments.snapshots import live_checkpoint, open_own_run, resume_from
from landscape.files import PathLike
from landscape.game.game import Game

HISTORY = Path("results/history.npz")


class Monitor:
    """Stores step 0 and every `every`-th step of a training loop, and logs the spectrum there.

    Training goes on exactly as it would have. `watch` needs no game and costs far less, so a
    monitor is for those who want eigenvalues as the run goes.

    Args:
        game: Built on the modules that are being trained. A few hundred samples keep it quick.
        out: A new run folder, or the one from before a restart.
        every: Steps between records.
        optimizers: Their state is stored too, which `stability` uses.
        k: How many eigenvalues to log. With 0, only snapshots are stored.
        model: A model file for the game, so that commands open the run with no further arguments.
        step: The step that training is at. By default it is 0, or after a restart that of the
            nearest snapshot.
        kinks: Count the curvature of rectifiers and other kinks, as training feels it.

    Attributes:
        run: The run folder.
        steps: The present step.
    """

    def __init__(
        self,
        game: Game,
        out: PathLike,
        every: int = 1000,
        optimizers: Iterable[torch.optim.Optimizer] = (),
        k: int = 4,
        model: PathLike | None = None,
        *,
        step: int | None = None,
        kinks: bool = True,
    ) -> None:
        require_count("`every`", every)
        require_count("k", k, minimum=0)
        self.game = game
        self.every = every
        self.optimizers = list(optimizers)
        self.k = k
        self.kinks = kinks
        self.run = open_own_run(Path(out).expanduser(), every, model, {})
        self.steps = resume_from(self.run, game, game.snapshot(), step)
        earlier = stored_result(History, self.run.path / HISTORY)
        rows = earlier.rows() if earlier else {}
        self._measured = {number: row for number, row in rows.items() if number < self.steps}
        if k and any(
            len(row.eigenvalues) != min(k, game.layout().size) for row in self._measured.values()
        ):
            raise LandscapeError(f"{self.run.path} was monitored with another `k`; use the same.")
        self.record()

    def step(self) -> None:
        """Call this once for each training step, after the updates."""
        self.steps += 1
        if self.steps % self.every == 0:
            self.record()

    def record(self) -> None:
        """Store and log the present step, whichever it is: the last one, for instance."""
        at = live_checkpoint(self.game, self.optimizers, self.steps)
        at.save(self.run.checkpoint(self.steps))
        if self.k:
            self._measured[self.steps] = measure(self.game, at, self.k, self.kinks)
            self.history.save(self.run.path / HISTORY)
            self.run.write_log([_row(step, row) for step, row in self._measured.items()])

    @property
    def history(self) -> History:
        """The measurements so far."""
        if not self._measured:
            raise LandscapeError(
                "With k=0 nothing is measured. `history` can measure the snapshots."
            )
        return collect(self.game, self._measured)


def _row(step: int, measured: Measurement) -> Row:
    return {
        "step": step,
        "norm/field": measured.norm,
        "skew": measured.skew,
        "symmetric": measured.symmetric,
        "modulus": np.abs(measured.eigenvalues).max(),
        "imaginary": measured.eigenvalues.imag.max(),
    }
