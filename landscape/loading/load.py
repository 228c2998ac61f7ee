"""`load`: anything that holds a game's weights, as a Checkpoint."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from landscape.errors import CheckpointError, listing, require_choice
from landscape.files import PathLike
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.loading.assign import NothingFits, Place, assign
from landscape.loading.optimizers import find_optimizers
from landscape.loading.read import Contents, contents_of, read
from landscape.loading.series import files_in, list_checkpoints, may_be_one_checkpoint

Loadable = Checkpoint | PathLike | Mapping[str, Any] | Sequence[Any] | Tensor | np.ndarray | None
Step = int | Literal["first", "last"]


def load(game: Game, source: Loadable, *, averaged: bool | str = False, step: Step = "last") -> Checkpoint:
    """Find each player's weights in `source` by their names and shapes. The modules are not changed.

    Args:
        source: A file, a folder, a list of files, or a state dict of any nesting. To say where a player is,
            pass `{player: file}`, `{player: "file:key"}` or `{player: (file, key)}`, alone or in the list.
            A flat vector gives the trained parameters, and `None` is the modules' present state.
        averaged: Use averaged (EMA) weights where a player has them. A run has `"ema"` and `"uniform"`.
        step: Which checkpoint of a folder to take: its number, `"first"` or `"last"`.
    """
    if isinstance(source, Tensor | np.ndarray):
        source = game.checkpoint(source)
    if source is None or isinstance(source, Checkpoint):
        given = source or game.snapshot()
        return _assemble(game, [_own(game, given.weights, given.source)], False, given)
    items: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    folders = [Path(item).expanduser() for item in items if _is_path(item) and Path(item).expanduser().is_dir()]
    if len(folders) != 1:
        return _assemble(game, items, averaged, step=step)
    others = [item for item in items if not _is_path(item) or Path(item).expanduser() != folders[0]]
    return _from_folder(game, folders[0], others, averaged, step)


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def _own(game: Game, weights: Mapping[str, Mapping[str, Tensor]], source: str) -> Any:
    """Weights that are already sorted by player, if by this game's names."""
    if not set(game.players) <= set(weights):
        return contents_of(weights, source)
    return {name: Contents(source, dict(weights[name])) for name in game.players}


def _from_folder(game: Game, folder: Path, others: list[Any], averaged: bool | str, step: Step) -> Checkpoint:
    series, files = list_checkpoints(folder), files_in(folder)
    failure = CheckpointError(f"There are no checkpoints in {folder}.")
    for number in _steps_to_try(folder, series, step):
        try:
            return _assemble(game, [*series[number], *others], averaged, number=number)
        except NothingFits as error:  # numbered files of another kind, such as saved samples
            failure = error
        except CheckpointError as error:
            failure = error
            break
    if files and isinstance(step, str) and (not series or may_be_one_checkpoint(files, series)):
        try:
            return _assemble(game, [*files, *others], averaged)
        except CheckpointError as error:
            failure = error if not series or isinstance(failure, NothingFits) else failure
    raise failure


def _assemble(
    game: Game,
    items: Sequence[Any],
    averaged: bool | str,
    given: Checkpoint | None = None,
    number: int | None = None,
    step: Step = "last",
) -> Checkpoint:
    read_once = cache(read)
    common: list[Contents] = []
    named: dict[str, list[Place]] = {}

    def open_place(value: Any) -> Place:
        if not _is_path(value) and not _is_pair(value):
            return Place(
                [value if isinstance(value, Contents) else contents_of(value, "the given weights")], None, True
            )
        path, key = _split(value)
        return Place([read_once(file) for file in _files_at(path, step)], key, True)

    for item in items:
        if _names_players(game, item):
            for name, value in item.items():
                require_choice("player", name, game.players)
                several = isinstance(value, list) and all(_is_path(v) or _is_pair(v) for v in value)
                named[name] = [open_place(one) for one in (value if several else [value])]
        elif _is_path(item) or isinstance(item, Mapping | Contents | nn.Module):
            place = open_place(item)
            common += [_within(file, place.key) for file in place.files]
        else:
            raise CheckpointError(f"Cannot load a {type(item).__name__}; pass a path, a state dict or a Checkpoint.")
    files = list({id(f): f for f in [*common, *(f for own in named.values() for p in own for f in p.files)]}.values())
    if not files:
        raise CheckpointError("Nothing to load: the source is empty.")
    if len(common) == 1 and not named and (native := common[0].native):
        given = Checkpoint(_native_weights(common[0], averaged), native["optimizers"], native["step"], files[0].source)
        return _assemble(game, [_own(game, given.weights, given.source)], False, given)
    places = {name: named.get(name) or [Place(common or files)] for name in game.players}
    found = assign(game, places, bool(averaged))
    source = given.source if given else listing(dict.fromkeys(file.source for file in files))
    weights = _checked(game, found, source)
    if given:
        return Checkpoint(weights, given.optimizers, given.step, source)
    saved_step = next((file.step for file in files if file.step is not None), None)
    return Checkpoint(weights, find_optimizers(game, files), saved_step if number is None else number, source)


def _files_at(path: Path, step: Step) -> list[Path]:
    """A file, or the files of one checkpoint in a folder that the user named for one player."""
    if not path.is_dir():
        return [path]
    if not (series := list_checkpoints(path)):
        return files_in(path) or [path]
    return series[_steps_to_try(path, series, step)[0]]


def _steps_to_try(folder: Path, series: Mapping[int, list[Path]], step: Step) -> list[int]:
    if step in ("first", "last"):
        return sorted(series, reverse=step == "last")
    if step not in series:
        raise CheckpointError(f"{folder} has no checkpoint number {step}. It has: {listing(series, 12) or 'none'}.")
    return [int(step)]


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and _is_path(value[0]) and isinstance(value[1], str)


def _names_players(game: Game, item: object) -> bool:
    if not isinstance(item, Mapping) or not item:
        return False
    return set(item) <= set(game.players) or all(_is_path(value) or _is_pair(value) for value in item.values())


def _split(value: Any) -> tuple[Path, str | None]:
    """A path, and the key after its colon. A file that really has a colon in its name is taken as it is."""
    if _is_pair(value):
        return Path(value[0]).expanduser(), value[1]
    path = Path(value).expanduser()
    head, colon, key = str(path).rpartition(":")
    return (Path(head), key) if colon and not path.exists() and Path(head).exists() else (path, None)


def _within(file: Contents, key: str | None) -> Contents:
    if key is None:
        return file
    inside = {name: tensor for name, tensor in file.tensors.items() if (name + ".").startswith(key + ".")}
    return Contents(file.source, inside, file.optimizers, file.step)


def _native_weights(file: Contents, averaged: bool | str) -> Mapping[str, Mapping[str, Tensor]]:
    assert file.native is not None
    if not averaged:
        return file.native["weights"]
    kind, averages = "ema" if averaged is True else averaged, file.native.get("averages", {})
    if kind not in averages:
        raise CheckpointError(f"{file.source} has no {kind!r} average. It has: {listing(averages) or 'none'}.")
    return {name: {**own, **averages[kind][name]} for name, own in file.native["weights"].items()}


def _checked(game: Game, found: Mapping[str, Mapping[str, Tensor]], source: str) -> dict[str, dict[str, Tensor]]:
    """Copies in the game's precision, all finite."""
    weights: dict[str, dict[str, Tensor]] = {name: {} for name in game.players}
    for slot, live in game.tensors().items():
        with torch.inference_mode(False):
            dtype = game.dtype if live.is_floating_point() else live.dtype
            tensor = found[slot.player][slot.name].to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)
        # A buffer may hold infinities on purpose, as attention masks do.
        if not tensor.isfinite().all() if slot.is_parameter else tensor.isnan().any():
            raise CheckpointError(
                f"{slot.label} has NaN or infinite values in {source}; training had diverged by then."
            )
        weights[slot.player][slot.name] = tensor
    return weights
