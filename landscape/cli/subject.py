"""From command-line options to the game and checkpoints that a command analyses."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from landscape.cli.options import parse_arguments
from landscape.errors import LandscapeError
from landscape.experiments.model_file import game_from_file
from landscape.experiments.run import Run
from landscape.files import make_folder
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.gans.gan import GAN
from landscape.loading.load import Step, load
from landscape.sharding import first_process_first, rank


@dataclass
class Subject:
    game: Game
    start: Checkpoint | None
    end: Checkpoint
    out: Path

    @property
    def store(self) -> Path:
        """Where finished points and results are kept, so that the same command resumes or redraws."""
        return self.out / "cache"


def open_subject(options: dict[str, Any], default_samples: int, needs_start: bool) -> Subject:
    """`options` are a command's parameters, under the names that `landscape path` gives them. Some may be absent."""
    options = defaultdict(lambda: None, options)
    folder, model, data = options["folder"], options["model"], options["data"]
    if folder is None and (model is None or not options["end"] or (needs_start and not options["start"])):
        raise LandscapeError(f"Name a run folder, or --model FILE.py with {'--start and ' * needs_start}--end.")
    if options["arguments"] and not model:
        raise LandscapeError("--arg is for the game() of a --model file.")
    run = None if model else Run(folder)
    arguments = parse_arguments(options["arguments"]) | ({"data": str(data)} if data else {})
    with first_process_first():
        game = run.game(data=data, device=options["device"]) if run else game_from_file(model, **arguments)
    samples = options["samples"]
    if samples is None and isinstance(game, GAN) and game.arguments["samples"] is None:
        samples = default_samples
    game = game.replace(samples=samples, **{name: options[name] for name in ("batch_size", "seed", "device")})
    averaged = options["average"] or bool(options["averaged"])
    start = _load(game, folder, options["start"], "first", False) if options["start"] or folder else None
    end = _load(game, folder, options["end"], "last", averaged)
    out = options["out"] or (run.path / "results" if run else Path("runs") / model.stem)
    return Subject(game, start, end, out if rank() else make_folder(out))


def _load(game: Game, folder: Path | None, values: list[str] | None, step: Step, averaged: bool | str) -> Checkpoint:
    if not values:
        return load(game, folder, averaged=averaged, step=step)
    if folder and len(values) == 1 and values[0].isdecimal():
        return load(game, folder, averaged=averaged, step=int(values[0]))
    players = "|".join(map(re.escape, game.players))
    common: list[str] = []
    named: dict[str, list[str]] = {}
    for value in (part for text in values for part in re.split(f",(?=(?:{players})=)", text)):
        name, equals, place = value.partition("=")
        if equals and name.isidentifier() and (name in game.players or not Path(value.split(":")[0]).exists()):
            named.setdefault(name, []).append(place)
        else:
            common.append(value)
    return load(game, [*common, named] if named else common, averaged=averaged, step=step)
