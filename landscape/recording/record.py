"""`record`: run a training loop until enough of it has been seen."""

import runpy
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from torch.optim import Optimizer

from landscape.errors import LandscapeError, RecordingError, cause, require_count
from landscape.files import PathLike
from landscape.memory import GIB
from landscape.recording import cycles
from landscape.recording.assemble import Assembly
from landscape.recording.cast import Names
from landscape.recording.contents import Contents
from landscape.recording.game import RecordedGame
from landscape.recording.observer import Observer
from landscape.recording.step_hooks import hook_steps
from landscape.runtime import Device
from landscape.torch_internals import overriding

# Ten batches find directions and ten test them, so that a 95% interval is 2.3 standard errors.
DEFAULT_ITERATIONS = 20
MOST_DATA_BYTES = 1 * GIB
PATIENCE = 3  # times the iterations asked for: how long to wait for a cycle to show
LONGEST_WAIT = 150  # steps, for an optimiser's first one. WGAN's critic begins with 100.


class Recorder:
    """Observes a loop from `start` until it `is_done`.

    Attributes:
        assembly: Its players, once it is done.
        contents: The recording, once it is done, unless there is a `failure`.
    """

    def __init__(self, iterations: int) -> None:
        require_count("`iterations`", iterations)
        self.wanted = iterations
        self.observer = Observer()
        self.names = Names()
        self.is_done = False
        self.failure: Exception | None = None
        self.assembly: Assembly | None = None
        self.contents: Contents | None = None

    def after_step(self, optimizer: Optimizer) -> None:
        observer = self.observer
        observer.after_step(optimizer)
        if len(observer.steps) <= len(observer.optimizers):
            self.names.read_stack()  # the loop's variables are gone once it has ended
        if observer.failure is not None:
            self.finish([], [])
            return
        if observer.waiting_for() and len(observer.steps) < LONGEST_WAIT:
            return
        finished = cycles.finished_iterations(observer.steps)
        chosen = cycles.whole_cycles(finished, self.wanted)
        if chosen is not None:
            self.finish(chosen, [])
        elif finished and observer.constant_bytes() > MOST_DATA_BYTES:
            note = f"Recording stopped early, at {MOST_DATA_BYTES / GIB:.0f} GiB of data."
            self.finish(cycles.as_many_as_are_whole(finished), [note])
        elif len(finished) >= PATIENCE * max(self.wanted, cycles.LONGEST_USUAL_CYCLE):
            self.finish(finished, ["The iterations do not repeat in any cycle, so all were kept."])

    def end_of_loop(self) -> None:
        """The loop has ended by itself."""
        iterations = cycles.with_last_iteration(self.observer.steps)
        notes = []
        if len(iterations) < self.wanted:
            notes.append(
                f"The loop ended after {len(iterations)} of the {self.wanted} iterations asked for."
            )
        self.finish(cycles.as_many_as_are_whole(iterations), notes)

    def finish(self, iterations: Sequence[cycles.Iteration], notes: Sequence[str]) -> None:
        self.observer.stop()
        self.is_done = True
        self.failure = self.observer.failure
        if self.failure is None and not iterations:
            self.failure = RecordingError(
                "The loop ended before any optimiser had stepped. Recording needs torch.optim "
                "optimisers that step in this process and thread."
            )
        if self.failure is None:
            try:
                self.assembly = Assembly(self.observer, iterations, self.names)
                self.contents = self.assembly.contents(notes)
            except Exception as error:  # kept, to be raised or logged outside the user's loop
                self.failure = error

    def forget_the_loop(self) -> None:
        """Free the tape, which holds copies of the weights, while the loop goes on."""
        self.observer = Observer()
        self.assembly = None

    def result(self) -> Contents:
        if isinstance(self.failure, LandscapeError):
            raise self.failure
        if self.contents is None:
            assert self.failure is not None
            raise RecordingError(
                f"This loop cannot be recorded ({cause(self.failure)})."
            ) from self.failure
        return self.contents


class _Enough(BaseException):
    """Ends the loop. Like Ctrl-C, it passes through a script's `except Exception`."""


def record(
    train: Callable[[], object], iterations: int = DEFAULT_ITERATIONS, *, device: Device = None
) -> RecordedGame:
    """Call a training function, and turn its first iterations into a game.

    The function runs as it always does, with all its side effects, and is stopped once enough has
    been seen. The players come from its optimisers. Each replayed gradient is checked against the
    one that the optimiser received.

    Args:
        train: Takes no arguments, and trains with `torch.optim` optimisers.
        iterations: How many to keep, by default 20. It is rounded up to whole cycles, and cut short
            if their data reaches 1 GiB.
        device: Where to analyse the game, as for `Game`.

    Returns:
        The game. Its `summary()` says what was found, and its `save(path)` writes it to a file.

    Raises:
        RecordingError: A replay does not give the real gradients. The message names the call.

    Examples:
        >>> x, y = (torch.nn.Parameter(torch.ones(1)) for _ in range(2))
        >>> optimizers = torch.optim.SGD([x], lr=0.0), torch.optim.SGD([y], lr=0.0)
        >>> def train():
        ...     while True:
        ...         for optimizer, sign in zip(optimizers, (1, -1)):
        ...             optimizer.zero_grad()
        ...             (sign * x * y).backward()
        ...             optimizer.step()
        >>> ls.field(ls.record(train, iterations=2)).tolist()
        [1.0, -1.0]
    """
    if not callable(train):
        raise LandscapeError("`train` must be a function that takes no arguments.")
    recorder = Recorder(iterations)

    def after_step(optimizer: Optimizer) -> None:
        if not recorder.is_done:
            recorder.after_step(optimizer)
        if recorder.is_done:
            raise _Enough

    with hook_steps(recorder.observer.before_step, after_step), suppress(_Enough):
        recorder.observer.start()
        try:
            train()
        finally:
            recorder.observer.stop()
        if not recorder.is_done:
            recorder.end_of_loop()
    return RecordedGame(recorder.result(), device=device)


def require_script(script: PathLike) -> None:
    if not Path(script).expanduser().is_file():
        hint = (
            " Name the script itself, without python."
            if Path(script).name.startswith("python")
            else ""
        )
        raise LandscapeError(f"There is no script {script}.{hint}")


def run_script(script: PathLike, arguments: Sequence[str] = ()) -> None:
    """Run a file as `python script arguments` would."""
    file = Path(script).expanduser()
    with (
        overriding(sys, "argv", [str(script), *arguments]),
        overriding(sys, "path", [str(file.resolve().parent), *sys.path]),
    ):
        try:
            runpy.run_path(str(file), run_name="__main__")
        except SystemExit as stop:
            if stop.code:
                raise
