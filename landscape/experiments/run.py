"""The run folder: settings, checkpoints and the log."""

import csv
import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from landscape.errors import LandscapeError, cause
from landscape.experiments.build import build_game, optimizer_options
from landscape.experiments.model_file import game_from_file
from landscape.experiments.settings import IMAGE_CHANNELS, Settings, tidy, validate
from landscape.files import PathLike, csv_bytes, require_version, write_bytes
from landscape.game.game import Game
from landscape.loading.series import list_checkpoints
from landscape.runtime import Device, default_device

FORMAT = "gan-landscape/run"
VERSION = 2
MANIFEST = "run.json"
RECORDING = "game.rec"
LOG = "log.csv"

_INCIDENTAL = {"seed", "data", "inception_weights", "checkpoint_every", "tail", "log_every"}

Row = dict[str, float]


class Run:
    """A folder that `train`, `watch` or a `Monitor` wrote. It serves wherever a checkpoint does.

    Args:
        path: The folder.

    Attributes:
        path: The folder.
        settings: What it was trained with.
        facts: Library versions, digests of the data, and how scores were made.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        manifest = self.path / MANIFEST
        if not manifest.is_file():
            reason = f"it has no {MANIFEST}" if self.path.exists() else "it does not exist"
            raise LandscapeError(
                f"{self.path} is not a run folder: {reason}. For checkpoints from your own "
                "training loop, name a recording or a model file with --model."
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
            "facts": {**versions, **facts},
        }
        write_bytes(path / MANIFEST, json.dumps(stored, indent=2).encode())
        return cls(path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        planned = "" if self.is_monitored else f" of {self.settings.steps:,}"
        return f"<Run {self.path}: step {max(self.steps, default=0):,}{planned}>"

    @property
    def steps(self) -> list[int]:
        """The steps that have a checkpoint."""
        folder = self.path / "checkpoints"
        return list(list_checkpoints(folder)) if folder.is_dir() else []

    @property
    def is_monitored(self) -> bool:
        """Whether it comes from the user's own training loop."""
        return bool(self.facts.get("monitor"))

    @property
    def data(self) -> str | None:
        """A short digest of the data, unless that is a mixture drawn from the seed."""
        is_drawn = self.settings.network == "mlp" and not self.settings.data
        return None if is_drawn else self.facts.get("data")

    @property
    def group(self) -> str:
        """Text that is equal for runs which differ only in their seed, or in where files lie."""
        settings = self.settings.portable().model_dump_json(
            exclude=_INCIDENTAL, exclude_defaults=True
        )
        return f"{settings} {self.facts.get('identity', self.data)}"

    @property
    def model(self) -> Path | None:
        """The model file. An exported run knows only its name, and looks in its own folder."""
        return self.path / self.settings.model if self.settings.model else None

    def checkpoint(self, step: int) -> Path:
        """The file of the checkpoint at `step`."""
        return self.path / "checkpoints" / f"step-{step:07d}.pt"

    def game(
        self,
        *,
        data: PathLike | None = None,
        device: Device = None,
        trust: bool = False,
        **changes: Any,
    ) -> Game:
        """Build the game that was trained. A model file that the run names is executed.

        Args:
            data: Where the data is now, if it has moved.
            device: As for `Game`.
            trust: As for `game_from_file`.
            **changes: As for `Game.replace`, such as `samples`.

        Returns:
            The game, whose modules have their initial weights.
        """
        if (self.path / RECORDING).is_file():
            if data is not None:
                raise LandscapeError(f"{self.path} has a recording, which holds its own data.")
            with default_device(device):
                return game_from_file(self.path / RECORDING, trust=trust).replace(**changes)
        if not (self.settings.dataset or self.settings.model):
            raise LandscapeError(
                f"{self.path} comes from your own loop and has no recording, so name its model "
                "file with --model."
            )
        settings = self.settings.model_copy(update=tidy({"data": data, "model": self.model}))
        game = build_game(settings, device)
        reads_files = settings.data or settings.dataset in IMAGE_CHANNELS
        if data is None and reads_files and not self.was_trained_on(game):
            raise LandscapeError(
                f"The data in {settings.data or 'the download'} has changed since {self.path} was "
                "trained. To use it anyway, or to say where the original is, pass it as --data."
            )
        if not self.is_monitored:
            options = optimizer_options(game, settings)
            game.optimizers = {name: {"options": own, "state": {}} for name, own in options.items()}
        return game.replace(**changes)

    def was_trained_on(self, game: Game) -> bool:
        """Whether `game` has this run's data. Version 1 stored only the short digest."""
        key = "data_digest" if "data_digest" in self.facts else "data"
        return data_facts(game)[key] == self.facts.get(key)

    def log(self) -> list[Row]:
        """The logged rows. Each has `step`, and losses and gradient norms, or scores, or both."""
        file = self.path / LOG
        if not file.exists():
            return []
        rows = []
        try:
            with file.open(newline="", encoding="utf-8-sig") as stream:
                for cells in csv.DictReader(stream):
                    row = {name: float(text) for name, text in cells.items() if text}
                    if row:
                        rows.append(row | {"step": int(row["step"])})
        except (ValueError, KeyError, TypeError) as error:
            raise LandscapeError(f"{file} is not as training wrote it ({cause(error)}).") from error
        return rows

    def write_log(self, rows: Sequence[Row]) -> None:
        write_bytes(self.path / LOG, csv_bytes(rows))


def data_facts(game: Game) -> dict[str, str | None]:
    source = game.source
    if source is None:
        return {"data": None, "data_digest": None}
    return {"data": source.fingerprint(), "data_digest": source.digest()}


def require_unused(folder: Path) -> None:
    if (folder / MANIFEST).exists():
        raise LandscapeError(
            f"{folder} already holds a run. Continue it with --resume, or choose another --out."
        )
    has_files = folder.is_dir() and any(not path.name.startswith(".") for path in folder.iterdir())
    if has_files or folder.is_file():
        raise LandscapeError(f"{folder} exists and is not an empty folder. Choose another --out.")
