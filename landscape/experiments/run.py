"""The run folder: settings, checkpoints and the log."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from landscape.errors import LandscapeError, cause
from landscape.experiments.settings import IMAGE_CHANNELS, Settings, portable, tidy, validate
from landscape.experiments.training.build import build_game, data_fingerprint
from landscape.files import PathLike, atomic_write, require_version
from landscape.game.game import Game
from landscape.loading.series import list_checkpoints
from landscape.runtime import Device

FORMAT = "gan-landscape/run"
VERSION = 1
MANIFEST = "run.json"

_INCIDENTAL = {"seed", "data", "inception_weights", "checkpoint_every", "tail", "log_every"}

Row = dict[str, float]


class Run:
    """A folder written by `train`. It can be passed wherever a checkpoint is taken."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        manifest = self.path / MANIFEST
        if not manifest.is_file():
            reason = f"it has no {MANIFEST}" if self.path.exists() else "it does not exist"
            raise LandscapeError(
                f"{self.path} is not a run folder: {reason}. "
                "For checkpoints from your own training loop, name a model file with --model."
            )
        try:
            stored = json.loads(manifest.read_bytes())
            require_version(manifest, stored["version"], VERSION)
            self.settings = validate(stored["settings"])
            self.facts: dict[str, Any] = stored["facts"]
        except (ValueError, KeyError, TypeError) as error:
            raise LandscapeError(f"{manifest} is damaged ({cause(error)}).") from error

    @classmethod
    def create(cls, path: Path, settings: Settings, facts: Mapping[str, Any]) -> "Run":
        versions = {name: version(name) for name in ("gan-landscape", "torch")}
        stored = {
            "format": FORMAT,
            "version": VERSION,
            "settings": settings.model_dump(),
            "facts": versions | {**facts},
        }
        with atomic_write(path / MANIFEST) as stream:
            stream.write(json.dumps(stored, indent=2).encode())
        return cls(path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Run {self.path}: step {max(self.steps, default=0):,} of {self.settings.steps:,}>"

    @property
    def steps(self) -> list[int]:
        """The steps that have a checkpoint."""
        folder = self.path / "checkpoints"
        return list(list_checkpoints(folder)) if folder.is_dir() else []

    @property
    def data(self) -> str | None:
        """A digest of the data, unless that is a mixture drawn from the seed."""
        return self.facts.get("data") if self.settings.data or self.settings.network != "mlp" else None

    @property
    def group(self) -> str:
        """Text that is equal for runs which differ only in their seed, or in where their files lie."""
        return f"{portable(self.settings).model_dump_json(exclude=_INCIDENTAL, exclude_defaults=True)} {self.data}"

    @property
    def model(self) -> Path | None:
        """The model file. An exported run knows only its name, and looks for it in its own folder."""
        return self.path / self.settings.model if self.settings.model else None

    def checkpoint(self, step: int) -> Path:
        return self.path / "checkpoints" / f"step-{step:07d}.pt"

    def game(self, *, data: PathLike | None = None, device: Device = None, **changes: Any) -> Game:
        """The game that was trained, with its initial weights. `changes` are arguments of `gan`, such as `samples`.

        `data` says where the data is now, if it has moved. A model file named by the run is imported.
        """
        if not (self.settings.dataset or self.settings.model):
            raise LandscapeError(f"{self.path} was recorded from your own loop, so name its model file with --model.")
        game = build_game(self.settings.model_copy(update=tidy({"data": data, "model": self.model})), device)
        read = self.settings.data or self.settings.dataset in IMAGE_CHANNELS
        if data is None and read and data_fingerprint(game) != self.facts.get("data"):
            raise LandscapeError(
                f"The data in {self.settings.data or 'the download'} has changed since {self.path} was trained. "
                "To use it anyway, or to say where the original is, pass it as --data."
            )
        return game.replace(**changes)

    def log(self) -> list[Row]:
        """The logged rows: each has `step`, and losses and field norms, or scores, or both."""
        file = self.path / "log.csv"
        if not file.exists():
            return []
        try:
            with file.open(newline="", encoding="utf-8-sig") as stream:
                rows = [{key: float(value) for key, value in row.items() if value} for row in csv.DictReader(stream)]
            return [row | {"step": int(row["step"])} for row in rows if row]
        except (ValueError, KeyError, TypeError) as error:
            raise LandscapeError(f"{file} is not as training wrote it ({cause(error)}).") from error

    def write_log(self, rows: Sequence[Row]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
        with atomic_write(self.path / "log.csv") as stream:
            stream.write(text.getvalue().encode())
