"""Progress bars on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from tqdm import tqdm

from landscape.memory import GIB
from landscape.sharding import is_first_process

PATIENCE = 2.0  # seconds of work before anything is shown
LAYOUT = "{desc}: {percentage:3.0f}%|{bar:30}| {elapsed} gone, {remaining} left"


class Report(Protocol):
    """Told how much work is done, and the present estimate of the total."""

    def __call__(self, done: float, total: float) -> None: ...


def unreported(done: float, total: float) -> None:
    """The `Report` of a job that nobody watches."""


@contextmanager
def progress_bar(label: str, shown: bool, memory: float = 0) -> Iterator[Report]:
    """A bar with the time left. `memory` is the bytes that the job will take, if they are known."""
    if not (shown and is_first_process()):
        yield unreported
        return
    if memory:
        label += f" (up to {memory / GIB:.1f} GiB)"
    seconds_between_lines = 0.5 if sys.stderr.isatty() else 10
    with tqdm(
        desc=label, total=1, bar_format=LAYOUT, delay=PATIENCE, mininterval=seconds_between_lines
    ) as bar:

        def report(done: float, total: float) -> None:
            bar.total = max(total, done)
            bar.update(done - bar.n)

        yield report
        bar.total = bar.n
