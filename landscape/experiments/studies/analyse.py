"""`analyse`: everything that the paper's figures need from one run, computed once."""

import functools
import glob
import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from landscape.analysis.blind_spot import Direction, extreme_directions
from landscape.analysis.cache import stored_result
from landscape.analysis.path.angle import path_angle
from landscape.analysis.path.bands import Bands, bands, end_steps
from landscape.analysis.portrait import Portrait, portrait
from landscape.analysis.spectrum import DEFAULT_K, POINTWISE_CAVEAT, Spectrum, spectrum
from landscape.autodiff.sandbox import point_of
from landscape.errors import LandscapeError, require_choice, require_count
from landscape.experiments.model_file import game_from_file
from landscape.experiments.run import Run, data_facts
from landscape.experiments.studies.stored import (
    STORED,
    identity,
    imported_files,
    imports_have_changed,
    matches,
)
from landscape.experiments.studies.walk import Walk, walk
from landscape.experiments.subject import DEFAULT_SAMPLES
from landscape.files import PathLike, short_names
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.gans.scores import SCORE_KINDS, Scoring
from landscape.loading.load import load
from landscape.records import Record, Settings
from landscape.runtime import Device, default_device
from landscape.sharding import first_process_first, is_first_process

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULTS = {
    "ends": 5,
    "samples": DEFAULT_SAMPLES["path"],
    "spectrum_samples": DEFAULT_SAMPLES["spectrum"],
    "k": DEFAULT_K,
}
Options = dict[str, Any]


class Analysis(Record):
    """One run, from its first checkpoint to its last.

    Attributes:
        bands: Paths to the last few checkpoints, in the order of their steps.
        jacobian: The game's pointwise spectrum at the `"start"` and the `"end"`.
        hessians: Each player's pointwise spectrum at the end.
        walk: Samples and scores along the path, if the game makes samples.
        settings: The options of `analyse`, and what tells this run from others.
        jacobian_with_kinks: The game's spectrum at the end with kinks counted, if it has any.
        hessians_with_kinks: Each player's, likewise.
        directions: Autograd's extreme directions at the end, predicted and measured.
        portrait: The measured field at the end, in the plane of the leading rotating mode.
    """

    kind = "analysis"

    bands: Bands
    jacobian: Mapping[str, Spectrum]
    hessians: Mapping[str, Spectrum]
    walk: Walk | None
    settings: Settings
    jacobian_with_kinks: Spectrum | None = None
    hessians_with_kinks: Mapping[str, Spectrum] = field(default_factory=dict)
    directions: tuple[Direction, ...] = ()
    portrait: Portrait | None = None

    def spectra_at_end(self, player: str | None) -> dict[str, Spectrum]:
        """Both spectra of `player`, or with None of the game, by their labels."""
        if player is None:
            spectra = [self.jacobian["end"], self.jacobian_with_kinks]
        else:
            spectra = [self.hessians[player], self.hessians_with_kinks.get(player)]
        return {one.label: one for one in spectra if one is not None}

    def summary(self) -> str:
        lines = [self.bands.paths[-1].summary(), self.bands.summary()]
        for player in (None, *self.hessians):
            lines += [one.summary(caveat=False) for one in self.spectra_at_end(player).values()]
        if self.jacobian["end"].label == "pointwise":
            lines.append(POINTWISE_CAVEAT)
        others = [*self.directions, self.portrait, self.walk]
        return "\n".join(lines + [part.summary() for part in others if part is not None])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the path-angle with its bands, on `ax` or on new axes."""
        return self.bands.plot(ax)


def analyse(
    run: PathLike,
    game: Game | None = None,
    *,
    ends: int | None = None,
    samples: int | None = None,
    spectrum_samples: int | None = None,
    k: int | None = None,
    score: str | None = None,
    data: PathLike | None = None,
    device: Device = None,
    trust: bool = False,
    store: PathLike | None = None,
    progress: bool = True,
) -> Analysis:
    """Compute a run's paths, spectra, portrait, samples and scores.

    A run keeps the result in its `results` folder. It is returned from there, with no need for the
    data, while the weights, the code and the options are the same. An option left at None then
    takes its stored value.

    Args:
        run: A run folder, or with `game` a folder of your own checkpoints.
        game: The game of those checkpoints.
        ends: Paths go to this many last checkpoints, by default 5, of those in the last fifth.
        samples: For paths, by default 5,000. A game that sets its own number keeps it by default.
        spectrum_samples: For spectra, by default 1,000, likewise.
        k: How many eigenvalues, by default 20.
        score: How to score the samples, as for `train`. By default it is as the run was scored.
        data: Where a run's data is now, if it has moved.
        device: As for `Game`.
        trust: As for `game_from_file`.
        store: A folder that keeps finished work, with `game` or for a run that is read-only.
        progress: Show progress bars.

    Returns:
        All that `write_figures` draws.
    """
    counts = {"ends": ends, "samples": samples, "spectrum_samples": spectrum_samples, "k": k}
    given: Options = {name: value for name, value in counts.items() if value is not None}
    for name, value in given.items():
        require_count(f"`{name}`", value)
    if score is not None:
        require_choice("score", score, SCORE_KINDS)
        given["score"] = score
    if game is None:
        opened = Run(run)

        @functools.cache
        def build() -> Game:
            with first_process_first():
                return opened.game(data=data, device=device, trust=trust)

        return _of_run(opened, build, given, data is not None, store, progress)
    if data is not None:
        raise LandscapeError("`data` is for a run that builds its own game; `game` holds its data.")
    return _compute(game.replace(device=device), Path(run), Scoring(), given, store, progress)


def analyse_all(
    folders: Sequence[Path],
    model: Path | None,
    arguments: Mapping[str, Any],
    data: Mapping[str | None, str],
    **options: Any,
) -> dict[str, Analysis]:
    """Several folders, by names that tell them apart. `data` is by dataset, with None for any."""
    unique = list({folder.expanduser().resolve(): folder for folder in folders}.values())
    if model and len(data) > 1:
        raise LandscapeError("A --model file takes one --data.")
    if arguments and not model:
        raise LandscapeError("--arg is for the game() of a --model file.")
    jobs: list[Options] = []
    for folder in unique:  # every folder is looked at before any long work
        jobs.append(
            {} if model else {"data": data.get(Run(folder).settings.dataset, data.get(None))}
        )
        end_steps(folder, 1)
    game = None
    if model:
        given = {**arguments, "data": next(iter(data.values()))} if data else arguments
        with first_process_first(), default_device(options["device"]):
            game = game_from_file(model, trust=options["trust"], **given)
    named = zip(short_names(unique), unique, jobs, strict=True)
    return {name: analyse(folder, game, **job, **options) for name, folder, job in named}


def _of_run(
    run: Run,
    build: Callable[[], Game],
    given: Options,
    has_other_data: bool,
    store: PathLike | None,
    progress: bool,
) -> Analysis:
    data = data_facts(build()) if has_other_data else run.facts
    facts = identity(run) | {"data": data.get("data")}
    stored = stored_result(Analysis, run.path / STORED)
    paths = None
    if stored is not None:
        if "data_digest" in stored.settings and "data_digest" in data:  # version 1 has none
            facts["data_digest"] = data["data_digest"]
        is_current = matches(stored.settings, facts) and not imports_have_changed(
            run, stored.settings
        )
        if is_current and matches(stored.settings, given):
            return stored
        given = {name: stored.settings[name] for name in stored.settings["chosen"]} | given
        paths = _paths_to_keep(run, stored, given, is_current)

    try:
        game = build()
    except LandscapeError as error:
        raise LandscapeError(
            f"{run.path} has no stored results for these weights and options. {error}"
        ) from error
    results = (run.path / STORED).parent
    is_writable = os.access(results if results.exists() else run.path, os.W_OK)
    cache = results / "cache" if is_writable else store
    result = _compute(game, run.path, run.settings.scoring(), given, cache, progress, paths)
    facts |= {
        "imports": imported_files(game),
        "dataset": run.settings.dataset,
        "group": hashlib.sha256(run.group.encode()).hexdigest()[:16],
    }
    if "data_digest" in data:
        facts["data_digest"] = data["data_digest"]
    result = replace(result, settings={**result.settings, **facts})
    if is_writable and is_first_process():
        result.save(run.path / STORED)
    return result


def _paths_to_keep(run: Run, stored: Analysis, given: Options, is_current: bool) -> Bands | None:
    """An exported run has paths to checkpoints that it lacks, so they cannot be made again."""
    if {path.settings["end_step"] for path in stored.bands.paths} <= set(run.steps):
        return None
    of_paths: Options = {name: given[name] for name in ("ends", "samples") if name in given}
    if is_current and matches(stored.settings, of_paths):
        return stored.bands
    raise LandscapeError(
        f"{run.path / STORED} holds paths to checkpoints that the run no longer has, and they were "
        "made with other weights, data or options. To replace them, move that file away."
    )


def _compute(
    game: Game,
    folder: Path,
    scoring: Scoring,
    given: Options,
    store: PathLike | None,
    progress: bool,
    paths: Bands | None = None,
) -> Analysis:
    options = DEFAULTS | given
    for_paths = game.resized(options["samples"], only_if_unset="samples" not in given)
    for_spectra = game.resized(options["spectrum_samples"], "spectrum_samples" not in given)

    def checkpoint(step: int) -> Checkpoint:
        """Results are made to be shared, so they name no folder."""
        return replace(load(game, folder, step=step), source=f"step {step}")

    def top(at: Checkpoint, player: str | None, kinks: bool = False) -> Spectrum:
        k = min(options["k"], game.layout(player).size)
        return spectrum(for_spectra, at, k, player, kinks=kinks, store=store, progress=progress)

    first_step, last_steps = end_steps(folder, options["ends"])
    start, end = checkpoint(first_step), checkpoint(last_steps[-1])
    samples = None
    with first_process_first():
        if game.roles is not None and is_first_process():
            scoring = scoring._replace(kind=given.get("score", scoring.kind))
            samples = walk(game, start, end, scoring, store, progress)
    if paths is None:
        layers = _trained_layers(game, start, end)
        paths = bands(
            path_angle(
                for_paths, start, checkpoint(step), layers=layers, store=store, progress=progress
            )
            for step in last_steps
        )
    sizes = {"samples": for_paths.samples, "spectrum_samples": for_spectra.samples}
    facts = {"chosen": list(given), "step": last_steps[-1], "loss": game.settings().get("loss")}
    result = Analysis(
        bands=paths,
        jacobian={"start": top(start, None), "end": top(end, None)},
        hessians={player: top(end, player) for player in game.players},
        walk=samples,
        settings=options | sizes | given | facts,
        portrait=portrait(for_spectra, end, progress=progress) if game.layout().size > 1 else None,
    )
    if not result.jacobian["end"].has_kinks:
        return result
    return replace(
        result,
        jacobian_with_kinks=top(end, None, kinks=True),
        hessians_with_kinks={player: top(end, player, kinks=True) for player in game.players},
        directions=tuple(extreme_directions(for_spectra, point_of(game, end.weights), progress)),
    )


def _trained_layers(game: Game, start: Checkpoint, end: Checkpoint) -> list[str] | None:
    """A player that was held fixed, as in the paper's control, is no part of training's field."""
    first, last = game.flatten(start), game.flatten(end)
    blocks = game.layout().blocks
    moved = [
        player for player, block in blocks.items() if not torch.equal(first[block], last[block])
    ]
    return [glob.escape(player) for player in moved] if 0 < len(moved) < len(blocks) else None
