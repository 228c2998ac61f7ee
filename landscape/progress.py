"""Progress on standard error: what a job is expected to take, then a bar."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import psutil
import torch
from tqdm import tqdm

from landscape.sharding import rank

PATIENCE = 2.0  # seconds of work before anything is shown


class Report(Protocol):
    """Told how much work is done, and the present estimate of the total."""

    def __call__(self, done: float, total: float) -> None: ...


@contextmanager
def progress_bar(label: str, shown: bool, more_memory: float = 0) -> Iterator[Report]:
    """A bar with the time left. `more_memory` is the bytes that the job will take beyond its first steps'."""
    shown = shown and rank() == 0
    layout = "{desc}: {percentage:3.0f}%|{bar:30}| {elapsed} gone, {remaining} left"
    interval = 0.5 if sys.stderr.isatty() else 10
    marks: list[tuple[float, float]] = []  # the first report, which ends the set-up; then the one that was announced
    with tqdm(desc=label, total=1, bar_format=layout, disable=not shown, delay=PATIENCE, mininterval=interval) as bar:

        def report(done: float, total: float) -> None:
            now = time.monotonic()
            if not marks:
                marks.append((now, done))
            elif shown and len(marks) == 1 and now - marks[0][0] >= PATIENCE and done > marks[0][1]:
                marks.append((now, done))
                left = (total - done) * (now - marks[0][0]) / (done - marks[0][1])
                memory = (_memory_in_use() + more_memory) / 2**30
                bar.write(f"{label}: expect about {_duration(left)} more, in {memory:.1f} GiB", file=sys.stderr)
            bar.total = max(total, done)
            bar.update(done - bar.n)

        yield report
        bar.total = bar.n


def _memory_in_use() -> int:
    return torch.cuda.memory_reserved() or psutil.Process().memory_info().rss


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
