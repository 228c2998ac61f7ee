"""`train`: the loop around a Trainer that keeps a run folder whole, whatever stops it."""

import math
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from landscape.autodiff.sandbox import plain_execution
from landscape.errors import DivergenceError, LandscapeError
from landscape.experiments.run import MANIFEST, Run
from landscape.experiments.settings import Settings, read_toml, resolve, tidy, validate
from landscape.experiments.training.build import build_game, data_fingerprint
from landscape.experiments.training.logbook import Recorder
from landscape.experiments.training.trainer import Trainer
from landscape.files import PathLike
from landscape.gans.scores import Scorer
from landscape.progress import progress_bar
from landscape.runtime import Device, precision, private_randomness, reusing_memory
from landscape.sharding import anywhere, first_process_first, processes, rank, wait_for_all

DIVERGED = 1e12  # a loss or gradient norm beyond this counts as infinite
_LOCK = ".lock"
_FREE_ON_RESUME = {"steps", "data", "model", "inception_weights", "checkpoint_every", "tail", "log_every"}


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
    """Train a built-in GAN, or the game of `model="file.py"`, into the folder `out`.

    `options` are the settings of docs/training.md, and override those in the TOML file `config`.
    With `resume`, an existing run goes on from its last checkpoint with its stored settings; a larger
    `steps` extends it. Ctrl-C saves a checkpoint and then raises KeyboardInterrupt.
    """
    given = (read_toml(config) if config else {}) | tidy(options | {"dataset": dataset})
    folder = Path(out).expanduser() if out else _default_folder(resolve(given))
    if resume and (folder / MANIFEST).exists():
        previous: Run | None = Run(folder)
        settings = _resumed_settings(Run(folder), given)
    else:
        previous, settings = None, resolve(given)
        require_unused(folder)
    with first_process_first():
        game = build_game(settings, device)
    facts = {"data": data_fingerprint(game), "processes": processes()}
    if previous and settings.data and previous.facts.get("data") != facts["data"]:
        raise LandscapeError(f"The data in {settings.data} is not what {folder} was trained on; pass that as --data.")
    if previous and (before := previous.facts.get("processes", 1)) != processes():
        raise LandscapeError(
            f"{folder} was trained by {before} processes, which sets its batch size; resume with as many."
        )
    with ExitStack() as stack:
        for context in (
            private_randomness(settings.seed, game.device),
            precision(game.device, game.tf32),
            reusing_memory(),
            plain_execution(),
        ):
            stack.enter_context(context)
        trainer, recorder = Trainer(game, settings), None
        if rank() == 0:
            scorer = Scorer(game, settings, progress)
            stack.enter_context(_locked(folder))
            if previous is None:
                require_unused(folder)
        if previous and previous.steps:
            trainer.restore(previous.checkpoint(previous.steps[-1]))
        interrupted = stack.enter_context(_deferred_interrupt())
        if rank() == 0:
            run = Run.create(folder, settings, facts | {"scores": scorer.description})
            recorder = stack.enter_context(Recorder(run, trainer, scorer))
            if not run.steps:
                recorder.checkpoint()
        wait_for_all()
        _loop(Run(folder), trainer, recorder, interrupted, progress)
    wait_for_all()
    return Run(folder)


def _loop(run: Run, trainer: Trainer, recorder: Recorder | None, interrupted: threading.Event, progress: bool) -> None:
    settings, first = run.settings, trainer.step
    checkpoints = settings.checkpoint_steps()
    with progress_bar("training", progress) as report:
        while trainer.step < settings.steps:
            step = trainer.step + 1
            measured = trainer.advance(measure=settings.logs(step) or step in checkpoints)
            stopping = (processes() == 1 or step % 10 == 0) and anywhere(interrupted.is_set())
            if measured or stopping:  # the only moments at which the host waits for the device
                row = {name: value.item() for name, value in measured.items()}
                _require_convergent(run, trainer, row)
                if recorder:
                    recorder.log(row)
                if recorder and (step in checkpoints or stopping):
                    recorder.checkpoint(scored=step in checkpoints)
            if stopping:
                wait_for_all()
                raise KeyboardInterrupt(f"Stopped after step {step:,}, which is saved. Continue with --resume.")
            report(step - first, settings.steps - first)


def _require_convergent(run: Run, trainer: Trainer, row: Mapping[str, float]) -> None:
    largest = max(float(p.detach().abs().max().nan_to_num(math.inf)) for p in trainer.trained.values())
    for name, value in {**row, "the largest weight": largest}.items():
        if not abs(value) < DIVERGED:
            raise DivergenceError(
                f"Training diverged: at step {trainer.step:,}, {name} is {value:.3g}. The last good checkpoint "
                f"is {run.checkpoint(run.steps[-1])}. Try lower rates (--lr-g, --lr-d) in a new run."
            )


def _default_folder(settings: Settings) -> Path:
    name = Path(settings.model).stem if settings.model else f"{settings.dataset}-{settings.loss}"
    return Path("runs") / f"{name}-{settings.optimizer}-seed{settings.seed}"


def require_unused(folder: Path) -> None:
    if (folder / MANIFEST).exists():
        raise LandscapeError(f"{folder} already holds a run. Continue it with --resume, or choose another --out.")
    if folder.exists() and (folder.is_file() or any(not p.name.startswith(".") for p in folder.iterdir())):
        raise LandscapeError(f"{folder} exists and is not an empty folder. Choose another --out.")


def _resumed_settings(run: Run, given: Mapping[str, Any]) -> Settings:
    if run.facts.get("monitor"):
        raise LandscapeError(f"{run.path} was recorded from your own loop, which is what can continue it.")
    settings = validate(run.settings.model_dump() | dict(given))
    for name in sorted(given.keys() - _FREE_ON_RESUME):
        if (before := getattr(run.settings, name)) != getattr(settings, name):
            raise LandscapeError(f"{run.path} has {name} = {before!r}, and resuming cannot make it {given[name]!r}.")
    if settings.steps < max(run.steps, default=0):
        raise LandscapeError(f"{run.path} is already at step {run.steps[-1]:,}, beyond {settings.steps:,}.")
    return settings


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep a second trainer out, and clear away what a killed one was writing."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / _LOCK, timeout=0))
        except Timeout:
            raise LandscapeError(f"Another process is training in {folder}.") from None
        except OSError as error:
            raise LandscapeError(f"Cannot write to {folder}: {error.strerror}.") from error
        for part in (".", "checkpoints", "samples"):
            for draft in (folder / part).glob(".*.partial"):
                draft.unlink()
        yield


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into a flag, so that the step in progress can finish. A second one stops at once."""
    interrupted = threading.Event()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():

            def note(*_: object) -> None:
                interrupted.set()
                signal.signal(signal.SIGINT, signal.default_int_handler)

            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, note))
        yield interrupted
