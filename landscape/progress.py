"""Progress bars on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from tqdm.auto import tqdm


class Report(Protocol):
    """Told how much work is done, and the present estimate of the total."""

    def __call__(self, done: float, total: float) -> None: ...


@contextmanager
def progress_bar(label: str, shown: bool) -> Iterator[Report]:
    """A bar with the time left. It appears only once the work has taken a second."""
    layout = "{desc}: {percentage:3.0f}%|{bar:30}| {elapsed} gone, {remaining} left"
    with tqdm(desc=label, total=1, bar_format=layout, disable=not shown, delay=1, mininterval=1, smoothing=0) as bar:

        def report(done: float, total: float) -> None:
            bar.total = max(total, done)
            bar.update(done - bar.n)

        yield report
        bar.total = bar.n
