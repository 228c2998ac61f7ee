"""`train`: the loop around a Trainer that keeps a run folder whole, whatever stops it."""

import math
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from landscape.autodiff.samples import generate
from landscape.errors import DivergenceError
from landscape.experiments.build import build_game
from landscape.experiments.logbook import Logbook
from landscape.experiments.run import MANIFEST, Run, require_unused
from landscape.experiments.settings import Settings, read_toml, resolve, tidy
from landscape.experiments.training import guards
from landscape.experiments.training.trainer import Trainer
from landscape.figures.samples import samples_png
from landscape.files import PathLike, write_bytes
from landscape.gans.scores import Scorer
from landscape.progress import progress_bar
from landscape.runtime import Device, float32_precision, private_randomness, recording_gradients
from landscape.sharding import (
    alone,
    anywhere,
    first_process_first,
    is_first_process,
    processes,
    wait_for_all,
)
from landscape.torch_internals import eager_execution

DIVERGED = 1e12  # a loss, gradient or weight beyond this counts as infinite
STEPS_BETWEEN_POLLS = 10  # several processes agree on a Ctrl-C only this often, as it takes a wait


def train(
    dataset: str | None = None,
    out: PathLike | None = None,
    *,
    config: PathLike | None = None,
    resume: bool = False,
    device: Device = None,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Train a built-in GAN, or the game of `model="file.py"`, into a run folder.

    Args:
        dataset: `mog`, `ring`, `grid`, `mnist` or `cifar10`.
        out: The folder. By default it gets a name under `runs/`.
        config: A TOML file of settings.
        resume: Go on from the run's last checkpoint, with its stored settings. A larger `steps`
            extends it.
        device: As for `Game`.
        progress: Show a progress bar.
        **options: Any of `Settings`, which override those in `config`.

    Returns:
        The run.

    Raises:
        DivergenceError: A loss or a weight is no longer finite. The last good checkpoint is kept.
        KeyboardInterrupt: After Ctrl-C, once a checkpoint has been saved.

    Examples:
        >>> ls.train("mog", "runs/example", steps=2, points=64, width=8, tail=0).steps
        [0, 1, 2]
    """
    given = (read_toml(config) if config else {}) | tidy(options | {"dataset": dataset})
    folder = Path(out).expanduser() if out else _default_folder(resolve(given))
    previous = Run(folder) if resume and (folder / MANIFEST).exists() else None
    if previous is None:
        settings = resolve(given)
        require_unused(folder)
    else:
        settings = guards.resumed_settings(previous, given)
    with first_process_first():
        game = build_game(settings, device)
    facts = guards.run_facts(game)
    if previous is not None:
        guards.require_same_run(previous, game, settings, facts)

    with ExitStack() as stack:
        stack.enter_context(private_randomness(settings.seed, game.device))
        stack.enter_context(recording_gradients(game.device))
        stack.enter_context(float32_precision(game.device, game.tf32))
        stack.enter_context(eager_execution())
        trainer = Trainer(game, settings)
        writer = None
        with alone():
            if is_first_process():
                scorer = Scorer(game, settings.scoring(), progress)
                stack.enter_context(guards.locked(folder))
                if previous is None:
                    require_unused(folder)
            if previous is not None and previous.steps:
                trainer.restore(previous.checkpoint(previous.steps[-1]))
            interrupted = stack.enter_context(guards.deferred_interrupt())
            if is_first_process():
                run = Run.create(folder, settings, facts | {"scores": scorer.description})
                writer = _Writer(stack.enter_context(Logbook(run, trainer.step)), trainer, scorer)
                if not run.steps:
                    writer.checkpoint(is_scored=True)
        wait_for_all()
        _loop(Run(folder), trainer, writer, interrupted, progress)
    wait_for_all()
    return Run(folder)


class _Writer:
    """What the first process writes down."""

    def __init__(self, logbook: Logbook, trainer: Trainer, scorer: Scorer) -> None:
        self.logbook = logbook
        self.trainer = trainer
        self.scorer = scorer

    def checkpoint(self, is_scored: bool) -> None:
        """The checkpoint goes last: once it exists, so does everything else up to its step."""
        if is_scored:
            with alone():
                self._score()
        self.logbook.flush()
        self.trainer.save(self.logbook.run.checkpoint(self.trainer.step))

    def _score(self) -> None:
        trainer, scorer = self.trainer, self.scorer
        fake = generate(trainer.game, trainer.checkpoint(), scorer.count)
        if fake is None or scorer.real is None:
            return
        self.logbook.add(trainer.step, scorer(fake))
        picture = samples_png(fake.float().numpy(), scorer.real.numpy())
        if picture is not None:
            write_bytes(self.logbook.run.path / "samples" / f"step-{trainer.step:07d}.png", picture)
        if trainer.step < trainer.settings.steps:
            return
        for kind in trainer.averages:
            averaged = generate(trainer.game, trainer.checkpoint(kind), scorer.count)
            assert averaged is not None
            scores = {f"{name}/{kind}": value for name, value in scorer(averaged).items()}
            self.logbook.add(trainer.step, scores)


def _loop(
    run: Run, trainer: Trainer, writer: _Writer | None, interrupted: threading.Event, progress: bool
) -> None:
    settings = run.settings
    first_step = trainer.step
    checkpoints = settings.checkpoint_steps()
    with progress_bar("training", progress) as report:
        while trainer.step < settings.steps:
            step = trainer.step + 1
            is_checkpoint = step in checkpoints
            measured = trainer.advance(measure=is_checkpoint or settings.logs(step))
            may_stop = processes() == 1 or step % STEPS_BETWEEN_POLLS == 0
            is_stopping = may_stop and anywhere(interrupted.is_set())
            if measured or is_stopping:  # the only moments at which the host waits for the device
                row = {name: value.item() for name, value in measured.items()}
                _require_convergent(run, trainer, row)
                if writer is not None:
                    writer.logbook.add(step, row)
                if writer is not None and (is_checkpoint or is_stopping):
                    writer.checkpoint(is_scored=is_checkpoint)
            if is_stopping:
                wait_for_all()
                raise KeyboardInterrupt(
                    f"Stopped after step {step:,}, which is saved. Continue with --resume."
                )
            report(step - first_step, settings.steps - first_step)


def _require_convergent(run: Run, trainer: Trainer, row: Mapping[str, float]) -> None:
    sizes = [
        weight.detach().abs().max().nan_to_num(math.inf) for weight in trainer.trained.values()
    ]
    for name, value in {**row, "the largest weight": float(max(sizes))}.items():
        if not abs(value) < DIVERGED:
            raise DivergenceError(
                f"Training diverged: at step {trainer.step:,}, {name} is {value:.3g}. The last "
                f"good checkpoint is {run.checkpoint(run.steps[-1])}. Try lower rates (--lr-g, "
                "--lr-d) in a new run."
            )


def _default_folder(settings: Settings) -> Path:
    name = Path(settings.model).stem if settings.model else f"{settings.dataset}-{settings.loss}"
    return Path("runs") / f"{name}-{settings.optimizer}-seed{settings.seed}"
