"""The game and the checkpoints that a command works on, and the folder for its results."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from landscape.errors import LandscapeError
from landscape.experiments.model_file import game_from_file
from landscape.experiments.run import Run
from landscape.files import OutputFolder
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.loading.load import Loadable, Step, load
from landscape.runtime import Device, default_device
from landscape.sharding import first_process_first

RESULTS = "results"
# For a GAN that does not set its own. Paths and spectra are as in the paper.
DEFAULT_SAMPLES = {"path": 5000, "spectrum": 1000, "health": 1000, "portrait": 500, "history": 200}


@dataclass
class Subject:
    """A run folder, or a model file or recording with some checkpoints.

    Attributes:
        purpose: A key of `DEFAULT_SAMPLES`.
        folder: A run, or with `model` a folder of checkpoints.
        start, end: Each a file, a folder, a step of `folder`, or `PLAYER=FILE[:KEY]`.
        averaged: As for `load`. It applies to the end.
    """

    purpose: str
    folder: Path | None = None
    model: Path | None = None
    out: Path | None = None
    data: Path | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    samples: int | None = None
    trust: bool = False
    device: Device = None
    start: Sequence[str] | None = None
    end: Sequence[str] | None = None
    batch_size: int | None = None
    seed: int | None = None
    averaged: bool | str = False

    def __post_init__(self) -> None:
        if self.arguments and not self.model:
            raise LandscapeError("--arg is for the game() of a --model file.")

    def at(
        self,
        start: Sequence[str] | None,
        end: Sequence[str] | None,
        batch_size: int | None,
        seed: int | None,
        averaged: bool | str = False,
    ) -> "Subject":
        """With a choice of checkpoints and of the sample. A recording has weights of its own."""
        is_recording = self.model is not None and self.model.suffix != ".py"
        if self.folder is None and not (is_recording or (self.model and end)):
            raise LandscapeError("Name a run folder, or --model FILE with --end.")
        return replace(
            self, start=start, end=end, batch_size=batch_size, seed=seed, averaged=averaged
        )

    @property
    def name(self) -> str:
        return (self.folder or self.model or Path()).resolve().name

    @cached_property
    def run(self) -> Run | None:
        return None if self.model or self.folder is None else Run(self.folder)

    @cached_property
    def game(self) -> Game:
        with first_process_first(), default_device(self.device):
            if self.run is not None:
                game = self.run.game(data=self.data, trust=self.trust)
            else:
                assert self.model is not None
                data = {"data": str(self.data)} if self.data else {}
                game = game_from_file(self.model, trust=self.trust, **{**self.arguments, **data})
        samples = self.samples
        if samples is None and game.arguments.get("samples", "its own") is None:
            samples = DEFAULT_SAMPLES[self.purpose]
        changes = {"batch_size": self.batch_size, "seed": self.seed, "samples": samples}
        return game.replace(**changes, device=self.device)

    @cached_property
    def output(self) -> OutputFolder:
        if self.out is not None:
            return OutputFolder(self.out)
        if self.run is not None:
            return OutputFolder(self.run.path / RESULTS, belongs_to_run=True)
        assert self.model is not None
        return OutputFolder(Path("runs") / self.model.stem)

    @property
    def store(self) -> Path:
        """Where finished work is kept, so that the same command resumes or redraws."""
        return self.output.path / "cache"

    @cached_property
    def first(self) -> Checkpoint | None:
        if not (self.start or self.folder):
            return None
        return self._load(self.start, "first", averaged=False)

    @cached_property
    def last(self) -> Checkpoint:
        return self._load(self.end, "last", self.averaged)

    def _load(self, places: Sequence[str] | None, step: Step, averaged: bool | str) -> Checkpoint:
        if not places:
            return load(self.game, self.folder, averaged=averaged, step=step)
        if self.folder and len(places) == 1 and places[0].isdecimal():
            return load(self.game, self.folder, averaged=averaged, step=int(places[0]))
        return load(self.game, _sources(self.game, places), averaged=averaged, step=step)


def _sources(game: Game, places: Sequence[str]) -> Loadable:
    """Files for all players, and then a mapping of those that were given as PLAYER=FILE."""
    players = "|".join(map(re.escape, game.players))
    before_a_player = f",(?=(?:{players})=)"
    common: list[str] = []
    named: dict[str, list[str]] = {}
    for place in places:
        for part in re.split(before_a_player, place):
            name, equals, file = part.partition("=")
            is_file_name = Path(part.split(":")[0]).exists()
            if equals and name.isidentifier() and (name in game.players or not is_file_name):
                named.setdefault(name, []).append(file)
            else:
                common.append(part)
    return [*common, named] if named else common
