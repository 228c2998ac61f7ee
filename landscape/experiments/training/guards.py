"""What keeps a run folder whole: against a second trainer, Ctrl-C, and resuming as another run."""

import math
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from landscape.analysis.cache import digest
from landscape.autodiff.field import field
from landscape.errors import LandscapeError
from landscape.experiments.run import Run, data_facts
from landscape.experiments.settings import Settings, validate
from landscape.files import file_digest
from landscape.game.game import Game
from landscape.sharding import processes

LOCK = ".lock"
FREE_ON_RESUME = {
    "steps",
    "data",
    "model",
    "inception_weights",
    "checkpoint_every",
    "tail",
    "log_every",
}
SAME_GRADIENT = 1e-3  # two devices or versions of PyTorch agree on a gradient's norm to within this


def run_facts(game: Game) -> dict[str, Any]:
    """What a later session must match to go on. `game` has its initial weights."""
    facts: dict[str, Any] = {**data_facts(game), "processes": processes()}
    if game.model_files:
        facts["code"] = digest([file_digest(file) for file in game.model_files])
        facts["first_gradient"] = float(field(game.on_batches(game.batches[:1])).norm())
    return facts


def resumed_settings(run: Run, given: Mapping[str, Any]) -> Settings:
    if run.is_monitored:
        raise LandscapeError(f"{run.path} comes from your own loop, which is what can continue it.")
    settings = validate(run.settings.model_dump() | dict(given))
    for name in sorted(given.keys() - FREE_ON_RESUME):
        before = getattr(run.settings, name)
        if before != getattr(settings, name):
            raise LandscapeError(
                f"{run.path} has {name} = {before!r}, and resuming cannot make it {given[name]!r}."
            )
    if settings.steps < max(run.steps, default=0):
        raise LandscapeError(
            f"{run.path} is already at step {run.steps[-1]:,}, beyond {settings.steps:,}."
        )
    return settings


def require_same_run(run: Run, game: Game, settings: Settings, facts: Mapping[str, Any]) -> None:
    if (settings.data or settings.model) and not run.was_trained_on(game):
        raise LandscapeError(
            f"The data in {settings.data or settings.model} is not what {run.path} was trained on; "
            "pass that as --data."
        )
    if run.facts.get("processes", 1) != facts["processes"]:
        raise LandscapeError(
            f"{run.path} was trained by {run.facts['processes']} processes, which sets its batch "
            "size; resume with as many."
        )
    is_edited = run.facts.get("code", facts.get("code")) != facts.get("code")
    if is_edited and not math.isclose(
        run.facts["first_gradient"], facts.get("first_gradient", math.nan), rel_tol=SAME_GRADIENT
    ):
        raise LandscapeError(
            f"{settings.model} builds another game than the one that {run.path} was trained on: "
            "its first gradient differs. Resume with the original, or start a new run."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep a second trainer out, and clear away what a killed one was writing."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / LOCK, timeout=0))
        except Timeout:
            raise LandscapeError(f"Another process is training in {folder}.") from None
        except OSError as error:
            raise LandscapeError(f"Cannot write to {folder}: {error.strerror}.") from error
        for part in (".", "checkpoints", "samples"):
            for draft in (folder / part).glob(".*.partial"):
                draft.unlink()
        yield


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into a flag, so that the step can finish. A second one stops."""
    interrupted = threading.Event()

    def note(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, note))
        yield interrupted
