"""`analyse`: everything that the paper's figures need from one run, computed once."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from landscape.analysis.path import path_angle
from landscape.analysis.spectrum import spectrum
from landscape.analysis.spread import bands
from landscape.errors import LandscapeError, require_count
from landscape.experiments.run import Run
from landscape.experiments.settings import Settings
from landscape.experiments.studies.walk import walk
from landscape.experiments.training.build import data_fingerprint
from landscape.files import PathLike, make_folder
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.gans.gan import GAN
from landscape.loading.load import load
from landscape.loading.read import read
from landscape.loading.series import list_checkpoints
from landscape.results.analysis import Analysis
from landscape.results.spread import Bands
from landscape.runtime import Device
from landscape.sharding import first_process_first, rank

STORED = Path("results/analysis.npz")
DEFAULTS = {"ends": 5, "samples": 5000, "spectrum_samples": 1000, "k": 20}
NEAR_THE_END = 0.8  # checkpoints from this share of the run on may serve as end points


def analyse(
    run: PathLike,
    game: Game | None = None,
    *,
    ends: int | None = None,
    samples: int | None = None,
    spectrum_samples: int | None = None,
    k: int | None = None,
    data: PathLike | None = None,
    device: Device = None,
    store: PathLike | None = None,
    progress: bool = True,
) -> Analysis:
    """Paths, spectra, samples and scores of a run, or of a folder of your own checkpoints of `game`.

    A run keeps the result in its `results` folder. It is returned from there, with no need for the data, while the
    weights and settings are the same; an option left at None then takes its stored value.

    Args:
        ends: Paths go to this many last checkpoints, by default 5, if they lie in the last fifth of the run.
        samples, spectrum_samples: For paths and spectra, by default 5,000 and 1,000. A GAN that sets its own
            `samples`, as a mixture does, keeps that number unless these are given.
        k: How many eigenvalues, by default 20.
        data: Where a run's data is now, if it has moved.
        store: With `game`: a folder that keeps finished work.
    """
    options = {"ends": ends, "samples": samples, "spectrum_samples": spectrum_samples, "k": k}
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        require_count(f"`{name}`", value)
    if game is not None:
        if data is not None:
            raise LandscapeError("`data` is for a run that builds its own game; `game` already holds its data.")
        return _compute(game.replace(device=device), Path(run), Settings(), given, store, progress)
    return _of_run(Run(run), given, data, device, progress)


def _of_run(run: Run, given: dict[str, int], data: PathLike | None, device: Device, progress: bool) -> Analysis:
    def build() -> Game:
        with first_process_first():
            return run.game(data=data, device=device)

    game = build() if data else None
    facts = identity(run) | {"data": data_fingerprint(game) if game else run.facts.get("data")}
    stored, paths = None, None
    with suppress(LandscapeError):  # absent or damaged: it is computed again
        stored = Analysis.load(run.path / STORED)
    if stored:
        if is_of(stored, facts | given):
            return stored
        given = {name: stored.settings[name] for name in stored.settings["chosen"]} | given
        if not {path.settings["end_step"] for path in stored.bands.paths} <= set(run.steps):
            if not is_of(stored, facts | {name: given[name] for name in ("ends", "samples") if name in given}):
                raise LandscapeError(
                    f"{run.path / STORED} holds paths to checkpoints that the run no longer has, and they were made "
                    "with other weights, data or options. To replace them, move that file away."
                )
            paths = stored.bands
    try:
        game = game or build()
    except LandscapeError as error:
        raise LandscapeError(f"{run.path} has no stored results for these weights and options. {error}") from error
    cache = (run.path / STORED).with_name("cache")
    result = _compute(game, run.path, run.settings, given, cache if rank() else make_folder(cache), progress, paths)
    about = {"dataset": run.settings.dataset, "group": hashlib.sha256(run.group.encode()).hexdigest()[:16]}
    result = replace(result, settings={**result.settings, **facts, **about})
    if rank() == 0:
        result.save(run.path / STORED)
    return result


def identity(run: Run) -> dict[str, Any]:
    """Digests of the run's first and last weights with its settings, and of its model file if that is at hand."""
    digest = hashlib.sha256(f"{run.group} {run.settings.seed}".encode())
    for step in end_steps(run.path, 1):
        for name, tensor in read(run.checkpoint(step)).tensors.items():
            if name.startswith("weights"):
                digest.update(name.encode() + tensor.double().contiguous().numpy().tobytes())
    model = run.model
    code = {"model": hashlib.sha256(model.read_bytes()).hexdigest()[:16]} if model and model.is_file() else {}
    return {"weights": digest.hexdigest()[:24]} | code


def is_of(stored: Analysis, facts: Mapping[str, Any]) -> bool:
    return all(stored.settings.get(name) == value for name, value in facts.items())


def end_steps(folder: Path, ends: int) -> list[int]:
    """The first step, and the end points'."""
    first, *later = list_checkpoints(folder) or [0]
    if not later:
        raise LandscapeError(f"A path needs two numbered checkpoints, and {folder} has fewer.")
    return [first, *(step for step in later[-ends:] if step - first >= NEAR_THE_END * (later[-1] - first))]


def _compute(
    game: Game,
    folder: Path,
    scoring: Settings,
    given: dict[str, int],
    store: PathLike | None,
    progress: bool,
    paths: Bands | None = None,
) -> Analysis:
    options = DEFAULTS | given

    def sampled(name: str) -> Game:
        free = isinstance(game, GAN) and game.arguments["samples"] is None
        return game.replace(samples=options[name]) if free or name in given else game

    def checkpoint(step: int) -> Checkpoint:  # results are made to be shared, so they name no folder
        return replace(load(game, folder, step=step), source=f"step {step}")

    first, *last = end_steps(folder, options["ends"])
    start, end, lines, points = checkpoint(first), checkpoint(last[-1]), sampled("samples"), sampled("spectrum_samples")
    sizes = {"samples": lines.samples, "spectrum_samples": points.samples}
    shared: dict[str, Any] = {"store": store, "progress": progress}

    def top(at: Checkpoint, player: str | None = None) -> Any:
        return spectrum(points, at, min(options["k"], game.size(game.select(player))), player, **shared)

    with first_process_first():
        along = walk(game, start, end, scoring, **shared) if isinstance(game, GAN) and rank() == 0 else None
    return Analysis(
        bands=paths or bands(path_angle(lines, start, checkpoint(step), **shared) for step in last),
        jacobian={"start": top(start), "end": top(end)},
        hessians={name: top(end, name) for name in game.players},
        walk=along,
        settings=options
        | sizes
        | given
        | {"chosen": list(given), "step": last[-1], "loss": game.settings().get("loss")},
    )
