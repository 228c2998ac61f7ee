"""A run's log, as a CSV file and as TensorBoard events."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Self

from landscape.experiments.run import Run


class Logbook:
    """The log of a run that goes on from `step`. Rows beyond it will be made again."""

    def __init__(self, run: Run, step: int) -> None:
        self.run = run
        self.rows = {row["step"]: row for row in run.log() if row["step"] <= step}
        self._board = None
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(
                run.path / "tensorboard", purge_step=step + 1 if step else 0
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self.rows.setdefault(step, {"step": step})[name] = value
            if self._board is not None:
                self._board.add_scalar(name, value, step)

    def add_text(self, step: int, name: str, text: str) -> None:
        if self._board is not None:
            self._board.add_text(name, text, step)

    def flush(self) -> None:
        if self._board is not None:
            self._board.flush()
        if self.rows:
            self.run.write_log(list(self.rows.values()))

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
            self._board = None
        self.flush()
