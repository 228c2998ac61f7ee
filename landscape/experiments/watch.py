"""`watch`: turn a training loop into a run folder, with one line or none."""

import atexit
import logging
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from torch import Tensor
from torch import distributed as dist
from torch.optim import Optimizer

from landscape.analysis.health.check import quick_health
from landscape.autodiff.calls import Args, Kwargs
from landscape.errors import cause, require_count
from landscape.experiments.logbook import Logbook
from landscape.experiments.run import RECORDING, Run
from landscape.experiments.snapshots import live_checkpoint, open_own_run, resume_from, thin_out
from landscape.experiments.training.guards import locked
from landscape.files import PathLike
from landscape.game.checkpoint import Checkpoint
from landscape.recording.game import RecordedGame
from landscape.recording.observer import parameters_of
from landscape.recording.record import DEFAULT_ITERATIONS, Recorder
from landscape.recording.step_hooks import hook_steps

log = logging.getLogger(__name__)

DEFAULT_KEPT = 20
FEWEST_KEPT = 7  # the first, the last five, and one between
MEASURED_BATCHES = 8
TIME_SHARE = 0.03  # of the training time. A snapshot is not measured while more has been spent.


def watch(
    out: PathLike,
    every: int = 1000,
    *,
    iterations: int = DEFAULT_ITERATIONS,
    keep: int = DEFAULT_KEPT,
) -> "Watcher":
    """Follow the training that comes after this line, and leave a run folder that commands open.

    The first iterations are recorded, as by `record`. After that a snapshot is stored every so
    often, its health is logged, and a warning is printed when a problem appears. Training goes on
    exactly as it would have, also if anything here fails. Of several processes, the first watches.

    Args:
        out: A new folder, or the one from before a restart.
        every: Iterations between snapshots. Step 0 and the last step are stored too.
        iterations: How many to record.
        keep: The most snapshots to keep. Beyond it, the earlier ones are thinned out.

    Returns:
        The watcher, which closes itself when Python exits. In a notebook, use it in a `with` block
        or call its `close()`.
    """
    require_count("`every`", every)
    require_count("`keep`", keep, minimum=FEWEST_KEPT)
    watcher = Watcher(Path(out).expanduser().absolute(), every, Recorder(iterations), keep)
    if is_first_rank():
        watcher.start()
    return watcher


def is_first_rank() -> bool:
    """Whether this is the first of the processes that train together."""
    if dist.is_available() and dist.is_initialized():
        return dist.get_rank() == 0
    return not int(os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or 0)


class Watcher:
    """What `watch` returns.

    Attributes:
        folder: The run folder.
        step: The iterations so far.
    """

    def __init__(self, folder: Path, every: int, recorder: Recorder, keep: int) -> None:
        self.folder = folder
        self.every = every
        self.keep = keep
        self.step = 0
        self._recorder = recorder
        self._journal: _Journal | None = None
        self._is_running = False
        self._first: Optimizer | None = None
        self._known: set[Optimizer] = set()
        self._stepped: set[Optimizer] = set()  # in this iteration
        self._early_weights: dict[int, dict[Tensor, Tensor]] = {}
        self._resources = ExitStack()
        self._process = os.getpid()

    @property
    def has_recording(self) -> bool:
        """Whether the first iterations have been recorded and saved."""
        return self._journal is not None

    def start(self) -> None:
        self._resources.enter_context(locked(self.folder))
        facts = {"identity": uuid.uuid4().hex}  # no two watched runs are known to be alike
        self._run = open_own_run(self.folder, self.every, None, facts)
        self._resources.enter_context(hook_steps(self._before_step, self._after_step))
        self._recorder.observer.start()
        self._is_running = True
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Store the last step, and stop watching."""
        if os.getpid() != self._process:  # a forked worker is ending
            return
        atexit.unregister(self.close)
        if self._is_running:
            with self._never_raising():
                self.step += self._iteration_is_whole()
                if not self._recorder.is_done:
                    self._recorder.end_of_loop()
                    self._open_journal()
                assert self._journal is not None
                self._journal.add_present(self.step)
        self._is_running = False
        self._resources.close()

    @contextmanager
    def _never_raising(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the user's training matters more than anything here
            log.warning("landscape has stopped watching, and training goes on. %s", cause(error))
            log.debug("The failure in full", exc_info=True)
            self._is_running = False
            self._recorder.observer.stop()

    def _iteration_is_whole(self) -> bool:
        is_waiting = not self._recorder.is_done and self._recorder.observer.waiting_for()
        return bool(self._stepped) and self._stepped == self._known and not is_waiting

    def _before_step(self, optimizer: Optimizer, args: Args, kwargs: Kwargs) -> Any:
        if not self._is_running:
            return None
        with self._never_raising():
            is_very_first = self._first is None
            self._first = self._first or optimizer
            begins_iteration = optimizer is self._first and self._iteration_is_whole()
            if begins_iteration:
                self.step += 1
                self._stepped.clear()
            self._stepped.add(optimizer)
            if not self._recorder.is_done:
                self._known.add(optimizer)
            if is_very_first or (begins_iteration and self.step % self.every == 0):
                self._take_snapshot(optimizer)
            if not self._recorder.is_done:
                return self._recorder.observer.before_step(optimizer, args, kwargs)
        return None

    def _take_snapshot(self, optimizer: Optimizer) -> None:
        if self._journal is not None:
            self._journal.add_present(self.step)
            return
        # The players are not known yet, so the weights wait in memory.
        observer = self._recorder.observer
        with observer.paused():
            observer.find_optimizers()
            parameters = {*observer.optimized, *parameters_of(optimizer)}
            self._early_weights[self.step] = {
                p: p.detach().to("cpu", copy=True) for p in parameters
            }

    def _after_step(self, optimizer: Optimizer) -> None:
        if self._is_running and not self._recorder.is_done:
            with self._never_raising():
                self._recorder.after_step(optimizer)
                if self._recorder.is_done:
                    self._open_journal()

    def _open_journal(self) -> None:
        self._journal = _Journal(self._run, self._recorder, self.keep)
        self._resources.callback(self._journal.close)
        self.step += self._journal.begin(self._early_weights)
        self._early_weights = {}
        self._recorder.forget_the_loop()


class _Journal:
    """The run folder of a loop whose recording is finished."""

    def __init__(self, run: Run, recorder: Recorder, keep: int) -> None:
        contents = recorder.result()
        assert recorder.assembly is not None
        self.run = run
        self.keep = keep
        self.live = recorder.assembly.live
        self.optimizers = recorder.assembly.own_optimizers
        device = next(iter(self.live.tensors().values())).device
        self.recording = RecordedGame(contents, device=device)
        self.sample = self.recording.on_batches(self.recording.batches[:MEASURED_BATCHES])
        self.logbook: Logbook | None = None
        self.first_norms: dict[str, float] | None = None
        self.problems: set[str] = set()
        self._began = time.monotonic()
        self._spent = 0.0

    def begin(self, early_weights: dict[int, dict[Tensor, Tensor]]) -> int:
        """Store the recording and the snapshots so far. Returns the step that they count from."""
        early = {step: self._with_weights(weights) for step, weights in early_weights.items()}
        offset = resume_from(self.run, self.live, early[0])
        self.logbook = Logbook(self.run, offset)
        self.recording.save(self.run.path / RECORDING)
        log.info("%s", self.recording.summary())
        first_row = next(iter(self.logbook.rows.values()), None)
        if offset and first_row:
            self.first_norms = {
                player: first_row.get(f"per_batch/{player}", 0) for player in self.live.players
            }
        for step, checkpoint in early.items():
            if offset + step not in self.run.steps:
                self._add(replace(checkpoint, step=offset + step), must_measure=step == 0)
        self._spent = 0.0
        return offset

    def _with_weights(self, weights: dict[Tensor, Tensor]) -> Checkpoint:
        nested = {player: dict(own) for player, own in self.live.snapshot().weights.items()}
        for slot, tensor in self.live.tensors().items():
            if tensor in weights:
                nested[slot.player][slot.name] = weights[tensor].contiguous()
        return Checkpoint(nested)

    def add_present(self, step: int) -> None:
        self._add(live_checkpoint(self.live, self.optimizers, step))

    def _add(self, checkpoint: Checkpoint, must_measure: bool = False) -> None:
        assert checkpoint.step is not None
        assert self.logbook is not None
        started = time.monotonic()
        tensors = [tensor for own in checkpoint.weights.values() for tensor in own.values()]
        if any(tensor.isnan().any() for tensor in tensors):
            self._warn(checkpoint.step, {"blown-up": "The weights are NaN, so no more are stored."})
            return
        checkpoint.save(self.run.checkpoint(checkpoint.step))
        thin_out(self.run, self.keep)
        if must_measure or self._spent <= TIME_SHARE * (started - self._began):
            found = quick_health(self.sample, checkpoint, None, self.first_norms)
            self.first_norms = self.first_norms or {
                p: f["per_batch"] for p, f in found.players.items()
            }
            self.logbook.add(checkpoint.step, found.numbers())
            self.logbook.flush()
            self._warn(
                checkpoint.step, {name: found.details[name].summary() for name in found.problems}
            )
        self._spent += time.monotonic() - started

    def _warn(self, step: int, problems: dict[str, str]) -> None:
        assert self.logbook is not None
        for name in problems.keys() - self.problems:
            log.warning("landscape, at step %s: %s: %s", f"{step:,}", name, problems[name])
            self.logbook.add_text(step, "problems", f"{name}: {problems[name]}")
        self.problems = set(problems)

    def close(self) -> None:
        if self.logbook is not None:
            self.logbook.close()
